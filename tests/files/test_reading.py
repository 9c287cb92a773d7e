"""`scm.read`, on files from the programs that own each format. `tests/data` has the scripts that made them."""

import gzip
import shutil

import anndata as ad
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scanpy_scmap as scm
from scanpy_scmap._files import stores
from scanpy_scmap._files.reading import read_file
from tests.app import files
from tests.helpers import DATA, assert_same_labels, dataset, dense, projected

R = DATA / "r"
GENES, CELLS = ["ACTB", "CD3D", "MS4A1", "NA", "HLA-DRA", "LYZ"], [f"cell{n}" for n in range(1, 9)]
COUNTS = pd.DataFrame(np.outer(range(1, 9), range(1, 7)) % 7, CELLS, GENES)
WITH_FACTS = ["seurat4.rds", "seurat5.rds", "seurat5_split.rds", "sce.rds", "sce.RData", "experiment.rds"]
BARE = ["sparse.rds", "triplets.rds", "cells_in_rows.rds", "frame.rds"]


def assert_holds(adata, wanted):
    assert (list(adata.obs_names), list(adata.var_names)) == (list(wanted.index), list(wanted.columns))
    np.testing.assert_allclose(dense(adata.X), wanted, rtol=1e-6)


@pytest.mark.parametrize("name", [*WITH_FACTS, *BARE, "matrix_and_facts.rda", "../cells.h5mu", "../cells.loom"])
def test_the_counts_of_every_format(name):
    assert_holds(scm.read(R / name), COUNTS)


@pytest.mark.parametrize("name", [*WITH_FACTS, "matrix_and_facts.rda"])
def test_r_metadata_keeps_its_levels_and_missing_values(name):
    obs = scm.read(R / name).obs
    assert list(obs["type"].cat.categories)[:3] == ["T", "B", "\u03b2"]
    assert obs["type"].cat.codes.tolist() == [0, 1, 0, -1, 2, 1, 0, 1]
    assert obs["cluster"].tolist() == [*"12345678"]
    assert obs["score"].tolist() == [n / 2 for n in range(1, 9)]
    assert obs[["donor", "age", "kept"]].isna().idxmax().tolist() == ["cell3", "cell2", "cell3"]


def test_numbers_that_r_turned_into_text_keep_their_missing_values():
    assert scm.read(R / "numbers_as_text.rds").obs["batch"].cat.codes.tolist() == [0, -1, 1, 1, 0, 0, 1, 0]


def test_what_else_r_objects_hold():
    seurat, experiment = scm.read(R / "seurat5_split.rds"), scm.read(R / "sce.rds")
    assert seurat.obs["ident"].tolist() == ["left"] * 4 + ["right"] * 4
    assert experiment.obs["plate"].tolist() == [*"pppqqqqq"]
    assert experiment.var["id"].tolist() == [f"ENSG0{n}" for n in range(1, 7)]
    for adata in (seurat, experiment):
        np.testing.assert_array_equal(adata.obsm["X_umap"], np.arange(1, 17).reshape(2, 8).T / 2)


def test_merged_seurat_layers_have_zeros_for_the_genes_that_they_lack():
    wanted = COUNTS.copy()
    wanted.iloc[:4, 5] = wanted.iloc[4:, 0] = 0
    assert_holds(scm.read(R / "seurat5_merged.rds"), wanted)


def test_a_seurat_object_without_counts_gives_its_logs():
    assert_holds(scm.read(R / "seurat4_logs.rds"), np.log1p(COUNTS))


def test_an_r_file_that_was_gzipped_again(tmp_path):
    (tmp_path / "GSE1_cells.RDS.gz").write_bytes(gzip.compress((R / "seurat5.rds").read_bytes()))
    assert_holds(scm.read(tmp_path / "GSE1_cells.RDS.gz"), COUNTS)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sce_on_disk.rds", "class 'HDF5Matrix'.*as\\(x, 'dgCMatrix'\\)"),
        ("model.rds", "class 'lm'.*saveRDS"),
        ("two.RData", "several data sets, 'sce', 'other'"),
    ],
)
def test_what_cannot_be_read_is_named(name, message):
    with pytest.raises(ValueError, match=message):
        scm.read(R / name)


@pytest.mark.parametrize("path", [R / "seurat5.rds", R / "triplets.rds", DATA / "cells.loom", DATA / "cells.h5mu"])
def test_a_file_that_is_cut_short_is_refused(path, tmp_path):
    (tmp_path / path.name).write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match="damaged or incomplete"):
        scm.read(tmp_path / path.name)


@pytest.mark.parametrize("name", ["cells.h5mu", "cells.loom"])
def test_the_types_of_h5mu_and_loom(name):
    assert scm.read(DATA / name).obs["type"].tolist() == ["T", "B", "T", "B", "\u03b2", "B", "T", "B"]


