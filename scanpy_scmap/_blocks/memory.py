"""Checking that there is enough memory before the work starts."""

from __future__ import annotations

import psutil


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise if `what` would not fit in the memory that is free now."""
    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are free. {remedy}"
        )
