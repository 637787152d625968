"""One way to fit and apply a learner: ours, a subclass, any transformer, a Pipeline, an adapter or None."""

import copy
import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from tml._base.learner import Embedder, RowLearner
from tml._base.pair_verifier import PairVerifier
from tml._base.routing import fit_arguments, in_domain, requests, steps_of, thawed
from tml._core.fit import Data, Fit
from tml._core.maps import Map
from tml._inputs.features import check_features, take_rows
from tml._inputs.labels import read_supervision
from tml._inputs.sources import has_tasks
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, sparse_rows
from tml._numerics.runtime.messages import muted

_SPARSE_ROW_COST = 1024  # In dense values, to size a block by.


def fit_any(learner: Any, data: Data, unlabeled: Any, *, keep_folds: bool = False) -> Fit:
    """Fit the learner in place. `keep_folds` asks for the folds of a pair learner's cross-validation."""
    if own_step(learner) is None:
        return _fit_foreign(learner, data, unlabeled)
    adapts = is_adapter(learner)
    if not adapts and _ends_in_our_fit(learner):
        if not isinstance(learner, Pipeline):
            return learner._fit(data.table, data.y, data.domain, keep_folds)
        if keep_folds:
            fit = _fit_for_folds(learner, data.table, data)
            fit = fit.with_fold_maps(lambda last: _Transformer(learner, data.frame, last=last))
            return replace(fit, maps=maps_of(learner, data), tasks=tasks_of(learner))
    # Other code calls our `fit` here, so the results are read from the public attributes.
    if adapts:
        maps = [_fit_adapter(learner, data, data.y, data.domain)]
    else:
        learner.fit(data.table, data.y, **fit_arguments(learner, data.domain))
        maps = maps_of(learner, data)
    labels = (step := own_step(learner))._read_labels(data.y, data.domain, len(data.y))
    guesses = labels.classes.searchsorted(step.transduction_) if hasattr(step, "transduction_") else None
    return Fit(labels, maps, tasks_of(learner), guesses, getattr(step, "confidence_", None))


def refit_on_codes(learner: Any, data: Data, codes: np.ndarray) -> Fit | None:
    """The fit of a clone to these classes, where -1 is unlabelled; None if too few labels are left for it."""
    twin = clone(learner)
    for step in _own_steps(twin):
        step.unlabeled = -1
    try:
        with muted():  # The whole fit has given the warnings that matter.
            return fit_any(twin, replace(data, y=codes), -1)
    except ValueError:
        return None


def fresh_learner(learner: Any, unlabeled: Any) -> Any:
    """A clone that shares the caller's marker of unlabelled rows."""
    learner = None if learner is None else clone(learner)
    for step in _own_steps(learner):
        if isinstance(step, PairVerifier) and step._takes_pairs():
            raise ValueError(
                f"{type(step).__name__} learns from pairs, not from labelled rows. Fit it first, "
                "and pass sklearn.frozen.FrozenEstimator(learner)."
            )
        if unlabeled != "auto":
            if step.unlabeled not in ("auto", unlabeled):
                raise ValueError(
                    f"unlabeled={unlabeled!r} disagrees with the learner's unlabeled={step.unlabeled!r}."
                )
            step.unlabeled = unlabeled
    return learner


def maps_of(learner: Any, data: Data) -> list[Any]:
    """The fitted learner's map of each task, for the rows of `data`."""
    if learner is None:
        return [None]
    if isinstance(own := thawed(learner), Embedder):
        return own._maps
    by_domain = data.domain is not None and is_adapter(learner)
    return [_Transformer(learner, data.frame, data.domain if by_domain else None)]


def tasks_of(learner: Any) -> np.ndarray | None:
    """The fitted learner's tasks, if it has a metric for each."""
    if has_tasks(step := main_step(learner)) and step is not learner:
        raise ValueError(f"Put MetricKNN({type(step).__name__}()) at the end of the Pipeline instead.")
    return step.tasks_ if has_tasks(step) else None


def own_step(learner: Any) -> Any:
    """The last step that is ours, or None. A frozen one is not, since its results belong to other rows."""
    return next(reversed(_own_steps(learner)), None)


def main_step(learner: Any) -> Any:
    """The step that says how the labels are read: the last of ours, or else the last."""
    return own_step(learner) or steps_of(learner)[-1]


def expects_unlabelled(learner: Any) -> bool:
    return getattr(main_step(learner), "_expects_unlabelled", False)


def is_adapter(learner: Any) -> bool:
    """Whether a foreign step, such as skada's, maps each row by its domain."""
    foreign = [step for step in steps_of(thawed(learner)) if not isinstance(step, Embedder | None)]
    return any(requests(step, "transform") for step in foreign)


def needs_labels(learner: Any) -> bool:
    for step in steps_of(learner):
        if not isinstance(step, FrozenEstimator | None):
            y = inspect.signature(step.fit).parameters.get("y")
            if y is not None and y.default is y.empty:
                return True
            if hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required:
                return True
    return False


def _own_steps(learner: Any) -> list[Any]:
    return [step for step in steps_of(learner) if isinstance(step, Embedder)]


def _last_place(pipeline: Pipeline) -> int:
    return max((place for place, (_, step) in enumerate(pipeline.steps) if hasattr(step, "fit")), default=0)


