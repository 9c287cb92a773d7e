"""Accuracy tasks on the real data sets that are kept beside the checkout, in `../shared/data`."""

from dataclasses import dataclass, field
from functools import cache
from itertools import permutations
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LEAST_CELLS = 5  # a type with fewer cells on either side is not scored

# Their labels share one vocabulary, and each name starts with its tissue.
STUDIES = [
    *("embryo_deng", "embryo_goolam", "embryo_yan", "lines_celseq2", "lines_dropseq"),
    *("pancreas_baron", "pancreas_muraro", "pancreas_segerstolpe", "pancreas_xin"),
    *("pbmc_3k", "pbmc_kang_ctrl", "pbmc_kang_stim", "pbmc_zheng"),
]
# One or more pairs of each tissue, for the tasks that alter a pair.
PAIRS = [
    ("pbmc_3k", "pbmc_kang_stim"),
    ("pbmc_zheng", "pbmc_3k"),
    ("pbmc_kang_ctrl", "pbmc_zheng"),
    ("pancreas_baron", "pancreas_segerstolpe"),
    ("pancreas_segerstolpe", "pancreas_baron"),
    ("pancreas_xin", "pancreas_baron"),
    ("lines_dropseq", "lines_celseq2"),
    ("embryo_goolam", "embryo_deng"),
]
CLOSE_TYPES = [
    ("pbmc_3k", "pbmc_kang_stim", "label", ("CD4 T", "CD8 T")),
    ("pbmc_zheng", "pbmc_kang_stim", "label", ("CD4 T", "CD8 T")),
    ("pbmc_kang_ctrl", "pbmc_3k", "label", ("NK", "CD8 T")),
    ("pbmc_3k", "pbmc_kang_stim", "fine", ("CD14 monocyte", "CD16 monocyte")),
    ("pbmc_kang_stim", "pbmc_3k", "fine", ("CD4 naive T", "CD4 memory T")),
    ("pancreas_xin", "pancreas_baron", "label", ("alpha", "gamma")),
    ("pancreas_baron", "pancreas_xin", "label", ("beta", "delta")),
    ("pancreas_segerstolpe", "pancreas_baron", "label", ("alpha", "gamma")),
    ("lines_celseq2", "lines_dropseq", "label", ("H1975", "HCC827")),
]
# A reference, the study from which some of its types are taken instead, and the query.
TWO_PLATFORMS = [
    ("pbmc_zheng", "pbmc_kang_ctrl", "pbmc_3k"),
    ("pbmc_kang_ctrl", "pbmc_zheng", "pbmc_3k"),
    ("pbmc_kang_ctrl", "pbmc_3k", "pbmc_zheng"),
    ("pancreas_segerstolpe", "pancreas_baron", "pancreas_baron"),
    ("pancreas_baron", "pancreas_segerstolpe", "pancreas_segerstolpe"),
    ("pancreas_segerstolpe", "pancreas_baron", "pancreas_baron_mouse"),
]
RARE_TYPES = [
    ("pbmc_3k", "pbmc_zheng", ("B", "myeloid")),
    ("pbmc_zheng", "pbmc_3k", ("B", "myeloid")),
    ("pbmc_kang_ctrl", "pbmc_3k", ("B", "NK", "myeloid")),
    ("pancreas_segerstolpe", "pancreas_baron", ("ductal", "delta", "alpha", "endothelial")),
]


@dataclass(frozen=True)
class Task:
    """A pair of data sets, and what is done to them. Each change is a function from AnnData to AnnData."""

    kind: str
    reference: str
    query: str
    column: str = "label"
    reference_change: object = None
    query_change: object = None
    unknown: object = None
    """The type that should be unassigned; True for all cells."""
    scored: str | None = None
    """The only type that counts."""
    options: dict = field(default_factory=dict)

    def build(self):
        """The query and the reference, each with `.obs["label"]`."""
        reference, query = (_labelled(name, self.column) for name in (self.reference, self.query))
        if isinstance(self.unknown, str):
            reference = reference[reference.obs["label"] != self.unknown].copy()
        changes = ((query, self.query_change), (reference, self.reference_change))
        return [change(adata) if change else adata for adata, change in changes]

    def score(self, called, query):
        """The share of unknown cells that are unassigned, or else of known cells that are labelled correctly."""
        called, truth = np.asarray(called, object), np.asarray(query.obs["label"], object)
        if self.unknown is not None:
            return np.mean((called == "unassigned")[slice(None) if self.unknown is True else truth == self.unknown])
        types = [self.scored] if self.scored else shared_types(self.reference, self.query, self.column)
        return np.mean((called == truth)[pd.Series(truth).isin(types)])


