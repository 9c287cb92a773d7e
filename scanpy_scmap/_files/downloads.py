"""Published files, downloaded once and checked by their checksums."""

from __future__ import annotations

import os
from pathlib import Path

import pooch
from requests import RequestException

_TIMEOUT_SECONDS = 15


def cached_download(name: str, url: str, sha256: str, cache_dir: str | os.PathLike[str] | None) -> Path:
    """The cache's copy of the file at `url`. `name` is what errors call it."""
    folder = Path(cache_dir or os.environ.get("SCANPY_SCMAP_CACHE") or pooch.os_cache("scanpy_scmap")).expanduser()
    file = folder / url.rpartition("/")[2]
    by_hand = f"Get the file another way and save it as {file}, or set SCANPY_SCMAP_MIRROR to a copy of the repository."
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        pooch.retrieve(url, f"sha256:{sha256}", fname=file.name, path=folder, downloader=downloader)
    except RequestException as error:
        stale = "The copy in the cache has the wrong checksum. " if file.exists() else ""
        answer = error.response
        cause = "there is no network, or no answer" if answer is None else f"the server answered {answer.status_code}"
        raise ConnectionError(f"{stale}Could not download {name!r} from {url}: {cause}. {by_hand}") from error
    except OSError as error:
        raise OSError(f"Cannot keep files in {folder}. Pass another cache_dir, or set SCANPY_SCMAP_CACHE.") from error
    except ValueError as error:
        raise ValueError(
            f"What {url} sent is not the published {name!r}: its checksum is wrong, as when a network shows "
            f"a login page. It was deleted. {by_hand}"
        ) from error
    return file
