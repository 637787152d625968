"""Joint distribution adaptation (Long et al. 2013). Its first round is TCA (Pan et al. 2011).

    the k leading solutions a of  XᵀHX a = θ (XᵀNX + λ I) a,    N ∝ C e_0 e_0ᵀ + Σ e_c e_cᵀ,   ‖N‖ = 1

H centres. e_0 holds 1/n_s on source rows and −1/n_t on target rows, and e_c likewise within class c, under
the target's pseudo-labels. Xᵀe_c is a difference of two means, so N is never formed.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tml._base.learner import CentredLearner
from tml._core.maps import LinearMap, Map
from tml._inputs.fields import Report
from tml._inputs.parameters import POSITIVE, Rule, integer, one_of
from tml._kernels.eigen import eigh
from tml._numerics.linalg.frame import leading_eigenvectors, row_span
from tml._numerics.linalg.statistics import group_means, jda_scaled, suits_unit_length, unit_rows
from tml._numerics.neighbors.search import nearest_codes
from tml._numerics.runtime.messages import progress
from tml.baselines._base import Adapter

_PUBLISHED_COMPONENTS = 100
_Solve = Callable[[np.ndarray], LinearMap]  # From each row's class, or -1, to the directions.


class _MeanMatcher(Adapter, CentredLearner):
    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "ridge": POSITIVE,
        "kernel": one_of(None, "linear"),
        "n_rounds": integer(1),
    }

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> Map:
        # Columns without a common unit have no common origin either.
        centre = X.mean(axis=0) * (units != 1).any()
        X -= centre
        self._is_plain = not suits_unit_length(X, self.n_components)
        normalize = self.normalize and not self._is_plain
        X = unit_rows(X) if normalize else X / (np.sqrt(np.vdot(X, X) / len(X)) or 1.0)
        count = self.n_components or min(_PUBLISHED_COMPONENTS, X.shape[1])
        span, features = row_span(X)
        to_span = None
        if self.kernel == "linear":
            # With X = U s Vᵀ, the columns of X Xᵀ and the features X V s are equivalent.
            values, vectors = eigh(features.T @ features)
            to_span = vectors * np.sqrt(np.maximum(values, 0))
            features = features @ to_span
        centred = features - features.mean(axis=0)
        scatter = centred.T @ centred

        def directions_for(labels: np.ndarray) -> LinearMap:
            found = _leading_directions(scatter, _mean_gaps(centred, labels, is_target), self.ridge, count)
            return LinearMap(found, unit_length=normalize)

        directions = self._run_rounds(directions_for, features, codes, is_target).matrix()
        factor = span.factor_out(directions if to_span is None else to_span @ directions) / units[:, None]
        return LinearMap(factor, centre=centre * units).on_principal_axes(count)

    def _run_rounds(
        self, solve: _Solve, features: np.ndarray, codes: np.ndarray, is_target: np.ndarray
    ) -> LinearMap:
        return solve(codes)


class TCA(_MeanMatcher):
    """Transfer component analysis (Pan, Tsang, Kwok and Yang 2011).

    It keeps the directions of most variance for the least difference between the means of source and target.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of directions. None is 100, or all features if there are fewer. Adaptation comes mostly
        from leaving directions out, so lower it for narrow data.
    ridge : float, default=0.1
        λ. Lower values match the means more strictly.
    kernel : {None, "linear"}, default=None
        "linear" solves the problem on X Xᵀ in place of X, without forming it.
    normalize : bool, default=True
        Scale rows to unit length before the fit and after `transform`, as published. False scales X by one
        common factor for the fit, and leaves `transform` linear. So does True with one or two components or
        independent columns, where unit length would merge the classes.
    scale : {"auto", None}, default="auto"
        "auto" standardises the columns if they share no unit, and leaves out far rows. None takes X as given.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, as in `RDML`.

    Attributes
    ----------
    components_, metric_, n_features_in_, feature_names_in_
        As in `RDML`.
    mean_ : ndarray of shape (n_features,)
        What `transform` subtracts first: zero, unless the columns were standardised.

    See Also
    --------
    JDA : Also matches the means of each class.
    tml.RTML : This library's learner for the same data.

    Notes
    -----
    The embedding is the leading solutions of XᵀHX a = θ (XᵀNX + λ I) a. H centres the rows. N is e eᵀ at unit
    norm, where e holds 1 / n_s on the source's rows and −1 / n_t on the target's.

    References
    ----------
    S. J. Pan, I. W. Tsang, J. T. Kwok and Q. Yang, "Domain adaptation via transfer component analysis", IEEE
    Transactions on Neural Networks 22(2), 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from tml import MetricKNN
    >>> from tml.baselines import TCA
    >>> X, y = load_digits(return_X_y=True)
    >>> domain = np.where(np.arange(len(y)) < 900, 0, -1)
    >>> knn = MetricKNN(TCA(n_components=20)).fit(X, y, sample_domain=domain)  # Target labels are not read.
    >>> knn.score(X[900:], y[900:])
    0.9...
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        ridge: float = 0.1,
        kernel: str | None = None,
        normalize: bool = True,
        scale: str | None = "auto",
        unlabeled: Any = "auto",
    ) -> None:
        self._keep(locals())


