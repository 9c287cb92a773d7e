"""The kernels against a slow, obvious implementation, on seeded random input."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scanpy_scmap as scm
from tests.containers import IN_MEMORY, LAYOUTS
from tests.helpers import without_advice

N_GENES = 40


def draw(rng, n_cells, values):
    """Log-like values with many zeros, and with many ties, none, or near-ties beside an outlier."""
    shape = (n_cells, N_GENES)
    x = {
        "tied": np.log1p(rng.poisson(1.5, shape)),
        "distinct": rng.gamma(2, 1, shape).clip(max=20),
        "crowded": np.where(rng.random(shape) < 0.03, 25, 1 + rng.integers(0, 9, shape) * 1e-3),
    }[values]
    return x * (rng.random(shape) < rng.uniform(0.5, 1, (n_cells, 1)))


def as_anndata(x, layout, **obs):
    obs = pd.DataFrame(obs, index=[f"c{i}" for i in range(len(x))])
    return ad.AnnData(LAYOUTS[layout](x), obs=obs, var=pd.DataFrame(index=[f"g{i}" for i in range(x.shape[1])]))


def naive_match(cell, centroids, flavor):
    """The label (None for unassigned) and similarity of one cell, by the published rule."""
    if np.ptp(cell) == 0:
        return None, np.nan
    types = [t for t, centroid in centroids.items() if np.ptp(centroid) > 0]
    measures = [
        lambda a, b: a @ b / np.linalg.norm(a) / np.linalg.norm(b),
        lambda a, b: np.corrcoef(a, b)[0, 1],
        lambda a, b: np.corrcoef(stats.rankdata(a), stats.rankdata(b))[0, 1],
    ]
    scores = np.array([[measure(cell, centroids[t]) for t in types] for measure in measures])
    votes, best = scores.round(10).argmax(axis=1), scores.max(axis=1)
    winners = [vote for vote in votes if (votes == vote).sum() >= 2]
    if not winners:
        return None, best.max() if flavor == "paper" else np.nan
    similarity = best.max() if flavor == "paper" else best[votes == winners[0]].max()
    return types[winners[0]] if similarity >= 0.7 else None, similarity


@pytest.mark.parametrize("layout", IN_MEMORY)
@pytest.mark.parametrize("values", ["tied", "distinct", "crowded"])
@pytest.mark.parametrize(("seed", "flavor"), [(0, "paper"), (1, "bioconductor"), (2, "paper")])
@pytest.mark.usefixtures("small_blocks")
def test_index_and_projection(layout, values, seed, flavor):
    rng = np.random.default_rng(seed)
    sizes = {"empty": 3, "single": 1, "even": 8, "flat": 2, "odd": 11, "twin of single": 1}
    types = np.repeat(list(sizes), list(sizes.values()))
    x = draw(rng, len(types), values)
    x[types == "empty"], x[types == "flat"], x[types == "twin of single"] = 0, 1.5, x[types == "single"]
    cells = np.vstack([draw(rng, 80, values), x, np.zeros(N_GENES), np.full(N_GENES, 2.5)])
    cells[:, :2] = 0  # the paper's filter drops these
    reference = as_anndata(x, layout, type=pd.Categorical(types, categories=list(sizes)))
    with without_advice():
        scm.tl.index_centroids(reference, "type", mask=np.ones(N_GENES, bool), scale="log")
        query = as_anndata(cells, layout)
        result = scm.tl.project(query, reference, flavor=flavor, scale="log", min_genes=1, out=True)

    centroids = {t: np.median(x[types == t], axis=0) for t in sizes}
    np.testing.assert_allclose(reference.varm["scmap_centroids"], np.column_stack(list(centroids.values())))
    used = slice(2, None) if flavor == "paper" else slice(None)
    centroids = {t: centroid[used] for t, centroid in centroids.items()}
    labels, similarities = zip(*(naive_match(cell[used], centroids, flavor) for cell in cells), strict=True)
    assert result["scmap_label"].tolist() == [label or "unassigned" for label in labels]
    np.testing.assert_allclose(result["scmap_similarity"], similarities, atol=1e-9)


@pytest.mark.parametrize("layout", IN_MEMORY)
@pytest.mark.usefixtures("small_blocks")
def test_linear_selection(layout):
    x = draw(np.random.default_rng(0), 50, "distinct")
    x[:, 0], x[:, 1], x[:, 3] = 0, 1, x[:, 2]
    dropouts = 100 * (x == 0).mean(axis=0)[2:]
    fit = stats.linregress(x.mean(axis=0)[2:], np.log2(dropouts))
    residuals = np.log2(dropouts) - fit.intercept - fit.slope * x.mean(axis=0)[2:]
    genes = scm.pp.dropout_features(as_anndata(x, layout), n_top_genes=5, scale="log", out=True)
    np.testing.assert_allclose(genes["scmap_score"], [np.nan, np.nan, *residuals])
    np.testing.assert_array_equal(genes["scmap_rank"][2:], stats.rankdata(-residuals, "ordinal"))
    assert genes["scmap_feature"].sum() == 5


@pytest.mark.parametrize(("n_cells", "dropped"), [(99, 0), (100, 1), (6000, 1)])
def test_the_zero_filter_sees_the_whole_query(n_cells, dropped):
    rng = np.random.default_rng(0)
    reference = as_anndata(draw(rng, 3, "distinct"), "csr", type=["a", "b", "c"])
    scm.tl.index_centroids(reference, "type", mask=np.ones(N_GENES, bool), scale="log")
    x = draw(rng, n_cells, "distinct")
    x[:, :2] = 0
    x[min(n_cells - 1, 75), 1] = 3  # in the largest query, no sample includes this cell
    query = as_anndata(x, "csr")
    with without_advice():
        scm.tl.project(query, reference, scale="log", min_genes=1)
    centroids = dict(zip("abc", reference.varm["scmap_centroids"][dropped:].T, strict=True))
    similarities = [naive_match(cell[dropped:], centroids, "paper")[1] for cell in x[:20]]
    np.testing.assert_allclose(query.obs["scmap_similarity"][:20], similarities, atol=1e-9)
