"""The addresses of the service, and the server that answers at them."""

from __future__ import annotations

import logging
import socket
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

import waitress
from flask import Blueprint, Flask, Response, abort, current_app, redirect, request, send_file, url_for
from flask.typing import ResponseReturnValue
from jinja2 import ChoiceLoader, PackageLoader
from werkzeug.exceptions import HTTPException

from scanpy_scmap._app.mistakes import InputError
from scanpy_scmap._app.pages import templates
from scanpy_scmap._app.request import METHODS
from scanpy_scmap._files.formats import TEN_X_PARTS, stem

from .controls import LABELS
from .form import read_form, read_thresholds
from .service import Service
from .tasks import Task
from .uploads import UPLOAD_FIELDS

_DOWNLOADS = {"labels.csv": "text/csv", "annotated.h5ad": "application/octet-stream", "report.html": "text/html"}
_templates = templates.overlay(loader=ChoiceLoader([PackageLoader(__package__), templates.loader]))  # type: ignore[list-item]
routes = Blueprint("scmap", __name__)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # whoever knows an address can read its results
    "Cache-Control": "no-store",
}


def create_app(service: Service, hosts: Iterable[str] = ()) -> Flask:
    """The WSGI application. `hosts` are the names that it answers to, besides loopback."""
    app = Flask(__name__)
    app.config.update(SERVICE=service, MAX_CONTENT_LENGTH=service.limits.request_bytes)
    _guard(app, hosts)
    app.register_blueprint(routes)
    return app


@routes.get("/")
def form() -> str:
    """The page where a job is set up."""
    service = _service()
    published = service.published.reset_index(names="name").to_dict("records")
    ten_x_parts = {part: pattern.pattern for part, pattern in TEN_X_PARTS.items()}
    return _render(
        "form.html",
        published=published,
        in_folder=service.in_folder,
        labels=LABELS,
        ten_x=ten_x_parts,
        deleted="deleted" in request.args,
    )


@routes.post("/uploads/<field>")
def upload(field: str) -> ResponseReturnValue:
    """Take the files of one field."""
    if field not in UPLOAD_FIELDS:
        abort(404)
    return _service().upload(field, request.files.getlist("file")).status(), 202


@routes.post("/example")
def example() -> ResponseReturnValue:
    """Take the example as the query."""
    return _service().example().status(), 202


@routes.post("/references/<file>")
def columns(file: str) -> ResponseReturnValue:
    """Find the columns of a reference in the server's folder."""
    reference = _service().in_folder.get(file) or abort(404, "This reference is no longer offered. Reload the page.")
    return _service().inspect(reference).status(), 202


@routes.post("/jobs")
def start() -> ResponseReturnValue:
    """Start a job."""
    return _service().start(*read_form(request.form, _service()), request.form.to_dict(flat=False)).status(), 202


@routes.get("/jobs/<token>")
def settings(token: str) -> ResponseReturnValue:
    """What fills the form again as it was for a job."""
    job = _job(token)
    uploads = {upload.field: upload.status() for upload in job.uploads if _service().tasks.get(upload.token)}
    return {"job": job.status(), "choices": job.form, "uploads": uploads}


@routes.get("/tasks/<token>")
def status(token: str) -> ResponseReturnValue:
    """The progress of an upload's check or of a job."""
    return _task(token).status()


@routes.get("/results/<token>")
def results(token: str) -> str:
    """A job's results, or what has become of it so far."""
    job = _job(token)
    if job.state != "done":
        return _render("unfinished.html", status=job.status(), token=token)
    body = (job.folder / "sections.html").read_text("utf-8")
    return _render("results.html", title=job.name, token=token, body=body, thresholds=job.outcome["thresholds"])


@routes.get("/results/<token>/<name>")
def download(token: str, name: str) -> ResponseReturnValue:
    """One of a job's files, named after the query."""
    job = _job(token)
    if name not in _DOWNLOADS or job.state != "done":
        abort(404)
    return send_file(job.folder / name, _DOWNLOADS[name], as_attachment=True, download_name=f"{stem(job.name)}_{name}")