def _ends_in_our_fit(learner: Any) -> bool:
    """Not so a subclass with a `fit` of its own, which must be called."""
    if type(learner) is Pipeline:
        return _ends_in_our_fit(learner.steps[_last_place(learner)][1])
    return getattr(type(learner), "fit", None) is RowLearner.fit


def _fit_for_folds(learner: Any, X: Any, data: Data) -> Fit:
    """`Pipeline.fit` would discard what its last step computes, so that step is fitted apart."""
    if not isinstance(learner, Pipeline):
        return learner._fit(X, data.y, data.domain, keep_folds=True)
    head, place = copy.copy(learner), _last_place(learner)
    name, last = learner.steps[place]
    head.steps = [*learner.steps[:place], (name, "passthrough")]
    X = head.fit_transform(X, data.y, **fit_arguments(head, data.domain))
    learner.steps = [*head.steps[:place], *learner.steps[place:]]  # A Pipeline with a cache fits clones.
    return _fit_for_folds(last, X, data)


def _fit_foreign(learner: Any, data: Data, unlabeled: Any) -> Fit:
    X, domain, adapts = data.table, data.domain, is_adapter(learner)
    labels = read_supervision(data.y, domain, len(data.y), unlabeled, "pooled", expects_unlabelled=adapts)
    if adapts:
        domain = np.where(labels.codes < 0, -1, 1) if domain is None else domain
        return Fit(labels, [_fit_adapter(learner, data, labels.codes, domain)])
    labels.warn_of_dropped_rows()
    if learner is not None and not needs_labels(learner):
        learner.fit(X, None, **fit_arguments(learner, domain))
    elif learner is not None and len(rows := labels.labelled_rows):
        arguments = fit_arguments(learner, None if domain is None else domain[rows])
        learner.fit(X if len(rows) == len(data.y) else take_rows(X, rows), labels.codes[rows], **arguments)
    return Fit(labels, maps_of(learner, data), tasks_of(learner))


def _fit_adapter(adapter: Any, data: Data, y: np.ndarray, domain: np.ndarray | None) -> Map:
    X = read_rows(data.X) if data.frame is None else data.frame
    y, arguments = y.copy(), fit_arguments(adapter, domain)  # skada writes its mask into y.
    if isinstance(adapter, FrozenEstimator) or not hasattr(adapter, "fit_transform"):
        adapter.fit(X, y, **arguments)
        points = in_domain(adapter, "transform", domain)(X)
    else:
        points = adapter.fit_transform(X, y, **arguments)
    if hasattr(points, "merge_out"):  # skada's pipelines wrap their rows, with any weights.
        rows, _, weights = points.merge_out(None)
        points = (rows, weights) if weights else rows
    if isinstance(points, tuple):
        raise ValueError(
            f"{type(adapter).__name__} gives weights or labels besides rows, which a search cannot use. "
            "Choose an adapter that only moves rows."
        )
    return _AdaptedRows(_as_points(points, adapter, len(y)))


@dataclass(frozen=True)
class _AdaptedRows(Map):
    """What an adapter made of the rows of its fit. Many adapters move rows only in `fit_transform`."""

    points: np.ndarray

    def transform(self, X: Rows, rows: Any = None, dtype: Any = np.float64) -> np.ndarray:
        return self.points[rows]


@dataclass(frozen=True)
class _Transformer(Map):
    """A foreign transformer or a Pipeline, for one table, whose `frame` and `domain` are as in `Data`."""

    learner: Any
    frame: Any
    domain: np.ndarray | None = None
    last: Map | None = None  # A fold's map, to use in place of the Pipeline's last step.

    def transform(self, X: Rows, rows: Any = None, dtype: Any = np.float64) -> np.ndarray:
        steps, parts = steps_of(thawed(self.learner)), []
        stays_sparse = sp.issparse(X) and all(map(_takes_sparse_rows, steps))
        read = sparse_rows if stays_sparse else read_rows
        for where in block_slices(len(rows), _SPARSE_ROW_COST if stays_sparse else X.shape[1]):
            part = rows[where]
            block = read(X, part) if self.frame is None else take_rows(self.frame, part)
            if self.last is None:
                domain = None if self.domain is None else self.domain[part]
                block = in_domain(self.learner, "transform", domain)(block)
            else:
                for step in steps[:-1]:
                    block = step.transform(block)
                block = self.last.transform(check_features(None, block, reset=False))
            parts.append(_as_points(block, self.learner, len(part)))
        return np.concatenate(parts)


def _takes_sparse_rows(step: Any) -> bool:
    """A FunctionTransformer says that it does, whatever its function."""
    has_tags = hasattr(step, "__sklearn_tags__") and not isinstance(step, FunctionTransformer)
    return has_tags and get_tags(step).input_tags.sparse


def _as_points(output: Any, learner: Any, n_rows: int) -> np.ndarray:
    points = np.asarray(output.toarray() if sp.issparse(output) else output, np.float64, order="C")
    if points.ndim != 2 or len(points) != n_rows or not np.isfinite(points).all():
        raise ValueError(
            f"{type(learner).__name__}.transform must give a 2-D array of finite numbers, one row for each."
        )
    return points
