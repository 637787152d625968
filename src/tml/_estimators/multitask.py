"""Multi-task metric learning."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tml._estimators.base import Embedder, components_of, fit_context
from tml._estimators.checks import check_features, check_n_components
from tml._estimators.labels import (
    check_domain,
    check_labels,
    check_query_domain,
    require_pairs,
    warn_of_dropped_rows,
)
from tml._estimators.pair_learner import PairLearner, correlations
from tml._estimators.rdml import RDML
from tml._numerics.memory import require_memory
from tml._solvers.multitask import learn_tasks


class MultiTaskMetric(PairLearner, Embedder):
    """One metric for each of several small tasks, learned together (Zhang and Yeung 2012, problem 3).

    The tasks are the values of `sample_domain`, whatever their sign. They may differ in size and in classes.

    Parameters
    ----------
    transfer_weight : float, "auto" or "bayes", default="auto"
        The weight λ2 that ties the tasks together. "auto" follows how far they help on held-out rows.
    blend : bool or "auto", default="auto"
        Average each task's optimum with one metric fitted to all tasks and the identity, in shares chosen on
        held-out rows. "auto" does so unless `scale=None`.
    ridge, margin, pairs, n_pair_neighbors, scale, max_samples, prior_shape, prior_rate
        As in `RDML`. `scale="auto"` rescales each task on its own.
    n_components, unlabeled, tol, max_iter, dtype, n_threads, random_state, verbose
        As in `RDML`.

    Attributes
    ----------
    tasks_ : ndarray of shape (n_tasks,)
        The values of `sample_domain`, rising; `[0]` without it.
    metrics_ : ndarray of shape (n_tasks, n_features, n_features)
        Each task's metric, in the units of X.
    task_components_ : ndarray of shape (n_tasks, n_components, n_features)
        Each task's linear map.
    task_covariance_, task_correlation_ : ndarray of shape (n_tasks, n_tasks)
        Ω and its correlations.
    ridge_, transfer_weight_, objective_, duality_gap_, n_iter_, history_
        As in `TML`.
    """

    __metadata_request__transform = {"sample_domain": True}  # noqa: RUF012

    def __init__(
        self,
        *,
        ridge: float | str = "auto",
        transfer_weight: float | str = "auto",
        blend: bool | str = "auto",
        margin: float = 0.5,
        pairs: str = "auto",
        n_pair_neighbors: int | str = "auto",
        scale: str | None = "auto",
        max_samples: int | str | None = "auto",
        prior_shape: float = 1.0,
        prior_rate: float = 1.0,
        n_components: int | None = None,
        unlabeled: Any = "auto",
        tol: float = 1e-2,
        max_iter: int = 5000,
        dtype: Any = "float64",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.ridge = ridge
        self.transfer_weight = transfer_weight
        self.blend = blend
        self.margin = margin
        self.pairs = pairs
        self.n_pair_neighbors = n_pair_neighbors
        self.scale = scale
        self.max_samples = max_samples
        self.prior_shape = prior_shape
        self.prior_rate = prior_rate
        self.n_components = n_components
        self.unlabeled = unlabeled
        self.tol = tol
        self.max_iter = max_iter
        self.dtype = dtype
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    @fit_context
    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Learn a metric for each value of `sample_domain`. Without it, all rows are one task."""
        X = check_features(self, X, reset=True)
        n_rows, n_features = X.shape
        check_n_components(self.n_components, n_features)
        labels = check_labels(y, n_rows, self.unlabeled)
        domain = np.zeros(n_rows, np.int64) if sample_domain is None else check_domain(sample_domain, n_rows)
        self.tasks_ = np.unique(domain)
        for task in self.tasks_:
            require_pairs(labels.codes[domain == task], "y" if sample_domain is None else f"task {task}")
        warn_of_dropped_rows(labels, sample_domain)
        rows = [np.flatnonzero((domain == task) & (labels.codes >= 0)) for task in self.tasks_]
        with self._settings(transfer_weight=self.transfer_weight, blend=self._blends(self.blend)) as settings:
            factors, optimum = learn_tasks(X, rows, labels.codes, settings)
        rank = max(factor.shape[1] for factor in factors)
        padded = [np.pad(factor, ((0, 0), (0, rank - factor.shape[1]))) for factor in factors]
        self.task_components_ = np.array([components_of(factor, self.n_components) for factor in padded])
        self.task_covariance_ = optimum.covariance
        self.task_correlation_ = correlations(optimum.covariance)
        self.transfer_weight_ = optimum.weights.transfer
        self._store_optimum(optimum)
        return self

    @property
    def metrics_(self) -> np.ndarray:
        """Each task's metric, built when it is read."""
        check_is_fitted(self)
        n_tasks, _, width = self.task_components_.shape
        cure = "Use task_components_ or for_task instead."
        require_memory(2 * n_tasks * width**2, f"Holding {n_tasks} dense metrics on {width:,} features", cure)
        return np.array([components.T @ components for components in self.task_components_])

    def for_task(self, task: int) -> RDML:
        """One task's metric as a fitted learner, to transform with or to use as a source."""
        check_is_fitted(self)
        if task not in self.tasks_.tolist():
            raise ValueError(f"There is no task {task!r}; fit saw {self.tasks_.tolist()}.")
        learner = RDML(**{name: getattr(self, name) for name in RDML().get_params()})
        learner.components_ = self.task_components_[self.tasks_.tolist().index(task)].copy()
        for name in ("n_features_in_", "feature_names_in_", "ridge_", "n_iter_"):
            if hasattr(self, name):
                setattr(learner, name, getattr(self, name))
        return learner

    def transform(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Map each row by the metric of its own task. Distances mean something only within a task.

        `sample_domain` gives each row's task, or one task for all rows.
        """
        check_is_fitted(self)
        X = check_features(self, X, reset=False)
        if sample_domain is None:
            if len(self.tasks_) > 1:
                raise ValueError(f"Pass sample_domain to say each row's task, one of {self.tasks_.tolist()}.")
            return self.for_task(self.tasks_[0])._embed_rows(X)
        domain = check_query_domain(sample_domain, X.shape[0])
        learners = {task: self.for_task(task) for task in np.unique(domain).tolist()}
        embedded = np.empty(
            (X.shape[0], self._n_features_out), np.float32 if X.dtype == np.float32 else float
        )
        for task, learner in learners.items():
            rows = np.flatnonzero(domain == task)
            embedded[rows] = learner._embed_rows(X, rows)
        return embedded

    def fit_transform(self, X: Any, y: Any = None, sample_domain: Any = None) -> np.ndarray:
        """Fit, then map each row by the metric of its own task."""
        return self.fit(X, y, sample_domain).transform(X, sample_domain)

    @property
    def _n_features_out(self) -> int:
        return self.task_components_.shape[1]
