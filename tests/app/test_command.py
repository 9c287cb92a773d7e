import re
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import scanpy_scmap as scm
from scanpy_scmap._app import annotation
from scanpy_scmap._app.cli import main
from scanpy_scmap._app.example import example_cells
from scanpy_scmap._files import published as listing
from scanpy_scmap._files import stores
from tests.app import files, toy_listing
from tests.app.files import MARKUP, QUERY, REFERENCE, as_frame, read_labels
from tests.containers import save
from tests.helpers import assert_same_labels, dataset, dense, indexed, shared_file, with_matrix
from tests.simulated_types import kin

TOY = f"-r {REFERENCE.name} -g label --method centroids"
ANNOTATE = f"annotate {QUERY.name} {TOY}"


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_toy_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (QUERY, REFERENCE):
        shutil.copy(path, tmp_path)


@pytest.fixture(scope="module")
def expected():
    return files.by_centroids()


def run(command):
    assert main(command.split()) == 0


def labels_of(arguments):
    run(f"annotate {arguments} -o labels.csv --force")
    return read_labels("labels.csv")


def text_of(report):
    return " ".join(re.sub("<[^>]+>", " ", Path(report).read_text("utf-8")).split())


@pytest.fixture
def refusal(capsys):
    """Runs a command that must fail with one line and leave no file, and returns the line."""

    def refusal(command):
        before = sorted(Path().rglob("*"))
        capsys.readouterr()
        try:
            status = main([*command.split(), "--quiet"])
        except SystemExit as stop:
            status = stop.code
        [line] = capsys.readouterr().err.splitlines()
        assert status != 0
        assert line.startswith("scanpy-scmap: error: ")
        assert sorted(Path().rglob("*")) == before
        return line

    return refusal


def test_the_default_is_annotate(query):
    scm.tl.annotate(query, dataset("toy_reference"), "label")
    labels = labels_of("toy_query.h5ad --reference toy_reference.h5ad --groupby label")
    assert_same_labels(labels, query.obs)
    assert labels.columns.tolist() == query.obs.columns[1:].tolist()
    assert labels.index.tolist() == query.obs_names.tolist()


