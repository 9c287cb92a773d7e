from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scanpy_scmap._anndata.indexes import index_as_anndata
from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._expression.conversion import factors_to
from scanpy_scmap._expression.genes import Genes, as_text
from scanpy_scmap._expression.labels import UNASSIGNED, as_name, default_colors
from scanpy_scmap._expression.scale import LARGEST_LOG, Scale
from scanpy_scmap._files.tables import read_numbers
from scanpy_scmap._messages import listing, logger, warn
from scanpy_scmap._projection.index import Index

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from scanpy_scmap._types import ScaleName

_GENES_OF_A_CELL = 25_000


def read_centroids(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: str | None = None,
) -> AnnData:
    """Turn a table of genes x types into a centroid index.

    Every gene of the table is used, so cut a whole transcriptome to a few hundred informative genes first.
    Repeated genes are summed on the linear scale, and a type called `unassigned` is left out.
    See :doc:`/published-references`.

    Parameters
    ----------
    path
        A CSV or TSV file, gzipped or not, with genes in its first column and types in its header.
        Or a DataFrame, indexed by gene.
    scale
        What the values are. By default, whole numbers and tables that exceed 30 are linear, and the rest are logs.
        Linear types are brought to a common total and logged.
    log_base
        The base of the logs, by default 2. Pass `np.e` for a table made from scanpy's or Seurat's values.
    target_sum
        The library size of the cells behind the table, to which queries are brought.
        By default it is estimated from the table's own totals.
    gene_symbols
        A further column of the table with gene symbols, where that is not evident.

    Returns
    -------
    An index, which :func:`~scanpy_scmap.tl.project` takes as its reference.

    Examples
    --------
    >>> import numpy as np, scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced().raw.to_adata()
    >>> means = cells.to_df().groupby(cells.obs["bulk_labels"], observed=True).mean().T
    >>> index = scm.read_centroids(means, log_base=np.e)
    >>> index.varm["scmap_centroids"].shape
    (765, 10)
    """
    options = InputOptions(scale=scale, log_base=log_base, target_sum=target_sum)
    table, var = _numbers_and_genes(path)
    table = _with_types(table)
    _check_values(table)
    genes, gene_of_row = Genes.of(var, gene_symbols)

    values = table.to_numpy()
    base = _log_base(values, options)
    linear = np.zeros((len(genes), table.shape[1]))
    np.add.at(linear, gene_of_row, values if base is None else np.expm1(values * math.log(base)))
    if base is None:
        linear = _with_equal_totals(linear)
    centroids = values if base == 2 and len(genes) == len(values) else np.log1p(linear) / math.log(2)
    size = float(target_sum or _library_size(linear))

    logger.info(
        "Read %s types on %s genes as %s, from cells of %s %s.%s",
        f"{table.shape[1]:,}", f"{len(genes):,}", "linear values" if base is None else f"logs to base {base:.3g}",
        "library size" if target_sum else "estimated library size", f"{size:,.0f}",
        f" {len(values) - len(genes):,} duplicate gene names summed." if len(genes) < len(values) else "",
    )  # fmt: skip
    indexed_scale = Scale("log", 2.0, target_sum=size, typical_total=size, largest=float(centroids.max()))
    types = as_text(table.columns)
    index = Index("centroids", genes, types, default_colors(len(types)), indexed_scale, {"centroids": centroids.copy()})
    return index_as_anndata(KEY, index)


def _numbers_and_genes(source: object) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table's numbers, and its text as a `.var`."""
    if isinstance(source, str | os.PathLike):
        read = read_numbers(source, dtype=np.float64)
        return pd.DataFrame(read.values.toarray(), read.rows.index, read.columns), read.rows
    if not isinstance(source, pd.DataFrame):
        raise TypeError(f"Centroids come as the path of a table or as a DataFrame, not as a {type(source).__name__}.")
    # An index's .varm has empty rows for the genes that it does not use.
    table = source.dropna(how="all").infer_objects()
    var = table.select_dtypes(exclude="number")
    for name, column in var.items():
        if pd.to_numeric(column.astype(object), errors="coerce").notna().mean() > 0.5 and table.index.dtype.kind == "O":
            raise TypeError(f"The column {name!r} holds numbers as text. Convert it with pd.to_numeric.")
    if table.index.dtype.kind in "iu" and len(var.columns):
        var = var.set_index(var.columns[0])
    var.index = pd.Index([as_name(gene) for gene in var.index], dtype=object)
    return table.select_dtypes("number").astype(np.float64).set_axis(var.index), var


def _with_types(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are types, named by strings."""
    types = pd.Index([as_name(name) for name in table.columns], dtype=object)
    if types.has_duplicates:
        raise ValueError(f"The table has several columns called {listing(types[types.duplicated()])}. Keep one a type.")
    is_type = np.array([name.lower() != UNASSIGNED for name in types], dtype=bool)
    if not is_type.all():
        logger.info("Left out the column %r, which is no type.", UNASSIGNED)
    table = table.set_axis(types, axis=1).loc[:, is_type]
    if table.empty:
        raise ValueError("The table has no numbers for any type. It needs a row for each gene, and a column a type.")
    if table.shape[1] > table.shape[0]:
        warn(f"The table has more types ({listing(types, 3)}) than genes. If those are genes, transpose it.")
    return table


def _check_values(table: pd.DataFrame) -> None:
    values = table.to_numpy()
    faults = {
        "Every value must be a finite number: write 0 where nothing was detected.": ~np.isfinite(values),
        "Negative values come from scaling or fold changes: use expression levels.": values < 0,
    }
    for remedy, faulty in faults.items():
        for row, column in np.argwhere(faulty)[:1]:
            gene, name = table.index[row], table.columns[column]
            raise ValueError(f"The table holds {values[row, column]:g} for gene {gene!r}, type {name!r}. {remedy}")
    if not values.any():
        raise ValueError("Every value of the table is zero, as medians of shallow counts can be. Use tl.annotate.")


def _log_base(values: NDArray[np.float64], options: InputOptions) -> float | None:
    """The base of the table's logs, or None for linear values."""
    if options.scale is None and options.log_base is None:
        return None if values.max() > LARGEST_LOG or (values % 1 == 0).all() else 2.0
    if options.scale not in (None, "log"):
        return None
    if values.max() > 2 * LARGEST_LOG:
        raise ValueError(f"The table's values reach {values.max():g}, too high for logs. Pass scale='linear'.")
    return float(options.log_base or 2)


def _typical_total(linear: NDArray[Any]) -> float:
    totals = linear.sum(axis=0)
    return float(np.median(totals[totals > 0]))


def _with_equal_totals(linear: NDArray[Any]) -> NDArray[Any]:
    """Sums over cells differ by how many cells each type has."""
    return linear * factors_to(_typical_total(linear), linear.sum(axis=0))


def _library_size(linear: NDArray[Any]) -> float:
    """The table's typical total, over the share of a cell's library that so many selected genes hold.

    The published tables in RPKM, whose cells sum to about a million, hold a seventh of that in their 500 genes;
    a whole transcriptome holds all. The square root joins those two points, and an error of 2 or 3 times does little.
    """
    share = min(math.sqrt(len(linear) / _GENES_OF_A_CELL), 1)
    return float(f"{_typical_total(linear) / share:.2g}")
