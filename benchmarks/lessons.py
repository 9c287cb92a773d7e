"""The tasks from which the marker method's weights are fitted: pairs of studies, and what can go wrong with them."""

from dataclasses import dataclass, replace
from functools import lru_cache

import anndata as ad
import numpy as np
import pandas as pd

import scanpy_scmap as scm
from benchmarks.tasks import panel, read, stressed, thinned
from scanpy_scmap._anndata.indexes import read_index
from scanpy_scmap._hierarchy.learned import learned_tree
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._projection.markers.levels import type_distances

# Two studies, and the column that gives their types common names. Each is the other's reference.
MUTUAL = [
    ("cortex_mop", "cortex_starmap", "mop_to_starmap"),
    ("cortex_mop", "cortex_zeisel_550", "mop_to_zeisel"),
    ("cortex_starmap_a", "cortex_starmap_b", "starmap_mice"),
    ("cortex_zeisel", "brain_darmanis", "zeisel_to_human_brain"),
    ("cortex_zeisel", "cerebellum_kozareva", "zeisel_to_cerebellum_nuclei"),
    ("cortex_zeisel", "cortex_seqfish", "zeisel_to_seqfish"),
    ("embryo_biase", "embryo_goolam", "label"),
    ("embryo_deng", "embryo_goolam", "label"),
    ("embryo_yan", "embryo_goolam", "label"),
    ("interneurons_tasic", "interneurons_zeisel", "tasic_to_zeisel_interneurons"),
    ("lines_celseq2", "lines_dropseq", "label"),
    ("marrow_paul_a", "marrow_paul_b", "paul_batches"),
    ("pancreas_baron", "pancreas_baron_mouse", "label"),
    ("pancreas_baron", "pancreas_lawlor", "label"),
    ("pancreas_baron", "pancreas_segerstolpe", "label"),
    ("pancreas_baron", "pancreas_xin", "label"),
    ("pancreas_baron_mouse", "pancreas_segerstolpe", "label"),
    ("pbmc_3k", "pbmc_kang_ctrl", "fine"),
    ("pbmc_3k", "pbmc_kang_ctrl", "label"),
    ("pbmc_3k", "pbmc_kang_stim", "fine"),
    ("pbmc_3k", "pbmc_zheng", "label"),
    ("pbmc_kang_stim", "pbmc_zheng", "label"),
    ("preoptic_moffitt", "preoptic_merfish_7", "preoptic_to_merfish"),
    ("tumour_breast_wu", "tumour_lung_cosmx", "breast_to_lung_cosmx"),
    ("tumour_headneck_puram", "tumour_breast_wu", "headneck_to_breast"),
]
ONE_WAY = [
    ("cortex_zeisel_550", "cortex_osmfish", "zeisel_to_osmfish"),
    ("pancreas_baron", "pancreas_grun", "label"),
    ("pancreas_baron", "pancreas_muraro", "label"),
    ("preoptic_merfish_7", "preoptic_merfish_1", "preoptic_animals"),
    ("profiles_immune_census", "marrow_triana", "census_profiles_to_marrow"),
    ("profiles_mca", "atlas_tabula_muris", "mca_profiles_to_tabula"),
]
# One half of each is the reference of the other.
HALVED = [
    *("atlas_tabula_muris", "brain_darmanis", "cerebellum_kozareva", "cortex_mop", "cortex_zeisel"),
    *("interneurons_tasic", "pancreas_baron", "tumour_breast_wu", "tumour_lung_cosmx"),
]
# A reference, and two queries that are joined without a batch.
JOINED = [
    ("embryo_goolam", "embryo_deng", "embryo_biase"),
    ("pancreas_baron", "pancreas_segerstolpe", "pancreas_baron_mouse"),
    ("pancreas_segerstolpe", "pancreas_baron", "pancreas_baron_mouse"),
    ("pbmc_3k", "pbmc_kang_ctrl", "pbmc_kang_stim"),
    ("pbmc_3k", "pbmc_kang_ctrl", "pbmc_zheng"),
    ("pbmc_zheng", "pbmc_kang_ctrl", "pbmc_3k"),
]
OTHER_TISSUES = [
    ("brain_darmanis", "marrow_triana"),
    ("brain_darmanis", "pancreas_segerstolpe"),
    ("brain_darmanis", "pbmc_zheng"),
    ("cortex_mop", "pbmc_3k"),
    ("cortex_zeisel", "pancreas_segerstolpe"),
    ("cortex_zeisel_550", "marrow_paul_b"),
    ("cortex_zeisel_550", "tumour_headneck_puram"),
    ("embryo_goolam", "brain_darmanis"),
    ("embryo_yan", "pbmc_3k"),
    ("interneurons_tasic", "pancreas_baron_mouse"),
    ("lines_celseq2", "pancreas_baron"),
    ("lines_celseq2", "pbmc_kang_ctrl"),
    ("marrow_paul_a", "pancreas_baron_mouse"),
    ("pancreas_baron", "interneurons_tasic"),
    ("pancreas_baron", "lines_dropseq"),
    ("pancreas_segerstolpe", "cortex_mop"),
    ("pancreas_xin", "pbmc_zheng"),
    ("pbmc_3k", "cortex_zeisel_550"),
    ("pbmc_3k", "lines_celseq2"),
    ("pbmc_zheng", "cortex_seqfish"),
    ("pbmc_zheng", "embryo_deng"),
    ("preoptic_moffitt", "pbmc_3k"),
    ("tumour_breast_wu", "embryo_deng"),
    ("tumour_headneck_puram", "interneurons_zeisel"),
]
# Studies whose types a column puts into groups. Of another study's cells, only the group is known.
GROUPED = [
    *(pair for pair in [*MUTUAL, *((b, a, column) for a, b, column in MUTUAL), *ONE_WAY] if "_to_" in pair[2]),
    *((name, name, "coarse") for name in ("cortex_zeisel", "interneurons_tasic", "marrow_paul_a", "tumour_breast_wu")),
    ("atlas_tabula_muris", "atlas_tabula_muris", "tabula_to_gut"),
    ("cortex_mop", "cortex_mop", "zeisel_to_mop"),
    ("preoptic_merfish_7", "preoptic_merfish_1", "coarse"),
]
# Model-labelled groups for blood and pancreas. Other references get a learned tree.
_CHILDREN = {
    "endocrine": ("alpha", "beta", "delta", "gamma", "epsilon"),
    "exocrine": ("acinar", "ductal"),
    "immune": ("macrophage", "mast"),
    "lymphoid": ("B", "T or NK"),
    "T or NK": ("T", "NK"),
    "T": ("CD4 T", "CD8 T"),
    "CD4 T": ("CD4 naive T", "CD4 memory T"),
    "myeloid": ("monocyte", "dendritic"),
    "monocyte": ("CD14 monocyte", "CD16 monocyte"),
}
_TISSUES = {
    "atlas": ("atlas", "profiles_mca"),
    "blood": ("pbmc",),
    "brain": ("brain", "cerebellum", "cortex", "interneurons"),
    "embryos and cell lines": ("embryo", "lines"),
    "hypothalamus": ("preoptic",),
    "marrow": ("marrow", "profiles_immune_census"),
    "pancreas": ("pancreas",),
    "tumours": ("tumour",),
}
_GROUP = "group {}"
_HIDDEN_TYPES, _LEAST_HIDDEN_CELLS, _LEAST_SORTED_CELLS = 4, 10, 20
_CELLS = {"transfer": 2_000, "species": 2_000, "small": 400, "pure": 500, "close": 500, "foreign": 500}


