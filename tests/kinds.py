"""Each kind of index, on the simulated data."""

from functools import cache

import scanpy_scmap as scm
from tests.helpers import dataset

KINDS = ("centroids", "cells", "markers")


def with_index(reference, kind, groupby="label", **options):
    if kind != "markers":
        scm.pp.dropout_features(reference, n_top_genes=100)
    getattr(scm.tl, f"index_{kind}")(reference, groupby, **options)
    return reference


@cache
def _toy(kind):
    return with_index(dataset("toy_reference"), kind)


def toy(kind):
    """A fresh copy of the simulated reference, indexed."""
    return _toy(kind).copy()
