"""What the page calls its controls, on the form and in advice."""

from __future__ import annotations

from scanpy_scmap._app.request import FOR_FILES, METHODS
from scanpy_scmap._files.published import BY_HAND

_OF_A_MATRIX = {
    "use": "Matrix",
    "scale": "The values are",
    "log_base": "Base of the logs",
    "gene_symbols": "Gene names",
    "genes_in": "The genes are in",
}
LABELS = _OF_A_MATRIX | {
    "batch": "Samples",
    "min_genes": "Fewest shared genes",
    "hierarchy": "Groups of types",
    "names": "Common names",
    "orthologues": "Orthologues",
    "reference": "Your own reference",
}
CONTROLS = {
    **{name: f"“{label}”" for name, label in LABELS.items()},
    **{f"reference_{name}": f"the reference's “{label}”" for name, label in _OF_A_MATRIX.items()},
    "tl.annotate": f"the method “{METHODS['markers']}”",
    "tl.annotate(adata, reference, groupby)": f"“{LABELS['reference']}”",
    "datasets.list_references()": "“Ready-made references”",
    BY_HAND: "Untick it, or try again later.",
    **FOR_FILES,
}
