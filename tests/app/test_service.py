import gzip
import html
import io
import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import anndata as ad
import h5py
import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._app.cli import parser
from scanpy_scmap._app.mistakes import InputError
from scanpy_scmap._app.web import service
from scanpy_scmap._app.web.controls import CONTROLS
from scanpy_scmap._app.web.limits import Limits
from scanpy_scmap._app.web.tasks import Tasks
from tests.app import files, toy_listing
from tests.app.files import QUERY, REFERENCE, read_labels
from tests.app.serving import serving
from tests.helpers import DATA, assert_same_labels, dataset, dense, projected, shared_file, with_matrix

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through the fork server")


@pytest.fixture(scope="module")
def toy(server):
    """A form that works."""
    query, reference = server.upload("query", QUERY), server.upload("reference", REFERENCE)
    assert [column["name"] for column in reference["columns"]] == ["label"]
    return {"query": query["id"], "reference": reference["id"], "groupby": "label", "method": "centroids"}


def labels_of(server, job):
    assert job["state"] == "done", job
    return read_labels(io.StringIO(server.get(f"/results/{job['id']}/labels.csv").text))


@pytest.mark.parametrize("name", ["r/seurat5.rds", "r/sce.RData", "cells.h5mu", "cells.loom"])
def test_further_formats_offer_their_columns(server, name):
    upload = server.upload("reference", DATA / name)
    assert (upload["description"], upload["groupby"]) == ("8 cells, 6 genes", "type")


def test_an_r_file_is_measured_under_all_its_compression(server, tmp_path):
    (tmp_path / "large.rds.gz").write_bytes(gzip.compress(gzip.compress(bytes(60_000_000), 1)))
    assert "over the limit" in server.upload("query", tmp_path / "large.rds.gz")["error"]


def test_the_downloads_hold_the_labels_of_the_api(server, toy, tmp_path):
    job = server.run(**toy)
    assert_same_labels(labels_of(server, job), files.by_centroids())
    (tmp_path / "out.h5ad").write_bytes(server.get(f"/results/{job['id']}/annotated.h5ad").content)
    assert_same_labels(ad.read_h5ad(tmp_path / "out.h5ad").obs, files.by_centroids())
    assert job["steps_begun"] == job["steps"]
    assert len(job["id"]) >= 32
    for path in (f"/results/{job['id'][::-1]}", f"/results/{toy['query']}", f"/results/{job['id']}/sections.html"):
        assert server.get(path).status_code == 404


def test_a_ten_x_query_and_a_table_with_labels(server, query, reference, tmp_path):
    files.write_ten_x_folder(query, tmp_path / "10x", prefix="GSM1_")
    files.as_frame(reference).T.to_csv(tmp_path / "réf.csv.gz")
    reference.obs.to_csv(tmp_path / "types.csv")
    job = server.run(
        query=server.upload("query", *(tmp_path / "10x").iterdir())["id"],
        reference=server.upload("reference", tmp_path / "réf.csv.gz")["id"],
        reference_labels=server.upload("reference-labels", tmp_path / "types.csv")["id"],
        method="centroids",
    )
    assert_same_labels(labels_of(server, job), files.by_centroids())
    page = server.get(f"/results/{job['id']}").text
    assert "from réf.csv.gz, with the genes in rows" in page
    assert "upload-" not in page


def test_a_published_reference_comes_from_the_mirror(server, toy, query, mirror):
    job = server.run(query=toy["query"], ready=f"published:{toy_listing.NAME}")
    assert_same_labels(labels_of(server, job), projected(query, scm.read_centroids(mirror.toy_table)))


def test_advice_names_the_method_as_the_page_does(server, toy):
    job = server.run(**toy, threshold="0,99")
    page = html.unescape(server.get(f"/results/{job['id']}").text)
    assert "try the method “Marker model”." in page
    assert "tl.annotate" not in page
    assert re.search(r'<option value="markers"[^>]*>Marker model', server.get("/").text)


def test_a_real_published_reference(server):
    query = server.upload("query", shared_file("data", "pancreas_segerstolpe.h5ad"))
    labels = labels_of(server, server.run(query=query["id"], ready="published:muraro"))
    assert {"alpha", "beta"} <= set(labels["scmap_nearest"])


