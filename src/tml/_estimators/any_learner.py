"""One way to fit and apply a learner, be it ours, any scikit-learn transformer, a Pipeline or None."""

import inspect
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from tml._estimators.base import Embedder
from tml._inputs.abilities import abilities_of
from tml._inputs.features import take_rows
from tml._inputs.supervision import Supervision, read_supervision
from tml._numerics.blocks import Rows, block_slices, read_rows
from tml._numerics.strangers import LEAST_CONFIDENCE


def last_step(learner: Any) -> Any:
    return learner[-1] if isinstance(learner, Pipeline) else learner


def is_ours(learner: Any) -> bool:
    """Not so a FrozenEstimator, whose results belong to other rows."""
    return isinstance(last_step(learner), Embedder)


def fresh_learner(learner: Any, unlabeled: Any) -> Any:
    """A clone that shares the caller's marker of unlabelled rows."""
    if learner is None:
        return None
    if is_ours(learner) and abilities_of(last_step(learner)).from_pairs:
        raise ValueError(
            f"{type(last_step(learner)).__name__} learns from pairs, not from labelled rows. Fit it first, "
            "and pass sklearn.frozen.FrozenEstimator(learner)."
        )
    learner = clone(learner)
    own = getattr(last_step(learner), "unlabeled", "auto")
    if is_ours(learner) and unlabeled != "auto":
        if own not in ("auto", unlabeled):
            raise ValueError(f"unlabeled={unlabeled!r} disagrees with the learner's unlabeled={own!r}.")
        last_step(learner).unlabeled = unlabeled
    return learner


def fit_learner(learner: Any, X: Any, y: Any, sample_domain: Any, unlabeled: Any) -> Supervision:
    """Fit the learner, and return the labels as it has read them."""
    n_rows = X.shape[0]
    if is_ours(learner):
        learner.fit(X, y, **_domain_argument(learner, sample_domain))
        return last_step(learner)._supervision
    labels = read_supervision(y, sample_domain, n_rows, unlabeled, "pooled")
    labels.warn_of_dropped_rows()
    rows = labels.labelled_rows
    if learner is not None and len(rows):
        if not needs_labels(learner):
            learner.fit(X, None, **_domain_argument(learner, sample_domain))
        else:
            domain = None if sample_domain is None else sample_domain[rows]
            labelled = X if len(rows) == n_rows else take_rows(X, rows)
            learner.fit(labelled, labels.codes[rows], **_domain_argument(learner, domain))
    return labels


def with_guesses(learner: Any, labels: Supervision) -> np.ndarray:
    """`labels.codes`, and the learner's guesses for the target rows of which it is confident."""
    final = last_step(learner)
    if not (is_ours(learner) and abilities_of(final).transduces):
        return labels.codes
    guessed = labels.in_target & (final.confidence_ >= LEAST_CONFIDENCE)
    return np.where(guessed, np.searchsorted(labels.classes, final.transduction_), labels.codes)


def split_by_task(learner: Any, domain: np.ndarray | None, n_rows: int) -> list[tuple[Any, np.ndarray]]:
    """Each task's learner and the positions of its rows. Most learners have one task for all rows."""
    final = last_step(learner)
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
    if isinstance(inner := learner.estimator if isinstance(learner, FrozenEstimator) else learner, Embedder):
        return inner._embed_rows(checked, rows, np.float64)
    parts = []
    for where in block_slices(len(rows), checked.shape[1]):
        # A transformer may choose its columns by name.
        block = take_rows(X, rows[where]) if hasattr(X, "columns") else read_rows(checked, rows[where])
        part = learner.transform(block)
        parts.append(np.asarray(part.toarray() if sp.issparse(part) else part, dtype=np.float64))
        if parts[-1].ndim != 2 or not np.isfinite(parts[-1]).all():
            raise ValueError(f"{type(learner).__name__}.transform must give a 2-D array of finite numbers.")
    return np.concatenate(parts)


def _domain_argument(learner: Any, sample_domain: Any) -> dict[str, Any]:
    if sample_domain is None or not has_fit_parameter(last_step(learner), "sample_domain"):
        return {}
    if isinstance(learner, Pipeline) and not get_config()["enable_metadata_routing"]:
        return {f"{learner.steps[-1][0]}__sample_domain": sample_domain}
    return {"sample_domain": sample_domain}


def needs_labels(learner: Any) -> bool:
    if isinstance(learner, Pipeline):
        return any(needs_labels(step) for _, step in learner.steps if hasattr(step, "fit"))
    y = inspect.signature(learner.fit).parameters.get("y")
    if y is not None and y.default is y.empty:
        return True
    return hasattr(learner, "__sklearn_tags__") and get_tags(learner).target_tags.required
