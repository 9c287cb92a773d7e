"""`scanpy-scmap serve`."""

from __future__ import annotations

import ipaddress
import socket
import threading
import webbrowser
from argparse import Namespace
from contextlib import closing
from dataclasses import fields
from importlib.util import find_spec

from scanpy_scmap._app.mistakes import reporting_to
from scanpy_scmap._app.web.limits import Limits
from scanpy_scmap._messages import warn


def run_serve(args: Namespace) -> None:
    """Serve until interrupted, then delete every upload and result."""
    if not (find_spec("flask") and find_spec("waitress")):
        raise ValueError('The web page needs the web extra. In the checkout, run: pip install ".[web]"')
    from scanpy_scmap._app.web.app import create_server
    from scanpy_scmap._app.web.service import Service

    limits = Limits(**{field.name: getattr(args, field.name) for field in fields(Limits)})
    with reporting_to("port", f"Cannot listen on {args.host}, port {args.port}: "):
        listener = socket.create_server(
            (args.host, args.port), family=socket.AF_INET6 if ":" in args.host else socket.AF_INET
        )
    with listener, closing(Service(limits, args.references)) as service:
        server = create_server(service, listener, [args.host, *args.allow_host])
        url = _announce(listener)
        if not args.no_browser:  # in a thread, since a text browser would block the server
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.run()


def _announce(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if not address.is_loopback:
        warn("Anyone who can reach this port can run jobs: there is no login. Name this machine with --allow-host.")
    shown = "localhost" if address.is_unspecified else f"[{host}]" if address.version == 6 else host
    print(f"Serving on http://{shown}:{port}/ (Ctrl-C stops it, and deletes all results)", flush=True)
    return f"http://{shown}:{port}/"
