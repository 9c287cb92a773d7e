"""How many cells of each type every sample holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .counts import count_pairs

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._expression.labels import Labels


@dataclass(frozen=True)
class Composition:
    """One row for each sample in each of its conditions, ordered by condition."""

    counts: NDArray[np.intp]
    """Rows x types."""
    samples: NDArray[np.intp]
    conditions: NDArray[np.intp]

    @property
    def fractions(self) -> NDArray[np.float64]:
        """Each type's share of its row."""
        return self.counts / self.counts.sum(axis=1, keepdims=True)


def compose(labels: Labels, samples: Labels | None, conditions: Labels | None) -> Composition:
    """Count the cells that have a label, a sample and a condition. What is None counts as one group."""
    sample, condition = (np.zeros_like(labels.codes) if part is None else part.codes for part in (samples, conditions))
    n_samples = int(sample.max()) + 1
    known = (labels.codes >= 0) & (sample >= 0) & (condition >= 0)
    if not known.any():
        columns = " and ".join(f".obs[{part.column!r}]" for part in (samples, conditions) if part)
        raise ValueError(f"No projected cell has a value in {columns}. Choose columns that cover those cells.")
    pairs = (condition * n_samples + sample)[known]
    occurs = np.bincount(pairs) > 0
    present, row_of_pair = np.flatnonzero(occurs), np.cumsum(occurs) - 1
    counts = count_pairs(row_of_pair[pairs], labels.codes[known], (len(present), len(labels.types)))
    return Composition(counts, present % n_samples, present // n_samples)
