"""A list of pairs that is sorted, by class or by sign, would teach the stream only its last part."""

from collections.abc import Iterator

import numpy as np

from tml._numerics.blocks import read_rows
from tml._numerics.units import column_medians
from tml._streams.pair_batch import PairBatch
from tml._streams.pair_order import shuffled

_N_RUNS, _RUN_LENGTH = 16, 32
_CHANCE = 3.0  # A random order gives a variance ratio above this less than once in a thousand lists.
_BLOCK = 2**18


def in_random_order(batch: PairBatch) -> Iterator[PairBatch]:
    """The batch itself if its order seems random, so that `fit` equals `partial_fit`; else a shuffle."""
    if not _is_sorted(batch):
        yield batch
        return
    for start in range(0, len(batch), _BLOCK):
        yield batch[shuffled(np.arange(start, min(start + _BLOCK, len(batch))), len(batch), seed=0)]


def _is_sorted(batch: PairBatch) -> bool:
    """Whether short runs of pairs differ more from each other, in signs or in points, than within."""
    length = min(_RUN_LENGTH, len(batch) // _N_RUNS)
    if length < 4:  # So few pairs make one step of the rule.
        return False
    starts = np.linspace(0, len(batch) - length, _N_RUNS).astype(np.intp)
    runs = batch[(starts[:, None] + np.arange(length)).ravel()]
    sides = (read_rows(batch.table, runs.pairs[:, side]) for side in (0, 1))
    # Comparisons with the median are free of units and of wild rows.
    for traits in (runs.signs[:, None] > 0, *(rows > column_medians(rows) for rows in sides)):
        means = traits.reshape(_N_RUNS, length, -1).mean(axis=1)
        within = (means * (1 - means)).mean(axis=0).sum() / (length - 1)
        if means.var(axis=0, ddof=1).sum() > _CHANCE * within:
            return True
    return False
