from ._kappa import Agreement as Agreement
from ._kappa import kappa as kappa
from ._projections import cross_projection as cross_projection
from ._projections import self_projection as self_projection
