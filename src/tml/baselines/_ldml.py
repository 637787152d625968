"""L-DML: log-determinant metric learning from source metrics."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tml._estimators.base import MetricLearner, RequestsDomain, fit_context
from tml._estimators.checks import check_features
from tml._estimators.labels import (
    Labels,
    check_domain,
    check_labels,
    require_pairs,
    require_target,
    warn_of_dropped_rows,
)
from tml._estimators.parameters import AUTO, NON_NEGATIVE, POSITIVE, Rule
from tml._estimators.sources import KeepsSources, check_source_factors
from tml._numerics.blocks import Rows, read_rows
from tml._numerics.progress import progress
from tml._solvers.ldml import largest_dissimilar_weight, pair_scatters, solve_ldml, source_priors
from tml.baselines._base import dense_rows
from tml.baselines._itml import ITML


class LDML(KeepsSources, RequestsDomain, MetricLearner):
    """L-DML (Zha, Mei, Wang, Wang and Hua 2009): transfer from source metrics to a target with few labels.

    The metric is M = (Σ μ_k M_k⁻¹ + η_s S − η_d D)⁻¹. S and D are the scatters of the target's similar and
    dissimilar pairs, and the weights μ of the sources M_k are learned on the simplex.

    Parameters
    ----------
    source_metrics : list of matrices or fitted learners, default=None
        The sources. Each source in `sample_domain` adds one more, learned by `ITML`. With no source at all,
        the Euclidean metric is the one source.
    similar_weight : float, default=1.0
        η_s.
    dissimilar_weight : float or "auto", default="auto"
        η_d. Past a limit that depends on the data the problem is unbounded, and is refused. "auto" is half
        of that limit.
    weight_penalty : float or "auto", default="auto"
        γ, which pulls μ toward equal weights. "auto" is a tenth of the number of features.
    source_ridge : float, default=0.01
        Added to each source's eigenvalues, as a share of their mean, so that it can be inverted.
    n_components : int or None, default=None
        Keep only this many leading components of the metric.
    scale : {"auto", None}, default="auto"
        "auto" standardises columns that share no unit, takes S and D as means over pairs, and brings the
        sources to a common size that suits X. None solves the problem as printed, with sums over pairs.
    tol : float, default=1e-4
        Stop when no weight would change by more.
    max_iter : int, default=200
        The most alternations.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, besides None and NaN. "auto" is -1, unless all labels are ±1.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear map, in the units of X, by falling eigenvalue.
    metric_ : ndarray of shape (n_features, n_features)
        ``components_.T @ components_``.
    source_weights_ : ndarray of shape (n_sources,)
        μ: first `source_metrics`, then the sources of `sample_domain` in rising order.
    dissimilar_weight_ : float
        The η_d used.
    objective_ : float
        The objective, in the rescaled units. The problem is not convex, so this is a local minimum.
    n_iter_ : int
        The number of alternations.
    history_ : dict of ndarray
        "objective" and "weight_change" in each alternation.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names of X, if it had any.
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "similar_weight": NON_NEGATIVE,
        "dissimilar_weight": NON_NEGATIVE | AUTO,
        "weight_penalty": POSITIVE | AUTO,
        "source_ridge": NON_NEGATIVE,
    }

    def __init__(
        self,
        *,
        source_metrics: Any = None,
        similar_weight: float = 1.0,
        dissimilar_weight: float | str = "auto",
        weight_penalty: float | str = "auto",
        source_ridge: float = 0.01,
        n_components: int | None = None,
        scale: str | None = "auto",
        tol: float = 1e-4,
        max_iter: int = 200,
        unlabeled: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.source_metrics = source_metrics
        self.similar_weight = similar_weight
        self.dissimilar_weight = dissimilar_weight
        self.weight_penalty = weight_penalty
        self.source_ridge = source_ridge
        self.n_components = n_components
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.unlabeled = unlabeled
        self.verbose = verbose

    @fit_context
    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Learn the target's metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The target's rows, and those of any sources, in any order.
        y : array-like of shape (n_samples,)
            Class labels, with unlabelled rows marked.
        sample_domain : array-like of int of shape (n_samples,), default=None
            0 or above names a source, and a negative value marks the target. None takes all rows as target.

        Returns
        -------
        self : LDML
        """
        X = check_features(self, X, reset=True)
        labels, domain, target = self._target_rows(y, sample_domain, X.shape[0])
        require_pairs(labels.codes[target], "the target's y")
        warn_of_dropped_rows(labels, sample_domain)
        factors = check_source_factors(
            self.source_metrics, X.shape[1], getattr(self, "feature_names_in_", None)
        )
        sources = np.unique(domain[domain >= 0])
        rows, units = dense_rows(self, X, target, n_squares=10 + 2 * (len(factors) + len(sources)))
        factors = [factor * units[:, None] for factor in factors]
        factors += [self._source_factor(X, labels, domain, source, units) for source in sources]
        self._store_factor(self._learn_factor(rows, labels.codes[target], factors) / units[:, None])
        return self

    def _target_rows(self, y: Any, sample_domain: Any, n_rows: int) -> tuple[Labels, np.ndarray, np.ndarray]:
        labels = check_labels(y, n_rows, self.unlabeled)
        domain = np.full(n_rows, -1) if sample_domain is None else check_domain(sample_domain, n_rows)
        require_target(domain)
        return labels, domain, np.flatnonzero((domain < 0) & (labels.codes >= 0))

    def _reference_rows(
        self, y: Any, sample_domain: Any, n_rows: int, use_transduction: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        labels, _, target = self._target_rows(y, sample_domain, n_rows)
        return target, labels.classes[labels.codes[target]]

    def _source_factor(
        self, X: Rows, labels: Labels, domain: np.ndarray, source: int, units: np.ndarray
    ) -> np.ndarray:
        rows = np.flatnonzero((domain == source) & (labels.codes >= 0))
        require_pairs(labels.codes[rows], f"the y of source {source}")
        return ITML()._learn_factor(read_rows(X, rows) / units, labels.codes[rows])

    def _learn_factor(self, X: np.ndarray, codes: np.ndarray, sources: list[np.ndarray]) -> np.ndarray:
        rescale, width = self.scale == "auto", X.shape[1]
        similar, dissimilar = pair_scatters(X, codes, means=rescale)
        spread = (similar + dissimilar) / 2 if rescale else None
        priors, size = source_priors(sources or [np.eye(width)], self.source_ridge, spread)
        similar, dissimilar = self.similar_weight * similar / size, dissimilar / size
        limit = largest_dissimilar_weight(priors, similar, dissimilar)
        weight = self.dissimilar_weight
        if isinstance(weight, str):
            weight = limit / 2 if np.isfinite(limit) else 0.0
        if weight >= limit * (1 - 1e-9):
            raise ValueError(
                f"dissimilar_weight={weight} makes the problem unbounded: on this data it must be below "
                f"{limit:.4g}. Lower it, or use 'auto'."
            )
        penalty = width / 10 if isinstance(self.weight_penalty, str) else self.weight_penalty
        with progress(self.verbose, "LDML", "round") as advance:
            result = solve_ldml(
                priors,
                similar - weight * dissimilar,
                penalty=penalty,
                tol=self.tol,
                max_iter=self.max_iter,
                advance=advance,
            )
        self.source_weights_, self.dissimilar_weight_ = result.weights[: len(sources)], float(weight)
        self.objective_, self.n_iter_ = float(result.objectives[-1]), len(result.objectives)
        self.history_ = {"objective": result.objectives, "weight_change": result.changes}
        if result.changes[-1] > self.tol:
            warnings.warn(
                f"LDML stopped at max_iter={self.max_iter} with a gap of {result.changes[-1]:.2g} between "
                f"successive source weights, above tol={self.tol}. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return result.factor / np.sqrt(size)
