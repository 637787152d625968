"""The loss: each match against its query's rivals, in a softmax over cosines."""

from dataclasses import dataclass

import numpy as np

from tml._kernels.softmax import scratch_size, softmax_block
from tml._numerics.threads import ordered_map
from tml._numerics.tiling import Buffers
from tml._ranking import tuning

_TILE = 256, 512
# A task takes as many strips as make this many products, which spreads the cost of adding its gradient.
_TASK_PRODUCTS = 2**29

Lists = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Contest:
    """Who competes with whom among some rows. Query i's list in (starts, rows) begins at starts[i]."""

    groups: np.ndarray
    n_candidates: int  # They are the first rows.
    queries: np.ndarray
    matches: Lists
    non_matches: Lists

    @property
    def n_matches(self) -> int:
        return len(self.matches[1])


def make_contest(
    groups: np.ndarray, n_candidates: int, matches: np.ndarray, non_matches: np.ndarray
) -> Contest:
    """From (n, 2) pairs, each with its query first."""
    queries = np.unique(matches[:, 0]).astype(np.int64)
    is_query = np.zeros(len(groups), dtype=bool)
    is_query[queries] = True
    lists = []
    for pairs in (matches, non_matches[is_query[non_matches[:, 0]]]):
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        starts = np.append(np.searchsorted(pairs[:, 0], queries), len(pairs))
        lists.append((starts.astype(np.int64), pairs[:, 1].astype(np.int64)))
    return Contest(groups.astype(np.int32), n_candidates, queries, lists[0], lists[1])


def softmax_pass(rows: np.ndarray, contest: Contest, n_threads: int) -> tuple[float, np.ndarray]:
    """The summed loss of float32 unit rows, and its gradient in them."""
    n_queries, width = len(contest.queries), rows.shape[1]
    height = min(_TILE[0], n_queries)
    length = height * max(_TASK_PRODUCTS // (height * contest.n_candidates * width), 1)
    shape = tuning.SHARPNESS, tuning.EMPHASIS, tuning.DOUBT / contest.n_candidates
    strips = Buffers(1, scratch_size(height, contest.n_candidates, width), rows.dtype)
    gradients = Buffers(len(rows), width, rows.dtype)

    def task(top: int) -> tuple[float, np.ndarray]:
        scratch, gradient = strips.take(1), gradients.zeros(len(rows))
        matches, non_matches = (
            (starts[top : top + length + 1], listed)
            for starts, listed in (contest.matches, contest.non_matches)
        )
        loss = softmax_block(
            rows,
            contest.groups,
            contest.n_candidates,
            contest.queries[top : top + length],
            matches,
            non_matches,
            shape,
            _TILE,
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
