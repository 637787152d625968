"""Which rows to label: greedy facility location, which adds the row that most raises Σ_i max_j K_ij.

The sum runs over all rows, and j over the labelled and chosen ones. A row's gain can only fall as others are
chosen, so an old gain is an upper bound, and only the rows with the highest bounds are measured again.
"""

from functools import partial

import numpy as np

from tml._classify import tuning
from tml._classify.placement import Placement, as_references, choose_placement, sampled
from tml._kernels.coverage import coverage_gains
from tml._numerics.neighbors.search import nearest_neighbors
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, require_memory, row_blocks
from tml._numerics.runtime.threads import share_out

# With more rows than this, and than so many for each pick, a sample is covered and chosen from.
MOST_ROWS, _ROWS_A_PICK, _MOST_VALUES = 10_000, 4, 2**27
_FIRST_BATCH, _LARGEST_BATCH = 16, 512
_VALUES_A_TASK = 2**20


def choose_rows(X: Rows, n: int, is_labelled: np.ndarray, n_threads: int) -> np.ndarray:
    """n rows without a label, in the order in which they were chosen."""
    placement = choose_placement(read_rows(X, sampled(np.arange(X.shape[0]))), is_plain=True)
    rows, size = (
        np.flatnonzero(~is_labelled),
        max(min(MOST_ROWS, _MOST_VALUES // X.shape[1]), _ROWS_A_PICK * n),
    )
    if len(rows) > size:
        rows = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    what = f"Choosing among {len(rows):,} rows of {X.shape[1]:,} features"
    require_memory(len(rows) * X.shape[1], what, "Ask for fewer rows, or reduce the features first.")
    points, squared = _points(X, rows, placement), np.full(len(rows), np.inf)
    labelled = np.flatnonzero(is_labelled)
    for where in block_slices(len(labelled), X.shape[1]):
        found = nearest_neighbors(points, _points(X, labelled[where], placement), 1, n_threads=n_threads)[0]
        np.minimum(squared, found[:, 0], out=squared)
    covered = np.exp(-tuning.COVERAGE_SHARPNESS * squared).astype(np.float32)
    return rows[cover_greedily(points, covered, n, n_threads)]


def cover_greedily(points: np.ndarray, covered: np.ndarray, n: int, n_threads: int) -> np.ndarray:
    """`covered` holds each point's highest kernel value so far, and is overwritten."""
    norms, sharpness = np.einsum("ij,ij->i", points, points), tuning.COVERAGE_SHARPNESS
    step = max(_VALUES_A_TASK // points.shape[1], 1)
    parts = [slice(start, start + step) for start in range(0, len(points), step)]

    def gains_in(candidates: np.ndarray, part: slice) -> np.ndarray:
        return coverage_gains(candidates, points[part], norms[part], covered[part], sharpness)

    bounds, chosen = np.full(len(points), np.inf), np.empty(n, np.intp)
    for index in range(n):
        is_stale, size = bounds > 0, _FIRST_BATCH
        while is_stale[best := bounds.argmax()]:
            stale = np.flatnonzero(is_stale)
            batch = stale[np.argpartition(-bounds[stale], min(size, len(stale)) - 1)[:size]]
            bounds[batch] = np.sum(share_out(partial(gains_in, points[batch]), parts, n_threads), axis=0)
            is_stale[batch], size = False, min(2 * size, _LARGEST_BATCH)
        chosen[index], bounds[best] = best, -np.inf
        squared = norms + norms[best] - 2 * (points @ points[best])
        np.maximum(covered, np.exp(-sharpness * squared.clip(0)), out=covered)
    return chosen


def _points(X: Rows, rows: np.ndarray, placement: Placement) -> np.ndarray:
    points = np.empty((len(rows), X.shape[1]), np.float32)
    for where, block in row_blocks(X, rows):
        points[where] = as_references(placement, block)
    return points
