"""Where a table lies in a text file: its separator, its header and its first rows."""

from __future__ import annotations

import csv
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

# Commas come last, since they also stand inside names and, in much of Europe, numbers.
_SEPARATORS = ("\t", ";", ",")


class TableError(ValueError):
    """The file holds no usable table. The message continues a sentence that starts with the file's name."""


class Line(NamedTuple):
    """A line of the file, and its number from 1."""

    number: int
    text: str


@dataclass(frozen=True)
class Layout:
    """What the first lines of a file say of its table."""

    separator: str
    header: list[str]
    """One name for each field of a row; "" where the file has none."""
    header_at: int
    """The header's position among the lines."""
    rows: list[list[str]]
    """The first few rows, without any of another length."""


def find_layout(lines: Sequence[Line], *, of_numbers: bool) -> Layout:
    """Find the separator that cuts most lines alike, and the header below any titles and comments."""
    if not lines:
        raise TableError("is empty. Save the table again.")
    separator = _find_separator([line.text for line in lines], of_numbers=of_numbers)
    rows = [split(line.text, separator) for line in lines]
    width = _usual_width(rows)[0]
    at = _find_header(lines, rows, width)
    header, body = rows[at], [row for row in rows[at + 1 :] if len(row) == width]
    if at + 1 == len(rows):
        raise TableError("has a header and no rows below it. Save the table again.")
    if len(header) < width:
        # R leaves out the name of the first column; other programs end each row with a separator.
        header = ["", *header] if any(row[-1] for row in body) else [*header, ""]
    return Layout(separator, header, at, body)


def split(text: str, separator: str) -> list[str]:
    """The fields of one line."""
    return next(records([text], separator))


def records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """The tidied fields of each row. A quoted field may run over several lines."""
    return ([tidy(field) for field in row] for row in raw_records(lines, separator))


def raw_records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """The same, as they stand."""
    if separator == " ":
        lines = map(str.strip, lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def tidy(name: str) -> str:
    """A name without the padding and the spelling of accents that differ between programs."""
    return unicodedata.normalize("NFC", name.strip().strip("\0"))


def wrong_width(line_number: int, n_fields: int, layout: Layout) -> TableError:
    """The error for a row that is longer or shorter than the others."""
    return TableError(
        f"has {n_fields:,} fields in line {line_number:,}, and {len(layout.header):,} in other rows. Remove notes "
        f"and line breaks from the table, complete the row, or put quotes around names that hold {layout.separator!r}."
    )


def _find_separator(texts: Sequence[str], *, of_numbers: bool) -> str:
    lines_alike = {}
    for separator in _SEPARATORS:
        width, n_lines = _usual_width([_split_if_possible(text, separator) for text in texts])
        if width > 1:
            lines_alike[separator] = n_lines
    if lines_alike:
        most = max(lines_alike.values())
        # One line less is as good: a header of R's is a field short.
        return next(separator for separator, n_lines in lines_alike.items() if n_lines >= most - (most > 2))
    # R's write.table separates by spaces, and quotes text. A bare "T cell" is one field.
    return " " if of_numbers or all(text.startswith('"') for text in texts) else "\t"


def _split_if_possible(text: str, separator: str) -> list[str]:
    # Under the wrong separator a wide row is one field, longer than the csv module allows.
    return next(csv.reader([text], delimiter=separator)) if text.count(separator) * 1000 > len(text) else [text]


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it. Ties go to later rows, since titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0]


def _find_header(lines: Sequence[Line], rows: Sequence[list[str]], width: int) -> int:
    """The first line that names most columns. Spreadsheets pad a title to the table's width with empty fields."""
    n_columns = max(sum(map(bool, row[1:])) for row in rows if len(row) == width)
    for at, (line, row) in enumerate(zip(lines, rows, strict=True)):
        if len(row) != width and line.text.startswith(("#", "`", "sep=")):
            continue
        touches_next = at + 1 < len(lines) and lines[at + 1].number == line.number + 1
        lacks_corner = len(row) == width - 1 and touches_next
        n_names = sum(map(bool, row if lacks_corner else row[1:]))
        names_most = n_names > n_columns / 2 or (n_names > 0 and row.count("") == 1) or not n_columns
        if (lacks_corner or len(row) == width) and names_most:
            return at
        # A wide line of names is no title, and the first row must not pass for the header in its place.
        if len(row) != width and sum(map(bool, row)) > max(width / 2, 2):
            raise TableError(
                f"has {len(row):,} names in its header, line {line.number:,}, and {width:,} fields in its rows. "
                "Give each column one name."
            )
    raise AssertionError("The fullest row always qualifies.")
