"""Files and dask arrays give what memory gives."""

import gc
import os
import tempfile

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._blocks.containers import disk, open_source
from scanpy_scmap._blocks.matrix import Matrix
from scanpy_scmap._expression import by_gene
from tests.containers import OUT_OF_CORE, in_container, read_lazily, save
from tests.helpers import assert_same_labels, dataset, indexed, projected, with_matrix


@pytest.mark.parametrize("container", OUT_OF_CORE)
@pytest.mark.usefixtures("small_blocks")
def test_published_steps(container, reference, query, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "COLUMN_BATCH_VALUES", 10_000)
    monkeypatch.setattr(by_gene, "BYTES_PER_PASS", 36_000)
    stored, stored_query = (in_container(a, container, tmp_path) for a in (dataset("toy_reference"), query))
    for _ in range(2):  # the second round replaces the first one's fields
        scm.tl.project(stored_query, indexed(stored))
    np.testing.assert_allclose(np.asarray(stored.var["scmap_score"]), reference.var["scmap_score"], atol=1e-12)
    np.testing.assert_allclose(stored.varm["scmap_centroids"], reference.varm["scmap_centroids"])
    columns = {name: np.asarray(stored_query.obs[name]) for name in ("scmap_label", "scmap_similarity")}
    assert_same_labels(pd.DataFrame(columns), expected)


@pytest.mark.parametrize("container", ["backed-csr", "gzip-dense", "backed-csc", "lazyzarr-csr", "dask-dense"])
def test_masks_and_views(container, reference, query, tmp_path):
    cells = np.arange(query.n_obs) % 3 > 0
    expected = projected(query[cells].copy(), reference)
    stored = in_container(query, container, tmp_path)
    assert_same_labels(projected(stored, reference, mask_obs=cells)[cells], expected)
    assert_same_labels(projected(stored[cells], reference), expected)


def test_a_few_cells_of_each_type_do_not_depend_on_the_container(reference, tmp_path):
    options = {"mask": reference.var["scmap_feature"], "max_cells_per_type": 9, "out": True}
    indexes = [
        scm.tl.index_centroids(in_container(reference, container, tmp_path), "label", **options)
        for container in ("csr", "backed-csr")
    ]
    np.testing.assert_array_equal(*(index.varm["scmap_centroids"] for index in indexes))
    assert not np.array_equal(indexes[0].varm["scmap_centroids"], scm.get.index(reference).varm["scmap_centroids"])


def test_a_backed_view_cannot_be_written_to(reference, query, tmp_path):
    with pytest.raises(ValueError, match="mask_obs"):
        scm.tl.project(in_container(query, "backed-csr", tmp_path)[:50], reference)


def test_entries_beyond_two_billion(reference, query, expected, tmp_path):
    """A first cell that is masked out claims 2^31 entries, which take no room until they are written."""
    path, offset = save(ad.concat([query[:1], query], index_unique="-"), tmp_path / "huge.h5ad"), 2**31 + 5
    with h5py.File(path, "r+") as file:
        for name in ("data", "indices", "indptr"):
            del file["X"][name]
        for name, dtype in (("data", np.float32), ("indices", np.int64)):
            array = file["X"].create_dataset(name, (offset + query.X.nnz,), dtype, chunks=(2**14,))
            array[offset:] = getattr(query.X, name)
        file["X/indptr"] = np.append(0, query.X.indptr.astype(np.int64) + offset)
    huge = ad.read_h5ad(path, backed="r")
    assert_same_labels(projected(huge, reference, mask_obs=np.arange(huge.n_obs) > 0)[1:], expected)


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_h5ad_cut_short_while_open(reference, query, tmp_path, options):
    path = save(query, tmp_path / "query.h5ad", **options)
    backed = ad.read_h5ad(path, backed="r")
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(OSError, match="cut short"):
        scm.tl.project(backed, reference)
    assert "scmap_label" not in backed.obs


@pytest.mark.parametrize("part", ["data", "indices"])
def test_zarr_without_a_chunk(reference, query, tmp_path, part):
    path = save(query, tmp_path / "query.zarr")
    files = (file for file in (path / "X" / part).rglob("*") if file.is_file() and file.name.isdigit())
    max(files).unlink()
    with pytest.raises(OSError, match="cut short"):
        scm.tl.project(read_lazily(path), reference)


@pytest.mark.parametrize("row", [50, -1])
def test_row_offsets_that_do_not_fit_the_values(reference, query, tmp_path, row):
    path = save(query, tmp_path / "query.h5ad")
    with h5py.File(path, "r+") as file:
        file["X/indptr"][row] = 0 if row > 0 else query.X.nnz - 1
    with pytest.raises(OSError, match="parts do not agree"):
        scm.tl.project(ad.read_h5ad(path, backed="r"), reference)


def test_a_gzipped_matrix_with_a_plain_and_an_unwritten_chunk(reference, query, tmp_path):
    path, x = save(query, tmp_path / "query.h5ad"), query.X.toarray()
    x[90:] = 0
    with h5py.File(path, "r+") as file:
        del file["X"]
        stored = file.create_dataset("X", x.shape, x.dtype, chunks=(10, x.shape[1]), compression="gzip")
        stored.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        stored[10:90] = x[10:90]
        stored.id.write_direct_chunk((0, 0), x[:10].tobytes(), filter_mask=1)
    assert_same_labels(
        projected(ad.read_h5ad(path, backed="r"), reference), projected(with_matrix(query, x), reference)
    )


def test_transposing_leaves_no_files(reference, query, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(disk, "COLUMN_BATCH_VALUES", 10_000)
    stored = in_container(query, "backed-csc", tmp_path)
    source = open_source(stored.X)
    assert list(scratch.iterdir())
    del source
    scm.tl.project(stored, reference)
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_gpu_matrix_is_refused_with_the_way_back():
    on_gpu = type("ndarray", (), {"__module__": "cupy", "dtype": np.dtype("float32")})()
    with pytest.raises(TypeError, match="anndata_to_CPU"):
        open_source(on_gpu)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("has_room", [True, False])
def test_genes_that_exceed_memory_are_read_from_disk_once(reference, has_room, tmp_path, monkeypatch):
    wanted, passes, read = scm.tl.auc_markers(reference, "label"), [], Matrix.map
    monkeypatch.setattr(by_gene, "BYTES_PER_PASS", 36_000)
    monkeypatch.setattr(by_gene, "_has_room", lambda _: has_room)
    monkeypatch.setattr(Matrix, "map", lambda self, *given: passes.append(given[-1]) or read(self, *given))
    stored = in_container(dataset("toy_reference"), "backed-csr", tmp_path)
    pd.testing.assert_frame_equal(scm.tl.auc_markers(stored, "label"), wanted)
    assert (sum(name.startswith("Ranking genes") for name in passes) == 1) == has_room
