"""Multi-task metric learning."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tml._base.learner import StoredWideMap, map_view, over_all_columns, stored_form
from tml._base.model import reads_one_state
from tml._base.pair_learner import CoupledLearner
from tml._core.fit import Fit, Supervision, rows_by_task
from tml._core.maps import LinearMap
from tml._estimators.rdml import RDML
from tml._inputs.features import check_features
from tml._inputs.labels import check_query_domain, require_pairs
from tml._numerics.runtime.memory import Rows, float_dtype, require_memory
from tml._pairs.multitask import learn_tasks


class MultiTaskMetric(CoupledLearner):
    """One metric for each of several small tasks, learned together (Zhang and Yeung 2012, problem 3).

    The tasks are the values of `sample_domain`, whatever their sign. They may differ in size and in classes.
    Without `sample_domain`, all rows are one task.

    Parameters
    ----------
    transfer_weight : float, "auto" or "bayes", default="auto"
        The weight λ2 that ties the tasks together. "auto" follows how far they help on held-out rows.
    blend : bool or "auto", default="auto"
        Average each task's optimum with one metric fitted to all tasks and the identity, in shares chosen on
        held-out rows. "auto" does so under `scale="auto"`.
    solver, prior_count, learning_rate, n_steps
        As in `TML`. Online, each task starts from the others in turn.
    ridge, margin, pairs, n_pair_neighbors, scale, max_samples, max_directions, prior_shape, prior_rate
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

    See Also
    --------
    TML : For one target, with sources that stay fixed.

    References
    ----------
    Y. Zhang and D.-Y. Yeung, "Transfer metric learning with semi-supervised extension", ACM Transactions on
    Intelligent Systems and Technology 3(3), 2012.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from tml import MetricKNN, MultiTaskMetric
    >>> X, y = load_digits(return_X_y=True)
    >>> task = y // 5  # The digits 0 to 4, and 5 to 9.
    >>> knn = MetricKNN(MultiTaskMetric()).fit(X[:100], y[:100], sample_domain=task[:100])
    >>> knn.score(X[100:], y[100:], sample_domain=task[100:])
    0.8...
    >>> knn.learner_.for_task(1).metric_.shape
    (64, 64)
    """

    tasks_: Annotated[np.ndarray, "int[tasks]"]
    task_components_: Annotated[np.ndarray, "float[tasks, *, d]"] = over_all_columns(
        "task_components_", lambda model: model._dense_components()
    )
    _wide_maps: list[StoredWideMap]  # In their place, for wide rows.

    __metadata_request__transform = {"sample_domain": True}  # noqa: RUF012

    def __init__(
        self,
        *,
        ridge: float | str = "auto",
        transfer_weight: float | str = "auto",
        blend: bool | str = "auto",
        solver: str = "batch",
        learning_rate: float | str = "auto",
        n_steps: int | None = None,
        margin: float = 0.5,
        pairs: str = "auto",
        n_pair_neighbors: int | str = "auto",
        scale: str | float | None = "auto",
        max_samples: int | str | None = "auto",
        max_directions: int | str | None = "auto",
        prior_shape: float = 1.0,
        prior_rate: float = 1.0,
        prior_count: str = "printed",
        n_components: int | None = None,
        unlabeled: Any = "auto",
        tol: float = 1e-2,
        max_iter: int = 5000,
        dtype: Any = "float64",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _learn(self, X: Rows, labels: Supervision, keep_folds: bool) -> Fit:
        tasks = labels.labelled_rows_by_domain(sources_only=False)
        for task, rows in tasks.items():
            require_pairs(labels.codes[rows], f"task {task}" if labels.has_domains else "y")
        labels.warn_of_dropped_rows()
        self.tasks_ = np.array(list(tasks))
        usable = self._usable_rows(X, labels, labels.codes >= 0)
        with self._settings(keep_folds, transfer_weight=self.transfer_weight) as settings:
            metrics, optimum, folds = learn_tasks(
                X, [rows[usable[rows]] for rows in tasks.values()], labels.codes, settings
            )
        rank = max(metric.factor.shape[1] for metric in metrics)  # At one rank, all are stored alike.
        metrics = [
            replace(m, factor=np.pad(m.factor, ((0, 0), (0, rank - m.factor.shape[1])))) for m in metrics
        ]
        return replace(self._fit_of(labels, metrics, optimum, folds), tasks=self.tasks_)

    def _store_maps(self, maps: list[Any]) -> None:
        stored = list(map(stored_form, maps))
        if maps[0].is_wide:
            self._wide_maps = stored
        else:
            self.task_components_ = np.array(stored)

    @property
    def _maps(self) -> list[LinearMap]:
        stored = vars(self)["task_components_" if "task_components_" in vars(self) else "_wide_maps"]
        return [map_view(each, self._compaction) for each in stored]

    def _dense_components(self) -> np.ndarray:
        if "task_components_" in vars(self):
            return vars(self)["task_components_"]
        width = self._width
        require_memory(
            2 * len(self.tasks_) * width**2, f"Holding dense maps of {width:,} features", "Use for_task."
        )
        return np.array([linear.matrix().T for linear in self._maps])

    def _absent_fields(self) -> set[str]:
        return {"task_components_" if "_wide_maps" in vars(self) else "_wide_maps"}

    def _check_state(self) -> None:
        super()._check_state()
        if len(vars(self).get("_wide_maps", self.tasks_)) != len(self.tasks_):
            raise ValueError("there is not one map for each task.")

    @property
    def metrics_(self) -> np.ndarray:
        """Each task's metric, built when it is read."""
        check_is_fitted(self)
        n_tasks, width = len(self.tasks_), self.n_features_in_
        cure = "Use task_components_ or for_task instead."
        require_memory(2 * n_tasks * width**2, f"Holding {n_tasks} dense metrics on {width:,} features", cure)
        return np.array([components.T @ components for components in self.task_components_])

    @reads_one_state
    def for_task(self, task: int) -> RDML:
        """One task's metric as a fitted learner, to transform with or to use as a source."""
        check_is_fitted(self)
        if task not in self.tasks_.tolist():
            raise ValueError(f"There is no task {task!r}; fit saw {self.tasks_.tolist()}.")
        learner = RDML(**{name: getattr(self, name) for name in RDML().get_params()})
        for name in vars(self).keys() & {"ridge_", "n_iter_"}:
            setattr(learner, name, getattr(self, name))
        return learner._with_map(deepcopy(self._maps[self.tasks_.tolist().index(task)]), self._columns)

    @reads_one_state
    def transform(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Map each row by the metric of its own task. Distances mean something only within a task.

        `sample_domain` gives each row's task, or one task for all rows.
        """
        check_is_fitted(self)
        X = check_features(self, X, reset=False, lazily=sample_domain is None)
        domain = None if sample_domain is None else check_query_domain(sample_domain, X.shape[0])
        tasks, dtype = rows_by_task(self.tasks_, domain, 0 if domain is None else X.shape[0]), float_dtype(X)
        if domain is None:
            return self._maps[0].transform(X, dtype=dtype)
        embedded = np.empty((X.shape[0], self._n_features_out), dtype)
        for linear, rows in zip(self._maps, tasks, strict=True):
            embedded[rows] = linear.transform(X, rows, dtype)
        return embedded

    def fit_transform(self, X: Any, y: Any = None, sample_domain: Any = None) -> np.ndarray:  # type: ignore[override]
        """Fit, then map each row by the metric of its own task."""
        return self.fit(X, y, sample_domain).transform(X, sample_domain)

    def get_metric(self, task: int | None = None) -> Callable[..., float]:
        """`for_task(task).get_metric()`. The task may be left out if there is only one."""
        check_is_fitted(self)
        if task is None and len(self.tasks_) > 1:
            raise ValueError(f"Pass get_metric a task, one of {self.tasks_.tolist()}.")
        return self.for_task(self.tasks_[0] if task is None else task).get_metric()
