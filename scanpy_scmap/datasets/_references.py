from __future__ import annotations

import difflib
import os
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from scanpy_scmap._files.tables import read_text
from scanpy_scmap._messages import listing

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

SOURCE = "https://raw.githubusercontent.com/hemberg-lab/scmap-shiny/afbe588bf3b287197f544fa46a4d70f6f12a8c8c"
_TIMEOUT_SECONDS = 15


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
    from ._read_centroids import read_centroids

    return read_centroids(_fetch(_entry(name), cache_dir, mirror))


def _entry(name: str) -> pd.Series[Any]:
    references, wanted = list_references(), str(name).strip().lower()
    if wanted in references.index:
        return references.loc[wanted]
    described = references.index + " " + references["tissue"]
    near = [*references.index[described.str.contains(wanted, regex=False)]]
    near = near or difflib.get_close_matches(wanted, references.index)
    hint = f"Did you mean {listing(near, 8)}? " if near else ""
    raise KeyError(f"No published reference is called {name!r}. {hint}datasets.list_references() lists them all.")


def _fetch(entry: pd.Series[Any], cache_dir: str | os.PathLike[str] | None, mirror: str | None) -> Path:
    import pooch
    from requests import RequestException

    folder = Path(cache_dir or os.environ.get("SCANPY_SCMAP_CACHE") or pooch.os_cache("scanpy_scmap")).expanduser()
    file = folder / PurePosixPath(entry["path"]).name
    base = mirror or os.environ.get("SCANPY_SCMAP_MIRROR") or SOURCE
    if not str(base).startswith(("http://", "https://")):
        raise ValueError(f"The mirror {base!r} is no http(s) address. For a folder of the files, pass cache_dir.")
    url = f"{base.rstrip('/')}/{entry['path']}"
    by_hand = f"Get the file another way and save it as {file}, or set SCANPY_SCMAP_MIRROR to a copy of the repository."
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        pooch.retrieve(url, f"sha256:{entry['sha256']}", fname=file.name, path=folder, downloader=downloader)
    except RequestException as error:
        stale = "The copy in the cache has the wrong checksum. " if file.exists() else ""
        answer = error.response
        cause = "there is no network, or no answer" if answer is None else f"the server answered {answer.status_code}"
        raise ConnectionError(f"{stale}Could not download {entry.name!r} from {url}: {cause}. {by_hand}") from error
    except OSError as error:
        raise OSError(f"Cannot keep files in {folder}. Pass another cache_dir, or set SCANPY_SCMAP_CACHE.") from error
    except ValueError as error:
        raise ValueError(
            f"What {url} sent is not the published {entry.name!r}: its checksum is wrong, as when a network shows "
            f"a login page. It was deleted. {by_hand}"
        ) from error
    return file
