"""Output files, written whole or not at all, and never over an input."""

from __future__ import annotations

import os
import re
import secrets
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from .formats import ending, is_zarr

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator
    from pathlib import Path

    import pandas as pd
    from anndata import AnnData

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
    if not path.parent.is_dir():
        raise ValueError(f"The folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"The folder {path.parent} is not writable.")


@contextmanager
def atomically(path: Path, *, force: bool = False) -> Iterator[Path]:
    """A hidden file to write, which becomes `path` once it is complete."""
    draft = path.with_name(f".scmap-{secrets.token_hex(6)}{ending(path.name)}")
    try:
        yield draft
        if os.path.lexists(path) and not force:
            raise FileExistsError(f"{path} appeared during the run. Pass --force to replace it.")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_table(table: pd.DataFrame, path: Path, index_label: str) -> None:
    """Write CSV or TSV in which names stay text when a spreadsheet opens it."""
    table = table.rename(index=_as_spreadsheet_text, columns=_as_spreadsheet_text)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_as_spreadsheet_text)
    table.to_csv(path, sep="\t" if ".tsv" in ending(path.name) else ",", index_label=index_label)


def write_h5ad(adata: AnnData, path: Path, store: Any = None) -> None:
    """Write an object, whose matrices may still be in the `store` that it was read from."""
    from anndata import settings

    from .stores import write_streamed

    with settings.override(allow_write_nullable_strings=True):
        if store is None:
            adata.write_h5ad(path)
        else:
            write_streamed(adata, store, path)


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
