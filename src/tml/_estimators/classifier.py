"""The classifier that chooses its own learner, and decides by calibrated kernel regression."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from tml._base.any_learner import fit_any, fresh_learner, main_step, needs_labels, own_step, refit_on_codes
from tml._base.classifier import LEARNER, SKADA_REQUESTS, Classifier
from tml._base.learner import Embedder
from tml._base.model import fit_context, one_at_a_time, reads_one_state, shallow_copy
from tml._base.routing import steps_of, thawed
from tml._classify import references, task_model, updates
from tml._classify.fit import Refit, fit_rules
from tml._classify.placement import unplace
from tml._classify.task_model import TaskModel
from tml._classify.views import UNLABELLED, changed
from tml._core.fit import Data, Embed, Fit, Supervision
from tml._estimators.rdml import RDML
from tml._estimators.rtml import RTML
from tml._estimators.stml import STML
from tml._estimators.tml import TML
from tml._inputs.features import like_frame
from tml._inputs.fields import Report
from tml._inputs.labels import (
    check_labels,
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
    integer,
    number,
    with_unknown,
)
from tml._inputs.sources import has_tasks
from tml._numerics.cleaning.bounds import Bounds, check_bounds, find_bounds
from tml._numerics.cleaning.compaction import compact
from tml._numerics.cleaning.rows import far_in_domains, warn_of_far_rows
from tml._numerics.labels.validation import why_no_pairs
from tml._numerics.runtime.memory import require_memory
from tml._numerics.runtime.messages import muted, warn
from tml._numerics.runtime.threads import single_threaded_blas
from tml._pairs.space.frames import has_narrow_span

_FEWEST_FOR_A_THRESHOLD = 2

# A task's model, its maps from rows of X into each view, and its rows of X.
_Task = tuple[TaskModel, list[Embed], np.ndarray]


class MetricClassifier(Classifier):
    """Classify with few target labels or none: calibrated, with an "unknown" answer, and open to new classes.

    It learns a metric, and decides by kernel ridge regression in that metric and in plain distance, weighed
    on labels that the metric has not seen. Source rows take part unless the target's labels refute them, and
    unlabelled rows take part with soft labels. It predicts the classes of the labelled target rows or, where
    those are so few that they could have missed some, the classes of the sources.

    Parameters
    ----------
    learner : "auto", estimator or None, default="auto"
        As in `MetricKNN`. "auto" takes `RDML`, `TML`, `STML` or `RTML`, by what the data holds. A supervised
        learner that has no folds of its own is fitted up to four more times.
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
        What the last fit of the metric chose, and why. "learner" is its name, "reason" a sentence, and
        "tried" its held-out log loss by name. "answering" lists the kinds of reference rows, and "rules"
        gives each rule's share. "n_held_out", "accuracy" and "log_loss" are there if labels could be held
        out, and leave out what unlabelled rows add. Over a `MultiTaskMetric`, "tasks" holds those last five
        for each task.
    n_features_in_, feature_names_in_
        As in `RDML`.

    See Also
    --------
    suggest_rows : The rows most worth labelling.
    compare : Sets it beside the usual classifiers, on your data.
    MetricKNN : Plain votes of the nearest rows.

    Notes
    -----
    Each row is scored in a metric that has not seen its label. A `FrozenEstimator` may have seen the rows, so
    `choice_` gives no accuracy for one that reads labels. If it has seen them, the probabilities are too
    sharp.

    A labelled row that lies far out is kept. In each column where such rows do, their values and those of
    later queries are pulled to within half a range of the other rows. So a huge amount still marks its class,
    and a code for missing values costs only its column. That does not reach inside a pipeline or another
    library's learner. Copies count as one weighted row, unless they seem to be separate draws, as in a table
    of a few categories.

    `partial_fit` keeps the metric, and only weighs the rules again, if `fit` was given source rows, several
    tasks, hashed text or far values, or did without plain distance.

    References
    ----------
    Y. Zhang and D.-Y. Yeung, "Transfer metric learning with semi-supervised extension", ACM Transactions on
    Intelligent Systems and Technology 3(3), 2012.

    C. E. Rasmussen and C. K. I. Williams, "Gaussian Processes for Machine Learning", MIT Press, 2006.

    Examples
    --------
    Thirty labels from a scanner that smears, without and with 1,000 clean digits as a source:

    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from tml import MetricClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> X[1000:] = (X[1000:] + np.roll(X[1000:], 1, axis=1)) / 2
    >>> MetricClassifier().fit(X[1000:1030], y[1000:1030]).score(X[1030:], y[1030:])
    0.7...
    >>> domain = np.repeat([0, -1], [1000, 30])
    >>> model = MetricClassifier().fit(X[:1030], y[:1030], sample_domain=domain)
    >>> model.score(X[1030:], y[1030:])
    0.9...
    >>> model.choice_["learner"]
    'TML'
    """

    choice_: Report[dict[str, Any]]
    _panels: list[TaskModel]
    _bounds: Report[Bounds | None] = None
    _n_rows: Report[int] = 0  # Given so far.
    _has_all_rows: Report[bool] = False  # It holds every labelled row that its metric has learned from.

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
        return self._fit(self._read(X, y, sample_domain))

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_domain: Any = None) -> Self:
        """Add labelled target rows, of old classes or new ones. The first call is `fit`.

        Each time that the rows or the classes have grown by half, the metric is learned again from all rows.
        A model that was given source rows keeps its metric, and only weighs its rules again.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Only the new rows.
        y : array-like of shape (n_samples,)
            Their labels. After the first call, unlabelled rows are skipped.
        classes : array-like, default=None
            Classes to list in `classes_` even before they have a row. Until then their probability is 0.
        sample_domain : array-like of int of shape (n_samples,), default=None
            Each row's task, needed only over a `MultiTaskMetric`. Otherwise all must be negative: the target.
        """
        if not hasattr(self, "_panels"):
            return self._start(X, y, classes, sample_domain)
        data, tasks = self._tasks(X, sample_domain)
        n_rows = data.X.shape[0]
        if sample_domain is not None and not has_tasks(self.learner_):
            refuse_sources(check_query_domain(sample_domain, n_rows))
        labels = self._read_like_fit(label_array(y, n_rows, warn_on_column=True), n_rows, sample_domain)
        if len(labels.classes) == 0:
            raise ValueError("y has no labelled row to add.")
        twin = shallow_copy(self, _n_rows=self._n_rows + n_rows, _predictors={})
        twin._add_classes(labels.classes)
        twin._add_classes(classes)
        twin._check_outputs(twin.classes_)
        with single_threaded_blas():
            for task, (_, embeds, rows) in enumerate(tasks):
                if len(rows := rows[labels.codes[rows] >= 0]):
                    codes = np.searchsorted(twin.classes_, labels.of(rows))
                    blocks, positions = [embed(rows) for embed in embeds], self._n_rows + rows
                    model = updates.extended(twin._panels[task], blocks, codes, positions)
                    if not (updates.is_outgrown(model) and twin._learn_again(model, data.frame)):
                        twin._panels[task] = updates.refitted(model)
        self.__dict__ = twin.__dict__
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
        data, tasks = self._tasks(X, sample_domain)
        self._check_outputs(self.classes_)
        codes = np.empty(data.X.shape[0], np.intp)

        def predictor(model: TaskModel) -> task_model.Predictor:
            if task_model.is_searchable(model, len(codes)):
                return task_model.best_by_search(model, self._weights(model))
            return self._logits(model).then(task_model.most_probable)

        for model, rows, best in self._predictions(tasks, predictor):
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
        data, tasks = self._tasks(X, sample_domain)
        shape = data.X.shape[0], len(self.classes_)
        what = f"A table of {shape[0]:,} rows by {shape[1]:,} classes"
        require_memory(shape[0] * shape[1], what, "Pass fewer rows at a time.")
        probabilities = np.zeros(shape)

        def predictor(model: TaskModel) -> task_model.Predictor:
            return self._logits(model).then(partial(softmax, axis=0))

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
        data, tasks = self._tasks(X, sample_domain)
        scores = np.empty(data.X.shape[0])
        for _, rows, familiarity in self._familiarity(tasks):
            scores[rows] = familiarity
        return scores

    @reads_one_state
    def kneighbors(
        self, X: Any, n_neighbors: int = 5, *, sample_domain: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's nearest labelled rows in the learned metric, to see the reason for an answer.

        They include the rows of any source that `fit` trusted.

        Parameters
        ----------
        X, sample_domain
            As in `predict`.
        n_neighbors : int, default=5
            How many to find.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Rising learned distances, not squared.
        positions : ndarray of shape (n_queries, n_neighbors)
            Rows of the X given to `fit`. Those of each later `partial_fit` are numbered on from there.
        """
        integer(1).check("n_neighbors", n_neighbors)
        data, tasks = self._tasks(X, sample_domain)
        shape = data.X.shape[0], int(n_neighbors)
        searches: list[Any] = []
        for model, embeds, rows in tasks:
            known = task_model.labelled_references(model)
            references.require_enough(shape[1], len(known["rows"]))
            searches.append((lambda _, listed, embed=embeds[0]: embed(listed), rows, known))
        return references.listed(shape, references.search(None, searches, shape[1], False, self._n_threads))

    @fit_context
    def _start(self, X: Any, y: Any, classes: Any, sample_domain: Any) -> Self:
        return self._fit(self._read(X, y, sample_domain), classes)

    def _fit(self, data: Data, more_classes: Any = None) -> Self:
        if data.domain is not None and not has_tasks(main_step(self.learner)):
            require_target(data.domain)
        self._compaction = self._choose_compaction(data.X)
        data = replace(data, plain=compact(data.X, self._compaction))
        fit, reason, refit = self._fit_learner(data)
        far = self._far_rows(data, fit.labels)
        if self._compaction is None:
            has_label = fit.labels.codes >= 0
            usual = np.flatnonzero((has_label | fit.labels.in_target) & ~far)
            self._bounds = find_bounds(data.X, usual, np.flatnonzero(has_label & far))
        models, reports = fit_rules(fit, replace(data, bounds=self._bounds), far, refit, self._n_threads)
        used = np.unique(np.concatenate([model["members"] for model in models]))
        places = np.searchsorted(used, np.arange(len(fit.labels.classes)))
        self.classes_ = fit.labels.classes[used]
        self._panels = [task_model.renumbered(model, places) for model in models]
        self._predictors: dict[tuple[int, str], tuple[Any, task_model.Predictor, TaskModel]] = {}
        self._add_classes(more_classes)
        if min(len(model["members"]) for model in models) < 2 and len(self.classes_) <= max(len(used), 1):
            raise ValueError(
                "The target's labels hold only one class, and a classifier needs two. Label a row of each "
                "class, or leave the whole target unlabelled to use the sources' classes."
            )
        self._minus_one_is_class, self._n_rows = fit.labels.minus_one_is_class, len(data.y)
        self._has_all_rows = fit.tasks is None and len(np.unique(fit.labels.in_target)) == 1
        self.choice_ = _choice(self.learner_, reason, reports)
        self._check_outputs(self.classes_)
        if data.domain is None and isinstance(self.learner, str) and isinstance(self.learner_, STML):
            _warn_if_minus_one_is_a_class(fit)
        return self

    def _fit_learner(self, data: Data) -> tuple[Fit, str, Refit | None]:
        """Its fit, why it was chosen, and how to fit it again if it has read the target's labels."""
        if isinstance(self.learner, str):
            labels = read_supervision(data.y, data.domain, len(data.y), self.unlabeled, "transfer")
            seed = None if self.random_state is None else int(self._generator().integers(2**31))
            options = {name: getattr(self, name) for name in ("unlabeled", "n_threads", "verbose")}
            kind, reason = _suitable_learner(labels)
            learner = kind and kind(random_state=seed, **options)
        else:
            labels, learner, reason = None, fresh_learner(self.learner, self.unlabeled), "It was given."
        _require_room_for_folds(learner, data)
        # Under "auto", the rules make up for what a learner lacks or leaves out.
        with muted("falls back on the mean of its sources", "and dropped") if labels else nullcontext():
            self.learner_, fit = learner, fit_any(learner, data, self.unlabeled, keep_folds=True)
        learned = fit.labels
        is_blind = learned.setting == "adaptation" and (learned.codes[learned.in_target] < 0).all()
        if labels and is_blind:  # The rules read the target's labels, although RTML has not.
            guesses = labels.classes.searchsorted(learned.classes[fit.guesses])
            fit = replace(fit, labels=labels, guesses=guesses)
        has_read_labels = needs_labels(learner) and not is_blind
        return fit, reason, partial(refit_on_codes, learner, data) if has_read_labels else None

    def _far_rows(self, data: Data, labels: Supervision) -> np.ndarray:
        step = own_step(self.learner_)
        if step is not None and step.scale != "auto":
            return np.zeros(len(labels.codes), dtype=bool)
        far = far_in_domains(data.plain, labels.domain, labels.codes, labels.in_target | (labels.codes >= 0))
        if step is None:  # Ours have warned.
            fate = "MetricClassifier keeps only those with a label"
            warn_of_far_rows("rows of X", np.flatnonzero(far), fate)
        return far

    def _add_classes(self, classes: Any) -> None:
        if classes is not None:
            known = joined_classes(self.classes_, check_labels(classes, None, None).classes)
            moved = np.searchsorted(known, self.classes_)
            self._panels = [task_model.renumbered(model, moved) for model in self._panels]
            self.classes_ = known

    def _learn_again(self, model: TaskModel, frame: Any) -> bool:
        """Fit on the rows that the plain view holds, if those are all that the metric has learned from."""
        names = vars(self).get("feature_names_in_")
        has_plain = len(model["views"]) == 2 or self.learner_ is None
        if not (self._has_all_rows and has_plain and self._bounds is None and self._compaction is None):
            return False
        view, order = model["views"][-1], np.argsort(model["positions"])
        X, y = unplace(view, view["points"][order]), self.classes_[model["members"][view["codes"][order]]]
        if (unlabelled := view["kinds"][order] == UNLABELLED).any():
            y = np.where(unlabelled, None, y)
        try:
            with muted():  # The first fit has given the warnings that matter.
                other = clone(self).fit(X if names is None else like_frame(frame, X, names), y)
        except ValueError:  # The learner may refuse what the first batch did not hold.
            return False
        if not np.array_equal(other.classes_, self.classes_[model["members"]]):
            return False
        [fresh] = other._panels
        positions = model["positions"][order][fresh["positions"]]
        self._panels = [changed(fresh, members=model["members"], positions=positions)]
        self.learner_, self.choice_, self._bounds = other.learner_, other.choice_, other._bounds
        return True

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

    def _tasks(self, X: Any, sample_domain: Any) -> tuple[Data, list[_Task]]:
        data, maps = self._read_queries(X, sample_domain)
        data = replace(data, bounds=self._bounds)
        return data, [
            (model, [data.embedder(mapping), data.embedder(None)][: len(model["views"])], rows)
            for (mapping, rows), model in zip(maps, self._panels, strict=True)
        ]

    def _weights(self, model: TaskModel) -> np.ndarray:
        if self.class_weight == "balanced":
            return 1 / model["counts"]
        return class_weights(self.class_weight, self.classes_)[model["members"]]

    def _familiarity(self, tasks: list[_Task]) -> Iterator[tuple[TaskModel, np.ndarray, np.ndarray]]:
        def predictor(model: TaskModel) -> task_model.Predictor:
            return self._prepared(model, "familiarity", lambda: task_model.familiarity_of(model["views"]))

        return self._predictions(tasks, predictor)

    def _logits(self, model: TaskModel) -> task_model.Predictor:
        return self._prepared(model, "logits", lambda: task_model.logits_of(model, self._weights(model)))

    def _prepared(
        self, model: TaskModel, kind: str, build: Callable[[], task_model.Predictor]
    ) -> task_model.Predictor:
        """The predictor of the last call, unless `class_weight` has changed since."""
        weights = dict(self.class_weight) if isinstance(self.class_weight, Mapping) else self.class_weight
        found = self._predictors.get((id(model), kind))
        if found is None or found[0] != weights:
            # An entry holds its model, so that no other can take that id.
            found = self._predictors[id(model), kind] = weights, build(), model
        return found[1]

    def _predictions(
        self, tasks: list[_Task], predictor: Callable[[TaskModel], task_model.Predictor]
    ) -> Iterator[tuple[TaskModel, np.ndarray, np.ndarray]]:
        for model, embeds, rows in tasks:
            for block, found in task_model.in_blocks(model, embeds, rows, predictor(model), self._n_threads):
                yield model, block, found

    def _upgrade_state(self, state: dict[str, Any]) -> dict[str, Any]:
        if "_panels" not in state:
            return state
        return state | {"_panels": task_model.upgraded(state["_panels"]), "_predictors": {}}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_predictors"}

    def _check_parameters_fit(self) -> None:
        super()._check_parameters_fit()
        self._check_outputs(self.classes_)

    def _check_state(self) -> None:
        super()._check_state()
        self._check_tasks(len(self._panels))
        if self._bounds is not None:
            check_bounds(self._bounds, self._width)
        learner, d = self.learner_, self._width
        width = d if learner is None else learner._n_features_out if isinstance(learner, Embedder) else None
        for model in self._panels:
            task_model.check(model, len(self.classes_), [width, d])