@pytest.mark.parametrize(
    ("change", "field", "message"),
    [
        ({"query": ""}, "query", "Choose a file"),
        ({"query": "unknown"}, "query", "expired"),
        ({"groupby": ""}, "groupby", "Choose from: 'label'"),
        ({"threshold": "70"}, "threshold", "from 0 to 1"),
        ({"threshold": "nan"}, "threshold", "from 0 to 1"),
        ({"min-genes": "many"}, "min-genes", "whole number"),
        ({"coarse": "label"}, "coarse", "Choose a coarser one"),
        ({"ready": "folder:atlas.h5ad"}, "groupby:atlas.h5ad", "Choose from: 'label'"),
        ({"ready": "folder:damaged.h5ad"}, "ready", "damaged.h5ad cannot be read"),
        ({"ready": "published:han2018-lung"}, "ready", "Untick it, or try again later"),
        ({"method": "svm"}, "method", "Choose one of"),
        ({"ready": "folder:../shelved.h5ad"}, "ready", "no longer offered"),
        ({"ready": "folder:shelved.h5ad", "method": "cells"}, "method", "indexed for the method 'centroids'"),
    ],
)
def test_errors_name_their_field(server, toy, change, field, message):
    job = server.run(**toy | change)
    assert (job["state"], job["field"]) == ("failed", field)
    assert message in job["error"]
    assert str(server.folder.parent) not in job["error"]


def _with_other_genes(cells):
    cells.var_names = [f"other{n}" for n in range(cells.n_vars)]
    return cells


@pytest.mark.parametrize(
    ("field", "spoil", "choices", "control"),
    [
        ("query", None, {"min-genes": "5000"}, "“Fewest shared genes”"),
        ("query", None, {"query-scale": "log"}, "“The values are”"),
        ("query", None, {"query-scale": "counts", "query-log-base": "2"}, "“Base of the logs”"),
        ("query", None, {"batch": "label"}, "“Samples”"),
        ("query", _with_other_genes, {}, "“Gene names”"),
        ("query", lambda cells: cells.T, {}, "transpose it and save it again"),
        ("query", lambda cells: with_matrix(cells, dense(cells.X) - 1.5), {}, "with “Matrix”"),
        ("reference", lambda cells: with_matrix(cells, dense(cells.X) - 1.5), {}, "the reference's “Matrix”"),
    ],
)
def test_errors_name_a_control_of_the_page(server, toy, tmp_path, field, spoil, choices, control):
    if spoil:
        spoil(dataset(f"toy_{field}")).write_h5ad(tmp_path / "cells.h5ad")
        choices = {field: server.upload(field, tmp_path / "cells.h5ad")["id"]}
    error = server.run(**toy | choices)["error"]
    assert control in error
    assert not re.search(r"\b[a-z]+_[a-z]+\b|\w=|\b(tl|pp)\.", error.replace("toy_", ""))
    assert all(f">{label}" in server.get("/").text for label in re.findall("“(.+?)”", error))


def test_every_control_that_advice_names_has_a_name_outside_python():
    source = "".join(path.read_text("utf-8") for path in Path(scm.__file__).parent.rglob("*.py"))
    named = {name for _, name in re.findall(r"""\bcontrol\((['"])(.+?)\1""", source)}
    assert len(named) > 10
    assert named <= CONTROLS.keys() & parser.CONTROLS.keys()


def test_no_download_holds_the_values_of_the_servers_references(server, toy, tmp_path):
    def arrays_of(**form):
        job = server.run(query=toy["query"], **form)
        (tmp_path / "out.h5ad").write_bytes(server.get(f"/results/{job['id']}/annotated.h5ad").content)
        sizes = []
        with h5py.File(tmp_path / "out.h5ad") as file:
            for name in ("uns", "var", "varm"):
                file[name].visititems(lambda _, own: sizes.append(own.size) if _holds_floats(own) else None)
        return max(sizes), "zeros against its mean" in server.get(f"/results/{job['id']}/report.html").text

    assert arrays_of(reference=toy["reference"], groupby="label")[0] > 100
    assert arrays_of(**{name: toy[name] for name in ("reference", "groupby", "method")})[1]
    cells = {"ready": "folder:atlas.h5ad", "groupby:atlas.h5ad": "label"}
    for form in (cells | {"method": "cells"}, cells | {"ready": ["folder:atlas.h5ad", "folder:zeta_markers.h5ad"]}):
        largest, has_curve = arrays_of(**form)
        assert largest < 10
        assert not has_curve


