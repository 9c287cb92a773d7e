"""Telling the formats of input files apart, by name alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from scanpy_scmap._messages import listing, one_line

Format = Literal["h5ad", "zarr", "10x HDF5", "10x matrix", "h5mu", "loom", "R data", "table"]

_FILES: dict[str, Format] = {".h5ad": "h5ad", ".h5": "10x HDF5", ".hdf5": "10x HDF5", ".h5mu": "h5mu", ".loom": "loom"}
_FILES |= {kind + packing: "R data" for kind in (".rds", ".rdata", ".rda", ".robj") for packing in ("", ".gz")}
_FILES |= {table + packing: "table" for table in (".csv", ".tsv", ".txt") for packing in ("", ".gz")}
_ZARR_MARKS = ("zarr.json", ".zgroup")
# GEO puts the sample's name before each of these.
TEN_X_PARTS = {
    "matrix.mtx": re.compile(r"\.mtx(\.gz)?$", re.IGNORECASE),
    "features.tsv": re.compile(r"(features|genes)\.tsv(\.gz)?$", re.IGNORECASE),
    "barcodes.tsv": re.compile(r"barcodes\.tsv(\.gz)?$", re.IGNORECASE),
}

# Where STARsolo and Cell Ranger put their matrices, best first.
_TEN_X_FOLDERS = ("filtered*", "raw*", "Gene", "GeneFull*", "*Solo.out", "outs", "GRC*", "hg*", "mm*")


class UnsupportedError(ValueError):
    """A sound file that holds something which cannot be read."""

    def __init__(self, content: str, remedy: str) -> None:
        super().__init__(f"holds {content}. {remedy}")


def ending(name: str) -> str:
    """A file name's suffix in lower case, with the `.gz` after it."""
    found = re.search(r"\.[a-z0-9]{1,8}(\.gz)?$", name.lower())
    return found[0] if found else ""


def stem(name: str) -> str:
    """A file name without its ending."""
    return name[: len(name) - len(ending(name))] or name


def known_format(name: str) -> Format | None:
    """The kind of a single file, if it can be read."""
    return _FILES.get(ending(name))


def file_format(name: str) -> Format:
    """The same, or an error."""
    if kind := known_format(name):
        return kind
    if ten_x_part(name) == "matrix.mtx":
        raise ValueError(f"{name} needs the features.tsv and barcodes.tsv that came with it. Give all three together.")
    raise ValueError(
        f"{name} is not a kind of file that can be read. Use h5ad, h5mu, loom, rds, RData, 10x HDF5 (.h5), CSV or TSV."
    )


def format_of(path: Path) -> Format:
    """The kind of a file or folder, which must exist."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.is_dir():
        return "zarr" if is_zarr(path) else "10x matrix"
    return file_format(path.name)


def is_zarr(path: Path) -> bool:
    """Whether a folder is the root of a zarr group."""
    return any((path / mark).exists() for mark in _ZARR_MARKS)


def ten_x_part(name: str) -> str | None:
    """Which of a 10x matrix's three files this is, if any."""
    return next((part for part, pattern in TEN_X_PARTS.items() if pattern.search(name)), None)


def ten_x_files(folder: Path) -> list[Path]:
    """The matrix, the genes and the barcodes of a 10x folder, or of the usual folder below it."""
    visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    if not any(ten_x_part(path.name) == "matrix.mtx" for path in visible):
        for pattern in _TEN_X_FOLDERS:
            below = [path for path in visible if path.is_dir() and path.match(pattern)]
            if len(below) > 1:
                raise ValueError(f"{folder.name} holds several matrices: {listing(p.name for p in below)}. Name one.")
            if below:
                return ten_x_files(below[0])
    files: list[Path] = []
    for part in TEN_X_PARTS:
        # A file that was unpacked beside its .gz counts once.
        found = {path.name.removesuffix(".gz"): path for path in visible if ten_x_part(path.name) == part}
        # STARsolo adds matrices that include the reads which map to several genes.
        found = {name: path for name, path in found.items() if not name.startswith("UniqueAndMult")}
        if len(found) != 1:
            raise ValueError(
                f"A 10x matrix needs one each of {', '.join(TEN_X_PARTS)}, gzipped or not, "
                f"but {folder.name} has {len(found) or 'no'} {part}."
            )
        files += found.values()
    return files


@contextmanager
def naming_damage(name: str, kind: Format) -> Iterator[None]:
    """Explain whatever another library's reader raises. A damaged file can cause any kind of exception."""
    try:
        yield
    except UnsupportedError as error:
        raise ValueError(f"{name} {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        advice = "If it is damaged or incomplete, save or copy it again."
        raise ValueError(f"{name} cannot be read as {kind}. {advice} Cause: {one_line(error)}") from error
