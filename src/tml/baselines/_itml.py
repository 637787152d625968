"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007)."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tml._base.learner import RowLearner
from tml._base.model import fit_context
from tml._base.pair_verifier import PairVerifier
from tml._classify.thresholds import require_both_kinds
from tml._core.fit import Fit, Supervision
from tml._core.maps import LinearMap, Map
from tml._inputs.features import as_array, check_features, check_n_components, is_frame, take_rows
from tml._inputs.fields import Report
from tml._inputs.labels import require_pairs
from tml._inputs.pairs import check_calibration, check_pair_labels, check_pairs
from tml._inputs.parameters import AUTO, POSITIVE, Rule, integer, one_of
from tml._inputs.sources import is_learner, source_factor
from tml._kernels.eigen import eigh
from tml._kernels.groups import chain_groups
from tml._numerics.cleaning.compaction import compact
from tml._numerics.cleaning.rows import exact_copies, far_rows, warn_of_far_rows
from tml._numerics.linalg.frame import row_span
from tml._numerics.runtime.memory import Rows, require_memory
from tml._numerics.runtime.messages import progress, warn
from tml._pairs.solver.batch import Stop
from tml._pairs.space.tasks import read_dense
from tml.baselines._base import dense_rows
from tml.baselines._itml_solver import Constraints, draw_constraints, solve_itml

_AUTO_PAIRS_PER_SQUARED_CLASS = 20
_AUTO_PAIRS_RANGE = (1000, 20_000)
_AUTO_WEIGHT_PER_DIMENSION = 8
_PAIRS_FOR_BOUNDS = 2000
# Squared distances this far below the mean are rounding noise between identical points.
_IDENTICAL = 1e-16


def _is_two_positive_numbers(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list | np.ndarray) and np.shape(value) == (2,)
    return is_pair and all(map(POSITIVE.accepts, value))