def test_a_loom_keeps_its_layers_and_embeddings():
    adata = scm.read(DATA / "cells.loom")
    np.testing.assert_array_equal(dense(adata.layers["spliced"]), COUNTS // 2)
    assert adata.obsm["umap"].shape == (8, 2)


def test_an_h5mu_without_an_evident_rna_modality_is_refused(tmp_path):
    with h5py.File(shutil.copy(DATA / "cells.h5mu", tmp_path), "r+") as file:
        file.move("mod/rna", "mod/other")
    with pytest.raises(ValueError, match="modalities 'other', 'prot'"):
        scm.read(tmp_path / "cells.h5mu")


@pytest.mark.parametrize(
    "compression", [hdf5plugin.Zstd(), hdf5plugin.Blosc(), hdf5plugin.LZ4()], ids=["zstd", "blosc", "lz4"]
)
def test_h5ad_with_further_filters_is_read_and_streamed(query, reference, expected, compression, tmp_path, monkeypatch):
    query.write_h5ad(tmp_path / "query.h5ad")
    with h5py.File(tmp_path / "query.h5ad", "r+") as file:
        ad.io.write_elem(file, "X", query.X, dataset_kwargs=dict(compression))
    assert_holds(scm.read(tmp_path / "query.h5ad"), files.as_frame(query))
    monkeypatch.setattr(stores, "STREAM_FROM_BYTES", 0)
    opened = read_file(tmp_path / "query.h5ad")
    with opened.store:
        assert_same_labels(projected(opened.adata, reference), expected)


def test_seurat_disk_factors_get_their_levels(tmp_path):
    adata = dataset("toy_reference")
    files.write_as_seurat_disk(adata, tmp_path / "cells.h5ad")
    read = scm.read(tmp_path / "cells.h5ad")
    assert read.obs["label"].tolist()[1:] == adata.obs["label"].tolist()[1:]
    assert pd.isna(read.obs["label"].iloc[0])
    assert list(read.raw.var_names) == list(adata.var_names)
    read.write_h5ad(tmp_path / "again.h5ad")


def test_the_genomes_of_an_old_10x_file_are_joined(query, reference, expected, tmp_path):
    other = query[:40, :100].copy()
    with h5py.File(tmp_path / "both.h5", "w") as file:
        for genome, adata in {"hg19": query, "mm10": other}.items():
            x = sparse.csr_matrix(adata.X)
            names = [f"{genome}_{n if adata is query else 'x' + n}" for n in adata.var_names]
            text = {"barcodes": list(adata.obs_names), "genes": names, "gene_names": names}
            arrays = {"data": x.data, "indices": x.indices, "indptr": x.indptr, "shape": x.shape[::-1]}
            for name, values in (arrays | {name: np.array(names, "S") for name, names in text.items()}).items():
                file[f"{genome}/{name}"] = values
    both = scm.read(tmp_path / "both.h5")[query.obs_names]
    assert both.X.sum() == query.X.sum() + other.X.sum()
    assert_same_labels(projected(both[:, both.var["genome"] == "hg19"], reference), expected)


@pytest.mark.parametrize("given", ["", "Solo.out", "Solo.out/Gene", "Solo.out/Gene/filtered"])
def test_starsolo_folders_give_the_filtered_genes(query, given, tmp_path):
    for kind, cells, adata in (
        ("Gene", "filtered", query),
        ("Gene", "raw", query[:9]),
        ("GeneFull", "filtered", query[:9]),
    ):
        (tmp_path / "Solo.out" / kind).mkdir(parents=True, exist_ok=True)
        files.write_ten_x_folder(adata, tmp_path / "Solo.out" / kind / cells, packed=False)
    (tmp_path / "Solo.out/Gene/filtered/UniqueAndMult-EM.mtx").touch()
    assert_holds(scm.read(tmp_path / given), files.as_frame(query))


def test_featurecounts_facts_are_no_cells(tmp_path):
    facts = pd.DataFrame(
        {"Chr": ["1", "1;1", *"12XY"], "Start": ["5", "5;90", *"1234"], "End": 99, "Strand": "+", "Length": 94}, GENES
    )
    text = facts.join(COUNTS.T).to_csv(sep="\t", index_label="Geneid")
    (tmp_path / "counts.txt").write_text(f'# Program:featureCounts v2.0.1; Command:"featureCounts" "-a"\n{text}')
    assert_holds(scm.read(tmp_path / "counts.txt"), COUNTS)
    facts.join(COUNTS.T).rename_axis("Geneid").reset_index().iloc[:, ::-1].to_csv(
        tmp_path / "reversed.csv", index=False
    )
    with pytest.raises(ValueError, match="numbers in its first column"):
        scm.read(tmp_path / "reversed.csv")


def test_a_table_whose_names_show_nothing_needs_its_orientation_or_labels(tmp_path):
    table = COUNTS.add_prefix("g")
    table.to_csv(tmp_path / "counts.csv")
    pd.Series([*"abababab"], CELLS, name="type").to_csv(tmp_path / "types.csv")
    with pytest.raises(ValueError, match="Pass genes_in="):
        scm.read(tmp_path / "counts.csv")
    assert_holds(scm.read(tmp_path / "counts.csv", genes_in="columns"), table)
    assert scm.read(tmp_path / "counts.csv", labels=tmp_path / "types.csv").obs["type"].tolist() == [*"abababab"]


def test_an_object_takes_no_orientation():
    with pytest.raises(ValueError, match="Leave out genes_in"):
        scm.read(R / "sce.rds", genes_in="rows")


def test_points_that_may_stand_for_thousands_are_refused(tmp_path):
    (tmp_path / "counts.csv").write_text("gene;a;b\nACTB;1.400;12\nLYZ;0;3\n")
    with pytest.raises(ValueError, match=r"'1\.400', whose point may be"):
        scm.read(tmp_path / "counts.csv")
    (tmp_path / "counts.csv").write_text("gene;a;b\nACTB;1.400;12\nLYZ;0.250;3\n")
    assert scm.read(tmp_path / "counts.csv").X[0, 0] == pytest.approx(1.4)


@pytest.mark.parametrize("title", ["Types of batch 1\n\n", "# Exported: today\n# By: a program\n"])
def test_a_title_above_a_single_column_of_labels(title, tmp_path):
    (tmp_path / "types.csv").write_text(title + "\n".join(["cell type", *"abababab"]))
    assert scm.read(R / "sparse.rds", labels=tmp_path / "types.csv").obs["cell type"].tolist() == [*"abababab"]
