"""Published files, downloaded once and checked by their checksums."""

from __future__ import annotations

import os
from pathlib import Path

import pooch
from requests.exceptions import ChunkedEncodingError, RequestException

_TIMEOUT_SECONDS = 15


def cached_download(name: str, url: str, sha256: str, cache_dir: str | os.PathLike[str] | None, by_hand: str) -> Path:
    """The cache's copy of the file at `url`. Errors call it `name`, and advise `by_hand` about its `{file}`."""
    folder = Path(cache_dir or os.environ.get("SCANPY_SCMAP_CACHE") or pooch.os_cache("scanpy_scmap")).expanduser()
    file = folder / url.rpartition("/")[2]
    by_hand = by_hand.format(file=file)
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        pooch.retrieve(url, f"sha256:{sha256}", fname=file.name, path=folder, downloader=downloader)
    except RequestException as error:
        stale = "The copy in the cache has the wrong checksum. " if file.exists() else ""
        raise ConnectionError(f"{stale}Could not download {name!r} from {url}: {_cause(error)}. {by_hand}") from error
    except OSError as error:
        raise OSError(f"Cannot keep files in {folder}. Set SCANPY_SCMAP_CACHE to another folder.") from error
    except ValueError as error:
        raise ValueError(
            f"What {url} sent is not the published {name!r}: its checksum is wrong, as when a network shows "
            f"a login page. It was deleted. {by_hand}"
        ) from error
    return file


def _cause(error: RequestException) -> str:
    if error.response is not None:
        return f"the server answered {error.response.status_code}"
    return (
        "the download was cut off" if isinstance(error, ChunkedEncodingError) else "there is no network, or no answer"
    )
