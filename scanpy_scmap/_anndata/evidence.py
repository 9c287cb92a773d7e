"""What a marker projection leaves in the query for `get.evidence`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scanpy_scmap._messages import listing

from .slots import field
from .stored_projection import StoredProjection, read_projection

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray


def read_evidence(adata: AnnData, key: str) -> tuple[StoredProjection, NDArray[np.intp]]:
    """The projection, and each cell's runner-up among its types."""
    stored = read_projection(adata, key)
    if stored.references:
        keys = listing(stored.references.values(), 20)
        raise ValueError(f"Evidence is about one reference, and this projection has several. Pass as key: {keys}.")
    if stored.method not in (None, "markers"):
        raise ValueError(f"These labels come from an index of {stored.method}. Evidence needs those of tl.annotate.")
    if "learned" not in stored.record or "nearest" not in stored.table or field(key, "runner_up") not in adata.obsm:
        raise ValueError(
            f"Part of the projection under the key {key!r} is gone from .obs, .obsm or .uns, as after "
            "anndata.concat. Run tl.annotate again."
        )
    if len(stored.types) != len(stored.record["types"]):
        raise ValueError("Types were renamed or added after labelling. Run tl.annotate again.")
    return stored, np.asarray(adata.obsm[field(key, "runner_up")]).ravel().astype(np.intp)
