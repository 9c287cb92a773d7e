"""The one reader of CSV and TSV files, gzipped or not. Names stay text, be they `NA`, `001` or `1-Mar`."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, compress, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from scanpy_scmap._messages import logger

_LONGEST_LINE = 50_000_000
_SAMPLE_LINES = 30
_BATCH_VALUES = 1_000_000
_NUMBER = re.compile(r"[+-]?(\d[\d.,\s]*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MISSING = re.compile(r"|n/?a|nan|[+-]?inf(inity)?|null|#.*", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DECIMAL_POINT = re.compile(r"\.(?!\d{3}\b)|(?<![\d.])(0|\d{4,})?\.")
_WHOLE = re.compile(r"^[1-9]\d{1,2}$", re.MULTILINE)
# As featureCounts, HOMER, RSEM and BioMart head the columns that describe genes.
_GENE_FACT = re.compile(
    r"chr|chrom(osome)?(_name)?|(gene[_. ]?)?(start|end)(_position)?|strand|copies|width|"
    r"((gene|eff|effective|exon|transcript)[_. ]?)?length|entrez(gene)?([_. ]?id)?|"
    r"(gene|hgnc|mgi)?[_. ]?symbols?|gene[_. ]?(name|id)",
    re.IGNORECASE,
)

_Line = tuple[int, str]  # its number in the file, and its text


class Table(NamedTuple):
    """Finite numbers, with a name for each row and column. Names may repeat."""

    values: sparse.csr_matrix
    rows: pd.DataFrame  # indexed by the names, with any further columns of text, such as gene symbols
    columns: pd.Index


def read_numbers(path: str | PathLike[str], *, dtype: type[np.floating[Any]] = np.float32) -> Table:
    """Read a table with names in its header and first column. Only a few rows are ever held dense."""
    with _opened(path, of_numbers=True) as (separator, header, sample, lines):
        is_text = _text_columns(header, sample)
        is_number = [not text for text in is_text]
        columns = pd.Index(compress(header, is_number), dtype=object)
        decimal = _decimal_mark({field for row in sample for field in compress(row, is_number)}, separator)
        rows, described, blocks = _split_rows(lines, separator, is_text), [], []
        while batch := list(islice(rows, max(_BATCH_VALUES // len(header), 1))):
            line_numbers, text, numbers = zip(*batch, strict=True)
            described.append(np.array(text, dtype=object))
            fields = "\n".join(numbers)
            if separator != "," and decimal == ".":
                _refuse_thousands_points(fields)
            blocks.append(_parse_block(fields, line_numbers, columns, decimal, dtype))
    names = pd.DataFrame(np.vstack(described), columns=pd.Index(compress(header, is_text), dtype=object), dtype=object)
    names = names.iloc[:, 1:].set_axis(pd.Index(names.iloc[:, 0].to_numpy(), dtype=object))
    values = sparse.vstack(blocks, format="csr")
    values.resize(_count_without_total(names.index, "row"), _count_without_total(columns, "column"))
    return Table(values, names.iloc[: values.shape[0], names.columns != ""], columns[: values.shape[1]])


def read_text(path: str | PathLike[str]) -> pd.DataFrame:
    """Read a table with a header as strings, "" where empty. Row names are a column like any other."""
    with _opened(path, of_numbers=False) as (separator, header, _, lines):
        line_numbers, texts = zip(*lines, strict=True)
        rows, width = [], len(header)
        for number, fields in zip(line_numbers, _records(texts, separator), strict=False):
            row = list(map(_tidy, fields))
            if any(row[width:]):
                raise _wrong_width(number, len(row), width, separator)
            if "".join(row).strip("`"):
                rows.append(row[:width] + [""] * (width - len(row)))
    table = pd.DataFrame(rows, columns=pd.Index(header, dtype=object), dtype=object)
    return table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]


@contextmanager
def _opened(
    path: str | PathLike[str], *, of_numbers: bool
) -> Iterator[tuple[str, list[str], list[list[str]], Iterator[_Line]]]:
    """The separator, the header, the first few rows, and all lines below the header. Errors get the file's name."""
    path = Path(path).expanduser()
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            lines = _numbered_lines(file)
            if not (top := list(islice(filter(_has_content, lines), _SAMPLE_LINES))):
                raise ValueError("is empty. Save the table again.")
            separator = _find_separator([text for _, text in top], of_numbers=of_numbers)
            at, header, sample = _find_header(top, separator)
            yield separator, header, sample, chain(top[at + 1 :], lines)
    except (UnicodeDecodeError, csv.Error) as error:
        remedy = "Save it as 'CSV UTF-8'; if it is gzipped, end its name with .gz."
        raise ValueError(f"{path.name} is not a table in UTF-8 text ({error}). {remedy}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path.name} is cut short, damaged or not gzipped ({error}). Copy it again.") from None
    except ValueError as error:
        raise ValueError(f"{path.name} {error}") from None


