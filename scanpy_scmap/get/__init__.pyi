from ._index import index as index
