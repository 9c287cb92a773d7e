"""The application on waitress."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

import waitress

from .app import create_app

if TYPE_CHECKING:
    import socket
    from collections.abc import Iterable

    from .service import Service


def create_server(service: Service, listener: socket.socket, hosts: Iterable[str] = ()) -> Any:
    """A server on that socket. Its `run` serves until interrupted."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a burst of uploads is no cause for alarm
    return waitress.create_server(
        create_app(service, hosts),
        sockets=[listener],
        threads=8,
        # waitress refuses by the declared length, before the body is sent.
        max_request_body_size=service.limits.request_bytes,
        recv_bytes=2**20,
    )
