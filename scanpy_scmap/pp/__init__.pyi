from ._dropout_features import dropout_features as dropout_features
