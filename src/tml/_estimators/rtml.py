"""Robust transfer metric learning: a metric for a target that has no labels."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tml._estimators.base import MetricLearner, RequestsDomain, fit_context
from tml._estimators.checks import check_features, check_n_components
from tml._estimators.labels import check_adaptation_labels, require_pairs, warn_if_no_target
from tml._estimators.parameters import (
    AUTO,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rule,
    integer,
    make_generator,
    one_of,
)
from tml._numerics.domains import arrange, draw_rows
from tml._numerics.memory import require_memory
from tml._numerics.progress import progress
from tml._numerics.subspace import LARGEST_EXACT_SIDE, fit_subspace
from tml._numerics.threads import resolve_threads
from tml._solvers.adaptation import Adaptation, Settings, adapt
from tml._solvers.denoised_metric import MetricProblem
from tml._solvers.extension import choose_voters, vote_labels

_AUTO_RANK = 100
_AUTO_SUBSPACE = 200
_AUTO_MAX_SAMPLES = 5000
_AUTO_DENOISE_WEIGHT = 0.15
# Shares of the weight that would just remove a direction with no variance between classes.
_AUTO_WITHIN_SHARES = (0.57, 1.05)
_AUTO_ROUNDS = 10
_PUBLISHED_DENOISE_WEIGHT, _PUBLISHED_RANK_WEIGHT, _PUBLISHED_ROUNDS = 10.0, 0.1, 100


def _is_rates(value: Any) -> bool:
    try:
        rates = np.asarray(value)
    except ValueError:
        return False
    return rates.dtype.kind in "iuf" and rates.ndim <= 1 and bool(((rates >= 0) & (rates < 1)).all())


class RTML(RequestsDomain, MetricLearner):
    """A metric that carries source classes over to an unlabelled target (Ding and Fu 2017).

    The metric closes the gaps between the domains' means, overall and class by class, while it still restores
    rows whose features were dropped at random. The target is labelled in it, and the two steps alternate. By
    default the fit also measures the shift, adapts in proportion, and falls back on Euclidean distance where
    that does better; `adaptation_` says what it decided. Several source domains are pooled.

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
    within_class_weight : float or "auto", default="auto"
        The weight of the covariance within classes. "auto" chooses between two values on held-out source
        rows, or takes the lower without safeguards. It is 0, as published, for projected gradient or
        `scale=None`.
    pseudo_labels : {"propagation", "nearest"}, default="propagation"
        Spread the scores of two labellers over the target's neighbour graph, or take the nearest source row.
    class_balance : bool or "auto", default="auto"
        True pulls the target's class totals to the source's shares. "auto" moves only rows in doubt, and
        fewer where the shares seem to have changed. It needs `pseudo_labels="propagation"`.
    safeguards : bool or "auto", default="auto"
        Decide from the data how far to adapt. "auto" does so while `solver`, `scale` and `pseudo_labels` have
        their defaults, and otherwise solves the problem as stated. True needs the closed form.
    normalize : bool, default=True
        Scale each embedded row to unit length. With one or two columns, False ranks new rows better.
    scale : "auto" or None, default="auto"
        "auto" centres X, scales it to a mean squared row length of 1, standardises columns in mixed units,
        and averages each term over its rows or classes. None solves the published problem on X as given.
    use_target_labels : bool, default=False
        Read the labels that target rows have. By default, what y holds there has no effect.
    solver : {"closed_form", "projected_gradient"}, default="closed_form"
        Each round projects the unconstrained minimiser, or takes one step of the published algorithm.
    subspace_size : int, "auto" or None, default="auto"
        Work within this many principal directions. "auto" is 200 for the closed form and 1,500 for projected
        gradient, or twice `n_components` if that is more. None keeps every feature.
    max_samples : int, "auto" or None, default="auto"
        The rounds use at most this many rows of the source, and as many of the target, drawn at random. The
        other rows are labelled by their neighbours. "auto" is 5,000. None uses all, in quadratic time.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, besides None and NaN. "auto" is -1, unless the only labels are -1 and
        +1.
    tol : float, default=1e-4
        Stop once at most this share of the pseudo-labels changes in a round or, for projected gradient, once
        no entry of the metric changes by more.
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
    classes_ : ndarray of shape (n_classes,)
        The labels that were read.
    adaptation_ : dict
        What the fit decided. "adapted" is False after a fall back on Euclidean distance, or with no target.
        "alignment", from 0 to 1, multiplies the gaps. "unit_length" says if the labellers scaled rows. The
        evidence is there where it was measured: "separation", "explained_by_shares", "linear_weight",
        "balance_limit", "reverse_agreement" and "plain_agreement".
    denoise_weight_, within_class_weight_ : float
        The weights used.
    history_ : dict of ndarray
        For each round: the "objective", the mean "discrepancy" between the domains, and "n_changed" labels.
    n_iter_ : int
        The number of rounds.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names of X, if it had any.
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "denoise_weight": POSITIVE | AUTO,
        "rank_weight": NON_NEGATIVE | AUTO,
        "corruption": Rule(_is_rates, "a rate from 0 to below 1, or one such rate for each feature"),
        "class_wise": BOOLEAN,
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
        within_class_weight: float | str = "auto",
        pseudo_labels: str = "propagation",
        class_balance: bool | str = "auto",
        safeguards: bool | str = "auto",
        normalize: bool = True,
        scale: str | None = "auto",
        use_target_labels: bool = False,
        solver: str = "closed_form",
        subspace_size: int | str | None = "auto",
        max_samples: int | str | None = "auto",
        unlabeled: Any = "auto",
        tol: float = 1e-4,
        max_iter: int | str = "auto",
        verbose: bool = False,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.denoise_weight = denoise_weight
        self.rank_weight = rank_weight
        self.corruption = corruption
        self.class_wise = class_wise
        self.within_class_weight = within_class_weight
        self.pseudo_labels = pseudo_labels
        self.class_balance = class_balance
        self.safeguards = safeguards
        self.normalize = normalize
        self.scale = scale
        self.use_target_labels = use_target_labels
        self.solver = solver
        self.subspace_size = subspace_size
        self.max_samples = max_samples
        self.unlabeled = unlabeled
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.random_state = random_state
        self.n_threads = n_threads

    @fit_context
    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Learn the metric, and label the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Source and target rows, in any order.
        y : array-like of shape (n_samples,)
            Class labels. Those of target rows are read only with `use_target_labels`.
        sample_domain : array-like of int of shape (n_samples,), default=None
            0 or above for a source row, and negative for a target row. None takes the unlabelled rows as
            target.

        Returns
        -------
        self : RTML
        """
        self._check_combination()
        X = check_features(self, X, reset=True)
        n_rows, width = X.shape
        check_n_components(self.n_components, width)
        rates = self._rates(width)
        labels, domain = check_adaptation_labels(
            y, sample_domain, n_rows, self.unlabeled, use_target_labels=self.use_target_labels
        )
        codes, in_target, n_classes = labels.codes, domain < 0, len(labels.classes)
        require_pairs(codes[~in_target], "y" if sample_domain is None else "the source")
        warn_if_no_target(self, domain)

        limit = _or_auto(self.max_samples, _AUTO_MAX_SAMPLES)
        generator = make_generator(self.random_state)
        rows = draw_rows(codes, in_target, limit, generator)
        require_memory(
            8.0 * len(rows) * n_classes,
            f"Scoring {len(rows):,} rows for {n_classes:,} classes",
            "Lower max_samples.",
        )
        settings = self._settings(n_classes, float(1 - rates.mean()))
        subspace, coordinates = fit_subspace(
            X,
            rows,
            self._subspace_size(width),
            rates,
            rescale=self.scale == "auto",
            n_threads=settings.n_threads,
        )
        domains, order = arrange(coordinates, codes[rows], in_target[rows], n_classes)
        self.denoise_weight_ = float(
            _or_auto(self.denoise_weight, _AUTO_DENOISE_WEIGHT if self.scale else _PUBLISHED_DENOISE_WEIGHT)
        )
        rank_weight = _or_auto(self.rank_weight, _PUBLISHED_RANK_WEIGHT)
        rank = self.n_components or (_AUTO_RANK if rank_weight else width)
        problem = MetricProblem(subspace, self.denoise_weight_, float(rank_weight), rank)
        with progress(self.verbose, "RTML", "round", settings.max_iter) as advance:
            result = adapt(problem, domains, settings, advance)
        self._warn_if_unsettled(result, settings)

        self.mean_, self.classes_ = subspace.point(result.origin), labels.classes
        self._store_factor(subspace.in_features(result.factor))
        codes = codes.copy()
        codes[rows[order][domains.target]] = result.target_codes
        if len(rows) < n_rows:
            voters, asked = choose_voters(labels.codes, in_target, rows, limit, result, generator)
            codes = vote_labels(X, codes, voters, asked, subspace, result, settings.n_threads)
        self.transduction_ = labels.classes[codes]
        self.within_class_weight_ = result.view.within_weight
        self.adaptation_, self.history_ = result.report, result.history
        self.n_iter_ = len(result.history["objective"])
        return self

    def _check_combination(self) -> None:
        closed_form = self.solver == "closed_form"
        if closed_form and self.rank_weight not in ("auto", 0):
            raise ValueError(
                f"rank_weight={self.rank_weight} needs solver='projected_gradient'. The closed form keeps "
                "the n_components largest eigenvalues, so it takes only 'auto', or 0 for full rank."
            )
        if not closed_form and self.safeguards not in ("auto", False):
            raise ValueError("safeguards=True needs solver='closed_form'.")
        if self.pseudo_labels == "nearest" and self.class_balance not in ("auto", False):
            raise ValueError("class_balance=True needs pseudo_labels='propagation'.")
        size = _or_auto(self.subspace_size, None)
        if size and self.n_components and self.n_components > size:
            raise ValueError(f"n_components={self.n_components} is above the limit, subspace_size={size}.")

    def _rates(self, width: int) -> np.ndarray:
        rates = np.asarray(self.corruption, dtype=np.float64)
        if rates.ndim and len(rates) != width:
            raise ValueError(f"corruption holds {len(rates)} rates, but X has {width} features.")
        return np.broadcast_to(rates, width)

    def _subspace_size(self, width: int) -> int:
        usual = _AUTO_SUBSPACE if self.solver == "closed_form" else LARGEST_EXACT_SIDE
        return int(_or_auto(self.subspace_size, max(usual, 2 * (self.n_components or 0))) or width)

    def _settings(self, n_classes: int, survival: float) -> Settings:
        closed_form, propagate = self.solver == "closed_form", self.pseudo_labels == "propagation"
        as_published = not closed_form or self.scale is None
        if self.within_class_weight != "auto":
            within_weights = [float(self.within_class_weight)]
        elif as_published:
            within_weights = [0.0]
        else:
            within_weights = [2 * _AUTO_DENOISE_WEIGHT * survival * share for share in _AUTO_WITHIN_SHARES]
        return Settings(
            closed_form=closed_form,
            within_weights=within_weights,
            gap_weight=1 / n_classes if self.scale else 1.0,
            class_wise=bool(self.class_wise),
            propagate=propagate,
            class_balance=self.class_balance,
            normalize=bool(self.normalize),
            safeguards=bool(_or_auto(self.safeguards, propagate and not as_published)),
            n_components=self.n_components,
            max_iter=_or_auto(self.max_iter, _AUTO_ROUNDS if closed_form else _PUBLISHED_ROUNDS),
            tol=self.tol,
            n_threads=resolve_threads(self.n_threads),
        )

    def _warn_if_unsettled(self, result: Adaptation, settings: Settings) -> None:
        if result.converged or (settings.closed_form and self.max_iter == "auto"):
            return
        what = (
            "share of the pseudo-labels that changed"
            if settings.closed_form
            else "largest change in the metric"
        )
        warnings.warn(
            f"RTML stopped at max_iter={settings.max_iter} with a gap of {result.last_change:.3g} between "
            f"rounds (the {what}), against tol={self.tol:g}. Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=4,
        )

    def _reference_rows(
        self, y: Any, sample_domain: Any, n_rows: int, use_transduction: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        labels, domain = check_adaptation_labels(
            y, sample_domain, n_rows, self.unlabeled, use_target_labels=self.use_target_labels
        )
        rows = np.flatnonzero((labels.codes >= 0) | ((domain < 0) & use_transduction))
        return rows, self.transduction_[rows]


def _or_auto(value: Any, automatic: Any) -> Any:
    return automatic if isinstance(value, str) else value
