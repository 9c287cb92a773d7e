"""Tables of expression values, which may lie either way round, and tables of labels and of names."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.slots import storable_name
from scanpy_scmap._expression.genes import Genes, as_text
from scanpy_scmap._expression.matching import match_genes
from scanpy_scmap._messages import listing, logger, warn

from .formats import known_format, naming_damage
from .tables import read_numbers, read_text

_MISSING = ("", "NA", "N/A", "#N/A", "NaN", "nan", "<NA>", "NULL")
_NOT_IN_R = r"[^\w.]"
_CLEAR_LEAD, _MOST_COLUMNS = 5, 10
# In a single column, only its wording tells the header below a title from one label too many.
_MOST_TITLE_LINES = 10
_LABEL_HEADING = re.compile(r"(cell[_. ]?)?(type|label|cluster|annotation|ident|class)s?", re.IGNORECASE)
# Large families and common genes, which no one would name a cell after.
_FAMILIAR_GENE = re.compile(
    r"(M?RP[LS]|ZNF|ZFP|TMEM|CCDC|IFIT?)\d+\w?|(SLC|COL|MS)\d+A\d+|S100A\d+|ACTB|GAPDH", re.IGNORECASE
)


class OrientationError(ValueError):
    """Nothing shows whether a table has its genes in the rows or in the columns."""


def read_cell_table(
    path: Path, genes_in: str | None, known_genes: Sequence[Genes], labels: pd.DataFrame | None
) -> AnnData:
    """Read a table as cells x genes."""
    table = read_numbers(path)
    rows, columns = table.rows, pd.DataFrame(index=table.columns)
    genes_in = genes_in or orientation(rows, columns, known_genes, labels)
    if genes_in is None:
        compared = "the reference's genes" if known_genes else "the labels' cell names"
        cause = f"Comparing with {compared} does not show" if known_genes or labels is not None else "It is not clear"
        raise OrientationError(
            f"{cause} whether {path.name} has its genes in the rows ({listing(rows.index, 3)}) "
            f"or in the columns ({listing(columns.index, 3)}). Say which.",
        )
    x, obs, var = (table.values.T.tocsr(), columns, rows) if genes_in == "rows" else (table.values, rows, columns)
    logger.info("Read %s cells from %s, with the genes in %s.", f"{len(obs):,}", path.name, genes_in)
    return AnnData(x, obs=_storable(obs), var=_storable(var))


def read_label_file(path: Path) -> pd.DataFrame:
    """A table of labels as text. From R, a named vector or factor, or a data frame."""
    if known_format(path.name) == "R data":
        from .r_cells import read_r_labels  # its parser is slow to import

        with naming_damage(path.name, "R data"):
            return read_r_labels(path)
    table = read_text(path)
    if len(table) == 1 and table.shape[1] > _MOST_COLUMNS:  # a named vector that was written as one row
        return pd.DataFrame({"": table.columns, "label": table.iloc[0].to_numpy()}, dtype=object)
    return table


def attach_labels(adata: AnnData, labels: pd.DataFrame) -> dict[str, str]:
    """Add a table's columns to `.obs`, beside any of the same name. Returns the column that each heading became."""
    labels = _in_order(labels, adata.obs_names) if labels.shape[1] == 1 else _by_name(labels, adata.obs_names)
    storable, columns = _storable(labels.mask(labels.isin(_MISSING))), {}
    for heading, (wanted, values) in zip(labels.columns, storable.items(), strict=True):
        name = wanted
        while name in adata.obs and not np.array_equal(adata.obs[name].astype(str), values.astype(str)):
            name += "_from_table"
        if name != wanted:
            warn(f"The cells have a column {wanted!r} already, which stays. The one from the table is {name!r}.")
        if name not in adata.obs:
            adata.obs[name] = values.array
        columns[heading if heading and heading not in columns else wanted] = name
        _warn_of_respellings(values.cat.categories)
    return columns


def column_names(table: pd.DataFrame) -> list[str]:
    """A table's headings, made distinct and fit for h5ad."""
    names: list[str] = []
    for place, heading in enumerate(table.columns, start=1):
        name = storable_name(heading)
        names.append(f"column_{place}" if name in names or heading in ("", ".", "_index") else name)
    return names


def orientation(
    rows: pd.DataFrame, columns: pd.DataFrame, known_genes: Sequence[Genes], labels: pd.DataFrame | None
) -> str | None:
    """Whether the genes are in the "rows" or in the "columns" of a matrix with these names; None if nothing shows."""
    for for_rows, for_columns in _evidence(rows, columns, known_genes, labels):
        if for_rows > _CLEAR_LEAD * for_columns:
            return "rows"
        if for_columns > _CLEAR_LEAD * for_rows:
            return "columns"
    return None


def _evidence(
    rows: pd.DataFrame, columns: pd.DataFrame, known_genes: Sequence[Genes], labels: pd.DataFrame | None
) -> Iterator[tuple[int, int]]:
    """Scores for genes in the rows and for genes in the columns, the most reliable kind first."""
    row_genes, column_genes = Genes.of(rows)[0], Genes.of(columns)[0]
    yield _n_matching(row_genes, known_genes), _n_matching(column_genes, known_genes)
    if labels is not None and labels.shape[1] > 1:
        yield max(_n_named(labels, columns.index)), max(_n_named(labels, rows.index))
    yield row_genes.ensembl is not None, column_genes.ensembl is not None
    yield _n_familiar(row_genes), _n_familiar(column_genes)
    if labels is not None and labels.shape[1] == 1:
        yield len(columns) - len(labels) in (0, 1), len(rows) - len(labels) in (0, 1)


