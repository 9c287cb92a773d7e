"""Which of a query's cells the method learns from."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from scanpy_scmap._blocks.matrix import spread_sample
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._types import Flags, Positions

from .cells import Sample
from .droplets import depths, shallow_limit

SAMPLE_CELLS, SAMPLE_CELLS_PER_TYPE, MOST_SAMPLE_CELLS = 3_000, 30, 7_500
RUNS_FROM_CELLS = 500_000
STRETCH_CELLS = 32

_LEAST_RUNS, _CELLS_PER_RUN = 128, 16_000
_EXTRA_SHARE = 4  # shallow barcodes and missed stretches each add at most a quarter to the sample


def sample_size(n_types: int) -> int:
    """How many cells to learn from."""
    return min(max(SAMPLE_CELLS, SAMPLE_CELLS_PER_TYPE * n_types), MOST_SAMPLE_CELLS)


def draw_sample(batch: Expression, conversion: Conversion, size: int, missed: Positions, seed: int) -> Sample:
    """About `size` cells, and some of the `missed` ones. Where droplets crowd out the cells, it looks for the cells."""
    draw = partial(_draw, batch, seed)
    extra = draw(missed, size // _EXTRA_SHARE)
    sample = Sample.load(batch.take(np.union1d(draw(np.arange(batch.n_obs), size), extra)), conversion)
    counts = np.concatenate([depths(rows, conversion.factor) for rows in sample.blocks])
    if len(sample) == batch.n_obs or np.median(counts) > shallow_limit(counts):
        return sample
    del sample
    counts = np.concatenate(list(batch.map_rows(conversion, partial(depths, total=conversion.factor), "Counting")))
    is_deep = counts >= shallow_limit(counts)
    shallow = draw(np.flatnonzero(~is_deep & (counts > 0)), size // _EXTRA_SHARE)
    cells = np.unique(np.concatenate([draw(np.flatnonzero(is_deep), size), shallow, extra]))
    return Sample.load(batch.take(cells), conversion)


def missed_stretches(unfamiliar: Flags) -> Positions:
    """The cells that are unlike the sample, as most of those stored beside them are."""
    stretches = np.pad(unfamiliar, (0, -len(unfamiliar) % STRETCH_CELLS)).reshape(-1, STRETCH_CELLS)
    return np.flatnonzero(stretches & (stretches.sum(axis=1, keepdims=True) > STRETCH_CELLS / 2))


def _draw(batch: Expression, seed: int, cells: Positions, size: int) -> Positions:
    """A random sample. From an atlas it is taken in runs, or it would touch nearly every chunk of a file."""
    if len(cells) <= size:
        return cells
    rng = np.random.default_rng(seed)
    if len(cells) >= RUNS_FROM_CELLS:
        return cells[spread_sample(len(cells), size, rng, n_runs=max(_LEAST_RUNS, len(cells) // _CELLS_PER_RUN))]
    # A cell's lot follows from its name, so that filtering or sorting the query leaves most of the sample as it was.
    names = batch.obs_names[cells if batch.cells is None else batch.cells[cells]].to_numpy(object)
    lots = pd.util.hash_array(names, hash_key=f"{seed:016x}", categorize=False)
    shuffled = rng.permutation(len(cells))  # for cells of one name
    return np.sort(cells[shuffled[np.argpartition(lots[shuffled], size)[:size]]])