@dataclass(frozen=True)
class Lesson:
    """A reference and a query, and what is done to them."""

    kind: str
    reference: str
    query: str
    column: str = "label"
    hidden: tuple[str, ...] = ()
    """Types that are taken out of the reference."""
    only: str | None = None
    """The one type that the query keeps."""
    close: str | None = None
    """Both sides keep only this type and the one most like it."""
    joined: str | None = None
    grouped: bool = False
    """Whether the column holds groups, whose types are the reference's own labels."""

    @property
    def tissues(self):
        """Of the reference and of the query."""
        return tissue(self.reference), tissue(self.query)

    def build(self):
        """The query, with the truth in `.obs["label"]`, and the index."""
        query = _cells(self.query, self.column, half=1 if self.reference == self.query else None)
        if self.grouped:
            query.obs["label"] = query.obs["label"].cat.rename_categories(_GROUP.format)
        if self.joined:
            query = ad.concat([query, _cells(self.joined, self.column)], index_unique="-")
        if self.only:
            query = query[query.obs["label"] == self.only]
        index, hidden = self._whole_index(), self.hidden
        if self.kind == "close":
            pair = [self.close, _sibling(index, self.close)]
            query, hidden = query[query.obs["label"].isin(pair)], np.setdiff1d(index.types, pair)
        if self.kind == "replaced":
            query = query[query.obs["label"] != _sibling(index, *self.hidden)]
        query = query[np.sort(np.random.default_rng(0).permutation(query.n_obs)[: _CELLS.get(self.kind, 1_400)])].copy()
        change = {"shallow": thinned, "stressed": stressed, "panel": panel(self.reference, 40, 120)}.get(self.kind)
        kept = ~np.isin(index.types, hidden)
        per_gene = {name: x if name == "marker_factors" else x[:, kept] for name, x in index.per_gene.items()}
        index = replace(index, types=index.types[kept], colors=index.colors[kept], per_gene=per_gene)
        tree = Tree.of_parents(index.types, self.parents(), "mapping")
        return change(query) if change else query, replace(index, tree=tree)

    def parents(self):
        """The parent of each name, the hidden ones too."""
        if self.grouped:
            return _groups(self.reference, self.column)
        if self.reference.startswith(("pbmc", "pancreas")):
            return {name: parent for parent, names in _CHILDREN.items() for name in names}
        index = self._whole_index()
        tree = learned_tree(index.types, type_distances(index))
        return {name: tree.names[parent] for name, parent in zip(tree.names, tree.parents, strict=True) if parent >= 0}

    def _whole_index(self):
        return _index(self.reference, self.column, 0 if self.reference == self.query else None, self.grouped)


