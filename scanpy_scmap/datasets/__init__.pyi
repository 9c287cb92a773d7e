from ._references import list_references as list_references
from ._references import reference as reference
