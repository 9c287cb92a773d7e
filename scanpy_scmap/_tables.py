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
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from ._messages import logger
from ._table_layout import Layout, Line, TableError, find_layout, records, split, tidy, wrong_width

if TYPE_CHECKING:
    import os
    from collections.abc import Iterator, Sequence

    from numpy.typing import DTypeLike, NDArray

_LONGEST_LINE = 50_000_000
_SAMPLE_LINES = 30
_BATCH_VALUES = 1_000_000
_NUMBER = re.compile(r"[+-]?(\d[\d.,\s]*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MISSING = re.compile(r"|n/?a|nan|[+-]?inf(inity)?|null|#.*", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum)", re.IGNORECASE)
_SWAP_MARKS = str.maketrans(",.", ".,")


@dataclass(frozen=True)
class Table:
    """Finite numbers, with a name for each row and column. Names may repeat."""

    values: sparse.csr_matrix
    rows: pd.DataFrame
    """Indexed by the first column. It holds any further columns of text, such as gene symbols."""
    columns: pd.Index[str]


def read_numbers(path: str | os.PathLike[str], *, dtype: DTypeLike = np.float32, max_values: float = math.inf) -> Table:
    """Read a table with names in its header and first column. Only a few rows are ever held dense.

    Reading stops with an error as soon as the table has more than `max_values` fields.
    """
    with _opened(path, of_numbers=True, max_values=max_values) as (layout, lines):
        parser = _Parser(layout, dtype)
        lines = (line for line in lines if _has_content(line))
        batch_size = max(_BATCH_VALUES // len(layout.header), 1)
        parts = [parser.parse(batch) for batch in iter(lambda: list(islice(lines, batch_size)), [])]
        text = np.concatenate([text for text, _ in parts])
        header = np.array(layout.header, dtype=object)
        rows = pd.DataFrame(text[:, 1:], _index(text[:, 0]), _index(header[parser.is_text][1:]), dtype=object)
        values = sparse.vstack([values for _, values in parts], format="csr")
    return _without_totals(Table(values, rows.loc[:, rows.columns != ""], _index(header[~parser.is_text])))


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


class _Parser:
    """Turns batches of lines into their text fields and their numbers."""

    def __init__(self, layout: Layout, dtype: DTypeLike) -> None:
        self.layout, self.dtype = layout, dtype
        columns = [set(column) for column in zip(*layout.rows, strict=True)]
        self.is_text = np.array([True, *map(_holds_text, layout.header[1:], columns[1:])])
        _check_names(layout, self.is_text)
        numbers = set().union(*(column for column, text in zip(columns, self.is_text, strict=True) if not text))
        self.decimal_comma = _has_decimal_comma(numbers, layout.separator)

    def parse(self, batch: Sequence[Line]) -> tuple[NDArray[np.object_], sparse.csr_matrix]:
        # Counts parse faster as integers, and a batch of anything else fails at its first fraction.
        for number_type in (np.int64, np.float64):
            try:
                text, values = self._load([self._with_points(line.text) for line in batch], number_type)
            except ValueError:
                continue
            if np.isfinite(values).all() and (text[:, 0] != "").all():
                return text, _compressed(values, self.dtype)
        raise next(fault for line in batch for fault in self._faults(line))

    def _with_points(self, text: str) -> str:
        """Swap decimal commas and points; a second call undoes it."""
        return text.translate(_SWAP_MARKS) if self.decimal_comma else text

    def _load(self, lines: Sequence[str], number_type: type) -> tuple[NDArray[np.object_], NDArray[Any]]:
        runs = [(object if is_text else number_type, len(list(run))) for is_text, run in groupby(self.is_text)]
        fields = [(str(i), kind, (length,)) for i, (kind, length) in enumerate(runs)]
        delimiter = None if self.layout.separator == " " else self.layout.separator
        rows = np.loadtxt(lines, fields, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
        if len(rows) != len(lines):
            raise ValueError("An open quote joins lines.")
        text, values = (np.hstack([rows[name] for name, *_ in fields[first::2]]) for first in (0, 1))
        return np.frompyfunc(lambda name: tidy(self._with_points(name)), 1, 1)(text), values

    def _faults(self, line: Line) -> Iterator[TableError]:
        """What is wrong with a line, the most telling first."""
        header, fields = self.layout.header, split(line.text, self.layout.separator)
        if len(fields) != len(header):
            yield wrong_width(line.number, len(fields), self.layout)
        for name, field, is_text in zip(header, fields, self.is_text, strict=True):
            if not is_text and not _is_finite(self._with_points(field)):
                yield TableError(f"has {field[:40]!r} in line {line.number:,}, column {name!r}. {_remedy(field)}")
        if not fields[0]:
            yield TableError(f"has no name in the first column of line {line.number:,}. Name or remove that row.")
        try:
            self._load([self._with_points(line.text)] * 2, np.float64)
        except ValueError:
            yield TableError(f"has a stray quote or character in line {line.number:,}. Remove it.")


def _holds_text(name: str, fields: set[str]) -> bool:
    """Whether a column describes the rows, or is the blank that a separator at the end of each line leaves."""
    if not name and fields == {""}:
        return True
    return not any(map(_NUMBER.fullmatch, fields)) and not all(map(_MISSING.fullmatch, fields))


def _check_names(layout: Layout, is_text: NDArray[np.bool_]) -> None:
    """Refuse a table whose first row or column of numbers would pass for names. Whole numbers can be names."""
    corner, names = layout.header[0], [name for name, text in zip(layout.header, is_text, strict=True) if not text]
    if not names or not layout.rows:
        raise TableError(
            "has no column of numbers. It needs names in the header and the first column, and numbers "
            "elsewhere, separated by commas, semicolons or tabs."
        )
    if corner and _are_measurements(names):
        raise TableError("has numbers in place of a header. Add a row of names; if these are names, empty the corner.")
    first = [row[0] for row in layout.rows]
    names_come_last = all(map(_NUMBER.fullmatch, first)) and not is_text[1] and is_text[-1] and layout.rows[0][-1]
    if corner and (_are_measurements(first) or names_come_last):
        raise TableError(f"has numbers in its first column, {corner!r}. Put the names of the rows there.")
    if not all(names):
        raise TableError("has a column of numbers without a name. Name or remove it, and keep the header to one row.")


def _are_measurements(fields: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, fields)) and (fields.count("0") > 1 or not all(map(str.isdigit, fields)))


def _has_decimal_comma(fields: set[str], separator: str) -> bool:
    """Semicolons go with decimal commas. Between tabs, 1,234 could be either, and is not guessed at."""
    with_comma = [field for field in fields if "," in field and _NUMBER.fullmatch(field)]
    if separator == "," or not with_comma:
        return False
    return not all(_THOUSANDS.fullmatch(field) and (separator != ";" or "." in field) for field in with_comma)


def _is_finite(field: str) -> bool:
    try:
        return math.isfinite(float(field)) and field.isascii()
    except ValueError:
        return False


def _remedy(field: str) -> str:
    if _NUMBER.fullmatch(field):
        return "Write numbers in plain digits, with one kind of decimal mark and no thousands separators."
    if _MISSING.fullmatch(field):
        return "Every value must be a finite number: write 0 where nothing was detected, or remove the row or column."
    return "That is no number. Correct it, or remove the line if it is a note or a second header."


def _compressed(values: NDArray[Any], dtype: DTypeLike) -> sparse.csr_matrix:
    # Several times faster than SciPy's own conversion, which goes through coordinates.
    at = np.flatnonzero(values != 0)
    n_rows, n_columns = values.shape
    starts = np.searchsorted(at, np.arange(n_rows + 1) * n_columns)
    return sparse.csr_matrix((values.ravel()[at].astype(dtype), at % n_columns, starts), shape=values.shape)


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