def _numbered_lines(file: TextIO) -> Iterator[_Line]:
    for number, text in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), start=1):
        if len(text) == _LONGEST_LINE:
            raise ValueError(f"is too large to read, from line {number:,}. Save the data as h5ad.")
        yield number, text


def _has_content(line: _Line) -> bool:
    return bool(line[1].lstrip(' \t\n,;"`'))


def _records(texts: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(map(str.strip, texts) if separator == " " else texts, delimiter=separator, skipinitialspace=True)


def _tidy(name: str) -> str:
    """A name without the padding, the kind of space and the spelling of accents that differ between programs."""
    return unicodedata.normalize("NFC", name.strip().strip("\0").replace("\N{NO-BREAK SPACE}", " "))


def _find_separator(texts: list[str], *, of_numbers: bool) -> str:
    """The separator that cuts most lines alike.

    `csv.Sniffer` fails on titles, comments and R's short header, and CleverCSV splits a single column of labels.
    """
    unquoted = [re.sub(r'"[^"]*"', "", text) for text in reversed(texts)]
    # Commas come last, since they also occur inside names and numbers.
    usual = {mark: Counter(text.count(mark) for text in unquoted).most_common(1)[0] for mark in "\t;,"}
    if alike := {mark: n_lines for mark, (per_line, n_lines) in usual.items() if per_line}:
        most = max(alike.values())
        # One line less is as good, since R's header is a field short.
        return next(mark for mark, n_lines in alike.items() if n_lines >= most - (most > 2))
    # R's write.table separates by spaces, and quotes text. A bare "T cell" is one field.
    return " " if of_numbers or all(text.startswith('"') for text in texts) else "\t"


def _find_header(lines: list[_Line], separator: str) -> tuple[int, list[str], list[list[str]]]:
    """The position and names of the first line that names most columns, and the full rows below it."""
    rows = [list(map(_tidy, next(_records([text], separator)))) for _, text in lines]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]  # ties go to later rows, since titles come first
    n_filled = max(sum(map(bool, row[1:])) for row in rows if len(row) == width)
    for at, ((number, text), row) in enumerate(zip(lines[:-1], rows, strict=False)):
        if len(row) != width and text.startswith(("#", "`", "sep=")):
            continue
        lacks_corner = len(row) == width - 1 and lines[at + 1][0] == number + 1
        n_names = sum(map(bool, row if lacks_corner else row[1:]))
        names_most = n_names > n_filled / 2 or (n_names > 0 and row.count("") == 1) or not n_filled
        if names_most and (lacks_corner or len(row) == width):
            sample = [below for below in rows[at + 1 :] if len(below) == width]
            if lacks_corner:  # R leaves out the first name; other programs end each row with a separator
                row = ["", *row] if any(below[-1] for below in sample) else [*row, ""]
            return at, row, sample
        if len(row) != width and sum(map(bool, row)) > max(width / 2, 2):  # too many names for a title
            found = f"{len(row):,} names in its header, line {number:,}, and {width:,} fields in its rows"
            raise ValueError(f"has {found}. Give each column one name.")
    raise ValueError("has a header and no rows below it. Save the table again.")


def _text_columns(header: list[str], sample: list[list[str]]) -> list[bool]:
    """Which columns describe the rows. Refuses a table whose first row or column of numbers would be read as names."""
    is_text = list(map(_holds_text, header, map(set, zip(*sample, strict=True)), strict=False))
    is_text = [text or bool(_GENE_FACT.fullmatch(name)) for name, text in zip(header, is_text, strict=False)]
    corner, first = header[0], [row[0] for row in sample]
    others_are_text = any(is_text[1:-1]) and not _GENE_FACT.fullmatch(header[-1])
    last_is_name = sample and sample[0][-1] and is_text[-1] and not others_are_text
    names_last = last_is_name and all(map(_NUMBER.fullmatch, first))
    # Names come first even if they look like numbers, unless text under an empty heading comes last.
    is_text[:1] = [not (names_last and corner and not header[-1])]
    names = [name for name, text in zip(header, is_text, strict=False) if not text]
    if not names:
        remedy = "Put names in the header and the first column, and separate fields by commas, semicolons or tabs."
        raise ValueError(f"has no column of numbers. {remedy}")
    if corner and _are_measurements(names):
        raise ValueError("has numbers in place of a header. Add a row of names; if these are names, empty the corner.")
    if corner and is_text[0] and (names_last or _are_measurements(first)):
        raise ValueError(f"has numbers in its first column, {corner!r}. Put the names of the rows there.")
    if not all(names):
        raise ValueError("has a column of numbers without a name. Name or remove it, and keep the header to one row.")
    return is_text


def _holds_text(name: str, fields: set[str]) -> bool:
    is_blank = not name and fields == {""}  # left by a separator at the end of each line
    return is_blank or not (any(map(_NUMBER.fullmatch, fields)) or all(map(_MISSING.fullmatch, fields)))


