"""Transfer metric learning."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np

from tml._base.learner import MetricLearner
from tml._base.pair_learner import CoupledLearner
from tml._core.fit import Fit, Supervision
from tml._inputs.fields import Report
from tml._inputs.labels import require_classes, require_pairs
from tml._inputs.parameters import Rule, one_of
from tml._inputs.sources import check_source_factors
from tml._numerics.labels.validation import are_singletons, why_no_pairs
from tml._numerics.runtime.memory import Rows
from tml._numerics.runtime.messages import warn
from tml._numerics.runtime.threads import share_out
from tml._pairs.auto.blend import fall_back_on_sources, singleton_factor
from tml._pairs.settings import PairSettings, TargetFit
from tml._pairs.solver.batch import Solution
from tml._pairs.transfer import learn_target


class TML(CoupledLearner, MetricLearner):
    """A metric for a target task with few labels, helped by related source tasks (Zhang and Yeung 2012).

    Sources are metrics in `source_metrics`, then the rows of each non-negative `sample_domain` in rising
    order. Their classes need not be the target's. A source with one row of each class gives the directions
    in which those rows differ. With no source, this is `RDML`. Without `sample_domain`, every row is a target
    row. Unlabelled rows are left out.

    Parameters
    ----------
    source_metrics : list of matrices or fitted learners, default=None
        Fitted learners survive `clone`. In a parameter grid, use matrices or `FrozenEstimator`.
    transfer_weight : float, "auto" or "bayes", default="auto"
        The weight λ2 that ties the metric to the sources. "auto" follows their use on held-out target rows.
    blend : bool or "auto", default="auto"
        Average the optimum with the sources and the identity, in shares chosen on held-out target rows.
        "auto" does so under `scale="auto"`.
    solver : {"batch", "online"}, default="batch"
        "online" is the paper's alternation, whose metric step is a perceptron that starts from the sources.
    covariance_solver : {"exact", "socp"}, default="exact"
        "socp" is the solution of the paper's cone program for Ω. It does not minimise the objective.
    prior_count : {"printed", "corrected"}, default="printed"
        How many values the prior of `transfer_weight="bayes"` counts, for m tasks of d features: the paper's
        d m, under which the sources hardly count, or the d² m that their metrics have.
    learning_rate, n_steps
        As in `RDML`. With `n_steps`, the sources in `sample_domain` are learned online too.
    ridge, margin, pairs, n_pair_neighbors, scale, max_samples, max_directions, prior_shape, prior_rate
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
        The shares in `metric_` of each source, less any identity that was mixed into it, of the
        identity and, last, of the optimum.
    transfer_weight_ : float
        The weight used, in the rescaled units.
    components_, metric_, ridge_, objective_, duality_gap_, n_iter_, history_
        As in `RDML`. The objective and the gap are those of the optimum, before the blend. The gap is
        infinite under "online" and "socp", which give no bound; `n_iter_` then counts alternations.

    See Also
    --------
    STML : Also learns from unlabelled target rows.
    RTML : For a target with no labels.
    compare : Tests whether the sources help on your data.

    Notes
    -----
    The blend does most of the transfer, so the automatic `transfer_weight` is small: 0.1 times the sources'
    share of the blend, over the sum of their squared norms. With `blend=False`, give a larger one. Under a
    large weight the optimum lies in the span of the sources, and `task_covariance_` is singular. Where no row
    can be held out, as with one row of each class, the metric is an even mixture of the identity and the mean
    of the sources.

    All positive semidefinite matrices are positively correlated, so `task_correlation_` separates sources
    poorly. `source_relevance_` is the cosine between a source and the target's own metric, after the identity
    is projected out of both. An unrelated source of d features reads 0, give or take √2 / d. With very few
    labels a source that helps can read near 0 too, so compare before you drop one.

    References
    ----------
    Y. Zhang and D.-Y. Yeung, "Transfer metric learning with semi-supervised extension", ACM Transactions on
    Intelligent Systems and Technology 3(3), 2012.

    Examples
    --------
    The digits 0 to 4 teach the metric to ignore a kind of noise, which helps with 15 labels of 5 to 9:

    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from tml import RDML, TML, MetricKNN
    >>> X, y = load_digits(return_X_y=True)
    >>> rng = np.random.default_rng(0)
    >>> X += rng.normal(scale=3, size=(len(X), 8)) @ rng.normal(size=(8, 64))
    >>> source = RDML().fit(X[y < 5], y[y < 5])
    >>> few, test = np.split(np.flatnonzero(y >= 5), [15])
    >>> MetricKNN(RDML()).fit(X[few], y[few]).score(X[test], y[test])
    0.4...
    >>> MetricKNN(TML(source_metrics=[source])).fit(X[few], y[few]).score(X[test], y[test])
    0.5...
    """

    source_relevance_: Report[Annotated[np.ndarray, "float[*]"]]
    blend_: Report[Annotated[np.ndarray, "float[*]"]]

    _setting = "transfer"
    _parameter_rules: ClassVar[dict[str, Rule]] = {"covariance_solver": one_of("exact", "socp")}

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
        sources, usable = self._given_sources(labels), self._usable_rows(X, labels, labels.codes >= 0)
        rows = np.flatnonzero(usable & labels.in_target)
        labels.warn_of_dropped_rows()
        with self._settings(keep_folds, **self._transfer_settings()) as settings:
            sources += self._learn_sources(X, labels, usable, settings)
            if self._can_learn(labels.codes[rows]):
                result = learn_target(X, rows, labels.codes[rows], sources, settings)
            else:
                result = fall_back_on_sources(
                    X, np.flatnonzero(labels.in_target & (usable | (labels.codes < 0))), sources, settings
                )
        return self._target_fit(labels, result)

    def _given_sources(self, labels: Supervision) -> list[np.ndarray]:
        """The factors of `source_metrics`, once it is clear that there is something to learn from."""
        sources = check_source_factors(self.source_metrics, self._columns, self._blends(), self._n_threads)
        for source, rows in labels.labelled_rows_by_domain(sources_only=True).items():
            require_classes(labels.codes[rows], f"the source with sample_domain={source}")
        if not sources:
            require_pairs(labels.codes)
        return sources

    def _transfer_settings(self) -> dict[str, Any]:
        return {"transfer_weight": self.transfer_weight, "socp": self.covariance_solver == "socp"}

    def _learn_sources(
        self, X: Rows, labels: Supervision, usable: np.ndarray, settings: PairSettings
    ) -> list[np.ndarray]:
        """RDML on each source's rows. A ridge that suits the few target rows would not suit these."""
        is_online = self.n_steps is not None  # One pass over all pairs of a large source would take too long.
        keeps_ridge = is_online or (self.scale != "auto" and not isinstance(self.ridge, str))
        plain = replace(
            settings,
            ridge=self.ridge if keeps_ridge else "auto",
            transfer_weight=0.0,
            manifold_weight=0.0,
            learning_rate=settings.learning_rate if is_online else None,
            blend=settings.pairs.rescale,
            keep_folds=False,
            n_components=None,
        )

        def learn(rows: np.ndarray) -> tuple[np.ndarray, Solution | None]:
            if are_singletons(labels.codes[rows]):
                return singleton_factor(X, rows, settings.pairs.rescale), None
            fit = learn_target(X, rows, labels.codes[rows], [], plain)
            linear = fit.metric.as_map()
            return linear.source_factor() if settings.blend else linear.matrix(), fit.optimum.solution

        domains = labels.labelled_rows_by_domain(sources_only=True)
        fits = share_out(learn, [rows[usable[rows]] for rows in domains.values()], settings.pairs.n_threads)
        for source, (factor, solution) in zip(domains, fits, strict=True):
            if solution is not None:
                self._warn_unless_converged(solution)
            if not factor.any():
                raise ValueError(f"The source with sample_domain={source} gives a metric that is all zero.")
        return [factor for factor, _ in fits]

    def _can_learn(self, codes: np.ndarray) -> bool:
        if reason := why_no_pairs(codes, "the target"):
            mixed = ", mixed with plain distance" if self._blends() else ""
            warn(f"{type(self).__name__} falls back on the mean of its sources{mixed}: {reason}")
        return reason is None

    def _target_fit(self, labels: Supervision, result: TargetFit) -> Fit:
        self.source_relevance_ = result.relevance
        self.blend_ = np.append(result.blend.sources, [result.blend.identity, result.blend.target])
        return self._fit_of(labels, [result.metric], result.optimum, [result.folds])
