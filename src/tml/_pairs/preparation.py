"""From the user's rows to tasks in the solver's frame."""

from dataclasses import dataclass, replace

import numpy as np

from tml._numerics.blocks import Rows, read_rows
from tml._numerics.column_units import choose_units
from tml._numerics.copies import distinct_rows
from tml._numerics.frame import Frame
from tml._numerics.memory import require_memory
from tml._numerics.sampling import order_by_value, renumber, sample_by_class, why_no_pairs
from tml._numerics.units import rough_units
from tml._pairs import tuning
from tml._pairs.loss.task import PairOptions, Task, make_task
from tml._pairs.loss.wide_task import WideTask, make_wide_task
from tml._pairs.principal_frame import column_frame, has_narrow_span, make_frame, reach_of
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
    require_room_to_fit(len(rows), X.shape[1])
    return read_rows(X, rows)


def require_room_to_fit(n_rows: int, width: int) -> None:
    require_memory(
        6 * n_rows * width,
        f"A fit on {n_rows:,} rows of {width:,} features",
        "Lower max_samples, or reduce the number of features first, for instance with TruncatedSVD.",
    )


def units_of(selections: list[Selection], settings: PairSettings) -> np.ndarray:
    if not settings.pairs.rescale:
        return np.ones(selections[0].preview.shape[1])
    return choose_units([(own.preview, own.preview_codes) for own in selections], settings.generator())


def choose_frame(
    rows: np.ndarray, selections: list[Selection], sources: list[np.ndarray], settings: PairSettings
) -> tuple[Frame, PairSettings]:
    """A frame that holds `rows` and the sources, and the settings with the rank of the subspace, if any."""
    units, is_sample = units_of(selections, settings), not all(own.is_whole for own in selections)
    reach = reach_of(rows, sources, whole_space=is_sample)
    rank = _subspace_rank(sum(int(own.preview_codes.max()) + 1 for own in selections), reach, settings)
    if rank is not None and (is_sample or not has_narrow_span(rows, sources)):
        frame = column_frame(rows, units, sources, is_sample=is_sample)
    else:
        frame = make_frame(rows, units, sources, whole_space=is_sample)
    return frame, replace(settings, pairs=replace(settings.pairs, rank=rank))


def _subspace_rank(n_classes: int, reach: int, settings: PairSettings) -> int | None:
    limit = settings.max_directions
    if not isinstance(limit, str):
        return limit if limit is not None and limit < reach else None
    rank = int(np.clip(n_classes, tuning.FEWEST_DIRECTIONS, tuning.MOST_DIRECTIONS))
    rank = max(rank, settings.n_components or 0)
    return rank if 2 * rank < reach else None


def rows_in_frame(X: Rows, selection: Selection, frame: Frame, n_threads: int) -> Rows:
    """All the selected rows: the preview, unless it is only a sample of them."""
    if selection.is_whole:
        return frame.rows(selection.preview, None, n_threads)
    return frame.rows(X, None if len(selection.rows) == X.shape[0] else selection.rows, n_threads)


def task_of(X: Rows, codes: np.ndarray, options: PairOptions) -> Task | WideTask:
    return make_task(X, codes, options) if options.rank is None else make_wide_task(X, codes, options)


def with_pairs(task: Task | WideTask, preview: np.ndarray, options: PairOptions) -> Task | WideTask:
    """The task of a whole preview with other pairs, in the same units."""
    return replace(task_of(preview, task.codes, replace(options, rescale=False)), scale=task.scale)


def task_in_frame(
    X: Rows, selection: Selection, frame: Frame, settings: PairSettings
) -> tuple[Task | WideTask, np.ndarray]:
    """The task, and the preview in its units. A wide task holds only the preview."""
    n_threads = settings.pairs.n_threads
    preview = frame.rows(selection.preview, None, n_threads)
    if selection.is_whole or settings.pairs.rank is not None:
        task = task_of(preview, selection.preview_codes, settings.pairs)
    else:
        task = make_task(rows_in_frame(X, selection, frame, n_threads), selection.codes, settings.pairs)
    if selection.is_whole and isinstance(task, Task):
        return task, task.X
    preview /= task.scale
    return task, preview