def _are_measurements(fields: list[str]) -> bool:
    """Whole numbers can be names, such as Entrez ids or clusters, unless 0 repeats."""
    return all(map(_NUMBER.fullmatch, fields)) and (fields.count("0") > 1 or not all(map(str.isdigit, fields)))


def _decimal_mark(fields: set[str], separator: str) -> str:
    """Semicolons go with decimal commas. Between tabs, 1,234 could be either, and is not guessed at."""
    with_comma = [field for field in fields if "," in field and _NUMBER.fullmatch(field)]
    may_be_thousands = all(_THOUSANDS.fullmatch(field) and (separator != ";" or "." in field) for field in with_comma)
    return "." if separator == "," or may_be_thousands else ","


def _refuse_thousands_points(fields: str) -> None:
    """Among whole numbers, 1.400 may be 1,400. Any other use of the point, or no whole number, shows that it is 1.4."""
    if "." in fields and not _DECIMAL_POINT.search(fields) and _WHOLE.search(fields):
        example = next(field for field in fields.split("\n") if "." in field)
        raise ValueError(
            f"has {example!r}, whose point may be a decimal mark or stand for thousands. {_remedy(example)}"
        )


def _split_rows(lines: Iterable[_Line], separator: str, is_text: list[bool]) -> Iterator[tuple[int, list[str], str]]:
    """Each row's line number, its text fields, and its numbers one to a line."""
    is_number, names_only = [not text for text in is_text], not any(is_text[1:])
    for number, line in filter(_has_content, lines):
        head, tail = line.rstrip("\n "), []
        # For speed, plain numbers after the name are not split into Python strings.
        end = head.find(separator, head.rfind('"') + 1)
        if names_only and end > 0 and not (separator == " " and "  " in head):  # several spaces count as one
            head, tail = head[:end], [head[end + 1 :].replace(separator, "\n")]
        fields = next(_records([head], separator))
        if (n_fields := len(fields) + (tail[0].count("\n") + 1 if tail else 0)) != len(is_text):
            raise _wrong_width(number, n_fields, len(is_text), separator)
        text = list(map(_tidy, compress(fields, is_text)))
        if not text[0]:
            raise ValueError(f"has no name in the first column of line {number:,}. Name or remove that row.")
        yield number, text, "\n".join([*compress(fields, is_number), *tail])


def _parse(numbers: str, count: int, decimal: str, dtype: type[np.floating[Any]]) -> NDArray[np.float64] | None:
    """That many finite numbers, or None. pandas reads one long column several times faster than a wide table."""
    options = {"sep": "|", "header": None, "na_filter": False, "quoting": csv.QUOTE_NONE, "decimal": decimal}
    try:
        values = pd.read_csv(io.BytesIO(numbers.encode()), dtype=np.float64, **options).to_numpy()
    except ValueError:
        return None
    return values.ravel() if values.shape == (count, 1) and np.abs(values).max() <= np.finfo(dtype).max else None


def _parse_block(
    numbers: str, line_numbers: tuple[int, ...], columns: pd.Index, decimal: str, dtype: type[np.floating[Any]]
) -> sparse.csr_matrix:
    n_rows, width = len(line_numbers), len(columns)
    if (values := _parse(numbers, n_rows * width, decimal, dtype)) is not None:
        at = np.flatnonzero(values != 0)  # several times faster than SciPy's own conversion
        starts = np.searchsorted(at, np.arange(n_rows + 1) * width)
        return sparse.csr_matrix((values[at].astype(dtype), at % width, starts), shape=(n_rows, width))
    # pandas does not say where it failed, so search for the field. The 0 stops it from taking a lone TRUE for 1.
    fields = numbers.split("\n")
    ends = range(1, len(fields) + 1)
    bad = bisect_left(ends, True, key=lambda n: _parse("\n".join(["0", *fields[:n]]), n + 1, decimal, dtype) is None)
    field, line, column = fields[bad].strip(" \t"), line_numbers[bad // width], columns[bad % width]
    raise ValueError(f"has {field[:40]!r} in line {line:,}, column {column!r}. {_remedy(field)}")


def _remedy(field: str) -> str:
    if _NUMBER.fullmatch(field):
        return "Write numbers in plain digits, with one kind of decimal mark and no thousands separators."
    if _MISSING.fullmatch(field):
        return "Every value must be a finite number: write 0 where nothing was detected, or remove the row or column."
    return "That is no number. Correct it, or remove the line if it is a note or a second header."


def _wrong_width(line_number: int, n_fields: int, width: int, separator: str) -> ValueError:
    return ValueError(
        f"has {n_fields:,} fields in line {line_number:,}, and {width:,} in other rows. Remove notes and "
        f"line breaks from the table, complete the row, or put quotes around names that hold {separator!r}."
    )


def _count_without_total(names: pd.Index, kind: str) -> int:
    if len(names) > 1 and re.fullmatch(r"(grand )?(totals?|sum)", names[-1], re.IGNORECASE):
        logger.info("Left out the table's last %s, %r.", kind, names[-1])
        return len(names) - 1
    return len(names)
