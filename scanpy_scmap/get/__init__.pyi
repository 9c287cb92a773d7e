from ._evidence import evidence as evidence
from ._hierarchy import hierarchy as hierarchy
from ._indexes import centroids as centroids
from ._indexes import index as index
from ._projections import composition as composition
from ._projections import neighbors as neighbors
from ._projections import similarities as similarities
from ._unknown import unknown as unknown
