"""From the user's rows to tasks in the solver's frame."""

from dataclasses import dataclass

import numpy as np

from tml._numerics.blocks import Rows, read_rows
from tml._numerics.column_units import choose_units
from tml._numerics.copies import distinct_rows
from tml._numerics.frame import Frame
from tml._numerics.memory import require_memory
from tml._numerics.sampling import order_by_value, renumber, sample_by_class, why_no_pairs
from tml._numerics.units import rough_units
from tml._pairs.loss.task import Task, make_task
from tml._pairs.settings import PairSettings

# An all-pairs fit on more rows than this reads only so many to choose its frame and weights.
_MOST_PREVIEWED_ROWS = 2000


@dataclass(frozen=True)
class Selection:
    """The labelled rows that a fit uses, and a dense preview of them, which is usually all of them.

    The preview's order and class codes depend on its values alone, so that row order and the coding of
    labels cannot reach the result.
    """

    rows: np.ndarray
    codes: np.ndarray
    preview: np.ndarray
    preview_codes: np.ndarray
    preview_rows: np.ndarray
    is_whole: bool  # The preview lacks nothing but copies.


def select_rows(X: Rows, rows: np.ndarray, codes: np.ndarray, settings: PairSettings) -> Selection:
    """Choose among the listed rows of X, whose classes are `codes`."""
    kept = sample_by_class(codes, settings.max_samples, settings.generator())
    rows, codes = rows[kept], renumber(codes[kept])
    limit = None if settings.pairs.pairs == "neighbors" else _MOST_PREVIEWED_ROWS
    shown = sample_by_class(codes, limit, settings.generator())
    preview = read_dense(X, rows[shown])
    order, is_whole = order_by_value(preview), len(shown) == len(rows)
    preview, shown = preview[order], shown[order]
    if settings.pairs.rescale:
        distinct = distinct_rows(preview / rough_units(preview), codes[shown], settings.pairs.n_threads)
        # Where copies are the only similar pairs, only a blend can do without them.
        if len(distinct) < len(shown) and (settings.blend or why_no_pairs(codes[shown[distinct]]) is None):
            preview, shown = preview[distinct], shown[distinct]
    return Selection(rows, codes, preview, renumber(codes[shown]), rows[shown], is_whole)


def read_dense(X: Rows, rows: np.ndarray) -> np.ndarray:
    require_memory(
        4 * len(rows) * X.shape[1],
        f"A fit on {len(rows):,} rows of {X.shape[1]:,} features",
        "Lower max_samples, or reduce the number of features first, for instance with TruncatedSVD.",
    )
    return read_rows(X, rows)


def units_of(selections: list[Selection], settings: PairSettings) -> np.ndarray:
    if not settings.pairs.rescale:
        return np.ones(selections[0].preview.shape[1])
    return choose_units([(own.preview, own.preview_codes) for own in selections], settings.generator())


def task_in_frame(
    X: Rows, selection: Selection, frame: Frame, settings: PairSettings
) -> tuple[Task, np.ndarray]:
    """The task, and the preview in its units."""
    preview = frame.rows(selection.preview)
    if selection.is_whole:
        task = make_task(preview, selection.preview_codes, settings.pairs)
        return task, task.X
    rows = None if len(selection.rows) == X.shape[0] else selection.rows
    task = make_task(frame.rows(X, rows), selection.codes, settings.pairs)
    return task, preview / task.scale
