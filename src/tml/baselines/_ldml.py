"""L-DML (Zha, Mei, Wang, Wang and Hua 2009), as problem (2) of Zhang and Yeung.

    min over M ≻ 0 and μ in the simplex of  Σ μ_k tr(P_k M) − log det M + tr(C M) + γ ‖μ‖²

P_k is the inverse of source metric k, and C = η_s S − η_d D. The problem is bounded only if every P_k + C is
positive definite. It is not convex: the two exact steps alternate from equal weights to a local minimum.
"""

from typing import Annotated, Any, ClassVar

import numpy as np
import scipy.linalg
from sklearn.exceptions import ConvergenceWarning

from tml._base.learner import MetricLearner, RowLearner
from tml._core.fit import Fit, Supervision
from tml._core.maps import LinearMap
from tml._inputs.fields import Report
from tml._inputs.labels import require_classes, require_pairs
from tml._inputs.parameters import AUTO, NON_NEGATIVE, POSITIVE, Rule
from tml._inputs.sources import check_source_factors
from tml._kernels.eigen import eigh
from tml._numerics.labels.validation import are_singletons
from tml._numerics.linalg.statistics import group_means
from tml._numerics.runtime.memory import Rows, read_rows
from tml._numerics.runtime.messages import progress, warn
from tml._pairs.solver.batch import Stop
from tml.baselines._base import dense_rows
from tml.baselines._itml import ITML


