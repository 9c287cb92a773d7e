from __future__ import annotations

import difflib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scanpy_scmap._files.tables import read_text
from scanpy_scmap._messages import listing

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

SOURCE = "https://raw.githubusercontent.com/hemberg-lab/scmap-shiny/afbe588bf3b287197f544fa46a4d70f6f12a8c8c"


def list_references() -> pd.DataFrame:
    """List the 75 centroid indexes of the scmap web service. This needs no network.

    Returns
    -------
    A table indexed by the names that :func:`~scanpy_scmap.datasets.reference` takes, with the columns
    `collection`, `species`, `tissue`, `source` (the study), and the file's `bytes`, `path` and `sha256`.

    Examples
    --------
    >>> import scanpy_scmap as scm
    >>> references = scm.datasets.list_references()
    >>> references.query("species == 'human' and tissue == 'pancreas'").index.tolist()
    ['baron-human', 'muraro', 'segerstolpe', 'xin']
    """
    return read_text(Path(__file__).with_name("references.csv")).set_index("name").astype({"bytes": int})


def reference(name: str, *, cache_dir: str | os.PathLike[str] | None = None, mirror: str | None = None) -> AnnData:
    """Get one of the authors' centroid indexes, downloading it the first time.

    The file comes from the GPL-3 repository `hemberg-lab/scmap-shiny`, and its checksum is verified on every call.
    See :doc:`/published-references`.

    Parameters
    ----------
    name
        A name from :func:`~scanpy_scmap.datasets.list_references`, in any letter case.
    cache_dir
        The folder that keeps the files. By default `$SCANPY_SCMAP_CACHE`, or else the user's cache folder.
    mirror
        The address of a copy of that repository. By default `$SCANPY_SCMAP_MIRROR`, or else GitHub.

    Returns
    -------
    An index, which :func:`~scanpy_scmap.tl.project` takes as its reference.

    Raises
    ------
    ConnectionError
        If the file is not in the cache and cannot be downloaded. The message says where to put it.

    Examples
    --------
    >>> import scanpy_scmap as scm
    >>> int(scm.datasets.list_references().loc["muraro", "bytes"])
    57410
    >>> scm.tl.project(islets, scm.datasets.reference("muraro"))  # doctest: +SKIP
    """
    from scanpy_scmap._anndata.indexes import index_as_anndata
    from scanpy_scmap._anndata.slots import KEY
    from scanpy_scmap._expression.genes import Genes
    from scanpy_scmap._expression.scale import LARGEST_LOG
    from scanpy_scmap._files.centroid_tables import read_centroid_table
    from scanpy_scmap._files.downloads import cached_download
    from scanpy_scmap._projection.centroids.indexing import index_from_table

    entry, base = _entry(name), mirror or os.environ.get("SCANPY_SCMAP_MIRROR") or SOURCE
    if not str(base).startswith(("http://", "https://")):
        raise ValueError(f"The mirror {base!r} is no http(s) address. For a folder of the files, pass cache_dir.")
    url = f"{base.rstrip('/')}/{entry['path']}"
    table, var = read_centroid_table(cached_download(str(entry.name), url, entry["sha256"], cache_dir))
    # The authors' logs are all to base 2, which medians do not show.
    is_linear = table.max(axis=None) > LARGEST_LOG or (table % 1 == 0).all(axis=None)
    return index_as_anndata(KEY, index_from_table(table, *Genes.of(var), base=None if is_linear else 2))


def _entry(name: str) -> pd.Series[Any]:
    references, wanted = list_references(), str(name).strip().lower()
    if wanted in references.index:
        return references.loc[wanted]
    described = references.index + " " + references["tissue"]
    near = [*references.index[described.str.contains(wanted, regex=False)]]
    near = near or difflib.get_close_matches(wanted, references.index)
    hint = f"Did you mean {listing(near, 8)}? " if near else ""
    raise KeyError(f"No published reference is called {name!r}. {hint}datasets.list_references() lists them all.")