@cache
def read(name):
    return ad.read_h5ad(DATA / f"{name}.h5ad")


def tissue(name):
    return name.partition("_")[0]


def types_of(name, column="label", least=LEAST_CELLS):
    counts = read(name).obs[column].value_counts()
    return sorted(counts.index[counts >= least])


def shared_types(reference, query, column="label"):
    return sorted(set(types_of(reference, column)) & set(types_of(query, column)))


def _labelled(name, column):
    adata = read(name)
    return ad.AnnData(adata.X, obs=adata.obs.assign(label=adata.obs[column]), var=adata.var)


def _linear(adata):
    x = sparse.csr_matrix(adata.X, dtype=np.float32, copy=True)
    if x.data.max() < 30:  # one data set is stored as logs
        x.data = np.exp2(x.data) - 1
    return x


def only(*types):
    return lambda adata: adata[adata.obs["label"].isin(types)].copy()


def where(column, values, *, invert=False):
    return lambda adata: adata[adata.obs[column].isin(values) != invert].copy()


def then(first, second):
    return lambda adata: second(first(adata))


def platform(sigma):
    """Multiplies each gene by a random factor, whose log has this standard deviation."""

    def change(adata):
        x = _linear(adata)
        x.data *= np.random.default_rng(0).lognormal(0, sigma, adata.n_vars).astype(np.float32)[x.indices]
        return ad.AnnData(x * 10, obs=adata.obs, var=adata.var)

    return change


def thinned(adata):
    x = adata.X.copy()
    x.data = np.random.default_rng(0).binomial(x.data, 0.1).astype(x.dtype)
    return ad.AnnData(x, obs=adata.obs, var=adata.var)


def pseudo_bulk(adata):
    members = pd.get_dummies(adata.obs["label"], dtype=np.float32)
    obs = pd.DataFrame({"label": list(members.columns)}, index=list(members.columns))
    return ad.AnnData(members.to_numpy().T @ _linear(adata), obs=obs, var=adata.var)


def some_cells(n):
    return lambda adata: adata[np.sort(np.random.default_rng(0).permutation(adata.n_obs)[:n])].copy()


def ten_cells_of(*types):
    """Keeps ten cells of each of these types, or of every type."""

    def change(adata):
        labels = adata.obs["label"].astype(object)
        place = labels.sample(frac=1, random_state=0).groupby(labels).cumcount().reindex(labels.index)
        return adata[(place < 10) | ~labels.isin(types or labels.unique())].copy()

    return change


def stressed(adata):
    """Gives a third of the cells, of any type, 40 well-expressed genes that take 3 to 10% of their counts."""
    rng, x = np.random.default_rng(0), _linear(adata)
    genes = rng.choice(np.argsort(-np.asarray(x.mean(axis=0)).ravel())[100:2_000], 40, replace=False)
    added = (
        np.asarray(x.sum(axis=1)) * rng.uniform(0.03, 0.1, (adata.n_obs, 1)) * (rng.random((adata.n_obs, 1)) < 1 / 3)
    )
    counts = sparse.csr_matrix(rng.poisson(added * rng.dirichlet(np.ones(40))).astype(np.float32))
    counts = sparse.csr_matrix((counts.data, genes[counts.indices], counts.indptr), x.shape)
    return ad.AnnData(x + counts, obs=adata.obs, var=adata.var)


def panel(reference, n_genes=300, among=600):
    """Keeps some of the genes that differ most between the reference's types."""

    def change(adata):
        bulk = pseudo_bulk(read(reference))
        spread = pd.Series(np.log1p(1e4 * bulk.X / bulk.X.sum(axis=1, keepdims=True)).std(axis=0), bulk.var_names)
        names = adata.var_names.str.upper()
        spread = spread.groupby(spread.index.str.upper()).max()
        genes = spread[spread.index.isin(names)].nlargest(among).sample(n_genes, random_state=0).index
        return adata[:, names.isin(genes)].copy()

    return change


def with_treated_cells(adata):
    return ad.concat([adata, _labelled("pbmc_kang_stim", "label")], index_unique="-")


def with_types_of(other, types, join):
    """Takes these types from the even cells of another study instead."""

    def change(adata):
        theirs = only(*types)(_labelled(other, "label")[::2])
        return ad.concat([where("label", types, invert=True)(adata), theirs], join=join, index_unique="-")

    return change


def odd_cells(adata):
    return adata[1::2].copy()


