"""`scanpy-scmap demo`: our method beside the published one, on cells that ship with scanpy."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import scanpy_scmap as scm
from scanpy_scmap._app.example import GROUPBY, split_example
from scanpy_scmap._files.writing import atomically, check_output

from .demo_figure import Attempt, draw, is_demo_figure, save

if TYPE_CHECKING:
    from argparse import Namespace

    from anndata import AnnData


def run(args: Namespace) -> None:
    """Label part of the cells from the rest, print how well that went, and save a figure."""
    force = args.force or is_demo_figure(args.output)  # so that the demo can be run twice
    check_output(args.output, (".png", ".pdf", ".svg"), (), force=force)
    cells = split_example()
    reference, query = cells["reference"], cells["query"]

    scm.tl.annotate(query, reference, GROUPBY)
    with warnings.catch_warnings(action="ignore", category=scm.ScmapWarning):  # its advice is the call above
        scm.pp.dropout_features(reference)
        scm.tl.index_centroids(reference, GROUPBY)
        scm.tl.project(query, reference, key_added="published")
    attempts = [_score("Published scmap", query, "published_label"), _score("tl.annotate", query, "scmap_label")]

    print(f"\n{query.n_obs} blood cells, labelled from {reference.n_obs} others (scanpy's pbmc68k_reduced)\n")
    print(f"{'':<16}{'kappa':>7}{'unassigned':>12}{'correct':>9}")
    for attempt in attempts:
        print(f"{attempt.name:<16}{attempt.kappa:>7.2f}{attempt.unassigned:>12.1%}{attempt.correct:>9.1%}")
    with atomically(args.output, force=force) as draft:
        save(draw(query, reference, attempts), draft)
    print(f"\nKappa is over the assigned cells, and correct over all. Saved {args.output}.")


def _score(name: str, query: AnnData, column: str) -> Attempt:
    truth, labels = query.obs[GROUPBY].astype(str), query.obs[column].astype(str)
    kappa, unassigned = scm.metrics.kappa(truth, labels)
    return Attempt(name, labels, kappa, unassigned, (labels == truth).mean())
