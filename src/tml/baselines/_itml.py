"""Information-theoretic metric learning."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tml._estimators.base import MetricLearner, RequestsDomain, fit_context
from tml._estimators.checks import check_features
from tml._estimators.labels import check_domain, check_labels, require_pairs, warn_of_dropped_rows
from tml._estimators.parameters import AUTO, POSITIVE, Rule, integer, make_generator
from tml._kernels.eigen import eigh
from tml._numerics.constraints import draw_constraints
from tml._numerics.memory import require_memory
from tml._numerics.progress import progress
from tml._numerics.span import row_span
from tml._solvers.itml import solve_itml
from tml.baselines._base import dense_rows

_AUTO_PAIRS_PER_SQUARED_CLASS = 20
_AUTO_PAIRS_RANGE = (1000, 20_000)
_AUTO_WEIGHT_PER_DIMENSION = 8
_PAIRS_FOR_BOUNDS = 2000
# Squared distances this far below the mean are rounding noise between identical points.
_IDENTICAL = 1e-16


def _is_two_positive_numbers(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list | np.ndarray) and np.shape(value) == (2,)
    return is_pair and all(map(POSITIVE.accepts, value))


class ITML(RequestsDomain, MetricLearner):
    """Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007).

    The metric nearest to the Euclidean one, in LogDet divergence, that keeps random similar pairs below one
    bound and dissimilar pairs above another. It does not transfer: like `RDML`, it learns from every labelled
    row, whatever its domain.

    Parameters
    ----------
    slack_weight : float or "auto", default="auto"
        γ, the cost of moving a pair's bound. Higher values follow the pairs more closely, and need many more
        sweeps. "auto" gives all pairs together a weight of 8 for each dimension that the rows can span.
    n_constraints : int or "auto", default="auto"
        The most pairs of each sign. "auto" is 20 times the squared number of classes, but from 1,000 to
        20,000. Pairs of identical points are skipped.
    bounds : (float, float) or "auto", default="auto"
        The squared distances that similar pairs should stay under and dissimilar pairs over. "auto" takes the
        5th and 95th percentiles of the squared distances between different rows.
    n_components : int or None, default=None
        Keep only this many leading components of the metric.
    scale : {"auto", None}, default="auto"
        "auto" standardises the columns if they share no unit. None takes X as given.
    tol : float, default=0.01
        The relative duality gap at which to stop.
    max_iter : int, default=1000
        The most sweeps over the pairs.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, besides None and NaN. "auto" is -1, unless all labels are ±1.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int, generator or None, default=None
        Seeds the draw of pairs, and their order in each sweep. None is a fixed seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear map, in the units of X, by falling eigenvalue.
    metric_ : ndarray of shape (n_features, n_features)
        ``components_.T @ components_``.
    slack_weight_ : float
        The γ used.
    bounds_ : ndarray of shape (2,)
        The bounds used.
    objective_, duality_gap_ : float
        The objective, and the share of it that may lie above the optimum.
    n_iter_ : int
        The number of sweeps.
    history_ : dict of ndarray
        "objective" and "duality_gap" after each sweep.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names of X, if it had any.
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "slack_weight": POSITIVE | AUTO,
        "n_constraints": integer(1) | AUTO,
        "bounds": Rule(_is_two_positive_numbers, "two positive numbers") | AUTO,
    }

    def __init__(
        self,
        *,
        slack_weight: float | str = "auto",
        n_constraints: int | str = "auto",
        bounds: Any = "auto",
        n_components: int | None = None,
        scale: str | None = "auto",
        tol: float = 1e-2,
        max_iter: int = 1000,
        unlabeled: Any = "auto",
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.slack_weight = slack_weight
        self.n_constraints = n_constraints
        self.bounds = bounds
        self.n_components = n_components
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.unlabeled = unlabeled
        self.verbose = verbose
        self.random_state = random_state

    @fit_context
    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Learn the metric from the labelled rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Class labels, with unlabelled rows marked.
        sample_domain : array-like of int of shape (n_samples,), default=None
            Checked, but not used.

        Returns
        -------
        self : ITML
        """
        X = check_features(self, X, reset=True)
        labels = check_labels(y, X.shape[0], self.unlabeled)
        if sample_domain is not None:
            check_domain(sample_domain, X.shape[0])
        require_pairs(labels.codes)
        warn_of_dropped_rows(labels, sample_domain)
        rows, units = dense_rows(self, X, labels.labelled_rows, n_squares=6)
        self._store_factor(self._learn_factor(rows, labels.codes[labels.labelled_rows]) / units[:, None])
        return self

    def _learn_factor(self, X: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """A factor of the metric of dense, labelled rows. It sets every result but `components_`."""
        random = make_generator(self.random_state)
        n_pairs = self.n_constraints
        if isinstance(n_pairs, str):
            n_pairs = int(
                np.clip(_AUTO_PAIRS_PER_SQUARED_CLASS * len(np.unique(codes)) ** 2, *_AUTO_PAIRS_RANGE)
            )
        require_memory(
            min(2 * int(n_pairs), len(X) ** 2 // 2) * (3 * min(X.shape) + 8),
            f"ITML with n_constraints={n_pairs:,}",
            "Lower n_constraints.",
        )
        # Outside the span of the rows, the metric stays Euclidean.
        span = row_span(X - X.mean(axis=0))
        # Distances are divided by their typical size, so that their fourth powers stay in range.
        variance = float(X.var(axis=0).sum()) or 1.0
        points = span.coordinates / np.sqrt(variance)
        differences, signs = _differences(points, *draw_constraints(X, codes, n_pairs, random))
        if isinstance(self.bounds, str):
            sample, _ = _differences(points, *draw_constraints(X, 0 * codes, _PAIRS_FOR_BOUNDS, random))
            squares = np.einsum("ij,ij->i", sample, sample)
            self.bounds_ = variance * (np.percentile(squares, (5, 95)) if len(squares) else np.ones(2))
        else:
            self.bounds_ = np.array(self.bounds, dtype=np.float64)
        weight = self.slack_weight
        if isinstance(weight, str):
            weight = _AUTO_WEIGHT_PER_DIMENSION * min(X.shape) / max(len(signs), 1)
        self.slack_weight_ = float(weight)
        with progress(self.verbose, "ITML", "sweep") as advance:
            result = solve_itml(
                differences,
                signs,
                tuple(self.bounds_ / variance),
                slack_weight=self.slack_weight_,
                tol=self.tol,
                max_iter=self.max_iter,
                random=random,
                advance=advance,
            )
        self.objective_, self.duality_gap_ = float(result.objectives[-1]), float(result.gaps[-1])
        self.n_iter_, self.history_ = (
            len(result.gaps),
            {"objective": result.objectives, "duality_gap": result.gaps},
        )
        if self.duality_gap_ > self.tol:
            warnings.warn(
                f"ITML stopped at max_iter={self.max_iter} with a relative duality gap of "
                f"{self.duality_gap_:.2g}, above tol={self.tol}. Raise max_iter, or lower slack_weight.",
                ConvergenceWarning,
                stacklevel=4,
            )
        values, vectors = eigh(result.metric)
        return span.lift_symmetric(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T, 1.0)


def _differences(points: np.ndarray, pairs: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    differences = points[pairs[:, 0]] - points[pairs[:, 1]]
    distinct = np.einsum("ij,ij->i", differences, differences) > _IDENTICAL
    return differences[distinct], signs[distinct]
