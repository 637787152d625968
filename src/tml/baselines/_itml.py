"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007).

    min over M ≻ 0 and ξ of  D(M, I) + γ Σ D(ξ_c, b_c),    D(A, B) = tr(A B⁻¹) − log det(A B⁻¹) − dimension

subject to v_cᵀ M v_c ≤ ξ_c for a similar pair (sign +1) and ≥ ξ_c for a dissimilar one (sign −1). Bregman
projections ascend the dual, whose value is −log det M + γ Σ log(b_c / ξ_c).
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tml._estimators.base import MetricLearner, RequestsDomain, fit_context
from tml._inputs.fields import Report
from tml._inputs.labels import require_pairs
from tml._inputs.parameters import AUTO, POSITIVE, Rule, integer, make_generator
from tml._kernels.bregman import project
from tml._kernels.eigen import eigh
from tml._numerics.frame import row_span
from tml._numerics.memory import require_memory
from tml._numerics.progress import progress
from tml.baselines._base import dense_rows
from tml.baselines._itml_pairs import draw_constraints

_PRODUCTS_BETWEEN_INTERRUPTS = 2**29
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
        "auto" standardises the columns if they share no unit, and leaves out far rows. None takes X as given.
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
    components_, metric_, n_features_in_, feature_names_in_
        As in `RDML`.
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
    """

    slack_weight_: Report[float]
    bounds_: Report[Annotated[np.ndarray, "float[2]"]]
    objective_: Report[float]
    duality_gap_: Report[float]
    n_iter_: Report[int]
    history_: Report[dict[str, np.ndarray]]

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
        """Learn from every labelled row, whatever its domain."""
        X, labels = self._read(X, y, sample_domain)
        used = np.flatnonzero(self._usable_rows(X, labels, labels.codes >= 0))
        require_pairs(labels.codes[used])
        labels.warn_of_dropped_rows()
        rows, units = dense_rows(self, X, used, labels.codes, n_squares=6)
        self._store_factor(self._learn_factor(rows, labels.codes[used]) / units[:, None])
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
        span, points = row_span(X - X.mean(axis=0))
        # Distances are divided by their typical size, so that their fourth powers stay in range.
        variance = float(X.var(axis=0).sum()) or 1.0
        points = points / np.sqrt(variance)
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
        self.n_iter_ = len(result.gaps)
        self.history_ = {"objective": result.objectives, "duality_gap": result.gaps}
        if self.duality_gap_ > self.tol:
            warnings.warn(
                f"ITML stopped at max_iter={self.max_iter} with a relative duality gap of "
                f"{self.duality_gap_:.2g}, above tol={self.tol}. Raise max_iter, or lower slack_weight.",
                ConvergenceWarning,
                stacklevel=4,
            )
        values, vectors = eigh(result.metric)
        return span.whole_factor_out(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T, 1.0)


def _differences(points: np.ndarray, pairs: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    differences = points[pairs[:, 0]] - points[pairs[:, 1]]
    distinct = np.einsum("ij,ij->i", differences, differences) > _IDENTICAL
    return differences[distinct], signs[distinct]


@dataclass(frozen=True)
class ITMLResult:
    metric: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray


def solve_itml(
    differences: np.ndarray,
    signs: np.ndarray,
    bounds: tuple[float, float],
    *,
    slack_weight: float,
    tol: float,
    max_iter: int,
    random: np.random.Generator | None = None,
    advance: Callable[..., None] = lambda **figures: None,
) -> ITMLResult:
    """Sweep over the constraints until the relative duality gap is at most `tol`. No difference may be 0.

    With `random`, each sweep takes a new order. One fixed order can need thirty times the sweeps.
    """
    n, d = differences.shape
    metric, duals = np.eye(d), np.zeros(n)
    goals = np.where(signs > 0, *bounds)
    inverse_bounds = 1 / goals
    block = int(np.clip(d // 4, 8, 64))
    step = block * max(1, _PRODUCTS_BETWEEN_INTERRUPTS // (block * d * d))
    parts = [slice(start, start + step) for start in range(0, n, step)]
    distances = np.empty(n)
    objectives, gaps = [], []
    for _ in range(max_iter):
        order = np.arange(n) if random is None else random.permutation(n)
        for part in parts:
            chosen = order[part]
            state = duals[chosen], inverse_bounds[chosen]
            project(metric, differences[chosen], signs[chosen], *state, slack_weight, block)
            duals[chosen], inverse_bounds[chosen] = state
        for part in parts:
            distances[part] = np.einsum("ij,ij->i", differences[part] @ metric, differences[part])
        # The best slack for this metric is the bound itself, or the distance where that breaks the bound.
        ratios = distances / goals
        broken = ratios[signs * (ratios - 1) > 0]
        log_det = np.linalg.slogdet(metric)[1]
        objective = metric.trace() - log_det - d + slack_weight * (broken - np.log(broken) - 1).sum()
        dual = slack_weight * np.log(goals * inverse_bounds).sum() - log_det
        objectives.append(objective)
        gaps.append(max(objective - dual, 0.0) / objective if objective > 1e-12 else 0.0)
        advance(gap=gaps[-1])
        if gaps[-1] <= tol:
            break
    return ITMLResult((metric + metric.T) / 2, np.array(objectives), np.array(gaps))
