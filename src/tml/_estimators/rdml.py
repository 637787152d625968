"""Regularised distance metric learning."""

from typing import Annotated, Any, Self

import numpy as np

from tml._base.learner import MetricLearner
from tml._base.pair_learner import PairLearner
from tml._core.fit import Fit, Supervision
from tml._core.maps import LinearMap
from tml._inputs.fields import Report
from tml._inputs.labels import require_pairs
from tml._inputs.sources import Columns
from tml._numerics.runtime.memory import Rows
from tml._pairs.transfer import learn_target


class RDML(PairLearner, MetricLearner):
    """A metric from one labelled data set (Jin, Wang and Zhou 2009).

    It minimises a hinge loss over pairs of rows plus `ridge / 2 · ‖M‖²`, and stops on a duality gap. It
    learns from every labelled row, whatever its domain.

    Parameters
    ----------
    ridge : float, "auto" or "bayes", default="auto"
        The weight λ1 of the regulariser. "auto" cross-validates it; "bayes" is Zhang and Yeung's scheme.
    blend : bool or "auto", default="auto"
        Average the optimum with plain distance, in shares chosen on held-out rows. "auto" does so under
        `scale="auto"`.
    solver : {"batch", "online"}, default="batch"
        "online" is the paper's perceptron, from zero. It does not read `ridge`, and gives no duality gap.
    learning_rate : float or "auto", default="auto"
        The step of `solver="online"`; "auto" is the paper's 0.01.
    n_steps : int or None, default=None
        How many pairs `solver="online"` draws at random, each with the same chance. None takes each once.
    margin : float, default=0.5
        Similar pairs should lie within a squared distance of `1 - margin`, others beyond `1 + margin`.
    pairs : {"auto", "neighbors", "balanced", "all"}, default="auto"
        "all" weighs every pair alike, as published. "balanced" gives half the weight to each sign.
        "neighbors" pairs each row with its nearest of its own and of other classes. "auto" does too, but
        draws the partners at random where held-out rows show that to be better, as wrong labels do.
    n_pair_neighbors : int or "auto", default="auto"
        How many neighbours of each kind a row is paired with; "auto" is 10.
    scale : "auto", float or None, default="auto"
        "auto" makes the result independent of the size of X, standardises columns as far as held-out rows
        prefer, counts copies once and leaves out rows that lie far out. None takes X as given. A number
        only multiplies X, to make that the mean squared distance between its labelled rows.
    max_samples : int, "auto" or None, default="auto"
        A task with more labelled rows is sampled. "auto" is 20,000 under `pairs="auto"`, and else no limit.
    max_directions : int, "auto" or None, default="auto"
        Wider rows are solved in a subspace of so many directions, chosen with the labels, and the blend keeps
        plain distance on the rest. "auto" is one for each class, from 64 to 512 and at least `n_components`,
        if that is under half of the space and there is a blend. None, or another `scale`, is the whole space.
    prior_shape, prior_rate : float, default=1.0
        The Gamma prior of a "bayes" weight.
    n_components : int or None, default=None
        How many leading components to keep.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, besides None, NaN and blanks. "auto" is -1, unless the labels are -1
        and +1, or hold another negative number or a missing value. It refuses labels that leave a doubt,
        such as exactly -1, 0 and 1.
    tol : float, default=1e-2
        The relative duality gap to reach. Online, the relative change of the start at which the rounds end.
    max_iter : int, default=5000
        The most passes over the pairs or, online, the most rounds.
    dtype : {"float64", "float32"}, default="float64"
        The precision of the passes. In a subspace they are in float32 unless `tol` is below 1e-3. Sums, and
        the duality gap, are always in float64.
    n_threads : int or None, default=None
        None uses every usable core. The result does not depend on it.
    random_state : int, generator or None, default=None
        Seeds the sampling of large tasks. None is a fixed seed.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear map, rows by falling eigenvalue. Above 512 features it may be built each time it is read,
        and the eigenvalues are then those in the rescaled units.
    metric_ : ndarray of shape (n_features, n_features)
        `components_.T @ components_`, in the units of X.
    blend_ : ndarray of shape (2,)
        The shares in `metric_` of the identity and of the optimum.
    ridge_ : float
        The weight used, in the rescaled units.
    objective_ : float
        The objective at the optimum, before the blend, in the rescaled units.
    duality_gap_ : float
        A bound on how far `objective_` lies above the optimum, relative to the optimum. In a subspace, that
        is the optimum within it.
    n_iter_ : int
        Passes made.
    history_ : dict of ndarray
        "n_iter", "objective" and "duality_gap" at each check; under "bayes", the Bayesian "objective".
    n_features_in_, feature_names_in_ : int, ndarray of str
        The number of columns of X, and their names if it had any.

    See Also
    --------
    TML : The same problem, helped by related tasks.
    MetricClassifier : For answers, and not only a distance.
    OnlineTML : For labelled pairs in place of labelled rows.

    Notes
    -----
    "auto" values are chosen on held-out quarters of the labelled rows, by the likelihood of their classes
    under soft nearest neighbours. The ridge is the likelihood-weighted geometric mean of rough fits at 0.15,
    0.025 and 0.004 times ‖Σ w v vᵀ‖², where a pair has the weight w and the difference v. These choices do
    not read the weights that you give, so passing `ridge_` back repeats a fit.

    Past 512 columns the result is kept as a diagonal and a map of low rank, which `transform` and `save` use
    as it is. Rows and sources that span at most a quarter of the columns keep their metric within that span,
    and `components_` then has a row for each of its directions.

    With `scale=None`, columns that differ a thousandfold and a small ridge can need more than `max_iter`
    passes. The warning gives the gap reached.

    References
    ----------
    R. Jin, S. Wang and Y. Zhou, "Regularized distance metric learning: theory and algorithm", NIPS, 2009.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from tml import RDML, MetricKNN
    >>> X, y = load_wine(return_X_y=True)
    >>> RDML(n_components=2).fit(X, y).transform(X).shape
    (178, 2)
    >>> MetricKNN().fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    0.6...
    >>> MetricKNN(RDML()).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    0.9...
    """

    blend_: Report[Annotated[np.ndarray, "float[2]"]]

    def __init__(
        self,
        *,
        ridge: float | str = "auto",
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
        require_pairs(labels.codes)
        labels.warn_of_dropped_rows()
        rows = np.flatnonzero(self._usable_rows(X, labels, labels.codes >= 0))
        with self._settings(keep_folds) as settings:
            result = learn_target(X, rows, labels.codes[rows], [], settings)
        self.blend_ = np.array([result.blend.identity, result.blend.target])
        return self._fit_of(labels, [result.metric], result.optimum, [result.folds])

    def _with_map(self, linear: LinearMap, columns: Columns) -> Self:
        """This learner as if it had been fitted, for a user who is handed a map that it did not learn."""
        self._store_maps([linear])
        self.n_features_in_, self._compaction = columns.n_features, columns.compaction
        if columns.names is not None:
            self.feature_names_in_ = columns.names
        return self
