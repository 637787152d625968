"""The classifier that chooses its own learner, and decides by a calibrated mixture of rules."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from tml._base.any_learner import fit_any, fresh_learner, main_step, needs_labels, own_step, refit_on_codes
from tml._base.classifier import LEARNER, SKADA_REQUESTS, Classifier
from tml._base.learner import Embedder
from tml._base.model import fit_context, one_at_a_time, reads_one_state
from tml._classify import task_model, tuning
from tml._classify.fit import fit_rules
from tml._classify.task_model import TaskModel
from tml._core.fit import Data, Embed, Fit, Supervision
from tml._estimators.rdml import RDML
from tml._estimators.rtml import RTML
from tml._estimators.stml import STML
from tml._estimators.tml import TML
from tml._inputs.fields import Report
from tml._inputs.labels import (
    check_query_domain,
    joined_classes,
    label_array,
    read_supervision,
    refuse_sources,
    require_target,
)
from tml._inputs.parameters import (
    AUTO,
    CLASS_WEIGHT,
    Rule,
    check_unknown,
    class_weights,
    number,
    with_unknown,
)
from tml._inputs.sources import has_tasks
from tml._numerics.cleaning.compaction import compact
from tml._numerics.cleaning.rows import far_in_domains, warn_of_far_rows
from tml._numerics.labels.validation import why_no_pairs
from tml._numerics.runtime.memory import require_memory
from tml._numerics.runtime.messages import warn
from tml._numerics.runtime.threads import single_threaded_blas
from tml._pairs.space.frames import has_narrow_span

_FEWEST_FOR_A_THRESHOLD = 2

# A task's model, its maps from rows of X into each view, and its rows of X.
_Task = tuple[TaskModel, list[Embed], np.ndarray]


class _Fitted(NamedTuple):
    learner: Any
    fit: Fit
    classes: np.ndarray
    models: list[TaskModel]
    reports: list[dict[str, Any]]


class MetricClassifier(Classifier):
    """Classify with few target labels or none: calibrated, with an "unknown" answer, and open to new classes.

    It learns a metric, and decides by a mixture of kernel ridge regression, class centroids and nearest rows.
    Their weights, and whether source rows and unlabelled rows serve as references too, are chosen on labels
    that the metric has not seen. It predicts the classes of the labelled target rows. Where source rows are
    references, and the labels are so few that they could have missed some, it predicts the sources' classes.

    Parameters
    ----------
    learner : "auto", estimator or None, default="auto"
        As in `MetricKNN`. "auto" takes `RDML`, `TML`, `STML` or `RTML`, by what the data holds and by
        held-out labels. A supervised learner that has no folds of its own is fitted up to four more times.
    reject_rate : float, default=0.0
        `predict` answers `unknown` for the rows with the lowest `score_samples`: about this share of the rows
        that do belong to a known class. It can be changed after `fit`.
    unknown : label or None, default=None
        The answer for a rejected row. It must not be a class.
    class_weight : dict, "balanced" or None, default=None
        Multiplies each class's probability, which is 1 for a class that a dict omits. "balanced" makes all
        classes equally likely beforehand, so that rare ones are found. It can be changed after `fit`.
    unlabeled : label, "auto" or None, default="auto"
        As in `MetricKNN`.
    n_threads : int or None, default=None
        Threads of the prediction, and of the learner under "auto". None is all usable cores.
    random_state : int, generator or None, default=None
        Seeds the learner under "auto". None is a fixed seed.
    verbose : bool, default=False
        Show the learner's progress under "auto".

    Attributes
    ----------
    learner_ : estimator or None
        The fitted learner.
    classes_ : ndarray of shape (n_classes,)
        The labels that can be predicted.
    choice_ : dict
        What `fit` chose, and why. "learner" is its name, "reason" a sentence, and "tried" the held-out log
        loss of each candidate. "answering" lists the kinds of reference rows, and "rules" gives each rule's
        share. "n_held_out", "accuracy" and "log_loss" are there if labels could be held out. Over a
        `MultiTaskMetric`, "tasks" holds those last five for each task.
    n_features_in_, feature_names_in_
        As in `RDML`.
    """

    choice_: Report[dict[str, Any]]
    _panels: list[TaskModel]

    __metadata_request__score_samples: ClassVar[dict[str, bool]] = SKADA_REQUESTS
    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = {"sample_domain": True}

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "learner": LEARNER | AUTO,
        "reject_rate": number(lambda rate: 0 <= rate < 1, "a share from 0 to below 1"),
        "unknown": Rule(lambda label: label is None or np.isscalar(label), "None or one label"),
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        learner: Any = "auto",
        *,
        reject_rate: float = 0.0,
        unknown: Any = None,
        class_weight: Any = None,
        unlabeled: Any = "auto",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @fit_context
    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Learn the metric and the rules.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Source and target rows, in any order.
        y : array-like of shape (n_samples,)
            Class labels, with unlabelled rows marked.
        sample_domain : array-like of int of shape (n_samples,), default=None
            0 or above names a source, and a negative value marks the target. None takes all rows as target.
        """
        data = self._read(X, y, sample_domain)
        if data.domain is not None and not has_tasks(main_step(self.learner)):
            require_target(data.domain)
        self._compaction = self._choose_compaction(data.X)
        data = replace(data, plain=compact(data.X, self._compaction))
        learners, reason = self._learners(data)
        _require_room_for_folds(learners, data)
        fits = [self._fit_with(learner, data) for learner in learners]
        best = min(fits, key=_cost)
        self.learner_, self.classes_, self._panels = best.learner, best.classes, best.models
        self._minus_one_is_class = best.fit.labels.minus_one_is_class
        self.choice_ = {
            "learner": _name(best),
            "reason": reason,
            "tried": {_name(fit): fit.reports[0]["log_loss"] for fit in fits if "log_loss" in fit.reports[0]},
        } | (best.reports[0] if len(best.reports) == 1 else {"tasks": best.reports})
        self._check_outputs(self.classes_)
        if sample_domain is None and isinstance(self.learner, str) and isinstance(self.learner_, STML):
            _warn_if_minus_one_is_a_class(best.fit)
        return self

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_domain: Any = None) -> Self:
        """Add labelled target rows, of old classes or new ones. The first call is `fit`.

        The metric and the rules' weights stay as they are, so fit again once most rows have come this way.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Only the new rows.
        y : array-like of shape (n_samples,)
            Their labels. Unlabelled rows are skipped.
        classes : array-like, default=None
            Accepted for scikit-learn, and ignored: a class is added with its first row.
        sample_domain : array-like of int of shape (n_samples,), default=None
            Each row's task, needed only over a `MultiTaskMetric`. Otherwise all must be negative: the target.
        """
        if not hasattr(self, "_panels"):
            return self.fit(X, y, sample_domain)
        checked, tasks = self._tasks(X, sample_domain)
        n_rows = checked.shape[0]
        if sample_domain is not None and not has_tasks(self.learner_):
            refuse_sources(check_query_domain(sample_domain, n_rows))
        labels = self._read_like_fit(label_array(y, n_rows, warn_on_column=True), n_rows, sample_domain)
        if len(labels.classes) == 0:
            raise ValueError("y has no labelled row to add.")
        known = joined_classes(self.classes_, labels.classes)
        self._check_outputs(known)
        moved, extended = np.searchsorted(known, self.classes_), []
        with single_threaded_blas():
            for model, embeds, rows in tasks:
                model = task_model.renumbered(model, moved)
                if len(rows := rows[labels.codes[rows] >= 0]):
                    codes, blocks = np.searchsorted(known, labels.of(rows)), [embed(rows) for embed in embeds]
                    far = task_model.far_among(model, blocks, codes)
                    warn_of_far_rows("rows of X", rows[far], "partial_fit leaves them out")
                    model = task_model.extended(model, [block[~far] for block in blocks], codes[~far])
                extended.append(model)
        self.__dict__.update(classes_=known, _panels=extended)
        return self

    @reads_one_state
    def predict(self, X: Any, sample_domain: Any = None, *, allow_source: bool = True) -> np.ndarray:
        """The most probable class of each row, or `unknown` if the row is rejected.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        sample_domain : array-like of int of shape (n_queries,), default=None
            Each row's task, needed only over a `MultiTaskMetric`.
        allow_source : bool, default=True
            Accepted for skada, and ignored: rows of any domain may be classified.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            With a `reject_rate`, its dtype holds `unknown` too.
        """
        checked, tasks = self._tasks(X, sample_domain)
        self._check_outputs(self.classes_)
        codes = np.empty(checked.shape[0], np.intp)
        for model, rows, best in self._predictions(
            tasks, lambda model: task_model.best_of(model, self._weights(model))
        ):
            codes[rows] = model["members"][best]
        if self.reject_rate == 0:
            return self.classes_[codes]
        for model, rows, familiarity in self._familiarity(tasks):
            codes[rows[familiarity < task_model.rejection_threshold(model, self.reject_rate)]] = len(
                self.classes_
            )
        return with_unknown(self.classes_, self.unknown)[codes]

    @reads_one_state
    def predict_proba(self, X: Any, sample_domain: Any = None, *, allow_source: bool = True) -> np.ndarray:
        """The probability of each class, given that the row is of a known one.

        Parameters
        ----------
        X, sample_domain, allow_source
            As in `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes)
            Columns follow `classes_`.
        """
        checked, tasks = self._tasks(X, sample_domain)
        shape = checked.shape[0], len(self.classes_)
        what = f"A table of {shape[0]:,} rows by {shape[1]:,} classes"
        require_memory(shape[0] * shape[1], what, "Pass fewer rows at a time.")
        probabilities = np.zeros(shape)

        def predictor(model: TaskModel) -> task_model.Predictor:
            return task_model.logits_of(model, self._weights(model), partial(softmax, axis=0))

        for model, rows, chances in self._predictions(tasks, predictor):
            probabilities[np.ix_(rows, model["members"])] = chances.T
        return probabilities

    @reads_one_state
    def score_samples(self, X: Any, sample_domain: Any = None, *, allow_source: bool = True) -> np.ndarray:
        """How familiar each row is: the higher, the more it is like the known classes.

        Parameters
        ----------
        X, sample_domain, allow_source
            As in `predict`.

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            Only their order has a meaning.
        """
        checked, tasks = self._tasks(X, sample_domain)
        scores = np.empty(checked.shape[0])
        for _, rows, familiarity in self._familiarity(tasks):
            scores[rows] = familiarity
        return scores

    def _learners(self, data: Data) -> tuple[list[Any], str]:
        if not isinstance(self.learner, str):
            return [fresh_learner(self.learner, self.unlabeled)], "It was given."
        labels = read_supervision(data.y, data.domain, len(data.y), self.unlabeled, "transfer")
        seed = None if self.random_state is None else int(self._generator().integers(2**31))
        options = {name: getattr(self, name) for name in ("unlabeled", "n_threads", "verbose")}
        return _suitable_learners(labels, random_state=seed, **options)

    def _fit_with(self, learner: Any, data: Data) -> _Fitted:
        fit, step = fit_any(learner, data, self.unlabeled, keep_folds=True), own_step(learner)
        labels, far = fit.labels, np.zeros(0, np.intp)
        if step is None or step.scale == "auto":
            far = np.flatnonzero(far_in_domains(data.plain, labels.domain, labels.codes, labels.codes >= 0))
        if step is None:  # Ours have warned.
            warn_of_far_rows("rows of X", far, "MetricClassifier answers without them")
        refit = partial(refit_on_codes, learner, data) if needs_labels(learner) else None
        rules = fit_rules(fit, data, far, refit, self._n_threads)
        return _Fitted(learner, replace(fit, maps=[], folds=()), *rules)  # The maps are large, and done with.

    def _check_outputs(self, classes: np.ndarray) -> None:
        check_unknown(self.unknown, classes)
        if isinstance(self.class_weight, Mapping):
            class_weights(self.class_weight, classes)
        n_held_out = min(len(model["yardstick"]) for model in self._panels)
        if self.reject_rate and n_held_out < _FEWEST_FOR_A_THRESHOLD:
            raise ValueError(
                "reject_rate needs held-out rows to set its threshold, but too few classes have two labelled "
                "rows. Label more, or leave reject_rate at 0 and set your own threshold on score_samples."
            )

    def _tasks(self, X: Any, sample_domain: Any) -> tuple[Any, list[_Task]]:
        data, maps = self._read_queries(X, sample_domain)
        return data.X, [
            (model, [data.embedder(mapping), data.embedder(None)][: len(model["views"])], rows)
            for (mapping, rows), model in zip(maps, self._panels, strict=True)
        ]

    def _weights(self, model: TaskModel) -> np.ndarray:
        if self.class_weight == "balanced":
            return 1 / model["counts"]
        return class_weights(self.class_weight, self.classes_)[model["members"]]

    def _familiarity(self, tasks: list[_Task]) -> Iterator[tuple[TaskModel, np.ndarray, np.ndarray]]:
        return self._predictions(tasks, lambda model: task_model.familiarity_of(model["views"]))

    def _predictions(
        self, tasks: list[_Task], predictor: Callable[[TaskModel], task_model.Predictor]
    ) -> Iterator[tuple[TaskModel, np.ndarray, np.ndarray]]:
        for model, embeds, rows in tasks:
            for block, found in task_model.in_blocks(model, embeds, rows, predictor(model), self._n_threads):
                yield model, block, found

    def _upgrade_state(self, state: dict[str, Any]) -> dict[str, Any]:
        return state | {"_panels": task_model.upgraded(state["_panels"])} if "_panels" in state else state

    def _check_parameters_fit(self) -> None:
        super()._check_parameters_fit()
        self._check_outputs(self.classes_)

    def _check_state(self) -> None:
        super()._check_state()
        self._check_tasks(len(self._panels))
        learner, d = self.learner_, self._width
        width = d if learner is None else learner._n_features_out if isinstance(learner, Embedder) else None
        for model in self._panels:
            task_model.check(model, len(self.classes_), [width, d])


