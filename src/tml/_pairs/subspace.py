"""The directions of wide rows in which the convex problem is solved.

The optimum has a long tail of faint directions, for which plain distance does as well. So a rough fit of low
rank, free to turn in the whole space, chooses the directions, and the blend covers the rest.
"""

from dataclasses import replace

import numpy as np

from tml._kernels.eigen import eigh
from tml._numerics.blocks import Rows
from tml._numerics.frame import Frame
from tml._numerics.psd import orthonormal_span
from tml._numerics.sampling import fingerprint_weights
from tml._pairs import tuning
from tml._pairs.loss.task import PairOptions, Task, listed_task, make_task
from tml._pairs.loss.wide_task import WideTask
from tml._pairs.preparation import Selection, rows_in_frame
from tml._pairs.solver.rough import descend_at_low_rank, rough_path

_PASSES_FROM_A_FOLD = 24


def low_rank_fit(task: WideTask, ridge: float, rank: int, start: np.ndarray | None = None) -> np.ndarray:
    """A rough factor near this ridge. Float32 and a few passes cannot reach one far outside RIDGES."""
    relative = float(np.clip(ridge / task.ridge_unit, tuning.RIDGES[-1], tuning.RIDGES[0]))
    if start is None:
        above = [each for each in tuning.RIDGES if each > 2 * relative]
        return rough_path(task, [*above, relative], rank)[-1]
    return descend_at_low_rank(task, relative * task.ridge_unit, start, _PASSES_FROM_A_FOLD)


def choose_basis(
    tasks: list[WideTask], factors: list[np.ndarray], sources: list[np.ndarray], rank: int
) -> np.ndarray:
    """Up to `rank` orthonormal directions of the factors, and one of each source, so that none vanishes."""
    parts = [factor / (np.linalg.norm(factor) or 1.0) for factor in factors]
    basis = orthonormal_span(np.hstack(parts))[:, :rank]
    if sources:
        images = [source @ fingerprint_weights(source.shape[1]) for source in sources]
        basis = orthonormal_span(
            np.column_stack([basis, *(each / (np.linalg.norm(each) or 1.0) for each in images)])
        )
    rows = np.vstack([task.X @ basis.astype(np.float32) for task in tasks], dtype=np.float64)
    # Principal axes make the solver's diagonal preconditioner effective.
    return basis @ eigh(rows.T @ rows)[1][:, ::-1]


def task_in_basis(
    X: Rows, selection: Selection, frame: Frame, task: WideTask, basis: np.ndarray, options: PairOptions
) -> Task:
    """The exact task within `basis`, in the wide one's units. Neighbours stay those of the whole space."""
    rows = rows_in_frame(X, selection, frame.within(basis), options.n_threads) / task.scale
    options = replace(options, rescale=False)
    if options.pairs in ("neighbors", "random") and selection.is_whole:
        return listed_task(rows, task.codes, task.pair_set, options)
    return make_task(rows, task.codes if selection.is_whole else selection.codes, options)