WRITERS = {
    "q.zarr": save,
    "q.h5": files.write_ten_x_hdf5,
    "v3": files.write_ten_x_folder,
    "v2": lambda adata, path: files.write_ten_x_folder(adata, path, packed=False, legacy=True),
    "geo": lambda adata, path: files.write_ten_x_folder(adata, path, packed=False, prefix="GSM1_"),
    "cells_in_rows.csv": lambda adata, path: as_frame(adata).to_csv(path),
    "genes_in_rows.CSV": lambda adata, path: as_frame(adata).T.to_csv(path),
    "genes_in_rows.tsv.gz": lambda adata, path: as_frame(adata).T.to_csv(path, sep="\t"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_labels_of_the_api(name, query, expected):
    WRITERS[name](query, Path(name))
    labels = labels_of(f"{name} {TOY} -o out.h5ad")
    assert_same_labels(labels, expected)
    assert labels.index.tolist() == query.obs_names.tolist()
    saved = ad.read_h5ad("out.h5ad")
    assert_same_labels(saved.obs, expected)
    np.testing.assert_array_equal(dense(saved.X), dense(query.X))


LABEL_FILES = {
    "shuffled": lambda obs: obs.iloc[::-1].to_csv("types.csv"),
    "no header": lambda obs: obs.to_csv("types.csv", header=False),
    "names last": lambda obs: obs.assign(cell=obs.index).to_csv("types.csv", index=False),
    "one column": lambda obs: obs.to_csv("types.csv", index=False),
    "one bare column": lambda obs: obs.to_csv("types.csv", index=False, header=False),
}


@pytest.mark.parametrize("genes_in_rows", [True, False])
@pytest.mark.parametrize("layout", LABEL_FILES)
def test_a_tables_labels_come_from_a_second_file(layout, genes_in_rows, reference, expected):
    (as_frame(reference).T if genes_in_rows else as_frame(reference)).to_csv("reference.csv")
    LABEL_FILES[layout](reference.obs)
    assert_same_labels(labels_of("toy_query.h5ad -r reference.csv --labels types.csv --method centroids"), expected)


def test_labels_that_do_not_fit(reference, refusal):
    command = "index toy_reference.h5ad --labels types.csv --method centroids -o index.h5ad"
    reference.obs.rename(index=str.upper).to_csv("types.csv")
    assert "--labels: The labels name none of the cells" in refusal(command)
    pd.concat([reference.obs, reference.obs[:1].assign(label="other")]).to_csv("types.csv")
    assert "'r0' more than once" in refusal(command)
    reference.obs[1:].to_csv("types.csv", index=False)
    assert "127 labels for 128 cells" in refusal(command)
    reference.obs[[]].to_csv("types.csv")
    assert "only the cells' names" in refusal(command)


def test_labels_that_deserve_a_second_look(reference, capsys):
    labels = reference.obs[2:].astype(str).rename(columns={"label": "Kind"})
    labels.iloc[0] = "Alpha."
    labels.to_csv("types.csv")
    command = "index toy_reference.h5ad --labels types.csv --method centroids -o index.h5ad -f -g"
    run(f"{command} kind")
    said = capsys.readouterr().err
    assert "warning: The table of labels leaves out 2 of 128 cells" in said
    assert "'Alpha.', 'alpha' differ only in spelling" in said
    assert "has no column" not in said
    run(f"{command} type")
    assert "Its only labels, 'Kind', are used" in capsys.readouterr().err


def test_an_unclear_orientation_is_asked_for(reference, refusal):
    as_frame(reference).T.to_csv("cells.csv")
    assert re.search(r"--genes-in: .*rows \('G000'.*columns \('r0'", refusal("features cells.csv -o genes.csv"))
    run("features cells.csv -o genes.csv --genes-in rows --n-top-genes 100")
    genes = pd.read_csv("genes.csv", index_col="gene")
    assert genes.index[:100].tolist() == reference.var["scmap_rank"].nsmallest(100).index.tolist()
    assert genes["scmap_feature"].sum() == 100


def test_features_by_another_method():
    run("features toy_reference.h5ad -o genes.tsv --method gini --n-top-genes 20")
    flags = scm.pp.variable_features(dataset("toy_reference"), method="gini", n_top_genes=20, out=True)["scmap_feature"]
    assert set(pd.read_table("genes.tsv")["gene"][:20]) == set(flags.index[flags])


@pytest.mark.parametrize("method", ["markers", "centroids", "cells"])
def test_a_saved_index_labels_as_its_cells_do(method):
    run(f"index toy_reference.h5ad -g label --method {method} -o index.h5ad")
    direct = labels_of(f"toy_query.h5ad -r toy_reference.h5ad -g label --method {method}")
    assert_same_labels(labels_of("toy_query.h5ad -r index.h5ad"), direct)
    assert_same_labels(labels_of("toy_query.h5ad -r index.h5ad -g label"), direct)


def test_a_damaged_index_is_refused(reference, refusal):
    index = scm.get.index(reference)
    index.varm["scmap_centroids"][0, 0] += 1
    index.write_h5ad("index.h5ad")
    assert "index.h5ad is damaged" in refusal("annotate toy_query.h5ad -r index.h5ad -o x.csv")


def test_an_indexed_reference_serves_as_it_is(reference, query):
    reference.write_h5ad("indexed.h5ad")
    labels = labels_of("toy_query.h5ad -r indexed.h5ad --report report.html")
    assert_same_labels(labels, scm.tl.project(query, reference, out=True))
    assert "The labels rest on them" in Path("report.html").read_text("utf-8")


def test_several_references(reference, query, expected, refusal):
    scm.get.index(reference).write_h5ad("small.h5ad")
    reference.obs.columns = ["kind"]
    reference.write_h5ad("other.h5ad")
    scm.get.centroids(reference).to_csv("table.csv")
    labels = labels_of(f"toy_query.h5ad {TOY} -r my/own=other.h5ad -g kind -r small.h5ad -r table.csv --centroid-table")
    small = scm.tl.project(query, reference, out=True)
    for name, alone in {"toy_reference": expected, "my_own": expected, "small": small, "table": small}.items():
        assert labels[f"scmap_{name}_label"].tolist() == alone["scmap_label"].tolist()

    twice = labels_of("toy_query.h5ad -r toy_reference.h5ad -r toy_reference.h5ad -g label --method centroids")
    assert twice["scmap_toy_reference_2_label"].tolist() == expected["scmap_label"].tolist()
    assert "--method: small is indexed for" in refusal("annotate toy_query.h5ad -r small.h5ad --method cells -o x.csv")


def test_references_of_different_kinds(reference, refusal):
    scm.get.index(reference).write_h5ad("small.h5ad")
    command = "annotate toy_query.h5ad -r toy_reference.h5ad -g label -r small.h5ad -o out.h5ad"
    assert "--threshold: These references use different methods" in refusal(f"{command} --threshold 0.5")
    run(f"{command} --report report.html")
    assert re.search("Marker model.*scmap-cluster", Path("report.html").read_text("utf-8"), re.DOTALL)


def test_a_published_reference_comes_from_the_mirror(query, mirror, monkeypatch):
    monkeypatch.setattr(listing, "published_tables", toy_listing.published_tables)
    labels = labels_of(f"toy_query.h5ad -r {toy_listing.NAME} --threshold 0.3 --report report.html")
    assert_same_labels(labels, scm.tl.project(query, scm.read_centroids(mirror.toy_table), threshold=0.3, out=True))
    assert "dropout genes" not in Path("report.html").read_text("utf-8")


def test_advice_names_options_in_the_command_and_functions_in_python(query, reference, refusal, capsys):
    run(f"{ANNOTATE} -o x.csv --threshold 0.99")
    said = capsys.readouterr().err
    assert "try --method markers." in said
    assert "tl.annotate" not in said
    assert re.search(
        r"at least --min-genes=5000 .*lower --min-genes\.", refusal(f"{ANNOTATE} -o y.csv --min-genes 5000")
    )

    with pytest.warns(scm.ScmapWarning, match=r"try tl\.annotate\.$"):
        scm.tl.project(query, reference, threshold=0.99)
    with pytest.raises(ValueError, match=r"at least min_genes=5000 .*lower min_genes\."):
        scm.tl.project(query, reference, min_genes=5000)


def test_advice_on_data_that_centroids_cannot_serve_names_the_option(reference, refusal):
    with_matrix(reference, dense(reference.X) + 1).write_h5ad("bulk.h5ad")
    assert "use --method markers" in refusal("index bulk.h5ad -g label --method centroids -o x.h5ad")
    for name, level in (("zeros.csv", 0), ("flat.csv", 1)):
        (0 * scm.get.centroids(reference) + level).to_csv(name)
        assert "Use --method markers" in refusal(f"annotate toy_query.h5ad -r {name} --centroid-table -o x.csv")


def test_a_real_published_reference():
    shutil.copy(shared_file("data", "pancreas_baron.h5ad"), "baron.h5ad")
    expected = scm.tl.project(dataset("pancreas_baron"), scm.datasets.reference("muraro"), threshold=0.3, out=True)
    assert_same_labels(labels_of("baron.h5ad -r muraro --threshold 0.3 --report report.html"), expected)
    assert "dropout genes" not in Path("report.html").read_text("utf-8")


def test_the_listing_of_references(capsys):
    run("references")
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[1:] if line[0] != " "] == scm.datasets.list_references().index.tolist()
    assert (lines[1].split()[0], "naive CD4 T cell" in lines[2]) == ("human-blood", True)
    run("references Muraro")
    assert capsys.readouterr().out.splitlines()[1].split()[:3] == ["muraro", "human", "pancreas"]


@pytest.mark.parametrize("name", ["big.h5ad", "big.zarr"])
@pytest.mark.parametrize("layout", [dense, lambda x: x.tocsr(), lambda x: x.tocsc()], ids=["dense", "csr", "csc"])
def test_a_streamed_file_keeps_all_that_it_held(name, layout, query, expected, monkeypatch):
    monkeypatch.setattr(stores, "STREAM_FROM_BYTES", 0)
    monkeypatch.setattr(stores, "_COPY_BYTES", 20_000)
    query.X = layout(query.X)
    query.layers["counts"], query.raw = query.X.copy(), query
    query.obsm["X_umap"], query.obsp["graph"], query.uns["note"] = np.ones((100, 2)), np.eye(100), "kept"
    query = query[:, :50].copy()
    save(query, Path(name))
    run(f"annotate {name} {TOY} -o out.h5ad --report report.html")
    saved = ad.read_h5ad("out.h5ad")
    assert_same_labels(saved.obs, expected)
    assert (saved.uns["note"], saved.uns["scmap"]["input"]["matrix"]) == ("kept", "raw")
    assert saved.raw.var_names.tolist() == query.raw.var_names.tolist()
    for part in (lambda a: a.X, lambda a: a.raw.X, lambda a: a.layers["counts"], lambda a: a.obsp["graph"]):
        np.testing.assert_array_equal(dense(part(saved)), dense(part(query)))


def test_streaming_writes_the_same_file(query, monkeypatch):
    query.obsm["X_umap"] = np.ones((100, 2))
    query.write_h5ad("q.h5ad")
    run("annotate q.h5ad -r toy_reference.h5ad -g label -o loaded.h5ad")
    monkeypatch.setattr(stores, "STREAM_FROM_BYTES", 0)
    run("annotate q.h5ad -r toy_reference.h5ad -g label -o streamed.h5ad")
    loaded, streamed = ad.read_h5ad("loaded.h5ad"), ad.read_h5ad("streamed.h5ad")
    assert_same_labels(streamed.obs, loaded.obs)
    np.testing.assert_equal(dict(streamed.obsm), dict(loaded.obsm))
    assert streamed.uns["scmap"].keys() == loaded.uns["scmap"].keys()


def test_a_large_file_is_never_held_whole(query, monkeypatch):
    monkeypatch.setattr(stores, "STREAM_FROM_BYTES", 2**28)
    x = np.tile(dense(query.X).astype(np.float64), (250, 1))
    ad.AnnData(x, var=query.var, layers={"other": x}).write_h5ad("big.h5ad")
    run(f"{ANNOTATE} -o warm.csv")
    tracemalloc.start()
    try:
        run(f"annotate big.h5ad {TOY} -o out.h5ad --jobs 1")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        for name in ("big.h5ad", "out.h5ad"):
            Path(name).unlink()
    assert peak < x.nbytes * 0.6


def test_the_report(query, expected):
    query.obs["leiden"] = query.obs["label"]
    query[expected["scmap_nearest"] != "beta"].copy().write_h5ad("q.h5ad")
    labels = labels_of(f"q.h5ad {TOY} --report report.html")
    page = Path("report.html").read_text("utf-8")
    text = text_of("report.html")
    for column in ("scmap_label", "scmap_reason"):
        for name, n in labels[column].value_counts().items():
            assert f"{name} {n} {n / len(labels):.1%}" in text
    assert "Types that got no cell (1) beta" in text
    genes = indexed(dataset("toy_reference"), n_top_genes=None).var.query("scmap_feature").sort_values("scmap_rank")
    assert f"Genes matched {genes.index.isin(query.var_names).sum()} of {len(genes)}" in text
    assert " ".join(genes.index[:10]) in text
    for plot in ("Dot plot of each label", "Sankey", "zeros against its mean", "similarity"):
        assert re.search(f'<img src="data:image/png[^"]+" alt="[^"]*{plot}', page)
    assert not re.search(r'(src|href)="(?!data:|#)|url\(|<script', page)


def test_the_report_of_a_streamed_query_is_that_of_a_loaded_one(monkeypatch):
    example_cells().write_h5ad("cells.h5ad")
    run("annotate cells.h5ad -o once.h5ad")
    run("annotate once.h5ad -o loaded.csv --report loaded.html")
    monkeypatch.setattr(stores, "STREAM_FROM_BYTES", 0)
    run("annotate once.h5ad -o streamed.csv --report streamed.html")
    loaded, streamed = (text_of(f"{name}.html").partition("Made on")[0] for name in ("loaded", "streamed"))
    assert "Map of the cells" in loaded
    assert streamed == loaded


def test_numbers_serve_as_types_with_a_warning(reference, capsys):
    reference.obs["cluster"] = reference.obs["label"].cat.codes
    reference.write_h5ad("numbered.h5ad")
    run("annotate toy_query.h5ad -r numbered.h5ad -g cluster -o x.csv")
    assert "'cluster' of numbered holds numbers" in capsys.readouterr().err


def test_names_stay_text(tmp_path):
    files.with_awkward_names(tmp_path)
    labels = labels_of("query.h5ad -r reference.h5ad -g label --method centroids --report report.html -o out.h5ad")
    assert labels.index[:3].tolist() == ["'=1+1", "'@cell", "-7"]
    assert {"'=HYPERLINK(1)", MARKUP} <= set(labels["scmap_label"])
    assert "=HYPERLINK(1)" in set(ad.read_h5ad("out.h5ad").obs["scmap_label"])
    page = Path("report.html").read_text("utf-8")
    assert MARKUP not in page
    assert "&lt;img src=x" in page


def test_nothing_is_overwritten(query, refusal):
    Path("old.csv").write_text("mine")
    Path("link.h5ad").symlink_to(QUERY.name)
    save(query, Path("q.zarr"))
    assert "--force" in refusal(f"{ANNOTATE} -o old.csv")
    assert Path("old.csv").read_text() == "mine"
    for name in (QUERY.name, REFERENCE.name, "link.h5ad"):
        assert "is an input" in refusal(f"{ANNOTATE} -o {name} --force")
    assert "is an input" in refusal(f"{ANNOTATE} --query-labels old.csv -o old.csv --force")
    assert "is an input" in refusal(f"annotate q.zarr {TOY} -o q.zarr/labels.csv")
    run(f"{ANNOTATE} -o old.csv --force")
    assert len(read_labels("old.csv")) == 100


def test_a_failed_write_leaves_the_old_file(refusal, monkeypatch):
    def fill_the_disk(_table, path, _label):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(annotation, "write_table", fill_the_disk)
    Path("old.csv").write_text("mine")
    assert "No space left" in refusal(f"{ANNOTATE} -o old.csv --force")
    assert Path("old.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"annotate nothing.h5ad {TOY} -o x.csv", "nothing.h5ad does not exist"),
        (f"annotate cut.h5ad {TOY} -o x.csv", "cut.h5ad cannot be read as h5ad"),
        (f"annotate cells.rds {TOY} -o x.csv", "cannot be read as R data"),
        (f"annotate cells.qs {TOY} -o x.csv", "not a kind of file"),
        (f"{ANNOTATE} --batch label -o x.csv", "--batch applies to an index of markers"),
        ("index toy_reference.h5ad -g label --n-top-genes 50 -o x.h5ad", "--n-top-genes: This applies"),
        (f"annotate . {TOY} -o x.csv", "no matrix.mtx"),
        ("annotate toy_query.h5ad -r nothing -o x.csv", "neither a file nor a name. `scanpy-scmap references` lists"),
        ("annotate toy_query.h5ad -r toy_reference.h5ad -o x.csv", "--groupby: toy_reference needs a column"),
        ("index toy_reference.h5ad -g kind -o x.h5ad", "no column 'kind'. Choose from: 'label'"),
        (f"{ANNOTATE} -o x.xlsx", "must end in"),
        (f"{ANNOTATE} -o nowhere/x.csv", "folder nowhere does not exist"),
        (f"{ANNOTATE} -o x.csv --threshold 70", "from -1 to 1"),
        (f"{ANNOTATE} -o x.csv --clusters leiden", "--clusters: The query has no groups in 'leiden'"),
        (f"{ANNOTATE} -o x.csv --use spliced", "'spliced' is not a matrix"),
        (f"{ANNOTATE} -o x.csv --min-genes 5000", "genes in common"),
        (f"{ANNOTATE} -o x.csv --genes-in rows", "toy_query.h5ad says itself where its genes are"),
        (f"{ANNOTATE} -o x.csv --centroid-table --reference-use raw", "on which 'use' would have no effect"),
        ("annotate toy_query.h5ad -r muraro --reference-scale log -o x.csv", "takes no options"),
        (f"{ANNOTATE} -o x.csv --hierarchy learned", "--hierarchy: The method 'centroids' has no levels"),
        (f"{ANNOTATE} -o x.csv --hierarchy tree.csv", "--hierarchy: tree.csv is no file"),
        (ANNOTATE, "required: -o"),
        ("serve --references nowhere --port 0", "does not exist"),
    ],
)
def test_a_mistake_gets_one_line(command, message, refusal):
    Path("cut.h5ad").write_bytes(QUERY.read_bytes()[:5000])
    Path("cells.rds").touch()
    Path("cells.qs").touch()
    assert message in refusal(command)


