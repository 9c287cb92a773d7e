"""`scanpy-scmap references`."""

from __future__ import annotations

import textwrap
from argparse import Namespace

import scanpy_scmap as scm

_SHOWN = ["name", "species", "tissue", "source"]
_WIDTH = 116


def run_references(args: Namespace) -> None:
    """Print the built-in references with their types, then the published ones. This needs no network."""
    table = scm.datasets.list_references().reset_index(names="name")
    table["source"] = table["source"].where(table["types"] == "", table["collection"])
    entries = table[[*_SHOWN, "types"]].to_numpy(dtype=str).tolist()
    found = [entry for entry in entries if args.pattern.lower() in " ".join(entry).lower()]
    if not found:
        raise ValueError(f"No reference mentions {args.pattern!r}.")
    rows = [[*_SHOWN, ""], *found]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *entry, types in rows:
        print("  ".join(map(str.ljust, entry, widths, strict=False)).rstrip(), flush=True)
        for line in textwrap.wrap(types, _WIDTH, break_on_hyphens=False):
            print(f"    {line}")