def _n_familiar(genes: Genes) -> int:
    return sum(bool(_FAMILIAR_GENE.fullmatch(name)) for name in genes.labels.tolist())


def _n_matching(genes: Genes, known_genes: Sequence[Genes]) -> int:
    # The projection matches the right side again, and reports what is wrong with it.
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        return sum(len(match_genes(genes, known).found) for known in known_genes)
    return 0


def _n_named(labels: pd.DataFrame, cells: pd.Index[str]) -> list[int]:
    """How many of the cells each column names."""
    return [int(cells.isin(_respelt([heading, *column], cells)).sum()) for heading, column in labels.items()]


def _respelt(names: Sequence[str], cells: pd.Index[str]) -> pd.Index[str]:
    """The names as the cells have them, where R's `make.names` has changed one side: `AAAC.1` is `AAAC-1`."""
    given = pd.Index(names, dtype=object)
    is_odd, free = ~given.isin(cells), cells[~cells.isin(given)].astype(object)
    if not (is_odd.any() and len(free)):
        return given
    odd, plain = (
        own.str.replace(_NOT_IN_R, ".", regex=True).str.replace(r"^X(?=\d)", "", regex=True) for own in (given, free)
    )
    is_distinct = ~plain.duplicated(keep=False)
    places = plain[is_distinct].get_indexer(odd)
    return given.where(~is_odd | (places < 0), np.append(free[is_distinct], "")[places])


def _by_name(labels: pd.DataFrame, cells: pd.Index[str]) -> pd.DataFrame:
    n_named = _n_named(labels, cells)
    place = int(np.argmax(n_named))
    if not n_named[place]:
        raise ValueError(
            f"The labels name none of the cells. Labels: {listing(labels.iloc[:, 0], 3)}. Cells: {listing(cells, 3)}."
        )
    if _respelt([labels.columns[place]], cells)[0] in cells:
        labels = _with_header_as_row(labels)
    headings = np.delete(as_text(labels.columns), place)
    labels = labels.set_axis(column_names(labels), axis=1)
    labels[labels.columns[place]] = _respelt(labels.iloc[:, place].tolist(), cells).to_numpy()
    labels = labels[labels.iloc[:, place].isin(cells)].drop_duplicates().set_index(labels.columns[place])
    labels.columns = [
        heading if storable_name(heading) == name else name
        for heading, name in zip(headings, labels.columns, strict=True)
    ]
    if not labels.index.is_unique:
        repeated = labels.index[labels.index.duplicated()].unique()
        raise ValueError(
            f"The labels list {listing(repeated, 3)} more than once, and differently. Keep one row a cell."
        )
    if n_named[place] < len(cells):
        warn(
            f"The table of labels leaves out {len(cells) - n_named[place]:,} of {len(cells):,} cells: "
            f"{listing(cells[~cells.isin(labels.index)], 3)}."
        )
    return labels.reindex(cells)


def _in_order(labels: pd.DataFrame, cells: pd.Index[str]) -> pd.DataFrame:
    n_cells = len(cells)
    if _n_named(labels, cells)[0] > n_cells / 2:
        raise ValueError("The table of labels has only the cells' names. Add a column with their types.")
    if labels.columns[0] in labels.iloc[:, 0].tolist():
        labels = _with_header_as_row(labels)
    n_above = len(labels) - n_cells
    if 0 < n_above <= _MOST_TITLE_LINES and _LABEL_HEADING.fullmatch(heading := labels.iloc[n_above - 1, 0]):
        labels = labels.iloc[n_above:].set_axis([heading], axis=1)
    if len(labels) != n_cells:
        raise ValueError(f"There are {len(labels):,} labels for {n_cells:,} cells. Add a column of cell names.")
    logger.info("The labels have no cell names, and were taken to be in the order of the cells.")
    return labels


def _warn_of_respellings(types: pd.Index[str]) -> None:
    """Labels that were typed by hand vary in spelling, and each spelling becomes a type."""
    plain = types.astype(str).str.normalize("NFKC").str.casefold().str.rstrip(".")
    if plain.has_duplicates:
        alike = listing(types[plain.duplicated(keep=False)])
        warn(f"The labels {alike} differ only in spelling, and count as different types. Correct them if they are one.")


def _with_header_as_row(table: pd.DataFrame) -> pd.DataFrame:
    """For a file that has no header."""
    names = [f"column_{place + 1}" for place in range(table.shape[1])]
    return pd.DataFrame(np.vstack([table.columns.to_numpy(), table.to_numpy()]), columns=names, dtype=object)


def _storable(text: pd.DataFrame) -> pd.DataFrame:
    return text.set_axis(column_names(text), axis=1).astype("category")


def read_rows(path: Path) -> list[tuple[str, str]]:
    """A table's first two columns, where both are filled. The first row counts too, heading or not."""
    table = read_text(path)
    if table.shape[1] < 2:
        raise ValueError(f"{path.name} needs two columns: a name, and the name that goes with it.")
    # R writes row numbers or names under an empty heading.
    table = table.iloc[:, 1:] if table.shape[1] > 2 and table.columns[0] == "" else table
    rows = [table.columns[:2], *table.iloc[:, :2].to_numpy()]
    return [(name, other) for name, other in rows if name and other not in _MISSING]


def read_pairs(path: Path) -> dict[str, str]:
    """The same, for a table that has one partner for each name."""
    pairs: dict[str, str] = {}
    for name, other in read_rows(path):
        if pairs.setdefault(name, other) != other:
            raise ValueError(f"{path.name} has both {pairs[name]!r} and {other!r} beside {name!r}. Keep one.")
    return pairs
