from ._dropout_curve import dropout_curve as dropout_curve
