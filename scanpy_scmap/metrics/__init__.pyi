from ._kappa import Agreement as Agreement
from ._kappa import kappa as kappa
