"""Keeping other sites out of a service that has no login."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # an address is the key to its results
    "Cache-Control": "no-store",
}


def guard(app: Flask, hosts: Iterable[str]) -> None:
    """Answer only to loopback and `hosts`, and take posts only from our own pages, or from no browser at all."""
    trusted = {*_LOOPBACK, *(host.lower().strip("[]") for host in hosts)}

    @app.before_request
    def refuse_strangers() -> None:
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
