import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import scanpy_scmap as scm
from tests.app import toy_listing
from tests.app.serving import serving
from tests.helpers import SHARED, dataset, indexed


class Mirror(ThreadingHTTPServer):
    """The published references on loopback, with a toy table as one of them.

    While `open` is clear, it keeps its callers waiting.
    """

    def __init__(self, toy_table):
        self.toy_table, self.toy_path = toy_table, "/" + scm.datasets.list_references().loc[toy_listing.NAME, "path"]
        self.open, self.called = threading.Event(), threading.Semaphore(0)
        self.open.set()
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=SHARED / "published"))

    def handle_error(self, *_):
        """Some tests end a caller on purpose."""


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.server.open.is_set():
            self.server.called.release()
            self.server.open.wait(60)
        super().do_GET()

    def translate_path(self, path):
        return str(self.server.toy_table) if path == self.server.toy_path else super().translate_path(path)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", autouse=True)
def mirror(tmp_path_factory):
    """No test here can reach for the real address."""
    table = tmp_path_factory.mktemp("mirror") / "toy.csv"
    scm.get.centroids(indexed(dataset("toy_reference"))).to_csv(table)
    with Mirror(table) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv(toy_listing.CHECKSUM_VARIABLE, hashlib.sha256(table.read_bytes()).hexdigest())
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        patch.setenv("SCANPY_SCMAP_MIRROR", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("SCANPY_SCMAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield server
        server.open.set()
        server.shutdown()


@pytest.fixture(scope="module")
def server(mirror, tmp_path_factory):  # noqa: ARG001
    """`scanpy-scmap serve`, with small limits and references of every kind in its folder."""
    shelf, cells = tmp_path_factory.mktemp("shelf"), dataset("toy_reference")
    cells.write_h5ad(shelf / "atlas.h5ad")
    scm.tl.index_markers(cells, "label", out=True).write_h5ad(shelf / "zeta_markers.h5ad")
    scm.get.index(indexed(cells)).write_h5ad(shelf / "shelved.h5ad")
    scm.get.centroids(cells).to_csv(shelf / "atlas.csv")
    (shelf / "damaged.h5ad").write_text("no HDF5")
    options = ["--references", shelf, "--upload-gb", "0.01", "--unpacked-gb", "0.05"]
    with serving(tmp_path_factory.mktemp("server"), *options, module=toy_listing.__name__) as running:
        yield running
