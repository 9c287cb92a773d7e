"""Indexes in files."""

import shutil

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from tests.containers import save
from tests.helpers import DATA, dataset, logged, projected, without_advice
from tests.kinds import KINDS, toy, with_index

every_kind = pytest.mark.parametrize("kind", KINDS)
every_suffix = pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])


@every_kind
@every_suffix
def test_round_trip(query, kind, suffix, tmp_path):
    reference = toy(kind)
    expected = projected(query, reference)
    alone, whole = save(scm.get.index(reference), tmp_path / f"a{suffix}"), save(reference, tmp_path / f"b{suffix}")
    loaded = (ad.read_h5ad if suffix == ".h5ad" else ad.read_zarr)(alone)
    for saved in (alone, str(whole), loaded):
        pd.testing.assert_frame_equal(projected(query, saved), expected, check_exact=True)


@every_kind
@pytest.mark.parametrize(
    "written_by", ["anndata-0.12.h5ad", "anndata-0.14.h5ad", "anndata-0.12.zarr", "anndata-0.14.zarr"]
)
def test_version_1_files(query, kind, written_by, tmp_path):
    """The files are never rewritten: later releases must open them as they are."""
    shutil.unpack_archive(DATA / "indexes_v1.tar.xz", tmp_path, filter="data")
    expected = pd.read_csv(tmp_path / f"{kind}.csv", index_col=0)
    result = projected(query, tmp_path / f"{kind}-{written_by}")
    if kind == "markers":  # how a query is scored may improve; what the file says of the types may not
        assigned = (expected["scmap_label"] != "unassigned").to_numpy()
        assert (result["scmap_nearest"].to_numpy() == expected["scmap_label"].to_numpy())[assigned].mean() > 0.98
    else:
        assert result["scmap_label"].tolist() == expected["scmap_label"].tolist()
        np.testing.assert_allclose(result["scmap_similarity"], expected["scmap_similarity"], atol=1e-6)


@every_kind
def test_the_matrix_is_not_read(query, kind, tmp_path):
    reference = logged(dataset("toy_reference"))
    reference.raw = reference
    reference = with_index(reference[:, :50].copy(), kind)
    path = save(reference, tmp_path / "reference.h5ad")
    with h5py.File(path, "r+") as file:
        del file["X/data"], file["raw/X/data"]
    pd.testing.assert_frame_equal(projected(query, path), projected(query, reference))


def test_a_saved_cell_index_transfers_what_it_was_given(query, tmp_path):
    reference = dataset("toy_reference")
    reference.obsm["X_umap"] = np.random.default_rng(0).random((reference.n_obs, 2))
    reference.obs["private"] = 1.0
    with_index(reference, "cells", transfer=["X_umap", "label"])
    path = save(scm.get.index(reference), tmp_path / "index.h5ad")
    expected = projected(query, reference)
    assert {"scmap_ref_label", "scmap_ref_X_umap_2"} <= set(expected)
    pd.testing.assert_frame_equal(projected(query, path), expected, check_categorical=False, check_dtype=False)
    with pytest.raises(KeyError, match="holds only what it was given"):
        projected(query, path, transfer="private")


def test_size(tmp_path):
    rng = np.random.default_rng(0)
    reference = ad.AnnData(rng.poisson(rng.lognormal(1, 1, (20, 500)).repeat(5, axis=0)).astype(np.float32))
    reference.var_names = [f"ENSG{gene:011}" for gene in range(500)]
    reference.var["symbol"] = [f"SYMBOL{gene}" for gene in range(500)]
    reference.obs["label"] = [f"a cell type, number {cell // 5}" for cell in range(100)]
    index = scm.tl.index_centroids(reference, "label", mask=reference.var_names, out=True)
    index.write_h5ad(tmp_path / "index.h5ad")
    assert (tmp_path / "index.h5ad").stat().st_size < 200_000


@every_kind
@every_suffix
def test_newer_format(query, kind, suffix, tmp_path):
    index = scm.get.index(toy(kind))
    index.uns["scmap"] = {"format": 2, "laid_out_otherwise": 1}
    for reference in (index, save(index, tmp_path / f"index{suffix}")):
        with pytest.raises(ValueError, match=r"format 2.*Upgrade"):
            projected(query, reference)


def test_files_that_are_no_index(query, tmp_path):
    (tmp_path / "table.csv").write_text("gene,a\nX,1\n")
    (tmp_path / "empty.h5ad").touch()
    h5py.File(tmp_path / "other.h5", "w").close()
    for path in (*tmp_path.iterdir(), tmp_path, DATA / "toy_reference.h5ad"):
        with pytest.raises(ValueError, match="is no index"):
            projected(query, path)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        projected(query, tmp_path / "absent.h5ad")


@every_kind
@pytest.mark.parametrize("damage", ["cut", "entry", "array", "value"])
def test_damaged_h5ad(query, kind, damage, tmp_path):
    index = scm.get.index(toy(kind))
    path = save(index, tmp_path / "index.h5ad")
    array = "obsm/scmap_cells/data" if kind == "cells" else f"varm/{next(iter(index.varm))}"
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:-3000])
    else:
        with h5py.File(path, "r+") as file:
            if damage == "value":
                file[array][0] += 1
            else:
                del file[array if damage == "array" else f"uns/scmap/{kind}/types"]
    with pytest.raises(ValueError, match="is damaged"):
        projected(query, path)


@pytest.mark.parametrize(("kind", "entry"), [("centroids", "types"), ("centroids", "colors"), ("cells", "types")])
def test_an_index_in_memory_whose_parts_do_not_fit(query, kind, entry):
    index = scm.get.index(toy(kind))
    record = index.uns["scmap"][kind]
    for name in {entry, "colors"}:
        record[name] = record[name][:-1]
    with pytest.raises(ValueError, match=r"is damaged: its \w+ do not fit"):
        projected(query, index)


def test_zarr_store_that_lost_a_chunk(query, reference, tmp_path):
    path = save(scm.get.index(reference), tmp_path / "index.zarr")
    files = (path / "varm" / "scmap_centroids").rglob("*")
    next(file for file in files if file.is_file() and file.name[0].isdigit()).unlink()
    with pytest.raises(ValueError, match="is damaged"):
        projected(query, path)


@every_kind
def test_cutting_indexed_genes_is_an_error(query, kind):
    reference = toy(kind)
    lost = reference.uns["scmap"][kind]["genes"][0]
    with without_advice(), pytest.raises(ValueError, match="no longer in the reference"):
        projected(query, reference[:, reference.var_names != lost].copy())


def test_an_index_under_another_key_is_pointed_out(query):
    reference = with_index(dataset("toy_reference"), "centroids", key_added="mine")
    with pytest.raises(ValueError, match="under 'mine'"):
        projected(query, reference)
