"""The whole journey in headless Chromium. Set SCMAP_SCREENSHOTS to a folder to keep pictures of it."""

import os
import shutil
from pathlib import Path

import pytest

import scanpy_scmap as scm
from tests.app import files
from tests.app.files import MARKUP, QUERY, REFERENCE, read_labels
from tests.helpers import assert_same_labels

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


def test_the_example_by_keyboard(page):
    look(page, "empty")
    tab_to(page, "#example")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Column with the cell types")).to_have_value("bulk_labels")
    expect(page.get_by_label("Clusters to compare")).to_have_value("louvain")
    look(page, "example")
    for control in ("#query", "#clusters", "#reference", "#groupby", "#method", "#threshold", "#submit"):
        tab_to(page, control)
    page.keyboard.press("Enter")
    expect(page.locator("#running")).to_be_visible()
    page.wait_for_url("**/results/*")
    expect(page.get_by_role("heading", level=1)).to_have_text("Labels for example_query.h5ad")
    for plot in ("Sankey", "zeros against its mean", "similarity"):
        assert page.get_by_alt_text(plot).evaluate("image => image.naturalWidth") > 300
    look(page, "results")
    assert len(read_labels(download(page, "Download labels").path())) == 210


def test_own_files_and_a_ticked_index(page, query, reference, tmp_path):
    files.as_frame(query).T.to_csv(tmp_path / "my cells.csv")
    query.obs.to_csv(tmp_path / "clusters.csv")
    page.locator("#query").set_input_files(tmp_path / "my cells.csv")
    expect(page.get_by_text("Your own clusters")).to_be_visible()
    page.locator("#query-labels").set_input_files(tmp_path / "clusters.csv")
    page.locator("#reference").set_input_files(REFERENCE)
    page.locator("#groupby").select_option("label")
    page.get_by_role("checkbox", name="shelved").check()
    page.get_by_text("Published with scmap").click()
    page.get_by_role("searchbox").fill("human pancreas")
    expect(page.locator("#published .tick:visible")).to_have_count(5)
    page.locator("#method").select_option("centroids")
    page.locator("#threshold").fill("0.6")
    look(page, "filled")
    page.locator("#submit").click()
    page.wait_for_url("**/results/*")
    expect(page.locator("#by-reference article > h3")).to_have_text(["toy_reference", "shelved"])
    expect(page.get_by_alt_text("Sankey")).to_be_visible()
    look(page, "several")

    labels = download(page, "Download labels")
    assert labels.suggested_filename == "my cells_labels.csv"
    alone = read_labels(labels.path()).rename(columns=lambda name: name.replace("scmap_shelved", "scmap"))
    alone = alone.loc[:, ~alone.columns.duplicated(keep="last")]
    assert_same_labels(alone, scm.tl.project(query, reference, threshold=0.6, out=True))
    assert download(page, "Annotated file").suggested_filename == "my cells_annotated.h5ad"
    download(page, "This report").save_as(tmp_path / "report.html")
    page.get_by_role("button", name="Delete them now").click()
    expect(page.locator("#example")).to_be_visible()
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_alt_text("Sankey")).to_be_visible()


def test_errors_appear_beside_their_field(page, tmp_path):
    page.locator("#submit").click()
    expect(page.locator("#query-field .error")).to_contain_text("Choose a file")
    expect(page.locator("#query")).to_be_focused()
    (tmp_path / "large.h5ad").write_bytes(bytes(11_000_000))
    page.locator("#query").set_input_files(tmp_path / "large.h5ad")
    expect(page.locator("#query-field .error")).to_contain_text("over the limit of 0.01 GB")
    (tmp_path / "cut.h5ad").write_bytes(QUERY.read_bytes()[:5000])
    page.locator("#reference").set_input_files(tmp_path / "cut.h5ad")
    expect(page.locator("#reference-field .error")).to_contain_text("cut.h5ad cannot be read")
    look(page, "errors")

    page.locator("#query").set_input_files(QUERY)
    page.get_by_role("checkbox", name="shelved").check()
    page.locator("#threshold").fill("70")
    page.locator("#submit").click()
    expect(page.locator("#threshold + .error")).to_contain_text("from 0 to 1")
    page.locator("#threshold").fill("")
    page.locator("#method").select_option("cells")
    page.locator("#submit").click()
    expect(page.locator("#method-field .error")).to_contain_text("shelved is indexed for")
    expect(page.locator(".error:visible")).to_have_count(1)


def test_names_stay_text(page, tmp_path):
    query, reference = files.with_awkward_names(tmp_path)
    upload = {"name": f"{MARKUP}.h5ad", "mimeType": "application/octet-stream", "buffer": query.read_bytes()}
    page.locator("#query").set_input_files(upload)
    page.locator("#reference").set_input_files(reference)
    expect(page.locator("#clusters")).to_have_value(f"cluster {MARKUP}")
    expect(page.locator("#query-status")).to_contain_text(MARKUP)
    page.locator("#method").select_option("centroids")
    page.locator("#submit").click()
    page.wait_for_url("**/results/*")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Labels for {MARKUP}.h5ad")
    expect(page.get_by_role("rowheader", name=MARKUP)).to_be_visible()
    expect(page.locator("img[src=x]")).to_have_count(0)