def _holds_floats(element):
    return isinstance(element, h5py.Dataset) and element.dtype.kind == "f"


def test_another_threshold_for_each_method(server, toy, query, reference):
    first = server.run(query=toy["query"], ready=["folder:shelved.h5ad", "folder:zeta_markers.h5ad"])
    assert first["thresholds"] == {"centroids": 0.7, "markers": 0.5}
    moved = server.post(f"/results/{first['id']}/threshold", data={"markers": "1"}, allow_redirects=False)
    second = server.wait(server.get(moved.headers["Location"].replace("results", "tasks")).json())
    assert second["thresholds"] == {"centroids": 0.7, "markers": 1}
    labels = labels_of(server, second)
    assert set(labels["scmap_zeta_markers_label"]) == {"unassigned"}
    assert labels["scmap_label"].tolist() == projected(query, reference)["scmap_label"].tolist()
    assert server.post(f"/results/{first['id']}/threshold", data={"markers": "2"}).status_code == 400


def test_common_names_and_orthologues_from_tables(server, query, tmp_path):
    pd.Series(query.var_names, renamed := _with_other_genes(query.copy()).var_names).to_csv(tmp_path / "genes.csv")
    query.var_names = renamed
    query.write_h5ad(tmp_path / "fish.h5ad")
    (tmp_path / "names.csv").write_text("alpha,islet\nbeta,islet\n")
    job = server.run(
        query=server.upload("query", tmp_path / "fish.h5ad")["id"],
        orthologues=server.upload("orthologues", tmp_path / "genes.csv")["id"],
        names=server.upload("names", tmp_path / "names.csv")["id"],
        ready=["folder:shelved.h5ad", "folder:zeta_markers.h5ad"],
    )
    islets = labels_of(server, job)["scmap_label"][query.obs["label"].isin(["alpha", "beta"]).to_numpy()]
    assert (islets == "islet").mean() > 0.9


@on_linux
def test_waiting_and_running_jobs_can_be_cancelled(server, toy, mirror):
    mirror.open.clear()
    forms = [{"query": toy["query"], "ready": "published:xin", "min_genes": n} for n in range(Limits.workers + 1)]
    *running, waiting = jobs = [server.start(**form) for form in forms]
    assert all(mirror.called.acquire(timeout=120) for _ in running)
    assert [server.start(**form)["id"] for form in forms] == [job["id"] for job in jobs]
    for job in (waiting, *running):
        server.post(f"/results/{job['id']}/cancel")
        assert server.wait(job)["error"] == "The job was cancelled."
    assert not server.workers()
    mirror.open.set()


def test_twenty_simultaneous_uploads(server, tmp_path):
    paths = [tmp_path / f"{n_cells}.h5ad" for n_cells in range(60, 80)]
    for path in paths:
        dataset("toy_query")[: int(path.stem)].copy().write_h5ad(path)
    paths[7].write_bytes(b"no HDF5")
    with ThreadPoolExecutor(20) as visitors:
        uploads = list(visitors.map(lambda path: server.upload("query", path), paths))
    assert uploads.pop(7)["state"] == "failed"
    assert [upload["description"] for upload in uploads] == [f"{n} cells, 820 genes" for n in range(60, 80) if n != 67]
    jobs = [server.start(query=upload["id"], ready="folder:shelved.h5ad") for upload in uploads[:3]]
    assert [len(labels_of(server, server.wait(job))) for job in jobs] == [60, 61, 62]


