"""Semi-supervised transfer metric learning."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np

from tml._base.pair_learner import WEIGHT
from tml._core.fit import Fit, Supervision
from tml._estimators.tml import TML
from tml._inputs.fields import Report
from tml._inputs.parameters import AUTO, BOOLEAN, Rule, integer
from tml._numerics.runtime.memory import Rows
from tml._pairs.semi.self_training import learn_with_pool


class STML(TML):
    """`TML` that also learns from unlabelled target rows (Zhang and Yeung 2012, section 5).

    Parameters
    ----------
    self_training : bool, default=True
        Spread the labels over the target's graph in the learned metric, refit on them, and spread again.
        False is the published method.
    class_balance : bool or "auto", default="auto"
        Self-training settles close guesses so that the classes come near to certain shares. True takes those
        of the labelled rows, halfway to equal; "auto" leaves them where the guesses clearly differ.
    manifold_weight : float, "auto" or "bayes", default="auto"
        The weight λ3 of tr(M XᵀLX), which keeps neighbours in the target's graph close. "auto" is small.
    n_neighbors : int, default=10
        Neighbours of each row in the graphs.
    max_samples : int, "auto" or None, default="auto"
        As in `RDML`, counting unlabelled target rows too. Rows outside the sample take the label of the
        nearest of 4,096 rows in it. Both samples grow until they hold every class.
    source_metrics, transfer_weight, blend, solver, covariance_solver, prior_count, learning_rate, n_steps
        As in `TML`.
    ridge, margin, pairs, n_pair_neighbors, scale, max_directions, prior_shape, prior_rate
        As in `RDML`.
    n_components, unlabeled, tol, max_iter, dtype, n_threads, random_state, verbose
        As in `RDML`.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,)
        A label for every row given to `fit`. Labelled rows keep theirs.
    confidence_ : ndarray of shape (n_samples,)
        From 0 to 1 for each of those labels; 1 if it was given. It ranks the guesses, and is no probability.
        Below 0.5, the row seems to be of no known class, and `MetricKNN` does not use it as a reference.
    manifold_weight_ : float
        The weight used, in the rescaled units.
    source_relevance_, task_covariance_, task_correlation_, blend_, transfer_weight_
        As in `TML`.
    components_, metric_, ridge_, objective_, duality_gap_, n_iter_, history_
        As in `TML`. All but the metric describe the fit on the true labels, before self-training.

    See Also
    --------
    TML : Leaves the unlabelled rows out.
    local_scaling_graph : The graph of the manifold term.

    Notes
    -----
    Self-training spreads the labels, adds half a vote for the nearest class mean, fits `RDML` to the result,
    and gives that 30% of the metric. Most of its gain comes from searching among the guessed labels, as
    `MetricKNN` does, so not all of it carries over to `transform`.

    `confidence_` compares a row's distance to the nearest labelled row with how far labelled rows lie from
    each other, and is averaged over neighbours. It catches nearly all rows of another kind, but only some
    from further classes of the same kind, and it doubts a few rows in a hundred that belong.

    References
    ----------
    Y. Zhang and D.-Y. Yeung, "Transfer metric learning with semi-supervised extension", ACM Transactions on
    Intelligent Systems and Technology 3(3), 2012.

    L. Zelnik-Manor and P. Perona, "Self-tuning spectral clustering", NIPS, 2004.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from tml import STML
    >>> X, y = load_digits(return_X_y=True)
    >>> labels = [*y[:30], *[None] * 570]
    >>> learner = STML().fit(X[:600], labels)
    >>> print((learner.transduction_[30:] == y[30:600]).mean())
    0.9...
    """

    transduction_: Report[Annotated[np.ndarray, "label[*]"]]
    confidence_: Report[Annotated[np.ndarray, "float[*]"]]
    manifold_weight_: Report[float]

    _expects_unlabelled = True
    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "manifold_weight": WEIGHT,
        "n_neighbors": integer(1),
        "self_training": BOOLEAN,
        "class_balance": BOOLEAN | AUTO,
    }

    def __init__(
        self,
        *,
        source_metrics: Any = None,
        ridge: float | str = "auto",
        transfer_weight: float | str = "auto",
        manifold_weight: float | str = "auto",
        n_neighbors: int = 10,
        self_training: bool = True,
        class_balance: bool | str = "auto",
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
        sources = self._given_sources(labels)
        if len(labels.reference_rows) == 0:
            raise ValueError("The target has no labelled row. Label a few, or use RTML, which needs none.")
        usable = self._usable_rows(X, labels, labels.in_target | (labels.codes >= 0))
        with self._settings(
            keep_folds,
            **self._transfer_settings(),
            manifold_weight=self.manifold_weight,
            n_graph_neighbors=self.n_neighbors,
            self_training=self.self_training,
            class_balance=self.class_balance,
        ) as settings:
            sources += self._learn_sources(X, labels, usable, settings)
            self._can_learn(labels.codes[labels.reference_rows])
            rows = np.flatnonzero(labels.in_target & usable)
            result, codes, confidence = learn_with_pool(X, rows, labels.codes, sources, settings)
        confidence[labels.in_target & ~usable & (labels.codes < 0)] = 0
        self.manifold_weight_ = result.optimum.weights.manifold
        return replace(self._target_fit(labels, result), guesses=codes, confidence=confidence)