def spots(adata):
    """Sums of five cells, in which no lineage has two thirds of the counts."""
    members = np.random.default_rng(0).integers(adata.n_obs, size=(5, 600))
    x = sum(adata.X[cells] for cells in members)
    lineages = pd.get_dummies(adata.obs["label"].astype(str).replace({"CD8 T": "CD4 T", "NK": "CD4 T"})).to_numpy()
    counts = (lineages * np.asarray(adata.X.sum(axis=1)))[members].sum(axis=0)
    x = x[counts.max(axis=1) < 2 / 3 * counts.sum(axis=1)]
    return ad.AnnData(x, obs={"label": ["spot"] * x.shape[0]}, var=adata.var)


def _pairs(*, same_tissue):
    return [(a, b) for a, b in permutations(STUDIES, 2) if (tissue(a) == tissue(b)) == same_tissue]


def transfers():
    for a, b in _pairs(same_tissue=True):
        yield Task("mouse and human embryos" if "embryo_yan" in (a, b) else "every pair of one tissue", a, b)
    donors = sorted(read("pancreas_segerstolpe").obs["donor"].unique())
    for half in (donors[::2], donors[1::2]):
        name = "pancreas_segerstolpe"
        yield Task("other donors", name, name, "label", where("donor", half), where("donor", half, invert=True))
    for a in ("pbmc_3k", "pbmc_zheng"):
        for kind, options in (("treated and untreated", {}), ("the same, with batch", {"batch": "condition"})):
            yield Task(kind, a, "pbmc_kang_ctrl", query_change=with_treated_cells, options=options)


def altered_references():
    for a, b in PAIRS:
        yield Task("one bulk sample a type", a, b, reference_change=pseudo_bulk)
        yield Task("10 reference cells a type", a, b, reference_change=ten_cells_of())
        if read(a).X.dtype.kind == "i":
            yield Task("reference thinned to 10%", a, b, reference_change=thinned)
    for a, other, b in TWO_PLATFORMS:
        for seed, join in enumerate(["inner", "outer"] * 2):
            types = np.random.default_rng(seed).choice(shared_types(a, other), 2, replace=False)
            yield Task(f"two platforms, {join} join", a, b, "label", with_types_of(other, types, join), odd_cells)
    for a, b, column, types in CLOSE_TYPES:
        yield Task("two close types", a, b, column, only(*types), only(*types))
        yield Task("two close types, gene factors", a, b, column, only(*types), then(only(*types), platform(1)))


def altered_queries():
    for a, b in PAIRS:
        for sigma in (1, 1.5):
            yield Task(f"gene factors, log sd {sigma}", a, b, query_change=platform(sigma))
        yield Task("300-gene panel", a, b, query_change=panel(a))
        yield Task("20 cells", a, b, query_change=some_cells(20))
        yield Task("each cell alone", a, b, query_change=some_cells(300), options={"adapt": False})
        for name in sorted(set(shared_types(a, b)) & set(types_of(b, least=20))):
            yield Task("one type only", a, b, query_change=only(name))
    for a, b, types in RARE_TYPES:
        for name in types:
            yield Task("10 cells of a known type", a, b, query_change=ten_cells_of(name), scored=name)


def hidden_types():
    for a, b in _pairs(same_tissue=True):
        if "embryo_yan" in (a, b) or a in ("pbmc_kang_stim", "pancreas_muraro") or ("kang" in a and "kang" in b):
            continue
        for name in types_of(b, least=10):
            if len(set(types_of(a)) - {name}) >= 2:
                yield Task("each type hidden in turn", a, b, unknown=name)


def unknown_cells():
    for a, b, types in RARE_TYPES:
        yield Task("spots of five cells", a, b, query_change=spots, unknown=True)
        for name in types:
            yield Task("10 cells of an unknown type", a, b, query_change=ten_cells_of(name), unknown=name)
    for a, b in PAIRS:
        for name in types_of(b, least=50):
            if len(set(types_of(a)) - {name}) >= 2:
                yield Task("an unknown type only", a, b, query_change=only(name), unknown=name)
                yield Task("unknown, each cell alone", a, b, "label", None, only(name), name, options={"adapt": False})


def other_tissues():
    pairs = _pairs(same_tissue=False)
    for i in sorted(np.random.default_rng(0).permutation(len(pairs))[:70]):
        yield Task("another tissue", *pairs[i], unknown=True)
        if i % 4 == 0:
            yield Task(
                "another tissue, each cell alone",
                *pairs[i],
                "label",
                None,
                some_cells(300),
                True,
                None,
                {"adapt": False},
            )


GROUPS = (transfers, altered_references, altered_queries, hidden_types, unknown_cells, other_tissues)