@on_linux
def test_workers_are_bounded_and_may_die(server, toy, mirror):
    mirror.open.clear()
    stuck = [server.start(query=toy["query"], ready="published:xin", min_genes=n) for n in range(Limits.workers)]
    assert all(mirror.called.acquire(timeout=120) for _ in stuck)
    queued = server.start(**toy)
    assert "Waiting for a free worker" in server.get(f"/results/{queued['id']}").text
    assert len(server.workers()) == Limits.workers
    for worker in server.workers():
        worker.kill()
    mirror.open.set()
    assert all("stopped unexpectedly" in server.wait(job)["error"] for job in stuck)
    assert server.wait(queued)["state"] == "done"


def _post_part(server, declared, sent):
    """Send the start of an upload, and return the status line of the answer, if there is one."""
    address = urlsplit(server.url)
    head = (
        f"POST /uploads/query HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: {declared}\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    )
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        connection.sendall(head.encode() + sent)
        if declared < 10**7 and len(sent) < declared:
            connection.shutdown(socket.SHUT_WR)
        return connection.recv(12)


def test_truncated_uploads(server, tmp_path):
    before = set(server.stored_files())
    half = QUERY.read_bytes()[: QUERY.stat().st_size // 2]
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="q.h5ad"\r\n\r\n' + half
    assert _post_part(server, 2 * len(part), part) == b""
    assert _post_part(server, len(part), part) == b"HTTP/1.1 400"
    for name, content in (("cut.h5ad", half), ("cut.csv.gz", gzip.compress(b"1,2\n" * 1000)[:-9])):
        (tmp_path / name).write_bytes(content)
        error = server.upload("query", tmp_path / name)["error"]
        assert error.startswith(f"{name} cannot be read")
        assert str(server.folder) not in error
    assert set(server.stored_files()) == before
    assert server.upload("query", QUERY)["state"] == "done"


def test_a_large_upload_is_refused_before_it_is_sent(server):
    assert _post_part(server, 10**10, b"") == b"HTTP/1.1 413"


def test_small_files_that_unpack_to_large_ones(server, query, tmp_path):
    with h5py.File(tmp_path / "hollow.h5ad", "w") as file:
        file.create_dataset("X", (10**6, 10**5), "f4", chunks=(100, 100))
    (tmp_path / "zeros.csv.gz").write_bytes(gzip.compress(b"0," * 10**7))
    files.write_ten_x_folder(query, tmp_path / "10x", packed=False)
    (tmp_path / "10x/matrix.mtx").write_text(f"%%MatrixMarket matrix coordinate integer general\n9 {10**10} 0\n")
    for paths in ([tmp_path / "hollow.h5ad"], [tmp_path / "zeros.csv.gz"], (tmp_path / "10x").iterdir()):
        assert "over the limit of 0.05 GB" in server.upload("query", *paths)["error"]


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_hdf5_cannot_point_to_other_files(way, server, toy, query, tmp_path):
    other = str(tmp_path / "other.h5")
    with h5py.File(other, "w") as file:
        file["values"] = [1, 2, 3]
    query.write_h5ad(tmp_path / "q.h5ad")
    with h5py.File(tmp_path / "q.h5ad", "a") as file:
        if way == "link":
            file["uns/values"] = h5py.ExternalLink(other, "values")
        elif way == "storage":
            file.create_dataset("uns/values", (3,), "u1", external=[(other, 0, 3)])
        else:
            layout = h5py.VirtualLayout((3,), "i8")
            layout[:] = h5py.VirtualSource(other, "values", (3,))
            file.create_virtual_dataset("uns/values", layout)
    upload = server.upload("query", tmp_path / "q.h5ad")
    assert "stored elsewhere" in upload["error"]
    assert "stored elsewhere" in server.start(**toy | {"query": upload["id"]})["error"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "example.invalid"}, 400),
        ({"Host": "localhost.example.invalid"}, 400),
        ({"Origin": "http://example.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_other_sites_are_refused(server, toy, headers, status):
    assert server.post("/jobs", data=toy, headers=headers).status_code == status
    assert server.get("/", headers=headers).status_code == (400 if "Host" in headers else 200)


@pytest.mark.parametrize("path", ["/", "/results/unknown"])
def test_pages_forbid_foreign_content_framing_and_caching(server, path):
    headers = server.get(path).headers
    policy = set(headers["Content-Security-Policy"].split("; "))
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= policy
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "same-origin")
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_an_upload_serves_only_the_field_that_it_was_checked_for(server, toy):
    job = server.run(**toy | {"query": toy["reference"]})
    assert (job["state"], job.get("field")) == ("failed", "query")


def test_it_listens_on_loopback_only(server):
    assert urlsplit(server.url).hostname == "127.0.0.1"


def test_file_names_stay_text(server):
    query = server.upload("query", QUERY, name="../up/<b>α; x=y.h5ad")  # noqa: RUF001
    job = server.run(query=query["id"], ready="folder:shelved.h5ad")
    assert "Labels for &lt;b&gt;" in server.get(f"/results/{job['id']}").text
    disposition = server.get(f"/results/{job['id']}/labels.csv").headers["Content-Disposition"]
    assert disposition.endswith("filename*=UTF-8''%3Cb%3E%CE%B1%3B%20x%3Dy_labels.csv")


def test_deleting_a_result_deletes_every_copy_of_its_cells(server):
    before, query = set(server.stored_files()), server.upload("query", QUERY)["id"]
    jobs = [server.run(query=query, ready="folder:shelved.h5ad", threshold=threshold) for threshold in (0.5, 0.6)]
    assert "1 other result for" in server.get(f"/results/{jobs[0]['id']}/delete").text
    assert set(server.stored_files()) > before
    server.post(f"/results/{jobs[0]['id']}/delete")
    assert [server.get(f"/results/{job['id']}").status_code for job in jobs] == [404, 404]
    assert set(server.stored_files()) == before


def test_stopping_the_server_deletes_everything(tmp_path):
    with serving(tmp_path, "--allow-host", "Lab-Server") as server:
        assert server.get("/", headers={"Host": "lab-server:8000"}).status_code == 200
        server.post("/uploads/query", files={"file": ("q.h5ad", QUERY.read_bytes())})
        assert server.stored_files()
    assert not list(tmp_path.glob("scmap-*"))


def _until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("limit", "message"), [("memory_gb", "needed over"), ("job_minutes", "ran for over")])
def test_a_job_past_its_limit_is_stopped(limit, message):
    with closing(service.Service(Limits(**{limit: 1e-9}))) as running:
        task = running.example()
        _until(lambda: task.state == "failed")
        assert message in task.status()["error"]


def test_files_expire():
    with closing(service.Service(Limits(keep_hours=0.3 / 3600))) as running:
        task = running.example()
        _until(lambda: not task.folder.exists())
        assert task.state == "done"
        assert running.tasks.get(task.token) is None


def test_the_queue_is_bounded(monkeypatch):
    monkeypatch.setattr(service, "MOST_UNFINISHED", 1)
    with closing(service.Service(Limits())) as running:
        running.tasks.create("query", "waiting.h5ad")
        with pytest.raises(InputError, match="too many jobs"):
            running.example()


def test_a_nearly_full_disk_takes_no_more_work(monkeypatch):
    monkeypatch.setattr(Tasks, "free_bytes", Limits().request_bytes)
    with closing(service.Service(Limits())) as running, pytest.raises(InputError, match="disk is nearly full"):
        running.example()


def test_a_deleted_upload_stays_until_the_job_that_reads_it_ends():
    with closing(Tasks(keep_hours=1)) as tasks:
        upload, job = tasks.create("query", "q.h5ad"), tasks.create("job", "q.h5ad")
        upload.succeed({})
        job.inputs = (upload,)
        tasks.delete(upload)
        assert (tasks.get(upload.token), upload.folder.exists()) == (None, True)
        job.succeed({})
        tasks.sweep()
        assert (upload.folder.exists(), job.folder.exists()) == (False, True)


def test_an_upload_lives_on_from_its_last_use(monkeypatch):
    with closing(Tasks(keep_hours=1)) as tasks:
        used, unused = tasks.create("query", "a.h5ad"), tasks.create("query", "b.h5ad")
        used.finished = unused.finished = time.monotonic() - 3000
        tasks.renew(used)
        monkeypatch.setattr(tasks, "_keep_seconds", 2000)
        tasks.renew(unused)
        assert (tasks.get(used.token), tasks.get(unused.token)) == (used, None)
