"""Every download here goes to a server of the test's own, on loopback. test_real_address.py has the real one."""

import csv
import hashlib
import socket
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._files import downloads
from scanpy_scmap._files import published as listing
from tests.helpers import dataset, indexed, projected, shared_file, without_advice
from tests.studies import stand_in

TABLE = b",alpha,beta\nGCG,9.5,0\nINS,0,11.25\n"
PATH = "atlases/scmap/www/scmap-cluster/muraro.csv"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and in place of the real address a port that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(listing, "SOURCE", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.delenv("SCANPY_SCMAP_MIRROR", raising=False)
        monkeypatch.setenv("SCANPY_SCMAP_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "cache"


@contextmanager
def serving(folder, handler=SimpleHTTPRequestHandler):
    with HTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
            thread.join()


@pytest.fixture
def served(tmp_path):
    file = tmp_path / "served" / PATH
    file.parent.mkdir(parents=True)
    file.write_bytes(TABLE)
    return file


@pytest.fixture
def mirror(tmp_path, served, monkeypatch):  # noqa: ARG001
    """Serves a small table, which the listing takes for the published one."""
    listed = listing.published_tables().assign(sha256=hashlib.sha256(TABLE).hexdigest())
    monkeypatch.setattr(listing, "published_tables", lambda: listed)
    with serving(tmp_path / "served") as address:
        yield address


@pytest.fixture
def published(monkeypatch):
    with serving(shared_file("published")) as address:
        monkeypatch.setenv("SCANPY_SCMAP_MIRROR", address)
        yield


def test_the_listing_is_complete():
    references = listing.published_tables()
    assert references.index.is_unique
    assert references["collection"].value_counts().to_dict() == {"han2018": 39, "zeisel2018": 19, "scmap": 17}
    assert (references != "").all(axis=None)


def test_each_listed_file_has_a_name_and_a_checksum_of_its_own():
    references = listing.published_tables()
    assert references["path"].str.rpartition("/")[2].is_unique  # the cache is one folder
    assert references["sha256"].is_unique
    assert references["sha256"].str.fullmatch("[0-9a-f]{64}").all()
    assert (references["bytes"] > 0).all()


def test_a_download_reads_as_pandas_reads_it_and_labels_another_study(served, monkeypatch):
    table = scm.get.centroids(indexed(stand_in("pancreas_baron"), n_top_genes=500))
    table.assign(unassigned=1.0).to_csv(served, quoting=csv.QUOTE_NONNUMERIC, float_format="%.6f")
    listed = listing.published_tables().assign(sha256=hashlib.sha256(served.read_bytes()).hexdigest())
    monkeypatch.setattr(listing, "published_tables", lambda: listed)
    with serving(served.parents[PATH.count("/")]) as address:
        index = scm.datasets.reference("muraro", mirror=address)
    table = pd.read_csv(served, index_col=0).drop(columns="unassigned")
    assert index.var_names.tolist() == table.index.tolist()
    assert index.uns["scmap"]["centroids"]["types"].tolist() == table.columns.tolist()
    assert (index.varm["scmap_centroids"] == table.to_numpy()).all()
    query = stand_in("pancreas_segerstolpe")
    assert (projected(query, index)["scmap_label"].astype(str) == query.obs["label"].astype(str)).mean() > 0.95


def test_the_listing_equals_the_manifest():
    columns = ["path", "collection", "sha256", "bytes"]
    manifest = pd.read_csv(shared_file("published", "manifest.csv"))
    assert sorted(listing.published_tables()[columns].to_numpy().tolist()) == sorted(
        manifest[columns].to_numpy().tolist()
    )


def test_downloads_once(mirror, cache):
    assert scm.datasets.reference("Muraro", mirror=mirror).var_names.tolist() == ["GCG", "INS"]
    assert (cache / "muraro.csv").read_bytes() == TABLE
    assert scm.datasets.reference("muraro").n_vars == 2


@pytest.mark.usefixtures("mirror")
def test_without_a_network_it_says_where_to_put_the_file(tmp_path):
    with pytest.raises(ConnectionError, match="no network") as raised:
        scm.datasets.reference("muraro", cache_dir=tmp_path)
    assert f"save it as {tmp_path / 'muraro.csv'}" in str(raised.value)
    (tmp_path / "muraro.csv").write_bytes(TABLE)
    assert scm.datasets.reference("muraro", cache_dir=tmp_path).n_vars == 2


def test_a_wrong_download_is_not_kept(mirror, served, cache):
    served.write_text("<html>Please log in</html>")
    with pytest.raises(ValueError, match="checksum is wrong"):
        scm.datasets.reference("muraro", mirror=mirror)
    assert not list(cache.iterdir())


def dripping(n_bytes, pause=0.0, then=lambda: None):
    """A handler that promises the whole table, and sends its first bytes one by one."""

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, target):
            for _ in range(n_bytes):
                time.sleep(pause)
                target.write(source.read(1))
            then()

    return Handler


@pytest.mark.usefixtures("mirror")
def test_a_slow_download_may_outlast_the_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "_TIMEOUT_SECONDS", 1)
    with serving(tmp_path / "served", dripping(len(TABLE), 1.3 / len(TABLE))) as address:
        assert scm.datasets.reference("muraro", mirror=address).n_vars == 2


