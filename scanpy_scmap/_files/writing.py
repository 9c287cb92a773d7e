"""Output files, written whole or not at all, and never over an input."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import stat
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from .formats import ending, is_zarr

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator
    from pathlib import Path

    import pandas as pd

TABLE_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
# A spreadsheet would run these as formulas. Plain negative numbers are harmless.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def check_output(path: Path, endings: Collection[str], inputs: Iterable[Path], *, force: bool) -> None:
    """Refuse before the work a path that could not, or must not, be written after it."""
    for source in (source for source in inputs if source.exists()):
        inside = source.resolve() in path.resolve().parents and (path.exists() or is_zarr(source))
        if inside or (path.exists() and path.samefile(source)):
            raise ValueError(f"{path} is an input, or part of one. Choose another name.")
    if ending(path.name) not in endings:
        raise ValueError(f"{path} must end in {' or '.join(endings)}.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not force:
        raise ValueError(f"{path} exists. Pass --force to replace it.")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is no ordinary file. Choose another name.")
    folder = path.resolve().parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise ValueError(f"The folder {folder} does not exist.")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"The folder {folder} is not writable.")


@contextmanager
def atomically(path: Path, *, force: bool = False) -> Iterator[Path]:
    """A hidden file to write, which becomes `path` once it is complete, or the file that `path` links to."""
    target = path.resolve()
    draft = target.with_name(f".scmap-{secrets.token_hex(6)}{ending(path.name)}")
    try:
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield draft
        if os.path.lexists(path) and not force:
            raise FileExistsError(f"{path} appeared during the run. Pass --force to replace it.")
        if target.exists():
            _copy_access(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    """Nobody may read the new file who could not read the old one."""
    before = old.stat()
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(new, -1, before.st_gid)
            os.chown(new, before.st_uid, -1)
    shutil.copystat(old, new)  # with its access control list
    os.utime(new)
    if new.stat().st_gid != before.st_gid:
        new.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)


def write_table(table: pd.DataFrame, path: Path, index_label: str) -> None:
    """Write CSV or TSV in which names stay text when a spreadsheet opens it."""
    table = table.rename(columns=_as_spreadsheet_text)
    table.index = table.index.astype(object).map(_as_spreadsheet_text)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_as_spreadsheet_text)
    table.to_csv(path, sep="\t" if ".tsv" in ending(path.name) else ",", index_label=index_label)


def write_page(html: str, path: Path) -> None:
    """Write HTML. A file name's bytes that are no text become question marks."""
    path.write_text(html, "utf-8", "replace")


def png_title(path: Path) -> str | None:
    """The title that a picture was saved with; None if it has none, or is no picture."""
    from PIL import Image

    with suppress(OSError), Image.open(path) as image:
        return image.info.get("Title")
    return None


def _as_spreadsheet_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