class JDA(_MeanMatcher):
    """Joint distribution adaptation (Long, Wang, Ding, Sun and Yu 2013).

    It starts as `TCA`. Each later round labels the target by its nearest source rows, and also matches the
    means of each class.

    Parameters
    ----------
    n_components, ridge, kernel, normalize, scale
        As in `TCA`.
    n_rounds : int, default=10
        The number of rounds. The labels need not settle; once they do, the remaining rounds are skipped.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    n_threads : int or None, default=None
        Threads of the neighbour search. None is all usable cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_, metric_, n_features_in_, feature_names_in_
        As in `RDML`.
    mean_ : ndarray of shape (n_features,)
        What `transform` subtracts first: zero, unless the columns were standardised.
    history_ : dict of ndarray
        "labels_changed" each time the target was labelled.

    See Also
    --------
    TCA : Its first round.
    tml.RTML : This library's learner for the same data.

    Notes
    -----
    For C classes, the N of `TCA` becomes C e eᵀ + Σ e_c e_cᵀ at unit norm, where e_c is e within the class c.
    A class that the target does not seem to have is skipped. Long et al. use `kernel="linear"` and `ridge=1`
    on Office-Caltech, and the defaults elsewhere.

    References
    ----------
    M. Long, J. Wang, G. Ding, J. Sun and P. S. Yu, "Transfer feature learning with joint distribution
    adaptation", ICCV, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from tml import MetricKNN
    >>> from tml.baselines import JDA
    >>> X, y = load_digits(return_X_y=True)
    >>> domain = np.where(np.arange(len(y)) < 900, 0, -1)
    >>> knn = MetricKNN(JDA(n_components=20)).fit(X, y, sample_domain=domain)  # Target labels are not read.
    >>> knn.score(X[900:], y[900:])
    0.9...
    """

    history_: Report[dict[str, np.ndarray]]

    def __init__(
        self,
        *,
        n_components: int | None = None,
        ridge: float = 0.1,
        kernel: str | None = None,
        normalize: bool = True,
        scale: str | None = "auto",
        n_rounds: int = 10,
        unlabeled: Any = "auto",
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _run_rounds(
        self, solve: _Solve, features: np.ndarray, codes: np.ndarray, is_target: np.ndarray
    ) -> LinearMap:
        linear, labelled, labels, changed = solve(codes), codes >= 0, codes.copy(), []
        with progress(self.verbose, "JDA", "round", self.n_rounds - 1) as advance:
            for _ in range(self.n_rounds - 1 if is_target.any() else 0):
                embedded = linear(features)
                guesses = nearest_codes(
                    embedded[is_target], embedded[labelled], codes[labelled], self._n_threads
                )
                changed.append(np.count_nonzero(guesses != labels[is_target]))
                advance(changed=changed[-1])
                if changed[-1] == 0:
                    break
                labels[is_target] = guesses
                linear = solve(labels)
        self.history_ = {"labels_changed": np.array(changed, dtype=np.int64)}
        return linear


def _mean_gaps(X: np.ndarray, labels: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Rows G with GᵀG = XᵀNX. A class that either domain lacks is skipped."""
    if not is_target.any():
        return np.zeros((1, X.shape[1]))
    n_classes = labels.max() + 1
    sizes, means = group_means(X, is_target.astype(np.intp), 2)
    class_sizes, centres = group_means(X, np.where(labels >= 0, 2 * labels + is_target, -1), 2 * n_classes)
    shared = class_sizes.reshape(-1, 2).all(axis=1)
    gaps = np.vstack([means[0] - means[1], (centres[::2] - centres[1::2])[shared]])
    return jda_scaled(gaps, np.vstack([sizes, class_sizes.reshape(-1, 2)[shared]]), n_classes)


def _leading_directions(scatter: np.ndarray, gaps: np.ndarray, ridge: float, k: int) -> np.ndarray:
    """Generalised eigenvectors of unit length. W = I − Q diag(shrink) Qᵀ whitens GᵀG + λI, up to a factor."""
    axes, sizes, _ = np.linalg.svd(gaps.T, full_matrices=False)
    shrunk = axes * (1 - np.sqrt(ridge / (ridge + sizes**2)))
    half = scatter - shrunk @ (axes.T @ scatter)
    vectors = leading_eigenvectors(half - (half @ axes) @ shrunk.T, k)
    directions = vectors - shrunk @ (axes.T @ vectors)
    return directions / np.linalg.norm(directions, axis=0)
