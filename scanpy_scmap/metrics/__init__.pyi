from ._cross_projection import cross_projection as cross_projection
from ._kappa import Agreement as Agreement
from ._kappa import kappa as kappa
from ._self_projection import self_projection as self_projection
