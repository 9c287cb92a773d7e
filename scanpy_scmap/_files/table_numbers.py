"""Telling a table's numbers from its names, and parsing them."""

from __future__ import annotations

import csv
import io
import re
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .table_layout import Layout, Line, TableError, raw_records, split, tidy, wrong_width

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

_NUMBER = re.compile(r"[+-]?(\d[\d.,\s]*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MISSING = re.compile(r"|n/?a|nan|[+-]?inf(inity)?|null|#.*", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class NumberParser:
    """Turns batches of lines into their text fields and their numbers."""

    def __init__(self, layout: Layout, dtype: type[np.floating[Any]]) -> None:
        self.layout, self.dtype = layout, dtype
        columns = [set(column) for column in zip(*layout.rows, strict=True)]
        self.is_text = list(map(_holds_text, layout.header, columns))
        # Names come first even if they look like numbers, unless the column of text at the end has the corner.
        if self.is_text and not (layout.header[0] and not layout.header[-1] and _names_come_last(layout, self.is_text)):
            self.is_text[0] = True
        self.is_number = [not is_text for is_text in self.is_text]
        self.n_numbers = sum(self.is_number)
        self.names_only_first = not any(self.is_text[1:])
        _check_names(layout, self.is_text)
        self.decimal = _decimal_mark(set().union(*compress(columns, self.is_number)), layout.separator)

    def parse(self, batch: Sequence[Line]) -> tuple[NDArray[np.object_], sparse.csr_matrix]:
        text, numbers = zip(*map(self._cut, batch), strict=True)
        values = self._numbers("\n".join(numbers), len(batch) * self.n_numbers)
        if values is None:
            faulty = next(i for i, row in enumerate(numbers) if self._numbers(row, self.n_numbers) is None)
            raise self._bad_value(batch[faulty])
        return np.array(text, dtype=object), _compressed(values.reshape(len(batch), -1), self.dtype)

    def _cut(self, line: Line) -> tuple[list[str], str]:
        """A row's text fields, and its numbers one to a line. Only as much as may hold text is split into fields."""
        separator, head, tail = self.layout.separator, line.text.rstrip("\n "), ""
        end = head.find(separator, head.rfind('"') + 1)
        if end > 0 and self.names_only_first and separator * 2 not in head:
            head, tail = head[:end], head[end:].replace(separator, "\n")
        fields = next(raw_records([head], separator))
        if (n_fields := len(fields) + tail.count("\n")) != len(self.is_text):
            raise wrong_width(line.number, n_fields, self.layout)
        text = [tidy(field) for field in compress(fields, self.is_text)]
        if not text[0]:
            raise TableError(f"has no name in the first column of line {line.number:,}. Name or remove that row.")
        return text, "\n".join([*compress(fields, self.is_number), *([tail[1:]] if tail else [])])

    def _numbers(self, lines: str, count: int) -> NDArray[np.float64] | None:
        """That many finite numbers, or None. As one long column they parse several times faster than as a table."""
        options = {"sep": "|", "header": None, "na_filter": False, "quoting": csv.QUOTE_NONE}
        try:
            column = pd.read_csv(io.BytesIO(lines.encode()), dtype=np.float64, decimal=self.decimal, **options)
        except ValueError:
            return None
        values = column.to_numpy()
        return values if values.shape == (count, 1) and np.abs(values).max() <= np.finfo(self.dtype).max else None

    def _bad_value(self, line: Line) -> TableError:
        named = zip(self.layout.header, split(line.text, self.layout.separator), strict=True)
        for name, field in compress(named, self.is_number):
            if self._numbers(field, 1) is None:
                return TableError(f"has {field[:40]!r} in line {line.number:,}, column {name!r}. {_remedy(field)}")
        return TableError(f"has an invisible character beside a number in line {line.number:,}. Remove it.")


def _holds_text(name: str, fields: set[str]) -> bool:
    """Whether a column describes the rows, or is the blank that a separator at the end of each line leaves."""
    if not name and fields == {""}:
        return True
    return not any(map(_NUMBER.fullmatch, fields)) and not all(map(_MISSING.fullmatch, fields))


def _check_names(layout: Layout, is_text: Sequence[bool]) -> None:
    """Refuse a table whose first row or column of numbers would pass for names. Whole numbers can be names."""
    corner, names = layout.header[0], [name for name, text in zip(layout.header, is_text, strict=False) if not text]
    if not names or not layout.rows:
        raise TableError(
            "has no column of numbers. It needs names in the header and the first column, and numbers "
            "elsewhere, separated by commas, semicolons or tabs."
        )
    if corner and _are_measurements(names):
        raise TableError("has numbers in place of a header. Add a row of names; if these are names, empty the corner.")
    first = [row[0] for row in layout.rows]
    if corner and is_text[0] and (_are_measurements(first) or _names_come_last(layout, is_text)):
        raise TableError(f"has numbers in its first column, {corner!r}. Put the names of the rows there.")
    if not all(names):
        raise TableError("has a column of numbers without a name. Name or remove it, and keep the header to one row.")


def _names_come_last(layout: Layout, is_text: Sequence[bool]) -> bool:
    numbers_first = all(_NUMBER.fullmatch(row[0]) for row in layout.rows) and not any(is_text[1:-1])
    return numbers_first and is_text[-1] and bool(layout.rows[0][-1])


def _are_measurements(fields: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, fields)) and (fields.count("0") > 1 or not all(map(str.isdigit, fields)))


def _decimal_mark(fields: set[str], separator: str) -> str:
    """Semicolons go with decimal commas. Between tabs, 1,234 could be either, and is not guessed at."""
    with_comma = [field for field in fields if "," in field and _NUMBER.fullmatch(field)]
    may_be_thousands = all(_THOUSANDS.fullmatch(field) and (separator != ";" or "." in field) for field in with_comma)
    return "." if separator == "," or may_be_thousands else ","


def _remedy(field: str) -> str:
    if _NUMBER.fullmatch(field):
        return "Write numbers in plain digits, with one kind of decimal mark and no thousands separators."
    if _MISSING.fullmatch(field):
        return "Every value must be a finite number: write 0 where nothing was detected, or remove the row or column."
    return "That is no number. Correct it, or remove the line if it is a note or a second header."


def _compressed(values: NDArray[Any], dtype: type[np.floating[Any]]) -> sparse.csr_matrix:
    # Several times faster than SciPy's own conversion, which goes through coordinates.
    at = np.flatnonzero(values != 0)
    n_rows, n_columns = values.shape
    starts = np.searchsorted(at, np.arange(n_rows + 1) * n_columns)
    return sparse.csr_matrix((values.ravel()[at].astype(dtype), at % n_columns, starts), shape=values.shape)
