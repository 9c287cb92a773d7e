import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from tests.containers import save
from tests.helpers import dataset, logged
from tests.simulated_types import kin, kin_markers, marker_names, simulate

KNOWN = dict.fromkeys(range(4), 60)


@pytest.fixture
def labelled():
    query = simulate(KNOWN | {4: 40}, platform=0.5)
    scm.tl.annotate(query, simulate(KNOWN, seed=1), "label")
    return query


def genes(table, finding):
    return set(table["gene"][table["finding"] == finding])


def test_a_type_is_supported_by_its_markers(labelled):
    table = scm.get.evidence(labelled, "type 1", n_genes=15)
    assert genes(table, "supports") == set(marker_names(1))
    assert not genes(table, "unexplained")
    assert table[["type", "n_cells"]].drop_duplicates().to_numpy().tolist() == [["type 1", 60]]
    assert set(table["runner_up"]) < {"type 0", "type 2", "type 3"}
    supports = table[table["finding"] == "supports"]
    assert (supports["observed"] > 10 * supports["in_runner_up"]).all()


def test_unassigned_cells_show_what_is_absent_and_unexplained(labelled):
    table = scm.get.evidence(labelled, "unassigned", n_genes=15)
    for name, part in table.groupby("type"):
        assert genes(part, "unexplained") == set(marker_names(4))
        assert genes(part, "absent") == set(marker_names(int(name[-1])))


def test_a_silenced_marker_is_absent():
    query = simulate(KNOWN)
    query.X = query.X.multiply(np.arange(query.n_vars) != 16).tocsr()
    scm.tl.annotate(query, simulate(KNOWN, seed=1), "label")
    assert genes(scm.get.evidence(query, "type 1"), "absent") == {"GENE16"}


def test_one_cell_by_name_or_position(labelled):
    table = scm.get.evidence(labelled, cell="cell130")
    assert set(table["n_cells"]) == {1}
    assert set() < genes(table, "supports") <= set(marker_names(2))
    for position in (130, -150):
        pd.testing.assert_frame_equal(scm.get.evidence(labelled, cell=position), table)


def test_a_mixed_cluster_has_a_part_for_each_type(labelled):
    labelled.obs["cluster"] = (np.arange(labelled.n_obs) < 100).astype(int)
    parts = scm.get.evidence(labelled, 1, groupby="cluster")[["type", "n_cells"]].drop_duplicates()
    assert parts.to_numpy().tolist() == [["type 0", 60], ["type 1", 40]]


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_evidence_survives_saving(labelled, tmp_path, suffix):
    path = save(labelled, tmp_path / f"query.{suffix}")
    loaded = ad.read_h5ad(path) if suffix == "h5ad" else ad.read_zarr(path)
    pd.testing.assert_frame_equal(scm.get.evidence(loaded, "type 0"), scm.get.evidence(labelled, "type 0"))


def test_evidence_survives_logging_and_subsetting(labelled):
    labelled.X = logged(labelled).X
    table = scm.get.evidence(labelled[30:150, 5:1500], "type 0", n_genes=15)
    assert genes(table, "supports") == set(marker_names(0)[5:])
    assert not genes(table, "absent")


def test_real_b_cells_hidden_from_the_reference():
    reference, query = dataset("pbmc_3k"), dataset("pbmc_kang_ctrl")
    scm.tl.annotate(query, reference[reference.obs["label"] != "B"], "label")
    assert {"CD79A", "MS4A1"} <= genes(scm.get.evidence(query, "B", groupby="label"), "unexplained")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "Say what to explain"),
        ({"group": "type 0", "cell": 0}, ValueError, "Say what to explain"),
        ({"group": "cell3"}, KeyError, "Choose from: 'type 0'.*pass cell"),
        ({"cell": "nobody"}, KeyError, "none of the query's 280 cells"),
        ({"cell": 280}, KeyError, "none of the query's 280 cells"),
        ({"group": "type 0", "key": "other"}, KeyError, "No projection"),
    ],
)
def test_unclear_requests_are_refused(labelled, arguments, error, message):
    with pytest.raises(error, match=message):
        scm.get.evidence(labelled, **arguments)


def test_other_projections_are_refused(labelled, query, reference):
    scm.tl.project(query, reference)
    with pytest.raises(ValueError, match="index of centroids"):
        scm.get.evidence(query, cell=0)
    with pytest.raises(ValueError, match=r"anndata\.concat"):
        scm.get.evidence(ad.concat([labelled[:9], labelled[9:]]), cell=0)
    scm.tl.annotate(labelled, simulate(KNOWN, seed=1), "label", mask_obs=np.arange(280) > 0)
    with pytest.raises(ValueError, match="outside mask_obs"):
        scm.get.evidence(labelled, cell=0)


def test_genes_that_a_type_shares_with_its_runner_up_support_it_too():
    sizes = dict.fromkeys(["A1", "A2", "B1", "B2", "C1"], 50)
    query = kin(sizes)
    scm.tl.annotate(query, kin(sizes, seed=1), "label")
    table = scm.get.evidence(query, "A1", n_genes=30).query("finding == 'supports'").set_index("gene")
    shared, own = (table[table.index.isin(kin_markers(name))] for name in ("A", "A1"))
    assert len(shared) >= 5 <= len(own)
    assert shared["fold_over_runner_up"].max() < 1.5 < 5 < shared["fold_over_others"].min()
    np.testing.assert_allclose(
        own["fold_over_runner_up"], (own["observed"] + 0.5) / (own["in_runner_up"] + 0.5), rtol=1e-5
    )


def test_cd3d_supports_a_real_t_cell():
    query = dataset("pbmc_3k")
    scm.tl.annotate(query, dataset("pbmc_kang_ctrl"), "fine")
    assert "CD3D" in genes(scm.get.evidence(query, "CD4 naive T"), "supports")


def test_a_query_of_ids_gets_the_references_symbols():
    query, reference = simulate(KNOWN), simulate(KNOWN, seed=1)
    reference.var["id"] = query.var_names = [f"ENSG{900_000_000 + gene:011}" for gene in range(query.n_vars)]
    scm.tl.annotate(query, reference, "label")
    assert genes(scm.get.evidence(query, "type 1", n_genes=15), "supports") == set(marker_names(1))