def _suitable_learner(labels: Supervision) -> tuple[Any, str]:
    """Its class, and the reason in words."""
    codes, in_target = labels.codes, labels.in_target
    own, others = codes[in_target & (codes >= 0)], codes[~in_target & (codes >= 0)]
    has_pool = (codes[in_target] < 0).any()
    if why_no_pairs(own) and why_no_pairs(others):
        return None, "No class has two labelled rows, so there is no metric to learn."
    if has_pool and why_no_pairs(own) and np.isin(own, others).all():
        return RTML, "The sources have labels, and the target has too few to learn a metric from."
    if has_pool:
        return STML, "The target has labelled and unlabelled rows."
    if len(others):
        return TML, "The target has labelled rows, and there are sources."
    return RDML, "There are labelled rows, and no source."


def _choice(learner: Any, reason: str, reports: list[dict[str, Any]]) -> dict[str, Any]:
    name = "plain distance" if learner is None else type(learner).__name__
    if any(isinstance(step, FrozenEstimator) and needs_labels(thawed(step)) for step in steps_of(learner)):
        # It may have seen these labels, and would then flatter them.
        reports = [{key: report[key] for key in ("answering", "rules")} for report in reports]
    tried = {name: reports[0]["log_loss"]} if "log_loss" in reports[0] else {}
    return {"learner": name, "reason": reason, "tried": tried} | (
        reports[0] if len(reports) == 1 else {"tasks": reports}
    )


def _require_room_for_folds(learner: Any, data: Data) -> None:
    """A metric of a few wide rows is as large as they are, and our learners keep one for each fold."""
    n_rows, width = data.plain.shape
    if own_step(learner) is not None and has_narrow_span(data.plain, []):
        what = f"Choosing a metric for {n_rows:,} rows of {width:,} features"
        cure = "Reduce the features first, for instance with TruncatedSVD."
        require_memory(11 * n_rows * width, what, cure)


def _warn_if_minus_one_is_a_class(fit: Fit) -> None:
    """A scale from -1 upward looks like classes and unlabelled rows, until those prove like no class."""
    labels = fit.labels
    if labels.n_minus_ones and np.mean(fit.confident_codes[labels.codes < 0] < 0) > 1 / 2:
        warn(
            f"{labels.n_minus_ones} rows labelled -1 are taken as unlabelled, but most are like no class. "
            "Pass unlabeled=None if -1 is a class, or unlabeled=-1 to silence this warning."
        )
