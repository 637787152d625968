"""The InfoNCE loss: each match against its query's negatives, in a softmax over cosines."""

from dataclasses import dataclass

import numpy as np

from tml._kernels.softmax import scratch_size, softmax_block
from tml._numerics.runtime.threads import ordered_map
from tml._numerics.runtime.tiling import Buffers, in_place_length
from tml._ranking import tuning

_STRIP, _PANEL, _LARGE_DEPTH = 256, 64, 512
# Few tasks spread the cost of adding their gradients. A task of the most products takes about 0.1 s.
_N_TASKS, _FEWEST_PRODUCTS, _MOST_PRODUCTS = 8, 2**26, 2**30

Lists = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Batch:
    """Queries, matches and negatives, as rows. Query i's list in (starts, rows) begins at starts[i]."""

    groups: np.ndarray
    n_candidates: int  # They are the first rows.
    queries: np.ndarray
    matches: Lists
    non_matches: Lists

    @property
    def n_matches(self) -> int:
        return len(self.matches[1])


def make_batch(groups: np.ndarray, n_candidates: int, matches: np.ndarray, non_matches: np.ndarray) -> Batch:
    """From (n, 2) pairs, each with its query first."""
    queries = np.flatnonzero(np.bincount(matches[:, 0]))
    lists = [(np.zeros(len(queries) + 1, np.int64), np.empty(0, np.int64))] * 2
    for index, pairs in enumerate((matches, non_matches)):
        if len(pairs):
            pairs = pairs[np.isin(pairs[:, 0], queries)] if index else pairs
            owners, listed = pairs[np.argsort(pairs[:, 0], kind="stable")].T
            lists[index] = np.append(owners.searchsorted(queries), len(pairs)), listed.copy()
    return Batch(groups.astype(np.int32), n_candidates, queries, lists[0], lists[1])


def softmax_pass(rows: np.ndarray, batch: Batch, n_threads: int) -> tuple[float, np.ndarray]:
    """The summed loss of float32 unit rows, and its gradient in them."""
    n_queries, width = len(batch.queries), rows.shape[1]
    height = min(_STRIP, n_queries)
    depth = min(in_place_length(_PANEL * width) // 4 * 4, 96)
    tile = (_STRIP, _PANEL, depth) if depth >= 16 else (_STRIP, _STRIP, _LARGE_DEPTH)
    each = height * batch.n_candidates * width
    n_strips = min(
        max(-(-n_queries // (height * _N_TASKS)), _FEWEST_PRODUCTS // each), _MOST_PRODUCTS // each
    )
    length = height * max(n_strips, 1)
    shape = tuning.SHARPNESS, tuning.DOUBT / batch.n_candidates
    strips = Buffers(1, scratch_size(height, batch.n_candidates, width), rows.dtype)
    gradients = Buffers(len(rows), width, rows.dtype)

    def task(top: int) -> tuple[float, np.ndarray]:
        scratch, gradient = strips.take(1), gradients.zeros(len(rows))
        matches, non_matches = (
            (starts[top : top + length + 1], listed) for starts, listed in (batch.matches, batch.non_matches)
        )
        loss = softmax_block(
            rows,
            batch.groups,
            batch.n_candidates,
            batch.queries[top : top + length],
            matches,
            non_matches,
            shape,
            tile,
            scratch[0],
            gradient,
        )
        strips.give_back(scratch)
        return loss, gradient

    if n_queries <= length:
        return task(0)
    total, summed = 0.0, np.zeros(rows.shape)
    for loss, gradient in ordered_map(task, range(0, n_queries, length), n_threads):
        total += loss
        summed += gradient
        gradients.give_back(gradient)
    return total, summed.astype(np.float32)