def tissue(name):
    return next(tissue for tissue, prefixes in _TISSUES.items() if name.startswith(prefixes))


def lessons():
    rng = np.random.default_rng(0)
    pairs = [*MUTUAL, *((b, a, column) for a, b, column in MUTUAL), *ONE_WAY, *((a, a, "label") for a in HALVED)]
    for pair in sorted(pairs):
        yield from _variations(Lesson("transfer", *pair), rng)
    yield from (Lesson("joined", a, b, joined=c) for a, b, c in JOINED)
    for a, b in OTHER_TISSUES:
        yield from (Lesson("foreign", a, b), Lesson("foreign", b, a))
    for pair in sorted(GROUPED):
        yield from _tree_variations(Lesson("transfer", *pair, grouped=True), rng)


def _tree_variations(plain, rng):
    """With all types; without one type of each group that has several; and without whole groups."""
    parents = pd.Series(_groups(plain.reference, plain.column))
    yield plain
    for _ in range(2):
        shuffled = parents.sample(frac=1, random_state=rng)
        if len(hidden := shuffled[shuffled.duplicated()].drop_duplicates()):
            yield replace(plain, kind="subtypes", hidden=tuple(hidden.index))
    sizes = read(plain.query).obs[plain.column].value_counts().rename(_GROUP.format).sort_index()
    for group in rng.permutation(sizes.index[(sizes >= 2 * _LEAST_HIDDEN_CELLS) & sizes.index.isin(parents)])[:3]:
        yield replace(plain, kind="missing", hidden=tuple(parents.index[parents == group]))


def _groups(name, column):
    obs = read(name).obs[["label", column]].dropna().astype(str)
    return obs[column].groupby(obs["label"]).agg(lambda groups: _GROUP.format(groups.mode()[0])).to_dict()


def _variations(plain, rng):
    # Embryos of two species switch on their genomes at different stages, so their labels agree in name only.
    across_species = _is_human(plain.reference) != _is_human(plain.query) and not plain.query.startswith("embryo")
    yield replace(plain, kind="species") if across_species else plain
    query, known = read(plain.query), set(read(plain.reference).obs[plain.column].dropna())
    sizes = query.obs[plain.column].value_counts().loc[lambda sizes: sizes.index.isin(known)].sort_index()
    sizes //= 1 + (plain.reference == plain.query)
    hidden = rng.permutation(sizes.index[sizes >= _LEAST_HIDDEN_CELLS]).tolist() if len(known) > 2 else []
    large = rng.permutation(sizes.index[sizes >= _LEAST_SORTED_CELLS]).tolist()
    yield from (replace(plain, kind="missing", hidden=(name,)) for name in hidden[:_HIDDEN_TYPES])
    yield from (replace(plain, kind="replaced", hidden=(name,)) for name in hidden[-2:] if len(sizes) > 3)
    yield from (replace(plain, kind="pure", only=name) for name in large[:2])
    yield from (replace(plain, kind="close", close=name) for name in large[-2:] if len(known) > 2)
    if len(hidden) > 3:
        yield replace(plain, kind="narrow", hidden=tuple(sorted(known - set(hidden[: len(hidden) // 4 + 1]))))
    if hidden and large:
        yield replace(plain, kind="pure", hidden=(large[-1],), only=large[-1])
        if query.n_obs > 2 * _CELLS["small"]:
            yield replace(plain, kind="small", hidden=(large[0],))
    if query.X.dtype.kind == "i" and min(query.n_vars, read(plain.reference).n_vars) >= 2_000:
        yield from (replace(plain, kind=kind) for kind in ("shallow", "stressed"))
        yield replace(plain, kind="panel", hidden=tuple(hidden[-1:]))


def _is_human(name):
    return np.mean(read(name).var_names.str.isupper()) > 0.5


def _sibling(index, name):
    """The type that is most like this one."""
    levels = pd.DataFrame(index.per_gene["marker_log_means"], columns=index.types)
    return levels.drop(columns=name).corrwith(levels[name]).idxmax()


def _cells(name, column, half=None):
    adata = read(name)
    adata = ad.AnnData(adata.X, obs=pd.DataFrame({"label": adata.obs[column]}), var=adata.var)
    return adata if half is None else adata[np.random.default_rng(0).integers(2, size=adata.n_obs) == half]


@lru_cache(4)
def _index(name, column, half, grouped):
    cells = _cells(name, column, half)
    if grouped:
        cells = _cells(name, "label", half)[cells.obs["label"].notna()]
    return read_index(scm.tl.index_markers(cells.copy(), "label", out=True), "scmap", None)