def _name(fit: _Fitted) -> str:
    return "plain distance" if fit.learner is None else type(fit.learner).__name__


def _suitable_learners(labels: Supervision, **options: Any) -> tuple[list[Any], str]:
    """The learners to try, the likeliest first, and the reason in words. Each is given `options`."""
    codes, in_target = labels.codes, labels.in_target
    own, others = codes[in_target & (codes >= 0)], codes[~in_target & (codes >= 0)]
    has_pool = (codes[in_target] < 0).any()
    if why_no_pairs(own) and why_no_pairs(others):
        return [None], "No class has two labelled rows, so there is no metric to learn."
    if len(own) == 0:
        return [RTML(**options)], "The sources have labels, and the target has none."
    if len(others) == 0:
        if has_pool and labels.in_target.all():
            return [STML(**options)], "There are labelled and unlabelled rows, and no source."
        return [RDML(**options)], "There are labelled rows, and no source."
    learners = [STML(**options) if has_pool else TML(**options)]
    reason = f"The target has labelled{' and unlabelled' if has_pool else ''} rows, and there are sources"
    if np.isin(own, others).all():
        if has_pool:
            learners.append(RTML(use_target_labels=True, **options))
        if why_no_pairs(own) is None:
            learners.append(RDML(**options))
    if len(learners) > 1:
        reason += " with all of its classes. Held-out labels chose among the learners that suit that"
    return learners, f"{reason}."


