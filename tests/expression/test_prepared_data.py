"""Real data and their stand-ins, prepared as users prepare them."""

from contextlib import nullcontext

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import scanpy_scmap as scm
from scanpy_scmap._anndata.read import InputOptions, read_expression
from tests.helpers import assert_same_labels, indexed, logged, projected, with_matrix, without_advice
from tests.studies import stand_in

pytestmark = pytest.mark.filterwarnings("ignore:(?!.*letter case):scanpy_scmap.ScmapWarning")

STORED_AS = {
    **dict.fromkeys(["embryo_deng", "embryo_goolam", "lines_celseq2", "lines_dropseq", "pancreas_baron"], "counts"),
    **dict.fromkeys(["pancreas_segerstolpe", "pbmc_3k", "pbmc_kang_ctrl", "pbmc_kang_stim", "pbmc_zheng"], "counts"),
    **dict.fromkeys(["embryo_yan", "pancreas_muraro"], "linear"),
}


def scale_of(adata):
    return read_expression(adata, InputOptions()).scale


def share_right(result, adata):
    known = adata.obs["label"].notna()
    return (result["scmap_nearest"].astype(object) == adata.obs["label"].astype(object))[known].mean()


@pytest.mark.parametrize("name", STORED_AS)
def test_the_scale_of_every_data_set(study, name):
    adata = study(name)
    assert scale_of(adata).kind == STORED_AS[name]
    for target_sum, base in ((1e4, np.e), (1e6, 2), (1e5, 10), (None, np.e)):
        scale = scale_of(with_matrix(adata, logged(adata, target_sum, base).X.astype(np.float32)))
        # Simulated RPKM have neither equal totals nor multiples of one value, so nothing gives their base away.
        hidden = (study, name, target_sum) == (stand_in, "embryo_yan", None)
        assert (scale.kind, scale.log_base, scale.target_sum) == ("log", None if hidden else base, target_sum)


def test_after_the_scanpy_tutorial(study):
    plain = study("pbmc_3k")
    plain.X = plain.X.astype(np.float32)
    sc.pp.normalize_total(plain, target_sum=1e4)
    sc.pp.log1p(plain)
    tutorial = plain.copy()
    sc.pp.highly_variable_genes(tutorial, min_mean=0.0125, max_mean=3, min_disp=0.5)
    tutorial.raw = tutorial.copy()
    tutorial = tutorial[:, tutorial.var["highly_variable"]].copy()
    tutorial.X = tutorial.X.toarray()
    sc.pp.scale(tutorial, max_value=10)

    plain, tutorial = (indexed(adata, n_top_genes=500) for adata in (plain, tutorial))
    assert tutorial.var["scmap_feature"].sum() < tutorial.raw.var["scmap_feature"].sum() == 500
    expected = projected(plain, plain, threshold=0.5)
    for query, reference in ((tutorial, plain), (plain, tutorial), (tutorial, tutorial)):
        assert_same_labels(projected(query, reference, threshold=0.5), expected)


def test_cellxgene_objects(study):
    def by_symbol(adata):
        return ad.AnnData(adata.X, obs=adata.obs, var=pd.DataFrame(index=adata.var["symbol"].astype(object).to_numpy()))

    def as_cellxgene(adata):
        adata.var = pd.DataFrame({"feature_name": adata.var["symbol"].astype("category")})
        published = with_matrix(adata, logged(adata, 1e4, np.e).X)
        published.raw = adata
        return published

    def with_distinct_symbols(adata):
        return adata[:, (adata.var["symbol"].notna() & ~adata.var["symbol"].duplicated(keep=False)).to_numpy()].copy()

    first, second = (with_distinct_symbols(study(name)) for name in ("lines_celseq2", "lines_dropseq"))
    symbols = indexed(by_symbol(first), n_top_genes=500)
    result = projected(as_cellxgene(second.copy()), symbols)
    assert_same_labels(result, projected(by_symbol(second), symbols))
    assert share_right(result, second) > 0.9

    result = projected(by_symbol(first), indexed(as_cellxgene(second.copy()), n_top_genes=500))
    assert_same_labels(result, projected(by_symbol(first), indexed(by_symbol(second), n_top_genes=500, target_sum=1e4)))
    assert share_right(result, first) > 0.9


def test_counts_and_other_logs_on_a_log_reference(study):
    reference, query = (
        indexed(logged(study("pancreas_baron"), 1e4, np.e), n_top_genes=500),
        study("pancreas_segerstolpe"),
    )
    expected = projected(logged(query, 1e4, np.e), reference)
    for variant in (query, logged(query, 1e6, 2), logged(query, 1e5, 10)):
        assert_same_labels(projected(variant, reference), expected)


@pytest.mark.parametrize(("name", "scale"), [("pancreas_xin", ("log", 2)), ("pancreas_muraro", ("linear", None))])
def test_pancreas_studies(study, name, scale):
    query, baron = study(name), study("pancreas_baron")
    assert (scale_of(query).kind, scale_of(query).log_base) == scale
    reference = indexed(baron[:, baron.var_names.isin(query.var_names)].copy(), n_top_genes=300)
    stated = projected(query, reference, scale=scale[0], log_base=scale[1])
    assert_same_labels(projected(query, reference), stated)
    assert share_right(stated, query) > 0.6


def test_rpkm(study):
    yan = study("embryo_yan")
    assert_same_labels(
        projected(yan, indexed(yan, n_top_genes=500)), projected(logged(yan), indexed(logged(yan), n_top_genes=500))
    )


def test_studies_joined_outwardly(study):
    reference, parts = indexed(study("pbmc_3k"), n_top_genes=500), [study("pbmc_kang_ctrl"), study("pbmc_zheng")]
    joined = ad.concat(parts, join="outer", label="study", index_unique="-")
    assert share_right(projected(joined, reference), joined) > 0.5
    view = joined[joined.obs["study"] == "1"]
    assert_same_labels(projected(view, reference), projected(view.copy(), reference))
    filled_with_nan = ad.concat([with_matrix(p[:50], p.X[:50].toarray().astype(float)) for p in parts], join="outer")
    with pytest.raises(ValueError, match=r"holds nan in cell .*outer join left them, fill them with 0"):
        scm.tl.project(filled_with_nan, reference)


def test_human_on_mouse(study):
    with without_advice():
        reference = indexed(study("embryo_deng"), n_top_genes=500)
    query = study("embryo_yan")
    # The stand-ins' genes are made up, so no table knows them.
    with pytest.warns(scm.ScmapWarning, match="letter case alone") if study is stand_in else nullcontext():
        scm.tl.project(query, reference)
    rules = query.uns["scmap"]["genes"]["rules"]
    assert max(rules, key=rules.get) == ("letter case" if study is stand_in else "orthologue")
