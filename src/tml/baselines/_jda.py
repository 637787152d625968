"""TCA and JDA, which match the means of the two domains."""

from typing import Any, ClassVar

import numpy as np

from tml._estimators.base import MetricLearner
from tml._estimators.parameters import POSITIVE, Rule, integer, one_of
from tml._numerics.progress import progress
from tml._numerics.psd import principal_components
from tml._numerics.threads import resolve_threads
from tml._numerics.units import unit_rows
from tml._solvers.jda import solve_jda
from tml.baselines._base import Adapter

_PUBLISHED_COMPONENTS = 100


class _MeanMatcher(Adapter, MetricLearner):
    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "ridge": POSITIVE,
        "kernel": one_of(None, "linear"),
        "n_rounds": integer(1),
    }
    ridge: float
    kernel: str | None
    normalize: bool

    def _match_means(
        self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray, **rounds: Any
    ) -> np.ndarray:
        """Set `components_` and `mean_`; return the number of labels that each round changed."""
        # Columns without a common unit have no common origin either.
        centre = X.mean(axis=0) * (units != 1).any()
        X -= centre
        X = unit_rows(X) if self.normalize else X / (np.sqrt(np.vdot(X, X) / len(X)) or 1.0)
        n_components = self.n_components or min(_PUBLISHED_COMPONENTS, X.shape[1])
        result = solve_jda(
            X,
            codes,
            is_target,
            n_components=n_components,
            ridge=self.ridge,
            linear_kernel=self.kernel == "linear",
            finish=unit_rows if self.normalize else np.asarray,
            **rounds,
        )
        self.mean_ = centre * units
        self.components_ = principal_components(result.factor / units[:, None], n_components)
        return result.labels_changed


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
        common factor for the fit, and leaves `transform` linear.
    scale : {"auto", None}, default="auto"
        "auto" standardises the columns if they share no unit. None takes X as given.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, besides None and NaN. "auto" is -1, unless all labels are ±1.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear map, in the units of X, by falling eigenvalue.
    metric_ : ndarray of shape (n_features, n_features)
        ``components_.T @ components_``.
    mean_ : ndarray of shape (n_features,)
        What `transform` subtracts first: zero, unless the columns were standardised.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names of X, if it had any.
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
        self.n_components = n_components
        self.ridge = ridge
        self.kernel = kernel
        self.normalize = normalize
        self.scale = scale
        self.unlabeled = unlabeled

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> None:
        self._match_means(X, units, codes, is_target)


class JDA(_MeanMatcher):
    """Joint distribution adaptation (Long, Wang, Ding, Sun and Yu 2013).

    It starts as `TCA`. Each later round labels the target by its nearest source rows, and also matches the
    means of each class.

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
        common factor for the fit, and leaves `transform` linear.
    scale : {"auto", None}, default="auto"
        "auto" standardises the columns if they share no unit. None takes X as given.
    n_rounds : int, default=10
        The number of rounds. The labels need not settle; once they do, the remaining rounds are skipped.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, besides None and NaN. "auto" is -1, unless all labels are ±1.
    n_threads : int or None, default=None
        Threads of the neighbour search. None is all usable cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear map, in the units of X, by falling eigenvalue.
    metric_ : ndarray of shape (n_features, n_features)
        ``components_.T @ components_``.
    mean_ : ndarray of shape (n_features,)
        What `transform` subtracts first: zero, unless the columns were standardised.
    history_ : dict of ndarray
        "labels_changed" each time the target was labelled.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names of X, if it had any.
    """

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
        self.n_components = n_components
        self.ridge = ridge
        self.kernel = kernel
        self.normalize = normalize
        self.scale = scale
        self.n_rounds = n_rounds
        self.unlabeled = unlabeled
        self.n_threads = n_threads
        self.verbose = verbose

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> None:
        n_threads = resolve_threads(self.n_threads)
        with progress(self.verbose, "JDA", "round", self.n_rounds - 1) as advance:
            changed = self._match_means(
                X, units, codes, is_target, n_rounds=self.n_rounds, n_threads=n_threads, advance=advance
            )
        self.history_ = {"labels_changed": changed}
