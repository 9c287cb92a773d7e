"""The objects in R's files. Only what is asked for is converted, so the functions and models in them do no harm."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata.parser import CharFlags, RObjectType, parse_file
from scipy import sparse

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import categorical
from scanpy_scmap._types import Names

from .formats import UnsupportedError

_NUMBERS = (RObjectType.REAL, RObjectType.INT, RObjectType.LGL)
_SLIM_DOWN = "In R, build a new object from its counts and its metadata, and save that."
_ZSTD = b"\x28\xb5\x2f\xfd"
_SPARSE_CLASSES = ("dgCMatrix", "dgRMatrix", "dgTMatrix")


def read_objects(path: Path) -> dict[str, RValue]:
    """The objects of an .RData file by name, or the one object of an .rds file under the name ""."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of endings that it does not know
            root = RValue(parse_file(path).object)
    except (NotImplementedError, ValueError) as error:
        with path.open("rb") as file:
            if file.read(len(_ZSTD)) == _ZSTD:
                raise UnsupportedError(
                    "data compressed with zstd", "In R, save it again with compress = TRUE."
                ) from None
        if "RObjectType" not in str(error):
            raise
        raise UnsupportedError(f"a kind of R value that only R can read ({error})", _SLIM_DOWN) from None
    return root.members if root.type is RObjectType.LIST else {"": root}


class RValue:
    """Any R object, or NULL. As in R, asking for a slot or a member that is not there gives NULL."""

    def __init__(self, node: Any = None) -> None:
        self._node = node if node is None or node.referenced_object is None else node.referenced_object
        self.type = RObjectType.NILVALUE if node is None else self._node.info.type

    def __bool__(self) -> bool:
        return self.type not in (RObjectType.NILVALUE, RObjectType.SYM)  # a slot holds a symbol in place of NULL

    def __getitem__(self, name: str) -> RValue:
        """A slot or an attribute."""
        return self._attributes.get(name, RValue())

    @cached_property
    def _attributes(self) -> dict[str, RValue]:
        return RValue(self._node.attributes).members if self else {}

    @property
    def kind(self) -> str:
        """Its class, as R would name it."""
        if self["class"]:
            return str(self["class"].text[0])
        return "matrix" if self.type in _NUMBERS and self["dim"] else "list" if self.items else "vector"

    @property
    def items(self) -> list[RValue]:
        """The elements of a list."""
        return [RValue(node) for node in self._node.value] if self.type is RObjectType.VEC else []

    @property
    def members(self) -> dict[str, RValue]:
        """The elements of a list, a pair list or an environment, by name."""
        if self.type is RObjectType.LIST:
            return dict(self._pairs())
        if self.type is RObjectType.ENV:
            chains = [RValue(self._node.value.frame), *RValue(self._node.value.hash_table).items]
            return {name: value for chain in chains for name, value in chain.members.items()}
        names = self["names"].text if self["names"] else [str(place + 1) for place in range(len(self.items))]
        return dict(zip(names, self.items, strict=False))

    @property
    def numbers(self) -> Any:
        """A vector's values, masked where integers or booleans are NA."""
        return self._node.value

    @property
    def text(self) -> Names:
        """A vector as strings, with None for NA."""
        if self.type is not RObjectType.STR:
            return as_text([str(number) for number in self.numbers] if self.type in _NUMBERS else [])
        return as_text([_decoded(node) for node in self._node.value])

    @property
    def dimnames(self) -> tuple[Names, Names]:
        """The names of a matrix's rows and columns; empty where it has none."""
        if self.kind == "data.frame":
            rows = self["row.names"]
            return rows.text if rows.type is RObjectType.STR else as_text([]), self["names"].text
        rows, columns = (self["Dimnames"] or self["dimnames"]).items or (RValue(), RValue())
        return rows.text, columns.text

    @property
    def is_matrix(self) -> bool:
        """Whether `matrix` can read it."""
        if self.kind == "data.frame":
            return all(column.type in _NUMBERS and not column["levels"] for column in self.items)
        return self.kind in (*_SPARSE_CLASSES, "dgeMatrix", "matrix") and len((self["Dim"] or self["dim"]).numbers) == 2

    def matrix(self) -> sparse.csr_matrix:
        """Its transpose, which for genes x cells is cells x genes."""
        if self.kind not in _SPARSE_CLASSES:
            return sparse.csr_matrix(self.dense())
        shape, values = tuple(self["Dim"].numbers[::-1]), _as_floats(self["x"].numbers)
        if self.kind == "dgTMatrix":
            return sparse.csr_matrix((values, (self["j"].numbers, self["i"].numbers)), shape)
        build, indices = (sparse.csr_matrix, "i") if self.kind == "dgCMatrix" else (sparse.csc_matrix, "j")
        matrix = build((values, self[indices].numbers, self["p"].numbers), shape)
        matrix.check_format()
        return matrix.tocsr()

    def dense(self) -> Any:
        """The transpose of a dense matrix, or of a data frame of numbers."""
        if self.kind == "data.frame":
            return np.array([_as_floats(column.numbers) for column in self.items])
        return _as_floats((self["x"] or self).numbers).reshape((self["Dim"] or self["dim"]).numbers[::-1])

    def table(self, names: Names) -> pd.DataFrame:
        """The plain columns of a data frame, or of Bioconductor's DataFrame, whose rows have these names."""
        columns = {name: member.column() for name, member in (self["listData"] or self).members.items()}
        fitting = {name: values for name, values in columns.items() if values is not None and len(values) == len(names)}
        return pd.DataFrame(fitting, index=pd.Index(names, dtype=object))

    def column(self) -> Any:
        """A vector as pandas holds it; None for lists and nested tables."""
        if self.kind == "Rle":
            values = self["values"].column()
            return None if values is None else values.repeat(self["lengths"].numbers)
        if self["levels"]:
            codes, levels = pd.factorize(self["levels"].text)
            return categorical(np.append(-1, codes)[np.ma.filled(self.numbers, 0)], levels)
        if self.type is RObjectType.STR:
            text = self.text
            text[text == "nan"] = None  # as rdata spells the NA of `as.character(numbers)`
            return categorical(*pd.factorize(text, sort=True))
        if self.type not in _NUMBERS:
            return None
        if not np.ma.is_masked(self.numbers):
            return np.asarray(self.numbers)
        nullable = pd.arrays.BooleanArray if self.type is RObjectType.LGL else pd.arrays.IntegerArray
        return nullable(self.numbers.data, self.numbers.mask)

    def _pairs(self) -> Iterator[tuple[str, RValue]]:
        node = self._node
        while node.info.type is RObjectType.LIST:
            if node.tag is not None:
                yield str(_decoded(RValue(node.tag)._node.value)), RValue(node.value[0])
            node = node.value[1]


def _decoded(node: Any) -> str | None:
    encoding = "latin-1" if node.info.gp & CharFlags.LATIN1 else "utf-8"
    return None if node.value is None else node.value.decode(encoding, "replace")


def _as_floats(values: Any) -> Any:
    return np.ma.filled(values.astype(np.float32), np.nan)
