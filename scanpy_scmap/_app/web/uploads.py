"""Which files each upload field takes, going by their names."""

from __future__ import annotations

import re

from scanpy_scmap._files.formats import file_format, ten_x_part

PAIR_FIELDS = ("names", "orthologues")
UPLOAD_FIELDS = ("query", "query-labels", "reference", "reference-labels", *PAIR_FIELDS)
_LONGEST_NAME = 150


def display_name(filename: str) -> str:
    """The end of the last part of a path, without control characters."""
    return "".join(filter(str.isprintable, re.split(r"[/\\]", filename)[-1]))[-_LONGEST_NAME:]


def ten_x_names(field: str, names: list[str]) -> list[str] | None:
    """What to store a 10x matrix's files as, or None for a single file. Any other choice of files is refused."""
    if not any(names):
        raise ValueError("No file arrived, or the upload was cut short. Choose the file again.")
    if field not in ("query", "reference"):
        kinds = ("table",) if field in PAIR_FIELDS else ("table", "R data")
        if len(names) > 1 or file_format(names[0]) not in kinds:
            raise ValueError(f"Choose one CSV or TSV file{', or one rds file' * ('R data' in kinds)}.")
        return None
    if len(names) == 1:
        file_format(names[0])
        return None
    parts = [ten_x_part(name) for name in names]
    if None in parts or len(parts) != 3 or len(set(parts)) != 3:
        raise ValueError("Choose one file, or the three of a 10x matrix: matrix.mtx, features.tsv and barcodes.tsv.")
    return [f"{part}{'.gz' * name.lower().endswith('.gz')}" for part, name in zip(parts, names, strict=True)]
