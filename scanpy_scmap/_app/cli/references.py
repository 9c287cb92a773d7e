"""`scanpy-scmap references`."""

from __future__ import annotations

from argparse import Namespace

import scanpy_scmap as scm

_SHOWN = ["name", "species", "tissue", "source"]


def run_references(args: Namespace) -> None:
    """Print the published references, one a line. This needs no network."""
    entries = scm.datasets.list_references().reset_index(names="name")[_SHOWN].to_numpy(dtype=str).tolist()
    found = [entry for entry in entries if args.pattern.lower() in " ".join(entry).lower()]
    if not found:
        raise ValueError(f"No published reference mentions {args.pattern!r}.")
    widths = [max(map(len, column)) for column in zip(_SHOWN, *found, strict=True)]
    for entry in (_SHOWN, *found):
        print("  ".join(map(str.ljust, entry, widths)).rstrip(), flush=True)
