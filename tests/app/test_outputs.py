"""The command's output files keep all that the input and the replaced file had, or are not written at all."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scanpy_scmap._app.cli import main
from tests.app import files
from tests.app.files import QUERY, REFERENCE
from tests.app.serving import ROOT
from tests.helpers import DATA, assert_same_labels, dataset, dense, with_matrix

TOY = ["-r", REFERENCE, "-g", "label", "--method", "centroids", "--quiet"]
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs file modes, limits and signals")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def annotated(query, *options):
    assert main(["annotate", *map(str, (query, *options, "-o", "out.h5ad"))]) == 0
    return ad.read_h5ad("out.h5ad")


def in_a_process(prelude, *outputs):
    script = f"{prelude}\nimport sys\nfrom scanpy_scmap._app.cli import main\nsys.exit(main())"
    command = [
        sys.executable,
        "-B",
        "-c",
        script,
        "annotate",
        QUERY,
        *TOY,
        *(f"-o{Path(o).absolute()}" for o in outputs),
    ]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)


def test_a_table_of_labels_replaces_no_column(query, capsys):
    pd.DataFrame({"label": "new", "CD4/CD8": "CD4"}, query.obs_names).to_csv("clusters.csv")
    obs = annotated(QUERY, *TOY, "--query-labels", "clusters.csv", "--clusters", "CD4/CD8").obs
    assert obs["label"].tolist() == query.obs["label"].tolist()
    assert set(obs["label_from_table"]) == {"new"}
    assert set(obs["CD4_CD8"]) == {"CD4"}
    assert "'label_from_table'" in capsys.readouterr().err


def test_antibodies_reach_the_output_and_not_the_labels(query):
    counts = sparse.hstack([query.X, np.full((query.n_obs, 2), 9_000)], format="csr")
    files.write_ten_x_hdf5(
        ad.AnnData(counts, query.obs, pd.DataFrame(index=[*query.var_names, "CD4", "CD8"])), "q.h5", 2
    )
    output = annotated("q.h5", *TOY)
    assert (dense(output[:, output.var["feature_types"] == "Antibody Capture"].X) == 9_000).sum() == 2 * query.n_obs
    assert_same_labels(output.obs, files.by_centroids())


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_the_output_is_compressed_as_the_input(query, compression):
    with_matrix(query, dense(query.X)).write_h5ad("query.h5ad", compression=compression)
    np.testing.assert_array_equal(annotated("query.h5ad", *TOY).X, dense(query.X))
    with h5py.File("out.h5ad") as file:
        assert file["X"].compression == compression


def test_a_seurat_disk_file_is_query_and_reference():
    files.write_as_seurat_disk(dataset("toy_reference"), "cells.h5ad")
    assert "alpha" in set(annotated("cells.h5ad", "-r", "cells.h5ad", "-g", "label").obs["scmap_label"])


@pytest.mark.parametrize(
    "name", ["r/sce.rds", "r/seurat5_split.rds", "r/matrix_and_facts.rda", "cells.h5mu", "cells.loom"]
)
def test_every_format_is_query_and_reference(name):
    output = annotated(DATA / name, "-r", DATA / name, "-g", "type", "--min-genes", 1)
    assert output.X.sum() == 147
    assert output.obs["type"].iloc[4] == "\u03b2"
    assert set(output.obs["scmap_nearest"].cat.categories) == {"T", "B", "\u03b2"}


@on_posix
def test_force_keeps_a_file_private_and_writes_through_a_link():
    Path("elsewhere").mkdir()
    Path("elsewhere/private.h5ad").touch(0o600)
    Path("out.h5ad").symlink_to("elsewhere/private.h5ad")
    assert "scmap_label" in annotated(QUERY, *TOY, "--force").obs
    assert Path("out.h5ad").is_symlink()
    assert [(path.name, path.stat().st_mode & 0o777) for path in Path("elsewhere").iterdir()] == [
        ("private.h5ad", 0o600)
    ]


@on_posix
@pytest.mark.parametrize("room", [30_000, 150_000])
def test_a_full_disk_gets_one_line_and_leaves_nothing(room):
    annotated(QUERY, *TOY)  # so that the process finds its kernels compiled
    Path("out.h5ad").unlink()
    run = in_a_process(
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))", "x.csv", "x.h5ad"
    )
    [line] = run.stderr.splitlines()
    assert "x.h5ad could not be written" in line
    assert (run.returncode, list(Path().iterdir())) == (1, [])


@on_posix
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_while_writing_gets_one_line_and_leaves_nothing(name):
    number = getattr(signal, name)
    prelude = f"""
import signal, warnings
with warnings.catch_warnings(record=True):
    from scanpy_scmap._files import h5ad_output
signal.signal({number}, signal.SIG_DFL)
h5ad_output._QuietFile.write = lambda *_: signal.raise_signal({number})"""
    run = in_a_process(prelude, "x.csv", "x.h5ad")
    assert (run.returncode, run.stderr, list(Path().iterdir())) == (
        128 + number,
        f"scanpy-scmap: stopped by {name}.\n",
        [],
    )
