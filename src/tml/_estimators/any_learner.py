"""One way to fit and apply a learner, be it ours, any scikit-learn transformer, a Pipeline or None."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from tml._estimators.base import Embedder
from tml._estimators.pair_verification import PairVerifier
from tml._estimators.routing import fit_arguments, in_domain, requests, steps_of, thawed
from tml._estimators.row_map import RowMap
from tml._inputs.abilities import abilities_of
from tml._inputs.containers import is_frame, take_rows
from tml._inputs.supervision import Supervision, read_supervision
from tml._numerics.blocks import Rows, block_slices, read_rows, sparse_rows
from tml._numerics.dask_tasks import is_dask
from tml._numerics.strangers import LEAST_CONFIDENCE

_SPARSE_ROW_COST = 1024  # In dense values, to size a block by.


@dataclass(frozen=True)
class Data:
    """The arguments of `fit`, checked."""

    table: Any  # A data frame stays one, since a transformer may choose its columns by name.
    X: Rows
    y: np.ndarray
    domain: np.ndarray | None
    plain: Rows  # X as plain distance sees it, which may be without its empty columns.
    # Adapters, each with what it made of X. Many move rows only in `fit_transform`.
    adapted: list[tuple[Any, np.ndarray]] = field(default_factory=list)

    def embedder(self, learner: Any) -> Callable[[np.ndarray], np.ndarray]:
        """Maps the listed rows of X."""
        for adapter, points in self.adapted:
            if adapter is learner:
                return points.__getitem__
        return partial(embed_rows, learner, self.table, self.plain if learner is None else self.X)


class InDomains(NamedTuple):
    """An adapter, and the domain of each row that it is about to map."""

    adapter: Any
    domain: np.ndarray


def main_step(learner: Any) -> Any:
    """The step that says how the labels are read: the last of ours, or else the last."""
    steps = steps_of(learner)
    return next((step for step in reversed(steps) if isinstance(step, Embedder)), steps[-1])


def is_ours(learner: Any) -> bool:
    """Not so a FrozenEstimator, whose results belong to other rows."""
    return isinstance(main_step(learner), Embedder)


def is_adapter(learner: Any) -> bool:
    """Whether a foreign step, such as skada's, maps each row by its domain."""
    foreign = [step for step in steps_of(thawed(learner)) if not isinstance(step, Embedder | None)]
    return any(requests(step, "transform") for step in foreign)


def fresh_learner(learner: Any, unlabeled: Any) -> Any:
    """A clone that shares the caller's marker of unlabelled rows."""
    if learner is None:
        return None
    learner = clone(learner)
    for step in own_steps(learner):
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


def own_steps(learner: Any) -> list[Embedder]:
    return [step for step in steps_of(learner) if isinstance(step, Embedder)]


def fit_learner(learner: Any, data: Data, unlabeled: Any) -> Supervision:
    """Fit the learner, and return the labels as it has read them."""
    X, y, domain, n_rows = data.table, data.y, data.domain, len(data.y)
    if is_ours(learner):
        if is_adapter(learner):
            _fit_adapter(learner, data, y, domain)
        else:
            learner.fit(X, y, **fit_arguments(learner, domain))
        step = main_step(learner)
        # A step that comes out of a Pipeline's cache has lost its labels.
        return vars(step).get("_supervision") or step._read_labels(y, domain, n_rows)
    adapts = is_adapter(learner)
    labels = read_supervision(y, domain, n_rows, unlabeled, "pooled", expects_unlabelled=adapts)
    rows = labels.labelled_rows
    if adapts:
        _fit_adapter(
            learner, data, labels.codes, np.where(labels.codes < 0, -1, 1) if domain is None else domain
        )
        return labels
    labels.warn_of_dropped_rows()
    if learner is not None and not needs_labels(learner):
        learner.fit(X, None, **fit_arguments(learner, domain))
    elif learner is not None and len(rows):
        labelled = X if len(rows) == n_rows else take_rows(X, rows)
        arguments = fit_arguments(learner, None if domain is None else domain[rows])
        learner.fit(labelled, labels.codes[rows], **arguments)
    return labels


def _fit_adapter(adapter: Any, data: Data, y: np.ndarray, domain: np.ndarray | None) -> None:
    X = data.table if is_frame(data.table) else read_rows(data.X)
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
    data.adapted.append((adapter, _as_points(points, adapter, len(y))))


def for_queries(learner: Any, X: Rows, domain: np.ndarray | None) -> Any:
    """What `embed_rows` needs of a fitted learner to map these rows, here or on a cluster."""
    if domain is not None and is_adapter(learner):
        return InDomains(learner, domain)
    return own._snapshot() if is_dask(X) and isinstance(own := thawed(learner), Embedder) else learner


def with_guesses(learner: Any, labels: Supervision) -> np.ndarray:
    """`labels.codes`, and the learner's guesses for the target rows of which it is confident."""
    final = main_step(learner)
    if not (is_ours(learner) and abilities_of(final).transduces):
        return labels.codes
    guessed = labels.in_target & (final.confidence_ >= LEAST_CONFIDENCE)
    return np.where(guessed, np.searchsorted(labels.classes, final.transduction_), labels.codes)


def split_by_task(learner: Any, domain: np.ndarray | None, n_rows: int) -> list[tuple[Any, np.ndarray]]:
    """Each task's learner and the positions of its rows. Most learners have one task for all rows."""
    final = main_step(learner)
    if not abilities_of(final).per_task:
        return [(learner, np.arange(n_rows))]
    if final is not learner:
        raise ValueError(f"Put MetricKNN({type(final).__name__}()) at the end of the Pipeline instead.")
    tasks = final.tasks_
    if domain is None:
        if len(tasks) > 1:
            raise ValueError(f"Pass sample_domain to say each row's task, one of {tasks.tolist()}.")
        domain = np.full(n_rows, tasks[0])
    if len(unknown := np.setdiff1d(domain, tasks)):
        raise ValueError(f"sample_domain names task {unknown[0]}, but fit saw only {tasks.tolist()}.")
    return [(final.for_task(task), np.flatnonzero(domain == task)) for task in tasks]


def embed_rows(learner: Any, X: Any, checked: Rows, rows: np.ndarray) -> np.ndarray:
    """The listed rows in the fitted learner's space, as float64. `checked` is X after `check_features`."""
    if learner is None:
        return read_rows(checked, rows)
    if isinstance(learner, RowMap):
        return learner.apply(checked, rows, np.float64)
    if isinstance(own := thawed(learner), Embedder):
        return own._embed_rows(checked, rows, np.float64)
    learner, domain = learner if isinstance(learner, InDomains) else (learner, None)
    parts, stays_sparse = [], sp.issparse(checked) and all(map(_takes_sparse_rows, steps_of(thawed(learner))))
    for where in block_slices(len(rows), _SPARSE_ROW_COST if stays_sparse else checked.shape[1]):
        if is_frame(X):  # A transformer may choose its columns by name.
            block = take_rows(X, rows[where])
        else:
            block = (sparse_rows if stays_sparse else read_rows)(checked, rows[where])
        transform = in_domain(learner, "transform", None if domain is None else domain[rows[where]])
        parts.append(_as_points(transform(block), learner, block.shape[0]))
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


def needs_labels(learner: Any) -> bool:
    return any(map(_step_needs_labels, steps_of(learner)))


def _step_needs_labels(step: Any) -> bool:
    if step is None or isinstance(step, FrozenEstimator):
        return False
    y = inspect.signature(step.fit).parameters.get("y")
    if y is not None and y.default is y.empty:
        return True
    return hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required
