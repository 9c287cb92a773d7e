import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from tests.helpers import assert_same_labels, logged, projected


@pytest.fixture
def table(reference):
    """The toy reference's centroids, with empty rows for the other genes."""
    types = reference.uns["scmap"]["centroids"]["types"]
    return pd.DataFrame(reference.varm["scmap_centroids"], reference.var_names, types).astype(float)


def centroids(index):
    return pd.DataFrame(index.varm["scmap_centroids"], index.var_names, index.uns["scmap"]["centroids"]["types"])


def library_size(index):
    return index.uns["scmap"]["centroids"]["scale"]["target_sum"]


def test_an_exported_index_labels_as_the_original(table, query, expected, tmp_path):
    table.dropna().to_csv(tmp_path / "centroids.tsv.gz", sep="\t")
    scm.read_centroids(table, target_sum=1e6).write_h5ad(tmp_path / "index.h5ad")
    for index in (
        scm.read_centroids(tmp_path / "centroids.tsv.gz", target_sum=1e6),
        scm.read_centroids(table.dropna().reset_index(), target_sum=1e6),
        scm.read_centroids(table * np.log(2), log_base=np.e, target_sum=1e6),
        ad.read_h5ad(tmp_path / "index.h5ad"),
    ):
        assert_same_labels(projected(query, index), expected)


def test_counts_and_their_logs_are_brought_to_the_same_size(table, query):
    index = scm.read_centroids(table)
    assert_same_labels(projected(logged(query, 1e4, np.e), index), projected(query, index))


@pytest.mark.parametrize("size", [3e3, 1e6])
def test_a_whole_transcriptome_shows_its_library_size(size):
    shares = np.random.default_rng(0).dirichlet(np.ones(30_000), 3).T
    table = pd.DataFrame(np.log2(1 + size * shares)).add_prefix("g", axis=0)
    assert library_size(scm.read_centroids(table)) == size


def test_linear_types_get_equal_totals_and_are_logged():
    table = pd.DataFrame({1: [1, 3, 0], 2: [0, 10, 30], 3: [1, 0, 0]}, index=["x", "y", "z"])
    result = centroids(scm.read_centroids(table))
    assert result.columns.tolist() == ["1", "2", "3"]
    np.testing.assert_allclose(result, np.log2([[2, 1, 5], [4, 2, 1], [1, 4, 1]]))
    np.testing.assert_allclose(centroids(scm.read_centroids(table / 1.7, scale="log")), table / 1.7)


def test_repeated_genes_are_summed_and_unassigned_is_no_type():
    table = pd.DataFrame({"NK/T": [1, 0.5, 1], "Unassigned": [1, 2, 3]}, index=["x", "y", "x"])
    result = centroids(scm.read_centroids(table, log_base=2))
    assert result.to_dict() == {"NK/T": pytest.approx({"x": np.log2(3), "y": 0.5})}


def test_a_column_of_symbols_is_matched(table, query, expected, tmp_path):
    table = table.dropna().rename_axis("symbol").reset_index().rename("ENSG{:011}".format)
    table.to_csv(tmp_path / "centroids.csv")
    for source in (table, tmp_path / "centroids.csv"):
        assert_same_labels(projected(query, scm.read_centroids(source, target_sum=1e6)), expected)


def test_one_type(tmp_path):
    (tmp_path / "one.csv").write_text(",only\nx,0\ny,1.5\n")
    assert centroids(scm.read_centroids(tmp_path / "one.csv", log_base=2)).to_dict() == {"only": {"x": 0, "y": 1.5}}


def test_a_transposed_table_gets_a_warning(table):
    with pytest.warns(scm.ScmapWarning, match="transpose"):
        scm.read_centroids(table.dropna().T)


@pytest.mark.parametrize(
    ("columns", "options", "error", "message"),
    [
        ({"a": [1, np.nan], "b": [1, 2]}, {}, ValueError, "nan for gene 'y', type 'a'"),
        ({"a": [1, -2]}, {}, ValueError, "Negative"),
        ({"a": [0, 0]}, {}, ValueError, "Every value .* is zero"),
        ({"a": ["1", "2"], "b": [1, 2]}, {}, TypeError, "'a' holds numbers as text"),
        ({"unassigned": [1, 2]}, {}, ValueError, "no numbers for any type"),
        ({1: [1, 2], "1": [1, 2]}, {}, ValueError, "several columns called '1'"),
        ({"a": [1, 5000]}, {"log_base": 2}, ValueError, "holds counts, which log_base=2 does not fit"),
        ({"a": [1, 2]}, {"scale": "tpm"}, ValueError, "scale='tpm'"),
    ],
)
def test_bad_tables(columns, options, error, message):
    with pytest.raises(error, match=message):
        scm.read_centroids(pd.DataFrame(columns, index=["x", "y"]), **options)


@pytest.mark.parametrize("stated", [{"scale": "counts"}, {"scale": "linear"}, {"log_base": 10}])
def test_a_scale_that_the_table_contradicts(stated):
    table = pd.DataFrame(np.log1p(1e4 * np.random.default_rng(0).dirichlet(np.ones(2_000), 3).T))
    with pytest.raises(ValueError, match="holds natural log of 10,000 a cell, which"):
        scm.read_centroids(table.add_prefix("g", axis=0), **stated)


def test_an_array_has_no_names():
    with pytest.raises(TypeError, match="not as a ndarray"):
        scm.read_centroids(np.ones((3, 2)))