class LDML(RowLearner, MetricLearner):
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
        The marker of unlabelled rows, as in `RDML`.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_, metric_, n_features_in_, feature_names_in_
        As in `RDML`.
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

    See Also
    --------
    tml.TML : This library's learner for the same data.

    Notes
    -----
    As Zhang and Yeung state the problem, it is::

        min over M and μ of  Σ μ_k tr(M_k⁻¹ M) − log det M + η_s tr(S M) − η_d tr(D M) + γ ‖μ‖²

    It is unbounded unless every M_k⁻¹ + η_s S − η_d D is positive definite. A source with one row of each
    class is plain distance. The defaults are this library's, not the authors'; `scale=None` and
    `source_ridge=0`, with numeric weights, solve the problem as printed.

    References
    ----------
    Z.-J. Zha, T. Mei, M. Wang, Z. Wang and X.-S. Hua, "Robust distance metric learning with auxiliary
    knowledge", IJCAI, 2009.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from tml import MetricKNN
    >>> from tml.baselines import ITML, LDML
    >>> X, y = load_wine(return_X_y=True)
    >>> source = ITML().fit(X[::2], y[::2])
    >>> MetricKNN(LDML(source_metrics=[source])).fit(X[1::12], y[1::12]).score(X[3::4], y[3::4])
    0.9...
    """

    source_weights_: Report[Annotated[np.ndarray, "float[*]"]]
    dissimilar_weight_: Report[float]
    objective_: Report[float]
    n_iter_: Report[int]
    history_: Report[dict[str, np.ndarray]]

    _setting = "transfer"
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
        self._keep(locals())

    def _learn(self, X: Rows, labels: Supervision, keep_folds: bool) -> Fit:
        usable = self._usable_rows(X, labels, labels.codes >= 0)
        target = np.flatnonzero(usable & labels.in_target)
        sources = {
            s: own[usable[own]] for s, own in labels.labelled_rows_by_domain(sources_only=True).items()
        }
        require_pairs(labels.codes[target], "the target's y")
        labels.warn_of_dropped_rows()
        factors = check_source_factors(self.source_metrics, self._columns)
        rows, units = dense_rows(
            self, X, target, labels.codes, n_squares=10 + 2 * (len(factors) + len(sources))
        )
        factors = [factor * units[:, None] for factor in factors]
        for source, own in sources.items():
            require_classes(labels.codes[own], f"the y of source {source}")
            if are_singletons(labels.codes[own]):
                factors.append(np.eye(X.shape[1]))  # ITML's prior, from which no similar pair moves it.
            else:
                factors.append(ITML()._learn_factor(read_rows(X, own) / units, labels.codes[own]))
        factor = self._learn_factor(rows, labels.codes[target], factors) / units[:, None]
        return Fit(labels, [LinearMap(factor).on_principal_axes(self.n_components)])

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
            cost, stop = similar - weight * dissimilar, Stop(self.tol, self.max_iter, advance)
            factor, weights, objectives, changes = solve_ldml(priors, cost, penalty, stop)
        self.source_weights_, self.dissimilar_weight_ = weights[: len(sources)], float(weight)
        self.objective_, self.n_iter_ = float(objectives[-1]), len(objectives)
        self.history_ = {"objective": objectives, "weight_change": changes}
        if changes[-1] > self.tol:
            warn(
                f"LDML stopped at max_iter={self.max_iter} with a gap of {changes[-1]:.2g} between "
                f"successive source weights, above tol={self.tol}. Raise max_iter.",
                ConvergenceWarning,
            )
        return factor / np.sqrt(size)


def pair_scatters(X: np.ndarray, codes: np.ndarray, *, means: bool) -> tuple[np.ndarray, np.ndarray]:
    """S and D: the sums, or the means, of v vᵀ over the similar and over the dissimilar pairs."""
    centred = X - X.mean(axis=0)
    sizes, centres = group_means(centred, codes, codes.max() + 1)
    within = (centred - centres[codes]) * np.sqrt(sizes[codes])[:, None]
    similar = within.T @ within
    dissimilar = len(X) * (centred.T @ centred) - similar
    if not means:
        return similar, dissimilar
    return 2 * similar / (sizes @ (sizes - 1.0)), 2 * dissimilar / (sizes @ (float(len(X)) - sizes))


def source_priors(
    factors: list[np.ndarray], ridge: float, spread: np.ndarray | None
) -> tuple[list[np.ndarray], float]:
    """The inverse P_k of each source, and what to divide S and D by.

    Given the scatter `spread`, each source gets determinant 1, so that tr(P_k M) ranks them by LogDet
    divergence, and the divisor makes the mean of tr(M_k spread) equal to d.
    """
    priors, sizes = [], []
    for index, factor in enumerate(factors):
        unit = 1.0 if spread is None else np.abs(factor).max()
        values, vectors = eigh((factor / unit) @ (factor / unit).T)
        values = values + ridge * values.mean()
        if values[0] <= 1e-13 * values[-1]:
            raise ValueError(
                f"source_metrics[{index}] is singular, and L-DML inverts it. Raise source_ridge."
            )
        if spread is not None:
            values /= np.exp(np.log(values).mean())
            sizes.append(np.vdot(vectors * values, spread @ vectors) / len(values))
        priors.append(vectors / values @ vectors.T)
    return priors, float(np.mean(sizes)) if any(sizes) else 1.0


def largest_dissimilar_weight(priors: list[np.ndarray], similar: np.ndarray, dissimilar: np.ndarray) -> float:
    """The η_d at which the problem becomes unbounded. `similar` is η_s S."""
    # LAPACK's drivers for one eigenvalue can fail on ties, and the reduction before them costs the same.
    top = max(scipy.linalg.eigvalsh(dissimilar, prior + similar, driver="gv")[-1] for prior in priors)
    return 1 / top if top > 0 else np.inf


def solve_ldml(
    priors: list[np.ndarray], cost: np.ndarray, penalty: float, stop: Stop
) -> tuple[np.ndarray, ...]:
    """The factor, the weights, and each round's objective and largest change of a weight."""
    proposed = np.full(len(priors), 1 / len(priors))
    objectives, changes = [], []
    for _ in range(stop.max_iter):
        weights = proposed
        inverse = cost + sum(w * prior for w, prior in zip(weights, priors, strict=True))
        factor, _ = scipy.linalg.lapack.dtrtri(scipy.linalg.cholesky(inverse))
        metric = factor @ factor.T
        objectives.append(len(cost) - 2 * np.log(factor.diagonal()).sum() + penalty * weights @ weights)
        proposed = _project_on_simplex(
            -np.array([np.vdot(prior, metric) for prior in priors]) / (2 * penalty)
        )
        changes.append(np.abs(proposed - weights).max())
        if stop.report:
            stop.report(change=changes[-1])
        if changes[-1] <= stop.tol:
            break
    return factor, weights, np.array(objectives), np.array(changes)


def _project_on_simplex(point: np.ndarray) -> np.ndarray:
    point = point - point.max()
    shifts = (np.cumsum(np.sort(point)[::-1]) - 1) / np.arange(1, len(point) + 1)
    return np.maximum(point - shifts.max(), 0)
