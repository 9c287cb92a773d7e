"""The one reader of CSV and TSV files, gzipped or not. Names stay text, be they `NA`, `001` or `1-Mar`."""

from __future__ import annotations

import csv
import gzip
import math
import re
import zlib
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from scanpy_scmap._messages import logger

from .table_layout import Layout, Line, TableError, find_layout, records, wrong_width
from .table_numbers import NumberParser

if TYPE_CHECKING:
    import os
    from collections.abc import Iterator


_LONGEST_LINE = 50_000_000
_SAMPLE_LINES = 30
_BATCH_VALUES = 1_000_000
_TOTAL = re.compile(r"(grand )?(totals?|sum)", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Finite numbers, with a name for each row and column. Names may repeat."""

    values: sparse.csr_matrix
    rows: pd.DataFrame
    """Indexed by the first column. It holds any further columns of text, such as gene symbols."""
    columns: pd.Index[str]


def read_numbers(
    path: str | os.PathLike[str], *, dtype: type[np.floating[Any]] = np.float32, max_values: float = math.inf
) -> Table:
    """Read a table with names in its header and first column. Only a few rows are ever held dense.

    Reading stops with an error as soon as the table has more than `max_values` fields.
    """
    with _opened(path, of_numbers=True, max_values=max_values) as (layout, lines):
        parser = NumberParser(layout, dtype)
        lines = (line for line in lines if _has_content(line))
        batch_size = max(_BATCH_VALUES // len(layout.header), 1)
        parts = [parser.parse(batch) for batch in iter(lambda: list(islice(lines, batch_size)), [])]
        text = np.concatenate([text for text, _ in parts])
        header = np.array(layout.header, dtype=object)
        rows = pd.DataFrame(text[:, 1:], _index(text[:, 0]), _index(header[parser.is_text][1:]), dtype=object)
        values = sparse.vstack([values for _, values in parts], format="csr")
    return _without_totals(Table(values, rows.loc[:, rows.columns != ""], _index(header[parser.is_number])))


def read_text(path: str | os.PathLike[str], *, max_values: float = math.inf) -> pd.DataFrame:
    """Read a table with a header as strings, "" where empty. Row names are a column like any other."""
    with _opened(path, of_numbers=False, max_values=max_values) as (layout, lines):
        body, rows, width = list(lines), [], len(layout.header)
        for line, row in zip(body, records((line.text for line in body), layout.separator), strict=False):
            if any(row[width:]):
                raise wrong_width(line.number, len(row), layout)
            if any(field.strip("`") for field in row):
                rows.append(row[:width] + [""] * (width - len(row)))
    table = pd.DataFrame(rows, columns=_index(layout.header), dtype=object)
    return table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]


@contextmanager
def _opened(
    path: str | os.PathLike[str], *, of_numbers: bool, max_values: float
) -> Iterator[tuple[Layout, Iterator[Line]]]:
    """The table's layout and the lines below its header. Whatever is wrong with them becomes a ValueError."""
    path = Path(path).expanduser()
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            lines = _lines(file, max_lines=max_values)
            sample = list(islice(filter(_has_content, lines), _SAMPLE_LINES))
            layout = find_layout(sample, of_numbers=of_numbers)
            yield layout, _limited(chain(sample[layout.header_at + 1 :], lines), len(layout.header), max_values)
    except TableError as error:
        raise ValueError(f"{path.name} {error}") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(
            f"{path.name} is not a table in UTF-8 text ({error}). Save it as 'CSV UTF-8'; "
            "if it is gzipped, end its name with .gz."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path.name} is cut short, damaged or not gzipped ({error}). Copy it again.") from None


def _lines(file: Any, max_lines: float) -> Iterator[Line]:
    for number, text in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), start=1):
        if len(text) == _LONGEST_LINE or number > max_lines:
            raise TableError(f"is too large to read, from line {number:,}. Save the data as h5ad.")
        yield Line(number, text)


def _limited(lines: Iterator[Line], width: int, max_values: float) -> Iterator[Line]:
    for n_rows, line in enumerate(lines, start=1):
        if n_rows * width > max_values:
            raise TableError(f"holds more than the limit of {max_values:,.0f} values. Use fewer rows or columns.")
        yield line


def _has_content(line: Line) -> bool:
    return bool(line.text.lstrip(' \t\n,;"`'))


def _without_totals(table: Table) -> Table:
    values, rows, columns = table.values, table.rows, table.columns
    if len(rows) > 1 and _TOTAL.fullmatch(rows.index[-1]):
        logger.info("Left out the table's last row, %r.", rows.index[-1])
        values, rows = values[:-1], rows.iloc[:-1]
    if len(columns) > 1 and _TOTAL.fullmatch(columns[-1]):
        logger.info("Left out the table's last column, %r.", columns[-1])
        values, columns = values[:, :-1], columns[:-1]
    return Table(values, rows, columns)


def _index(names: Any) -> pd.Index[str]:
    return pd.Index(names, dtype=object)
