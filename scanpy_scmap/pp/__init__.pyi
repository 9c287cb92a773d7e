from ._features import dropout_features as dropout_features
from ._features import variable_features as variable_features
from ._pearson_residuals import pearson_residuals as pearson_residuals