def test_a_saved_index_takes_no_options_on_its_matrix(refusal):
    run("index toy_reference.h5ad -g label -o index.h5ad")
    assert "is indexed already" in refusal("annotate toy_query.h5ad -r index.h5ad --reference-scale log -o x.csv")


@pytest.fixture
def relatives():
    sizes = dict.fromkeys(["A1", "A2", "B1", "B2", "C1"], 40)
    query, reference = kin(sizes | {"A3": 30}), kin(sizes, seed=1)
    save(query, Path("query.h5ad"))
    save(reference, Path("atlas.h5ad"))
    scm.tl.annotate(query, reference, ["family", "label"])
    return query


def test_levels_from_columns_and_from_a_table(relatives):
    run("index atlas.h5ad -g family -g label -o tree.h5ad")
    run("index atlas.h5ad -g label -o flat.h5ad")
    scm.get.hierarchy(relatives).to_csv("exported.csv")
    Path("bare.tsv").write_text("A1\tA\nA2\tA\nB1\tB\nB2\tB\nC1\tC\n")
    assert "A" in set(relatives.obs["scmap_label"])
    for reference in (
        "atlas.h5ad -g family -g label",
        "tree.h5ad",
        "flat.h5ad --hierarchy exported.csv",
        "atlas.h5ad -g label --hierarchy bare.tsv",
    ):
        labels = labels_of(f"query.h5ad -r {reference}")
        assert_same_labels(labels, relatives.obs)
        assert labels["scmap_level"].tolist() == relatives.obs["scmap_level"].tolist()
    run("annotate query.h5ad -r tree.h5ad -o out.h5ad --report report.html")
    assert "A 30 with no finer label 110 47.8%" in text_of("report.html")


