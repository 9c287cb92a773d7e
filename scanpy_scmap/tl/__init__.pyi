from ._index_centroids import index_centroids as index_centroids
from ._project import project as project
