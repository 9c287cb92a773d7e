from __future__ import annotations

import os
from typing import TYPE_CHECKING

from scanpy_scmap._files.named import named_index, named_references

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def list_references() -> pd.DataFrame:
    """List the built-in references, and then the 75 centroid tables of the scmap web service. This needs no network.

    Returns
    -------
    A table indexed by the names that :func:`~scanpy_scmap.tl.annotate` takes, with the columns `collection`,
    `species`, `tissue` and `source` (the studies). Built-in references have their `types`, and published ones their
    file's `bytes`, `path` and `sha256`.

    Examples
    --------
    >>> import scanpy_scmap as scm
    >>> references = scm.datasets.list_references()
    >>> references.query("species == 'human' and tissue == 'pancreas'").index.tolist()
    ['human-pancreas', 'baron-human', 'muraro', 'segerstolpe', 'xin']
    """
    return named_references()


def reference(name: str, *, cache_dir: str | os.PathLike[str] | None = None, mirror: str | None = None) -> AnnData:
    """Get the index of a built-in reference (:doc:`/builtin`), or of a published one (:doc:`/published-references`).

    A published table is downloaded the first time from the GPL-3 repository `hemberg-lab/scmap-shiny`, and its
    checksum is verified on every call.

    Parameters
    ----------
    name
        A name from :func:`~scanpy_scmap.datasets.list_references`, in any letter case.
    cache_dir
        The folder that keeps downloads. By default `$SCANPY_SCMAP_CACHE`, or else the user's cache folder.
    mirror
        The address of a copy of that repository. By default `$SCANPY_SCMAP_MIRROR`, or else GitHub.

    Returns
    -------
    An index, which :func:`~scanpy_scmap.tl.annotate` and :func:`~scanpy_scmap.tl.project` take as their reference.

    Raises
    ------
    ConnectionError
        If a table is not in the cache and cannot be downloaded. The message says where to put it.

    Examples
    --------
    >>> import scanpy_scmap as scm
    >>> scm.datasets.reference("human-lung").uns["scmap"]["markers"]["about"]["licence"]
    'CC BY 4.0'
    """
    from scanpy_scmap._anndata.indexes import index_as_anndata
    from scanpy_scmap._anndata.slots import KEY

    return index_as_anndata(KEY, named_index(str(name), cache_dir, mirror))