@routes.post("/results/<token>/threshold")
def change_threshold(token: str) -> ResponseReturnValue:
    """Apply other thresholds. The results get a new address, so that the old ones stay as they are."""
    job = _job(token)
    if not job.outcome.get("thresholds"):
        abort(409, "This job has no labels to change.")
    changed = _service().change_threshold(job, read_thresholds(request.form, job.outcome["thresholds"]))
    return redirect(url_for(".results", token=changed.token), 303)


@routes.post("/results/<token>/cancel")
def cancel(token: str) -> ResponseReturnValue:
    """Stop a job. Its uploads stay."""
    _service().cancel(job := _job(token))
    return redirect(url_for(".form", job=token), 303) if _wants_page() else job.status()


@routes.get("/results/<token>/delete")
def confirm_deletion(token: str) -> str:
    """Ask first."""
    job = _job(token)
    n_others = sum(other is not job and other.state != "failed" for other in _service().tasks.jobs_on(job.uploads))
    return _render("delete.html", title=job.name, token=token, n_others=n_others)


@routes.post("/results/<token>/delete")
def delete(token: str) -> ResponseReturnValue:
    """Delete a query's results and uploads ahead of their time."""
    _service().delete(_job(token))
    return redirect(url_for(".form", deleted=1), 303)


@routes.app_errorhandler(InputError)
def _mistake(error: InputError) -> ResponseReturnValue:
    return _failure({"field": error.field, "error": str(error)}), 400


@routes.app_errorhandler(HTTPException)
def _refusal(error: HTTPException) -> ResponseReturnValue:
    return _failure({"error": error.description}), error.code or 500


def _failure(details: dict[str, Any]) -> str | dict[str, Any]:
    status = {"state": "failed", **details}
    return _render("unfinished.html", status=status, token=None) if _wants_page() else status


def _wants_page() -> bool:
    """A browser that is loading a page prefers HTML. Scripts and programs take anything."""
    return request.accept_mimetypes["text/html"] > request.accept_mimetypes["application/json"]


def _service() -> Service:
    return current_app.config["SERVICE"]


def _task(token: str) -> Task:
    service = _service()
    gone = f"The results were deleted, or the address is wrong. They are kept for {service.limits.keep_hours:g} hours."
    return service.tasks.get(token) or abort(404, gone)


def _job(token: str) -> Task:
    task = _task(token)
    return task if task.field == "job" else abort(404)


def _render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(limits=_service().limits, methods=METHODS, **values)


def create_server(service: Service, listener: socket.socket, hosts: Iterable[str] = ()) -> Any:
    """A server on that socket. Its `run` serves until interrupted."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # many uploads at once are normal
    return waitress.create_server(
        create_app(service, hosts),
        sockets=[listener],
        threads=8,
        # waitress refuses by the declared length, before the body is sent.
        max_request_body_size=service.limits.request_bytes,
        recv_bytes=2**20,
    )


def _guard(app: Flask, hosts: Iterable[str]) -> None:
    """There is no login, so answer only to loopback and `hosts`, and refuse posts from other sites' pages."""
    trusted = {*_LOOPBACK, *(host.lower().strip("[]") for host in hosts)}

    @app.before_request
    def refuse_other_sites() -> None:
        if urlsplit(f"//{request.host}").hostname not in trusted:
            abort(400, "This server does not answer to that host name. Start it with --allow-host to add one.")
        if request.method not in ("GET", "HEAD") and _is_cross_site():
            abort(403, "Posts from other sites are refused.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _is_cross_site() -> bool:
    # Browsers send Sec-Fetch-Site only to loopback and HTTPS, but Origin with every post.
    if request.headers.get("Sec-Fetch-Site", "same-origin") not in ("same-origin", "none"):
        return True
    return request.origin is not None and request.origin.partition("://")[2].lower() != request.host.lower()
