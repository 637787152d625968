"""Robust transfer metric learning: a metric for a target that has no labels."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tml._base.learner import CentredLearner, RowLearner
from tml._core.fit import Fit, Supervision, given_or
from tml._core.maps import LinearMap
from tml._inputs.fields import Report
from tml._inputs.labels import require_source
from tml._inputs.parameters import AUTO, BOOLEAN, NON_NEGATIVE, NONE, POSITIVE, Rule, integer, one_of
from tml._numerics.runtime.memory import Rows
from tml._numerics.runtime.messages import progress, warn
from tml._rtml.adaptation import Adaptation
from tml._rtml.fit import learn_across_domains
from tml._rtml.settings import RtmlSettings

# What the paper gives, and our readings of what it leaves open. docs/papers.md has the reasons.
_PUBLISHED_STEPS: dict[str, Any] = {"init": "identity", "learning_rate": 0.01}
_PUBLISHED_FORM: dict[str, Any] = {
    "solver": "projected_gradient",
    "n_components": 30,
    "denoise_weight": 10.0,
    "gap_scale": "jda",
    "pseudo_labels": "nearest",
    "subspace_size": 200,
    "max_samples": None,
    "max_iter": 10,
    "tol": None,
}


def _is_rates(value: Any) -> bool:
    try:
        rates = np.asarray(value)
    except ValueError:
        return False
    return rates.dtype.kind in "iuf" and rates.ndim <= 1 and bool(((rates >= 0) & (rates < 1)).all())


class RTML(RowLearner, CentredLearner):
    """A metric that carries source classes over to an unlabelled target (Ding and Fu 2017).

    The metric closes the gaps between the domains' means, overall and class by class, while it still restores
    rows whose features were dropped at random. The target is labelled in it, and the two steps alternate. By
    default the fit also measures the shift, adapts in proportion, and falls back on a linear rule or on
    Euclidean distance where that does better; `adaptation_` says what it decided. Several source domains are
    pooled. Without `sample_domain`, the unlabelled rows are the target.

    Parameters
    ----------
    n_components : int or None, default=None
        The rank r, and the width of `transform`. None sets r to at most 100.
    denoise_weight : float or "auto", default="auto"
        α, the weight of denoising. Lower values adapt more. "auto" is 0.15, or 10 with `scale=None`.
    rank_weight : float or "auto", default="auto"
        λ, the weight on squared eigenvalues past the r-th. "auto" is 0.1 for projected gradient. The closed
        form cuts them off instead, and takes only "auto" or 0. With 0, only `n_components` limits the rank.
    corruption : float or array-like of shape (n_features,), default=0.3
        p, the chance that a feature is dropped, from 0 to below 1.
    class_wise : bool, default=True
        Close the gap of each class, and not only the overall one.
    gap_scale : {"auto", "jda"}, default="auto"
        "auto" divides the gaps' term by the number of classes, or with `scale=None` by nothing. "jda" scales
        it as `JDA` does its MMD matrix, to unit norm, so that it grows with the rows of a class.
    within_class_weight : float or "auto", default="auto"
        The weight of the covariance within classes. "auto" chooses between two values on held-out source
        rows, or takes the lower without safeguards. It is 0, as published, for projected gradient or
        `scale=None`.
    pseudo_labels : {"propagation", "nearest"}, default="propagation"
        Spread the scores of two labellers over the target's neighbour graph, or take the nearest source row.
    class_balance : bool or "auto", default="auto"
        True pulls the target's class totals to the source's shares. "auto" estimates the target's own, and
        moves only rows in doubt. It needs `pseudo_labels="propagation"`.
    safeguards : bool or "auto", default="auto"
        Decide from the data how far to adapt. "auto" does so while `solver`, `scale` and `pseudo_labels` have
        their defaults, and otherwise solves the problem as stated. True needs the closed form.
    normalize : bool, default=True
        Scale each embedded row to unit length. It has no effect with one or two components or independent
        columns, where it would merge the classes, or after a fall back on Euclidean distance.
    scale : "auto" or None, default="auto"
        "auto" centres X, scales it to a mean squared row length of 1, standardises columns in mixed units,
        averages each term over its rows or classes, leaves far rows out and counts copies once. None solves
        the published problem on X as given.
    use_target_labels : bool, default=False
        Read the labels that target rows have. By default, what y holds there has no effect.
    solver : {"closed_form", "projected_gradient"}, default="closed_form"
        Each round projects the unconstrained minimiser, or takes one step of the published algorithm.
    init : {"auto", "identity"}, default="auto"
        Where projected gradient starts. "auto" is the closed form for the overall gap alone.
    learning_rate : float or "auto", default="auto"
        η, the step of projected gradient. "auto" is the longest that is sure to lower the objective.
    subspace_size : int, "auto" or None, default="auto"
        Work within this many principal directions. "auto" is 200 for the closed form and 1,500 for projected
        gradient, or twice `n_components` if that is more. None keeps every feature.
    max_samples : int, "auto" or None, default="auto"
        The rounds use at most this many rows of the source, and as many of the target, drawn at random. The
        other rows are labelled by their neighbours. "auto" is 5,000. None uses all, in quadratic time.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    tol : float or None, default=1e-4
        Stop once at most this share of the pseudo-labels changes in a round or, for projected gradient, once
        no entry of the metric changes by more. None runs `max_iter` rounds, with no warning.
    max_iter : int or "auto", default="auto"
        The most rounds. "auto" is 100 for projected gradient. For the closed form it is 10, with no warning
        at the end, since a few rows in doubt may change class for ever.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int, generator or None, default=None
        Seeds the draw under `max_samples`.
    n_threads : int or None, default=None
        Threads of the passes over X and of the neighbour searches. None is all usable cores.

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        The metric, in the units of X. It is built when it is read.
    components_ : ndarray of shape (n_components, n_features)
        `components_.T @ components_` is `metric_`.
    mean_ : ndarray of shape (n_features,)
        What `transform` takes off each row first: the mean of X, or zero with `scale=None`. Where unit
        length about that point would mix the classes, the safeguards move it far to one side.
    transduction_ : ndarray of shape (n_samples,)
        A label for each row of `fit`'s X. Labels that were read are kept.
    confidence_ : ndarray of shape (n_samples,)
        From 0 to 1, and 1 where a label was read. `MetricKNN` leaves out the rows below 0.5: far rows, rows
        that seem to be of no known class, and every guess after a fall back on Euclidean distance.
    classes_ : ndarray of shape (n_classes,)
        The labels that were read.
    adaptation_ : dict
        What the fit decided. "adapted" is False after a fall back on Euclidean distance, or with no target.
        "alignment", from 0 to 1, multiplies the gaps. "unit_length" says if the labellers scaled rows. The
        evidence is there where it was measured: "separation", "explained_by_shares", "linear_weight",
        "balance_limit", "reverse_agreement" and "plain_agreement". With safeguards, "rule" says what
        labelled the target: "adapted", "linear" or "nearest".
    denoise_weight_, within_class_weight_ : float
        The weights used.
    history_ : dict of ndarray
        For each round: the "objective", the mean "discrepancy" between the domains, and "n_changed" labels.
    n_iter_ : int
        The number of rounds.
    n_features_in_, feature_names_in_
        As in `RDML`.

    See Also
    --------
    MetricClassifier : Chooses this learner where the target has no labels, and gives probabilities.
    tml.baselines.JDA : The baseline that is nearest to it.

    Notes
    -----
    No safeguard reads a target label. The quoted names are keys of `adaptation_`.

    * "separation" compares with chance how often a target row's nearest row is in the source: 0 if the
      domains mix, 1 if they never meet. Its square is the "alignment", so two halves of one domain are hardly
      aligned. Past 0.25, no row is doubted for lying far from the source.
    * "explained_by_shares" is how much of the gap between the means a change of the classes' shares explains.
      With two classes that cannot be told from a drift, so `class_balance="auto"` does not balance.
    * Errors between two halves of the source choose the within-class weight and "unit_length". The labellers'
      errors and disagreement set their mix, "linear_weight", and "balance_limit".
    * "reverse_agreement" is how often a source row's three nearest target rows were given its class, and
      "plain_agreement" is the same for plain 1-NN. A rule of the source alone takes over if it does clearly
      better. Under "linear", `transform` gives the metric of the source's classes, with no gap closed. Under
      "nearest" it gives Euclidean distance in the fit's column units, within the leading principal directions
      if there are over 1,500 features, `n_components` or `subspace_size`.

    References
    ----------
    Z. Ding and Y. Fu, "Robust transfer metric learning for image classification", IEEE Transactions on Image
    Processing, 2017. doi:10.1109/TIP.2016.2631887

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from tml import RTML, MetricKNN
    >>> X, y = load_digits(return_X_y=True)
    >>> domain = np.where(np.arange(len(y)) < 900, 0, -1)
    >>> X[900:] += np.linspace(0, 30, 64)  # The target is lit from one side.
    >>> MetricKNN().fit(X[:900], y[:900]).score(X[900:], y[900:])
    0.4...
    >>> knn = MetricKNN(RTML()).fit(X, y, sample_domain=domain)  # The target's labels are not read.
    >>> knn.score(X[900:], y[900:])
    0.9...
    >>> knn.learner_.adaptation_["rule"]
    'adapted'
    """

    transduction_: Report[Annotated[np.ndarray, "label[*]"]]
    confidence_: Report[Annotated[np.ndarray, "float[*]"]]
    classes_: Report[Annotated[np.ndarray, "label[*]"]]
    adaptation_: Report[dict[str, Any]]
    denoise_weight_: Report[float]
    within_class_weight_: Report[float]
    history_: Report[dict[str, np.ndarray]]
    n_iter_: Report[int]

    _setting, _expects_unlabelled = "adaptation", True
    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "denoise_weight": POSITIVE | AUTO,
        "rank_weight": NON_NEGATIVE | AUTO,
        "corruption": Rule(_is_rates, "a rate from 0 to below 1, or one such rate for each feature"),
        "class_wise": BOOLEAN,
        "gap_scale": one_of("auto", "jda"),
        "init": one_of("auto", "identity"),
        "learning_rate": POSITIVE | AUTO,
        "tol": NON_NEGATIVE | NONE,
        "within_class_weight": NON_NEGATIVE | AUTO,
        "pseudo_labels": one_of("propagation", "nearest"),
        "class_balance": BOOLEAN | AUTO,
        "safeguards": BOOLEAN | AUTO,
        "use_target_labels": BOOLEAN,
        "solver": one_of("closed_form", "projected_gradient"),
        "subspace_size": integer(1) | AUTO | NONE,
        "max_samples": integer(1) | AUTO | NONE,
        "max_iter": integer(1) | AUTO,
    }

    def __init__(
        self,
        *,
        n_components: int | None = None,
        denoise_weight: float | str = "auto",
        rank_weight: float | str = "auto",
        corruption: Any = 0.3,
        class_wise: bool = True,
        gap_scale: str = "auto",
        within_class_weight: float | str = "auto",
        pseudo_labels: str = "propagation",
        class_balance: bool | str = "auto",
        safeguards: bool | str = "auto",
        normalize: bool = True,
        scale: str | None = "auto",
        use_target_labels: bool = False,
        solver: str = "closed_form",
        init: str = "auto",
        learning_rate: float | str = "auto",
        subspace_size: int | str | None = "auto",
        max_samples: int | str | None = "auto",
        unlabeled: Any = "auto",
        tol: float | None = 1e-4,
        max_iter: int | str = "auto",
        verbose: bool = False,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self._keep(locals())

    @classmethod
    def as_published(cls, **changes: Any) -> Self:
        """The estimator in Ding and Fu's form, with any parameter changed by name.

        It takes ten steps of their Algorithm 1 from the identity, with α = 10, λ = 0.1, η = 0.01, r = 30 and
        p = 0.3, and labels the target by its nearest source rows. The defaults are more accurate.
        """
        steps = {} if changes.get("solver") == "closed_form" else _PUBLISHED_STEPS
        return cls(**_PUBLISHED_FORM | steps | changes)

    def _learn(self, X: Rows, labels: Supervision, keep_folds: bool) -> Fit:
        self._check_combination()
        rates = np.asarray(self.corruption, dtype=np.float64)
        if rates.ndim and len(rates) != self.n_features_in_:
            raise ValueError(
                f"corruption holds {len(rates)} rates, but X has {self.n_features_in_} features."
            )
        if rates.ndim and self._compaction is not None:
            rates = np.pad(rates[self._compaction["columns"]], (0, self._compaction["n_buckets"]))
        usable = self._usable_rows(X, labels, labels.in_target | (labels.codes >= 0))
        require_source(labels, usable, "the source" if labels.has_domains else "y")
        labels.warn_if_no_target(self)
        if self.use_target_labels and labels.in_target.any() and (labels.codes[labels.in_target] < 0).all():
            warn(
                "use_target_labels=True, but no target row has a label. Pass sample_domain to mark labelled "
                "target rows. skada's make_da_pipeline hides their labels; scikit-learn's Pipeline does not."
            )
        settings = RtmlSettings(self.get_params(), np.broadcast_to(rates, X.shape[1]), len(labels.classes))
        with progress(self.verbose, "RTML", "round", settings.max_iter) as advance:
            frame, result, codes, confidence = learn_across_domains(
                X, labels, usable, settings, self._generator(), advance
            )
        self._warn_if_unsettled(result, settings)
        self.classes_ = labels.classes
        self.denoise_weight_, self.within_class_weight_ = settings.denoise_weight, result.view.within_weight
        self.adaptation_, self.history_ = result.report, result.history
        self.n_iter_ = len(result.history["objective"])
        self._is_plain = bool(self.normalize and not result.normalize) or result.fell_back
        linear = LinearMap(frame.factor_out(result.factor), centre=frame.point(result.origin))
        return Fit(
            labels, [linear.on_principal_axes(self.n_components)], guesses=codes, confidence=confidence
        )

    def _check_combination(self) -> None:
        closed_form = self.solver == "closed_form"
        if closed_form and self.rank_weight not in ("auto", 0):
            raise ValueError(
                f"rank_weight={self.rank_weight} needs solver='projected_gradient'. The closed form keeps "
                "the n_components largest eigenvalues, so it takes only 'auto', or 0 for full rank."
            )
        for name in ("init", "learning_rate"):
            if closed_form and getattr(self, name) != "auto":
                raise ValueError(f"{name}={getattr(self, name)!r} needs solver='projected_gradient'.")
        if not closed_form and self.safeguards not in ("auto", False):
            raise ValueError("safeguards=True needs solver='closed_form'.")
        if self.pseudo_labels == "nearest" and self.class_balance not in ("auto", False):
            raise ValueError("class_balance=True needs pseudo_labels='propagation'.")
        size = given_or(self.subspace_size, None)
        if size and self.n_components and self.n_components > size:
            raise ValueError(f"n_components={self.n_components} is above the limit, subspace_size={size}.")

    def _warn_if_unsettled(self, result: Adaptation, settings: RtmlSettings) -> None:
        if result.converged or self.tol is None or (settings.closed_form and self.max_iter == "auto"):
            return
        what = "share of the labels that changed" if settings.closed_form else "largest change in the metric"
        warn(
            f"RTML stopped at max_iter={settings.max_iter} with a gap of {result.last_change:.3g} between "
            f"rounds (the {what}), against tol={self.tol:g}. Raise max_iter or tol.",
            ConvergenceWarning,
        )
