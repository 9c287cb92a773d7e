"""Columns of a matrix that are no genes: other modalities, and the totals that pipelines put among the counts."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from scanpy_scmap._types import Flags

_SUMMARIES = (
    r"X?__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)",  # HTSeq; R adds the X
    r"no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique",
    r"N_(unmapped|multimapping|noFeature|ambiguous)",  # STAR
    r"Unassigned_\w+",  # featureCounts
    r"n(Count|Feature)[_.-]\S+|nUMI|nGene|percent[_.-]\S+|(S|G2M)[._]([sS])core|seurat[_-]clusters",  # Seurat
    r"n_(counts|genes)\w*|(log1p_)?total_(counts|features)\w*|pct_counts_\w+|leiden|louvain",  # scanpy and scater
)
# Searching all names as one text is several times faster than matching each.
_SUMMARY = re.compile(rf"\n({'|'.join(_SUMMARIES)})(?=\n)")
_GENES = "Gene Expression"


def non_genes(var: pd.DataFrame) -> Flags:
    """Which rows of `.var` are no genes. Antibodies and peaks count only where genes stand beside them."""
    names = [found[1] for found in _SUMMARY.finditer("\n".join(["", *map(str, var.index.tolist()), ""]))]
    flags = np.asarray(var.index.isin(names)) if names else np.zeros(len(var), np.bool_)
    for column in ("feature_types", "feature_type"):
        if column in var and (is_gene := var[column].isin([_GENES]).to_numpy()).any():
            flags = flags | (~is_gene & var[column].notna().to_numpy())
    return flags