def _require_room_for_folds(learners: list[Any], data: Data) -> None:
    """A metric of a few wide rows is as large as they are, and our learners keep one for each fold."""
    n_rows, width = data.plain.shape
    if own_step(learners[0]) is not None and has_narrow_span(data.plain, []):
        what = f"Choosing a metric for {n_rows:,} rows of {width:,} features"
        cure = "Reduce the features first, for instance with TruncatedSVD."
        require_memory((9 + 2 * len(learners)) * n_rows * width, what, cure)


def _cost(fit: _Fitted) -> float:
    """The held-out loss. Where source rows are references, a metric of all rows gets the benefit of doubt."""
    report = fit.reports[0]
    is_pooled = isinstance(fit.learner, RDML) and "source rows" in report["answering"]
    return report.get("log_loss", np.inf) - is_pooled * tuning.BENEFIT_OF_DOUBT / report.get("n_held_out", 1)


def _warn_if_minus_one_is_a_class(fit: Fit) -> None:
    """A scale from -1 upward looks like classes and unlabelled rows, until those prove like no class."""
    labels = fit.labels
    if labels.n_minus_ones and np.mean(fit.confident_codes[labels.codes < 0] < 0) > 1 / 2:
        warn(
            f"{labels.n_minus_ones} rows labelled -1 are taken as unlabelled, but most are like no class. "
            "Pass unlabeled=None if -1 is a class, or unlabeled=-1 to silence this warning."
        )