class ITML(RowLearner, PairVerifier):
    """Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007).

    The metric nearest to a prior, in LogDet divergence, that keeps similar pairs below one bound and
    dissimilar pairs above another. It draws the pairs from all labelled rows, whatever their domain, or takes
    a list of them. After a fit on pairs it verifies pairs, as `OnlineTML` does.

    Parameters
    ----------
    prior : "identity", "covariance", (d, d) matrix or fitted learner, default="identity"
        The metric to stay near. "covariance" is the inverse covariance of the rows. What a singular prior
        ignores stays ignored.
    preprocessor : array, memory map, sparse matrix, data frame or callable, default=None
        As in `OnlineTML`. With it, `fit` takes only pairs.
    slack_weight : float or "auto", default="auto"
        γ, the cost of moving a pair's bound. Higher values follow the pairs more closely, and need many more
        sweeps. "auto" gives all pairs together a weight of 8 for each dimension that the rows can span.
    n_constraints : int or "auto", default="auto"
        The most pairs of each sign to draw. "auto" is 20 times the squared number of classes, but from 1,000
        to 20,000. Pairs of identical points are skipped.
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
        The marker of unlabelled rows, as in `RDML`.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int, generator or None, default=None
        Seeds the draw of pairs, and their order in each sweep. None is a fixed seed.

    Attributes
    ----------
    components_, metric_, n_features_in_, feature_names_in_
        As in `RDML`.
    threshold_, classes_
        After a fit on pairs, as in `OnlineTML`. The threshold is calibrated on those pairs.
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

    See Also
    --------
    tml.RDML : This library's learner for labelled rows.
    tml.OnlineTML : This library's learner for pairs.

    Notes
    -----
    With D the LogDet divergence, M₀ the prior, and v_c the difference within the pair c, it solves::

        min over M and ξ of  D(M, M₀) + γ Σ D(ξ_c, b_c)
        where v_cᵀ M v_c ≤ ξ_c if c is similar, and ≥ ξ_c if it is not

    Each sweep visits the pairs in a new random order, which reaches the optimum of the published fixed cycle
    in far fewer sweeps. The customary γ is 1, under which more pairs weaken the pull toward the prior.

    References
    ----------
    J. V. Davis, B. Kulis, P. Jain, S. Sra and I. S. Dhillon, "Information-theoretic metric learning", ICML,
    2007.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from tml import MetricKNN
    >>> from tml.baselines import ITML
    >>> X, y = load_wine(return_X_y=True)
    >>> MetricKNN(ITML()).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    0.9...
    """

    classes_: Annotated[np.ndarray, "number[2]"]
    slack_weight_: Report[float]
    bounds_: Report[Annotated[np.ndarray, "float[2]"]]
    objective_: Report[float]
    duality_gap_: Report[float]
    n_iter_: Report[int]
    history_: Report[dict[str, np.ndarray]]

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "prior": one_of("identity", "covariance")
        | Rule(lambda prior: is_learner(prior) or np.ndim(prior) == 2, "a matrix or a fitted learner"),
        "slack_weight": POSITIVE | AUTO,
        "n_constraints": integer(1) | AUTO,
        "bounds": Rule(_is_two_positive_numbers, "two positive numbers") | AUTO,
    }

    def __init__(
        self,
        *,
        prior: Any = "identity",
        preprocessor: Any = None,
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
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_domain: Any = None, calibration_params: Any = None) -> Self:
        """Learn from every labelled row, whatever its domain, or from a list of pairs.

        Parameters
        ----------
        X : array of shape (n_samples, n_features), (n_pairs, 2, n_features) or (n_pairs, 2)
            Rows, pairs of points or, with a `preprocessor`, pairs of indices.
        y : array of shape (n_samples,) or (n_pairs,)
            Class labels for rows. For pairs, 1 or True if similar, and -1, 0 or False if not.
        sample_domain : array-like of int of shape (n_samples,), default=None
            Each row's domain. Pairs have none.
        calibration_params : dict, default=None
            For pairs, the arguments of `calibrate_threshold`, which runs on X and y.
        """
        if self.preprocessor is not None or _holds_pairs(X):
            return self._fit_pairs(X, y, sample_domain, calibration_params)
        if calibration_params is not None:
            raise ValueError("calibration_params applies only to a fit on pairs, but X holds rows.")
        return super().fit(X, y, sample_domain)

    def _learn(self, X: Rows, labels: Supervision, keep_folds: bool) -> Fit:
        used = np.flatnonzero(self._usable_rows(X, labels, labels.codes >= 0))
        require_pairs(labels.codes[used])
        labels.warn_of_dropped_rows()
        rows, units = dense_rows(self, X, used, labels.codes, n_squares=6)
        return Fit(labels, [self._learn_map(rows, units, labels.codes[used], None)])

    @fit_context
    def _fit_pairs(self, X: Any, y: Any, sample_domain: Any, calibration_params: Any) -> Self:
        batch = check_pairs(X, self.preprocessor, None)
        if sample_domain is not None:
            raise ValueError("sample_domain applies only to a fit on rows, but X holds pairs.")
        signs, self.classes_ = check_pair_labels(y, len(batch), None)
        require_both_kinds(signs > 0, "ITML")
        check_calibration(calibration_params, signs)
        self.n_features_in_ = batch.table.shape[1]
        check_n_components(self.n_components, self.n_features_in_)
        if (names := self._table_names()) is not None:
            self.feature_names_in_ = names
        named = batch.rows()
        table = check_features(None, batch.table[named], reset=True)
        self._compaction = self._choose_compaction(table)
        table = compact(table, self._compaction)
        # Points repeat a row for each of its pairs. With equal rows as one, both forms are the same problem.
        distinct, places = exact_copies(read_dense(table, np.arange(len(named))), np.zeros(len(named), int))
        table, pairs = table[distinct], places[np.searchsorted(named, batch.pairs)]
        far = far_rows(table, np.arange(len(distinct)))
        is_far = np.isin(pairs, far).any(axis=1) & (self.scale == "auto")
        warn_of_far_rows("pairs of X", np.flatnonzero(is_far), "ITML learns without them")
        used, pairs = np.unique(pairs[~is_far], return_inverse=True)
        pairs, signs = pairs.reshape(-1, 2), signs[~is_far].astype(np.float64)
        codes = np.full(len(distinct), -1)
        codes[used] = chain_groups(pairs[signs > 0], len(used))
        rows, units = dense_rows(self, table, used, codes, n_squares=6)
        self._store_maps([self._learn_map(rows, units, codes[used], (pairs, signs))])
        return self.calibrate_threshold(X, y, **calibration_params or {})

    def _learn_map(
        self, rows: np.ndarray, units: np.ndarray, codes: np.ndarray, given: Constraints | None
    ) -> Map:
        """The divergence from a prior is that from the identity, in the prior's own coordinates."""
        if isinstance(self.prior, str) and self.prior == "identity":
            factor = self._learn_factor(rows, codes, given) / units[:, None]
            return LinearMap(factor).on_principal_axes(self.n_components)
        if isinstance(self.prior, str):
            _, sizes, axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
            kept = sizes > sizes[0] * max(rows.shape) * np.finfo(np.float64).eps
            if not kept.any():
                raise ValueError("prior='covariance' needs rows that differ, but all are the same.")
            prior = axes[kept].T * (np.sqrt(len(rows) - 1) / sizes[kept]) / units[:, None]
        else:
            prior = source_factor(self.prior, self._columns, "prior")
        factor = prior @ self._learn_factor(rows * units @ prior, codes, given)
        return LinearMap(factor).on_principal_axes(self.n_components)

    def _learn_factor(self, X: np.ndarray, codes: np.ndarray, given: Constraints | None = None) -> np.ndarray:
        """A factor of the metric of dense, labelled rows. It sets every result but `components_`."""
        random = self._generator()
        n_pairs = self.n_constraints if given is None else len(given[1]) // 2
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
        differences, signs = _differences(points, *given or draw_constraints(X, codes, n_pairs, random))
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
            bounds, stop = self.bounds_ / variance, Stop(self.tol, self.max_iter, advance)
            metric, self.history_ = solve_itml(differences, signs, bounds, self.slack_weight_, stop, random)
        objectives, gaps = self.history_["objective"], self.history_["duality_gap"]
        self.objective_, self.duality_gap_, self.n_iter_ = float(objectives[-1]), float(gaps[-1]), len(gaps)
        if self.duality_gap_ > self.tol:
            warn(
                f"ITML stopped at max_iter={self.max_iter} with a relative duality gap of "
                f"{self.duality_gap_:.2g}, above tol={self.tol}. Raise max_iter, or lower slack_weight.",
                ConvergenceWarning,
            )
        values, vectors = eigh(metric)
        return span.whole_factor_out(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T, 1.0)

    def _takes_pairs(self) -> bool:
        return self.preprocessor is not None or "classes_" in vars(self)

    def _default_threshold(self) -> float:
        raise AttributeError("ITML has a threshold_ only after a fit on pairs.")

    def _absent_fields(self) -> set[str]:
        of_pairs = set() if "classes_" in vars(self) else {"classes_", "_calibrated_threshold"}
        return super()._absent_fields() | of_pairs


def _holds_pairs(X: Any) -> bool:
    if isinstance(X, list | tuple) and X:  # A list of tables has longer items.
        return (first := as_array(X[0])).ndim == 2 and len(first) in (2, 3)
    if is_frame(X) and X.shape[0] and X.shape[1] == 2:
        return as_array(take_rows(X, np.arange(1))).ndim == 3
    return getattr(X, "ndim", 2) == 3


def _differences(points: np.ndarray, pairs: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    differences = points[pairs[:, 0]] - points[pairs[:, 1]]
    distinct = np.einsum("ij,ij->i", differences, differences) > _IDENTICAL
    return differences[distinct], signs[distinct]
