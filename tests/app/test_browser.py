"""The whole journey in headless Chromium. Set SCMAP_SCREENSHOTS to a folder to keep pictures of it."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import scanpy_scmap as scm
from scanpy_scmap._app.example import example_cells
from tests.app import files, toy_listing
from tests.app.files import MARKUP, QUERY, REFERENCE, read_labels
from tests.helpers import assert_same_labels, dataset
from tests.simulated_types import simulate

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
WIDE, NARROW = {"width": 1200, "height": 900}, {"width": 340, "height": 700}
PATIENCE = 180_000  # ms; a first job compiles the kernels

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH (apt-get install chromium)")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser, server):
    """The form. No script may fail or open a dialog, and nothing may come from another host."""
    faults = []
    with browser.new_context(viewport=WIDE) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((server.url, "data:", "file:")) or faults.append(sent.url))
        page.goto(server.url)
        yield page
    assert not faults


def look(page, name):
    """Check that nothing sticks out of a wide or a narrow window."""
    for shape, size in (("narrow", NARROW), ("wide", WIDE)):
        page.set_viewport_size(size)
        if folder := os.environ.get("SCMAP_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{shape}.png"), full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def tab_to(page, selector):
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.locator(f"{selector}:focus").count():
            return
    pytest.fail(f"The Tab key does not reach {selector}.")


def download(page, link):
    with page.expect_download() as started:
        page.get_by_role("link", name=link).click()
    return started.value


def give(page, field, *paths):
    """Choose files, and wait for their check."""
    page.locator(f"#{field}").set_input_files(paths)
    expect(page.locator(f"#{field}-field progress")).to_be_hidden()


def saved(adata, path):
    adata.write_h5ad(path)
    return path


def unfold(page, *folds):
    for fold in folds:
        page.locator(f"#{fold} > summary").click()


def tick(page, *values):
    for value in values:
        page.locator(f'[name="ready"][value="{value}"]').check()


def results(page):
    page.locator("#submit").click()
    expect(page.locator(".tiles").or_(page.locator(".error:visible"))).to_be_visible()
    assert not page.locator(".error:visible").all_inner_texts()


def labels_of(page):
    return read_labels(download(page, "Download labels").path())


def rows_of(page, section):
    return [row.locator("th, td").all_inner_texts() for row in page.locator(f"#{section} tbody tr").all()]


def test_the_example_by_keyboard_with_one_button(page):
    look(page, "empty")
    tab_to(page, "#example")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Clusters to compare")).to_have_value("louvain")
    look(page, "example")
    for control in ("#clusters", "#references > summary", "#settings > summary", "#submit"):
        tab_to(page, control)
    page.keyboard.press("Enter")
    expect(page.locator("#running")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_have_text("Labels for example.h5ad")
    expect(page.locator(".finding")).to_contain_text("human-blood, chosen among the built-in references")
    for plot in ("Sankey", "Dot plot of each label", "Map of the cells"):
        assert page.get_by_alt_text(plot).evaluate("image => image.naturalWidth") > 300
    expect(page.get_by_alt_text("zeros against its mean")).to_have_count(0)
    expect(page.locator(".citation")).to_contain_text("Cite:")
    expect(page.locator("#methods")).to_contain_text(re.compile(rf"scanpy-scmap {scm.__version__}.*Made on 20", re.S))
    look(page, "results")
    labels = labels_of(page)
    assert_same_labels(labels, scm.tl.annotate(example_cells(), out=True))
    [b_cells] = [row for row in rows_of(page, "by-type") if row[0].startswith("B-lineage")]
    assert "CD79" in b_cells[-1]


def test_cells_that_no_built_in_reference_fits(page):
    give(page, "query", QUERY)
    results(page)
    expect(page.locator("h1 + .warning")).to_contain_text("“Your own reference”")
    look(page, "no-fit")
    page.get_by_role("link", name="choose a reference").click()
    expect(page.locator("#query-status")).to_contain_text(QUERY.name)


def test_own_files_and_a_ticked_index(page, query, reference, tmp_path):
    files.as_frame(query).T.to_csv(tmp_path / "my cells.csv")
    query.obs[5:].to_csv(tmp_path / "clusters.csv")
    give(page, "query", tmp_path / "my cells.csv")
    page.get_by_text("Add your clusters").click()
    give(page, "query-labels", tmp_path / "clusters.csv")
    unfold(page, "references", "settings")
    give(page, "reference", REFERENCE)
    tick(page, "folder:shelved.h5ad")
    page.get_by_role("searchbox").fill("published human pancreas")
    expect(page.locator("#published .tick:visible")).to_have_count(4)
    page.locator("#method").select_option("centroids")
    page.locator("#threshold").fill("0.6")
    look(page, "filled")
    results(page)
    expect(page.locator("#by-reference article > h3")).to_have_text(["toy_reference", "shelved"])
    expect(page.get_by_alt_text("zeros against its mean")).to_have_count(1)
    expect(page.locator("#clusters")).to_contain_text("5 of the cells have no cluster")
    assert rows_of(page, "clusters")[-1][:2] == ["(no cluster)", "5"]
    look(page, "several")

    labels = download(page, "Download labels")
    assert labels.suggested_filename == "my cells_labels.csv"
    alone = read_labels(labels.path()).rename(columns=lambda name: name.replace("scmap_shelved", "scmap"))
    alone = alone.loc[:, ~alone.columns.duplicated(keep="last")]
    assert_same_labels(alone, scm.tl.project(query, reference, threshold=0.6, out=True))
    assert download(page, "Annotated file").suggested_filename == "my cells_annotated.h5ad"
    download(page, "This report").save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_alt_text("Sankey")).to_be_visible()


def test_evidence_decides_between_a_published_table_and_a_marker_index(page, query, mirror):
    give(page, "query", QUERY)
    unfold(page, "references")
    tick(page, f"published:{toy_listing.NAME}", "folder:zeta_markers.h5ad")
    results(page)
    references = {
        toy_listing.NAME: scm.read_centroids(mirror.toy_table),
        "zeta_markers": scm.tl.index_markers(dataset("toy_reference"), "label", out=True),
    }
    expected = scm.tl.project(query, references, out=True)
    assert_same_labels(labels_of(page), expected)
    n_given = expected.query("scmap_label == 'alpha'")["scmap_reference"].value_counts()
    assert n_given.idxmax() == "zeta_markers"
    [alpha] = [row for row in rows_of(page, "by-type") if row[0].strip() == "alpha"]
    assert alpha[-1].startswith(f"zeta_markers\N{NO-BREAK SPACE}({n_given.max()})")


def test_earlier_labels_are_compared_with_the_new_ones(page, query, tmp_path):
    earlier = dataset("toy_reference")
    earlier.obs["label"] = earlier.obs["label"].cat.rename_categories("old {}".format)
    scm.tl.annotate(query, earlier, "label")
    give(page, "query", saved(query, tmp_path / "again.h5ad"))
    page.locator("#clusters").select_option("scmap_label")
    unfold(page, "references")
    tick(page, "folder:shelved.h5ad")
    results(page)
    votes = {row[0]: row[2] for row in rows_of(page, "clusters")}
    assert votes["old alpha"].startswith("alpha (")


def test_a_reference_that_cannot_be_used_is_named_first(page, tmp_path):
    foreign = dataset("toy_reference")
    foreign.var_names = np.random.default_rng(0).permutation(foreign.var_names)
    give(page, "query", QUERY)
    unfold(page, "references")
    give(page, "reference", saved(foreign, tmp_path / "foreign.h5ad"))
    tick(page, "folder:shelved.h5ad")
    results(page)
    expect(page.locator("h1 + .warning")).to_contain_text("foreign could not be used")

    page.go_back()
    expect(page.locator("#last-results")).to_be_visible()
    foreign.var_names = [f"other{n}" for n in range(foreign.n_vars)]
    give(page, "reference", saved(foreign, tmp_path / "stranger.h5ad"))
    page.locator("#submit").click()
    expect(page.locator(".error:visible")).to_contain_text("stranger")


def test_the_column_of_cell_types_is_suggested_and_described(page, tmp_path):
    cells = dataset("toy_reference")
    codes = cells.obs.pop("label").cat.codes.to_numpy()
    cells.obs["genotype"] = np.array(["WT", "KO"])[np.arange(cells.n_obs) % 2]
    cells.obs["cell_type_ontology_term_id"] = [f"CL:000000{code}" for code in codes]
    cells.obs["cell_type_number"] = codes
    cells.obs["final"] = np.array(["B cell", "T cell", "NK cell", "monocyte"])[codes]
    cells.obs["lineage"] = np.where(codes < 3, "lymphoid", "myeloid")
    give(page, "query", QUERY)
    unfold(page, "references")
    give(page, "reference", saved(cells, tmp_path / "atlas.h5ad"))
    expect(page.locator("#groupby")).to_have_value("final")
    expect(page.locator("#groupby-hint")).to_contain_text(re.compile("4 labels: .*monocyte"))
    expect(page.locator("#groupby [value=genotype]")).to_have_text(re.compile(r"genotype \(2 labels: (WT|KO), "))
    expect(page.locator("#groupby [value=cell_type_number]")).to_have_attribute("disabled", "")
    page.locator("#coarse").select_option("lineage")
    look(page, "columns")
    results(page)
    assert {"lymphoid", "myeloid"} <= set(labels_of(page)["scmap_label_lineage"])


def test_back_keeps_the_files_and_the_results_take_another_threshold(page, query):
    give(page, "query", QUERY)
    unfold(page, "references", "settings")
    give(page, "reference", REFERENCE)
    page.locator("#method").select_option("centroids")
    page.locator("#threshold").fill("0.99")
    results(page)
    expect(page.locator("h1 + .warning")).to_contain_text("of the cells are unassigned")
    page.go_back()
    page.reload()
    expect(page.locator("#last-results")).to_be_visible()
    expect(page.locator("#reference-status")).to_contain_text(REFERENCE.name)
    assert [page.input_value(f"#{id}") for id in ("groupby", "method", "threshold")] == ["label", "centroids", "0.99"]
    look(page, "back")
    results(page)

    page.get_by_label("Threshold").fill("0.7")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#methods")).to_contain_text("threshold 0.7)")
    expect(page.locator(".warning")).to_have_count(0)
    assert_same_labels(labels_of(page), files.by_centroids())
    page.get_by_role("link", name="Change the settings").click()
    expect(page.locator("#threshold")).to_have_value("0.7")
    expect(page.locator("#query-status")).to_contain_text(f"{query.n_obs} cells")


def test_a_job_outlives_its_page_and_can_be_cancelled(page, mirror):
    mirror.open.clear()
    give(page, "query", QUERY)
    unfold(page, "references")
    tick(page, "published:xin")
    page.locator("#submit").click()
    expect(page.locator("#running")).to_contain_text("Preparing the reference xin")
    page.context.set_offline(True)
    expect(page.locator("#running")).to_contain_text("The connection is lost")
    page.context.set_offline(False)
    expect(page.locator("#running")).to_contain_text("Preparing the reference xin")
    page.reload()
    expect(page.locator("#running")).to_contain_text("Preparing the reference xin")
    look(page, "running")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#job-error")).to_have_text("The job was cancelled.")
    mirror.open.set()
    page.locator('[value="published:xin"]').uncheck()
    tick(page, "folder:shelved.h5ad")
    results(page)


def test_deleting_asks_first_and_leaves_a_page_that_says_so(page):
    give(page, "query", QUERY)
    unfold(page, "references")
    tick(page, "folder:shelved.h5ad")
    results(page)
    address = page.url
    page.get_by_role("link", name="Delete them now").click()
    look(page, "delete")
    page.get_by_role("link", name="Keep them").click()
    page.get_by_role("link", name="Delete them now").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_text("were deleted")).to_be_visible()
    for gone in (f"{address}/labels.csv", address):
        page.goto(gone)
        expect(page.get_by_role("heading", level=1)).to_have_text("No results")
    look(page, "gone")
    page.goto(address.replace("results/", "?job="))
    expect(page.locator("#job-error")).to_contain_text("were deleted")


def test_ten_x_files_one_at_a_time_and_labels_from_r_for_an_h5ad(page, query, tmp_path):
    files.write_ten_x_folder(query, tmp_path / "10x")
    barcodes, features, matrix = sorted((tmp_path / "10x").iterdir())
    give(page, "query", matrix)
    give(page, "query", barcodes)
    expect(page.locator("#query-status")).to_contain_text("Now add features.tsv")
    page.locator("#submit").click()
    expect(page.locator("#query-error")).to_contain_text("also needs features.tsv")
    look(page, "ten-x")
    give(page, "query", features)

    cells = dataset("toy_reference")
    cells.obs_names += "-1"
    cells.obs.pop("label").rename(lambda name: name.replace("-", ".")).to_csv(tmp_path / "types.csv", header=False)
    cells.obs["plate"] = "one"
    unfold(page, "references", "settings")
    give(page, "reference", saved(cells, tmp_path / "bare.h5ad"))
    give(page, "reference-labels", tmp_path / "types.csv")
    expect(page.locator("#groupby-hint")).to_contain_text("4 labels")
    page.locator("#method").select_option("centroids")
    results(page)
    assert_same_labels(labels_of(page), files.by_centroids())


def test_a_column_that_an_error_names_is_in_the_list(page, tmp_path):
    cells = dataset("toy_reference")
    files.as_frame(cells).T.to_csv(tmp_path / "counts.csv")
    cells.obs.assign(plate="one").to_csv(tmp_path / "types.csv", header=False)
    give(page, "query", QUERY)
    unfold(page, "references")
    give(page, "reference", tmp_path / "counts.csv")
    give(page, "reference-labels", tmp_path / "types.csv")
    page.locator("#submit").click()
    expect(page.locator("#groupby-error")).to_contain_text("Choose from: 'column_2'")
    page.locator("#groupby").select_option("column_2")
    results(page)


def test_labelled_cells_in_the_folder_beside_a_table_of_the_same_stem(page):
    give(page, "query", QUERY)
    unfold(page, "references")
    for name in ("atlas.csv", "atlas.h5ad"):
        page.get_by_role("checkbox", name=name).check()
    expect(page.get_by_label("Cell types of atlas.h5ad")).to_have_value("label")
    look(page, "folder")
    results(page)
    expect(page.locator("#by-reference article > h3")).to_have_text(["atlas.csv", "atlas.h5ad"])
    page.get_by_role("link", name="Change the settings").click()
    expect(page.get_by_label("Cell types of atlas.h5ad")).to_have_value("label")


def test_sixty_types_stay_legible(page, tmp_path):
    for field, seed in (("query", 0), ("reference", 1)):
        cells = simulate(dict.fromkeys(range(60), 12), seed=seed)
        cells.obs["cluster"] = cells.obs["label"].cat.codes
        cells.obsm["X_umap"] = np.random.default_rng(0).normal(np.divmod(cells.obs["cluster"].array, 8), 0.1).T
        give(page, field, saved(cells, tmp_path / f"{field}.h5ad"))
    results(page)
    assert [len(rows_of(page, section)) for section in ("by-type", "clusters")] == [61, 60]
    look(page, "sixty")
    page.set_viewport_size(NARROW)
    for plot in ("Sankey", "Dot plot of each label"):
        assert page.get_by_alt_text(plot).evaluate("image => image.width / image.getAttribute('width')") > 0.79


def test_errors_appear_beside_their_field(page, tmp_path):
    page.locator("#submit").click()
    expect(page.locator("#query-field .error")).to_contain_text("Choose a file")
    expect(page.locator("#query")).to_be_focused()
    (tmp_path / "large.h5ad").write_bytes(bytes(11_000_000))
    give(page, "query", tmp_path / "large.h5ad")
    expect(page.locator("#query-field .error")).to_contain_text("over the limit of 0.01 GB")
    (tmp_path / "cut.h5ad").write_bytes(QUERY.read_bytes()[:5000])
    unfold(page, "references", "settings")
    give(page, "reference", tmp_path / "cut.h5ad")
    look(page, "errors")
    give(page, "query", QUERY)
    page.locator("#submit").click()
    expect(page.locator("#reference-field .error")).to_contain_text("cut.h5ad cannot be read")

    page.get_by_role("button", name="Remove: Your own reference").click()
    tick(page, "folder:shelved.h5ad")
    for field, value, message in (("threshold", "70", "from 0 to 1"), ("min-genes", "few", "whole number")):
        page.locator(f"#{field}").fill(value)
        page.locator("#submit").click()
        expect(page.locator(f"#{field}-error")).to_contain_text(message)
        page.locator(f"#{field}").fill("")
    page.locator("#method").select_option("cells")
    page.locator("#submit").click()
    expect(page.locator("#method-field .error")).to_contain_text("shelved is indexed for")
    expect(page.locator(".error:visible")).to_have_count(1)


def test_advice_opens_the_fold_with_the_control_that_it_names(page, query, tmp_path):
    query.var["alias"], query.var_names = query.var_names.array, [f"other{n}" for n in range(query.n_vars)]
    give(page, "query", saved(query, tmp_path / "aliases.h5ad"))
    unfold(page, "references")
    tick(page, "folder:shelved.h5ad")
    page.locator("#submit").click()
    expect(page.locator("#query-error")).to_contain_text("“Gene names”")
    look(page, "advice")
    page.locator("#query-gene-symbols").select_option("alias")
    results(page)


def test_names_stay_text(page, tmp_path):
    query, reference = files.with_awkward_names(tmp_path)
    upload = {"name": f"{MARKUP}.h5ad", "mimeType": "application/octet-stream", "buffer": query.read_bytes()}
    page.locator("#query").set_input_files(upload)
    page.locator("#reference").set_input_files(reference)
    expect(page.locator("#clusters")).to_have_value(f"cluster {MARKUP}")
    expect(page.locator("#query-status")).to_contain_text(MARKUP)
    unfold(page, "settings")
    page.locator("#method").select_option("centroids")
    results(page)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Labels for {MARKUP}.h5ad")
    expect(page.locator("#by-type").get_by_role("rowheader", name=MARKUP)).to_be_visible()
    expect(page.locator("img[src=x]")).to_have_count(0)
