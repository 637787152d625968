"""Transfer metric learning."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from tml._estimators.base import MetricLearner, fit_context
from tml._estimators.checks import check_features, check_n_components
from tml._estimators.labels import (
    Labels,
    check_domain,
    check_labels,
    require_pairs,
    require_target,
    warn_of_dropped_rows,
    why_no_pairs,
)
from tml._estimators.pair_learner import PairLearner, correlations
from tml._estimators.parameters import AUTO, POSITIVE, Rule, one_of
from tml._estimators.sources import KeepsSources, check_source_factors
from tml._numerics.blocks import Rows
from tml._solvers.fallback import mean_of_sources
from tml._solvers.settings import Settings
from tml._solvers.socp import require_socp
from tml._solvers.transfer import TargetFit, learn_target

_PUBLISHED_LEARNING_RATE = 0.01


class TML(PairLearner, MetricLearner, KeepsSources):
    """A metric for a target task with few labels, helped by related source tasks (Zhang and Yeung 2012).

    Sources are metrics in `source_metrics`, then the rows of each non-negative `sample_domain` in rising
    order. Their classes need not be the target's. With no source, this is `RDML`.

    Parameters
    ----------
    source_metrics : list of matrices or fitted learners, default=None
        Fitted learners survive `clone`. In a parameter grid, use matrices or `FrozenEstimator`.
    transfer_weight : float, "auto" or "bayes", default="auto"
        The weight λ2 that ties the metric to the sources. "auto" follows their use on held-out target rows.
    blend : bool or "auto", default="auto"
        Average the optimum with the sources and the identity, in shares chosen on held-out target rows.
        "auto" does so unless `scale=None`.
    solver : {"batch", "online"}, default="batch"
        "online" is the paper's alternation with one perceptron pass as its metric step.
    covariance_solver : {"exact", "socp"}, default="exact"
        "socp" is the paper's cone program, and needs the `socp` extra.
    learning_rate : float or "auto", default="auto"
        The step of `solver="online"`; "auto" is the paper's 0.01.
    ridge, margin, pairs, n_pair_neighbors, scale, max_samples, prior_shape, prior_rate
        As in `RDML`. `scale="auto"` also brings the sources to a common size.
    n_components, unlabeled, tol, max_iter, dtype, n_threads, random_state, verbose
        As in `RDML`.

    Attributes
    ----------
    source_relevance_ : ndarray of shape (n_sources,)
        From -1 to 1: how each source agrees with the target's own metric. Near 0 if it is unrelated.
    task_covariance_, task_correlation_ : ndarray of shape (n_sources + 1, n_sources + 1)
        Ω and its correlations, target last.
    blend_ : ndarray of shape (n_sources + 2,)
        The shares in `metric_` of each source, of the identity and, last, of the optimum.
    transfer_weight_ : float
        The weight used, in the rescaled units.
    components_, metric_, ridge_, objective_, duality_gap_, n_iter_, history_
        As in `RDML`. The objective and the gap are those of the optimum, before the blend. The gap is
        infinite under "online" and "socp", which give no bound; `n_iter_` then counts alternations.
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "solver": one_of("batch", "online"),
        "covariance_solver": one_of("exact", "socp"),
        "learning_rate": POSITIVE | AUTO,
    }

    def __init__(
        self,
        *,
        source_metrics: Any = None,
        ridge: float | str = "auto",
        transfer_weight: float | str = "auto",
        blend: bool | str = "auto",
        solver: str = "batch",
        covariance_solver: str = "exact",
        learning_rate: float | str = "auto",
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
        self.source_metrics = source_metrics
        self.ridge = ridge
        self.transfer_weight = transfer_weight
        self.blend = blend
        self.solver = solver
        self.covariance_solver = covariance_solver
        self.learning_rate = learning_rate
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
        """Learn from the labelled target rows. Without `sample_domain`, every row is a target row."""
        X, labels, domain, sources = self._check_inputs(X, y, sample_domain)
        warn_of_dropped_rows(labels, sample_domain)
        rows = np.flatnonzero((domain < 0) & (labels.codes >= 0))
        with self._settings(**self._transfer_settings()) as settings:
            sources += self._learn_sources(X, labels, domain, settings)
            learn = learn_target if self._can_learn(labels.codes[rows]) else mean_of_sources
            fit = learn(X, rows, labels.codes[rows], sources, settings)
        self._store_fit(fit)
        return self

    def _check_inputs(
        self, X: Any, y: Any, sample_domain: Any
    ) -> tuple[Rows, Labels, np.ndarray, list[np.ndarray]]:
        X = check_features(self, X, reset=True)
        n_rows, n_features = X.shape
        check_n_components(self.n_components, n_features)
        labels, domain = check_labels(y, n_rows, self.unlabeled), check_target_domain(sample_domain, n_rows)
        sources = check_source_factors(
            self.source_metrics, n_features, getattr(self, "feature_names_in_", None)
        )
        for source in np.unique(domain[domain >= 0]):
            require_pairs(labels.codes[domain == source], f"the source with sample_domain={source}")
        if not sources and (domain < 0).all():
            require_pairs(labels.codes)
        return X, labels, domain, sources

    def _transfer_settings(self) -> dict[str, Any]:
        if self.solver == "batch" and self.learning_rate != "auto":
            raise ValueError("learning_rate has no effect with solver='batch'. Leave it at 'auto'.")
        if self.covariance_solver == "socp":
            require_socp()
        step = _PUBLISHED_LEARNING_RATE if self.learning_rate == "auto" else self.learning_rate
        return {
            "transfer_weight": self.transfer_weight,
            "blend": self._blends(self.blend),
            "socp": self.covariance_solver == "socp",
            "learning_rate": step if self.solver == "online" else None,
        }

    def _learn_sources(
        self, X: Rows, labels: Labels, domain: np.ndarray, settings: Settings
    ) -> list[np.ndarray]:
        """RDML on each source's rows. A ridge that suits the few target rows would not suit these."""
        ridge = "auto" if self.scale == "auto" or isinstance(self.ridge, str) else self.ridge
        plain = replace(settings, ridge=ridge, transfer_weight=0.0, manifold_weight=0.0, learning_rate=None)
        factors = []
        for source in np.unique(domain[domain >= 0]):
            rows = np.flatnonzero((domain == source) & (labels.codes >= 0))
            fit = learn_target(X, rows, labels.codes[rows], [], plain)
            self._warn_unless_converged(fit.optimum.solution)
            if not fit.factor.any():
                raise ValueError(f"The source with sample_domain={source} gives a metric that is all zero.")
            factors.append(fit.factor)
        return factors

    def _can_learn(self, codes: np.ndarray) -> bool:
        if reason := why_no_pairs(codes, "the target"):
            message = f"{type(self).__name__} falls back on the mean of its sources: {reason}"
            warnings.warn(message, stacklevel=4)
        return reason is None

    def _store_fit(self, fit: TargetFit) -> None:
        self._store_factor(fit.factor)
        self.transfer_weight_ = fit.optimum.weights.transfer
        self.task_covariance_ = fit.optimum.covariance
        self.task_correlation_ = correlations(fit.optimum.covariance)
        self.source_relevance_ = fit.relevance
        self.blend_ = np.append(fit.blend.sources, [fit.blend.identity, fit.blend.target])
        self._store_optimum(fit.optimum)

    def _reference_rows(
        self, y: Any, sample_domain: Any, n_rows: int, use_transduction: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        labels = check_labels(y, n_rows, self.unlabeled)
        rows = np.flatnonzero((check_target_domain(sample_domain, n_rows) < 0) & (labels.codes >= 0))
        return rows, labels.classes[labels.codes[rows]]


def check_target_domain(sample_domain: Any, n_rows: int) -> np.ndarray:
    if sample_domain is None:
        return np.full(n_rows, -1)
    domain = check_domain(sample_domain, n_rows)
    require_target(domain)
    return domain
