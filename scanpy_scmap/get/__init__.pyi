from ._centroids import centroids as centroids
from ._composition import composition as composition
from ._evidence import evidence as evidence
from ._index import index as index
from ._neighbors import neighbors as neighbors
from ._similarities import similarities as similarities