def test_a_download_that_is_cut_off_leaves_nothing_and_can_be_repeated(mirror, cache, tmp_path):
    with serving(tmp_path / "served", dripping(20)) as address, pytest.raises(ConnectionError, match="was cut off"):
        scm.datasets.reference("muraro", mirror=address)
    assert not list(cache.iterdir())
    assert scm.datasets.reference("muraro", mirror=mirror).n_vars == 2


@pytest.mark.usefixtures("mirror")
def test_a_download_that_stalls_is_given_up(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "_TIMEOUT_SECONDS", 0.2)
    given_up = threading.Event()
    with serving(tmp_path / "served", dripping(20, then=partial(given_up.wait, 60))) as address:
        with pytest.raises(ConnectionError, match="no answer"):
            scm.datasets.reference("muraro", mirror=address)
        given_up.set()
    assert not list(cache.iterdir())


@pytest.mark.usefixtures("mirror")
def test_a_server_that_fails_is_reported(cache, tmp_path):
    class Failing(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    with serving(tmp_path, Failing) as address, pytest.raises(ConnectionError, match="answered 503"):
        scm.datasets.reference("muraro", mirror=address)
    assert not list(cache.iterdir())


def test_a_damaged_copy_is_replaced(mirror, cache):
    cache.mkdir()
    (cache / "muraro.csv").write_bytes(TABLE[:-4])
    with pytest.raises(ConnectionError, match="copy in the cache has the wrong checksum"):
        scm.datasets.reference("muraro")
    scm.datasets.reference("muraro", mirror=mirror)
    assert (cache / "muraro.csv").read_bytes() == TABLE


def test_bad_places(mirror, served):
    with pytest.raises(ConnectionError, match="answered 404"):
        scm.datasets.reference("xin", mirror=mirror)
    with pytest.raises(ValueError, match="set SCANPY_SCMAP_CACHE"):
        scm.datasets.reference("muraro", mirror=str(served.parent))
    with pytest.raises(OSError, match="Cannot keep files"):
        scm.datasets.reference("muraro", mirror=mirror, cache_dir=served / "below a file")


@pytest.mark.parametrize(("name", "hint"), [("murano", "'muraro'"), ("retina", "'macosko', 'shekhar'")])
def test_an_unknown_name_gets_suggestions(name, hint):
    with pytest.raises(KeyError, match=hint):
        scm.datasets.reference(name)


@pytest.mark.usefixtures("published")
def test_every_copy_at_hand_reads_as_pandas_reads_it():
    references = listing.published_tables()
    at_hand = {
        name: file for name, path in references["path"].items() if (file := shared_file("published") / path).exists()
    }
    assert len(at_hand) == 19
    for name, file in at_hand.items():
        index, table = scm.datasets.reference(name), pd.read_csv(file, index_col=0)
        table = table.drop(columns="unassigned", errors="ignore")
        assert index.var_names.tolist() == table.index.tolist()
        assert index.uns["scmap"]["centroids"]["types"].tolist() == table.columns.tolist()
        assert (index.varm["scmap_centroids"] == table.to_numpy()).all()


@pytest.mark.usefixtures("published")
@pytest.mark.parametrize("name", ["muraro", "baron-human"])
def test_segerstolpe_gets_its_authors_labels(name):
    query = dataset("pancreas_segerstolpe")
    with without_advice():
        labels = projected(query, scm.datasets.reference(name))["scmap_label"]
    assert (labels.astype(str) == query.obs["cell_type"].astype(str)).mean() > 0.95
