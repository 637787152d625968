"""From the user's rows to tasks in the solver's frame."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tml._core.maps import Metric
from tml._numerics.cleaning.rows import distinct_rows
from tml._numerics.cleaning.units import choose_units, rough_units
from tml._numerics.labels.validation import renumber, sample_by_class, why_no_pairs
from tml._numerics.linalg.frame import Frame
from tml._numerics.linalg.statistics import order_by_value
from tml._numerics.runtime.memory import Rows, read_rows, require_memory
from tml._pairs import tuning
from tml._pairs.loss.task import PairOptions, Task, listed_task, make_task, task_of
from tml._pairs.settings import PairSettings
from tml._pairs.space.frames import choose_basis, column_frame, has_narrow_span, make_frame, reach_of

# An all-pairs fit on more rows than this reads only so many to choose its frame and weights.
_MOST_PREVIEWED_ROWS = 2000
_ROUGH_TOL = 1e-3  # Passes in float32 reach this gap, and a subspace was found in float32 to begin with.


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


def choose_frame(
    rows: np.ndarray, selections: list[Selection], sources: list[np.ndarray], settings: PairSettings
) -> tuple[Frame, PairOptions]:
    """A frame that holds `rows` and the sources, and the options with the rank of the subspace, if any."""
    units, is_sample = np.ones(rows.shape[1]), not all(own.is_whole for own in selections)
    if settings.pairs.rescale:
        units = choose_units([(own.preview, own.preview_codes) for own in selections], settings.generator())
    elif settings.mean_distance is not None:
        variance = np.mean([(own.preview - own.preview[0]).var(axis=0).sum() for own in selections])
        units *= np.sqrt(2 * variance / settings.mean_distance) or 1.0
    reach = reach_of(rows, sources, whole_space=is_sample)
    rank = _subspace_rank(sum(int(own.preview_codes.max()) + 1 for own in selections), reach, settings)
    if rank is not None and (is_sample or not has_narrow_span(rows, sources)):
        frame = column_frame(rows, units, sources, is_sample=is_sample)
    else:
        frame = make_frame(rows, units, sources, whole_space=is_sample)
    return frame, replace(settings.pairs, rank=rank)


def _subspace_rank(n_classes: int, reach: int, settings: PairSettings) -> int | None:
    limit = settings.max_directions
    if not isinstance(limit, str):
        return limit if limit is not None and limit < reach else None
    rank = int(np.clip(n_classes, tuning.FEWEST_DIRECTIONS, tuning.MOST_DIRECTIONS))
    rank = max(rank, settings.n_components or 0)
    return rank if 2 * rank < reach else None


@dataclass(frozen=True)
class FramedTask:
    """A selection as a task. Rows and factors are in the coordinates of `frame`, divided by `task.scale`."""

    selection: Selection
    frame: Frame
    options: PairOptions
    task: Any  # A `Task` or, if the options have a rank, a `WideTask` of only the preview.
    preview: np.ndarray

    @property
    def codes(self) -> np.ndarray:
        return self.selection.preview_codes

    def with_pairs(self, pairs: str) -> "FramedTask":
        """The same rows, in the same units, under this kind of pairs."""
        if pairs == self.options.pairs:
            return self
        options = replace(self.options, pairs=pairs)
        task = task_of(self.preview, self.task.codes, replace(options, rescale=False))
        return replace(self, options=options, task=replace(task, scale=self.task.scale))

    def metric(self, factor: np.ndarray) -> Metric:
        """F Fᵀ in the units of the user's X."""
        return Metric(self.frame.factor_out(factor) / self.task.scale)


def frame_task(X: Rows, selection: Selection, frame: Frame, options: PairOptions) -> FramedTask:
    preview = frame.rows(selection.preview, None, options.n_threads)
    if selection.is_whole or options.rank is not None:
        task = task_of(preview, selection.preview_codes, options)
    else:
        task = make_task(_rows_in_frame(X, selection, frame, options.n_threads), selection.codes, options)
    if selection.is_whole and isinstance(task, Task):
        return FramedTask(selection, frame, options, task, task.X)
    preview /= task.scale
    return FramedTask(selection, frame, options, task, preview)


def tasks_to_solve(
    X: Rows, framed: list[FramedTask], rough: list[np.ndarray], sources: list[np.ndarray], tol: float
) -> tuple[Frame, list[Task]]:
    """A subspace of the frame, and the exact tasks in it. It is the whole frame unless the rows are wide.

    `rough` holds a rough factor for each task. Neighbours stay those of the whole space.
    """
    options, width = replace(framed[0].options, rescale=False), framed[0].frame.width
    if options.rank is None:
        return Frame.of_directions(width), [own.task for own in framed]
    basis, tasks = choose_basis([own.task for own in framed], rough, sources, options.rank), []
    if tol >= _ROUGH_TOL:
        options = replace(options, dtype=np.float32)
    for own in framed:
        wide, selection = own.task, own.selection
        rows = _rows_in_frame(X, selection, own.frame.within(basis), options.n_threads) / wide.scale
        if options.pairs in ("neighbors", "random") and selection.is_whole:
            tasks.append(listed_task(rows, wide.codes, wide.pair_set, options))
        else:
            tasks.append(make_task(rows, wide.codes if selection.is_whole else selection.codes, options))
    return Frame.of_directions(width, basis), tasks


def _rows_in_frame(X: Rows, selection: Selection, frame: Frame, n_threads: int) -> Rows:
    """All the selected rows: the preview, unless it is only a sample of them."""
    if selection.is_whole:
        return frame.rows(selection.preview, None, n_threads)
    return frame.rows(X, None if len(selection.rows) == X.shape[0] else selection.rows, n_threads)


def frame_target(
    X: Rows, selection: Selection, sources: list[np.ndarray], settings: PairSettings, graph: Any
) -> FramedTask:
    """The task in a frame that holds its rows, the sources and any rows that the graph joins."""
    spanned = selection.preview if graph is None else np.vstack([selection.preview, X])
    return frame_task(X, selection, *choose_frame(spanned, [selection], sources, settings))