@pytest.mark.usefixtures("relatives")
def test_common_names_from_a_table(refusal):
    Path("names.csv").write_text("name,common name\nA1,A\nA2,A\n")
    labels = labels_of("query.h5ad -r fine=atlas.h5ad -g label -r coarse=atlas.h5ad -g family --names names.csv")
    assert set(labels["scmap_label"][:80]) == {"A"}
    assert (labels["scmap_agreement"][:80] == 1).all()
    Path("names.csv").write_text("name,common name\nA1,A\nA1,B\n")
    one = "annotate query.h5ad -o x.csv --names names.csv -r atlas.h5ad"
    assert "both 'A' and 'B' beside 'A1'" in refusal(f"{one} -r atlas.h5ad")
    assert "--names: This joins the types of several" in refusal(one)


def test_without_a_reference(refusal, capsys):
    cells = example_cells().raw.to_adata()
    cells.to_df().T.to_csv("cells.csv")
    expected = scm.tl.annotate(cells, out=True)
    for reference in ("", "-r human-blood"):
        labels = labels_of(f"cells.csv {reference} --report report.html")
        assert (labels["scmap_label"].to_numpy() == expected["scmap_label"].to_numpy()).mean() > 0.99
        assert "<h3>human-blood</h3>" in Path("report.html").read_text()
    assert set(labels_of("toy_query.h5ad --report report.html")["scmap_label"]) == {"unassigned"}
    assert "--reference FILE --groupby COLUMN, or a table of --orthologues" in capsys.readouterr().err
    assert "describe a --reference" in refusal("annotate cells.csv -g label -o x.csv")
    assert "marker models" in refusal("annotate cells.csv --method cells -o x.csv")


def test_quiet_drops_the_notes_for_that_run_only(caplog):
    run(f"{ANNOTATE} -o quiet.csv --quiet")
    assert not caplog.messages
    run(f"{ANNOTATE} -o loud.csv")
    assert "Wrote loud.csv" in caplog.messages[-1]


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "scanpy_scmap", "annotate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(scm.__file__).parents[1])
    assert "--reference" in result.stdout
    imported = set(re.findall(r"\| +(\S+)$", result.stderr, re.MULTILINE))
    assert "argparse" in imported
    assert not imported & {"numpy", "pandas", "anndata", "flask", "jinja2"}


def test_the_demo(capsys, refusal):
    run("demo")
    counts = dict(re.findall(r"^ *(\S.*?) +(\d+)$", capsys.readouterr().out, re.M))
    assert int(counts["unassigned"]) < 70 < int(counts["B-lineage cell"]) < 110
    with Image.open("scmap_demo.png") as figure:
        assert figure.width > 1500
    run("demo")
    Image.new("RGB", (1, 1)).save("scmap_demo.png")
    assert "exists" in refusal("demo")
