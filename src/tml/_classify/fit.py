"""The fit of `MetricClassifier`'s rules: held-out rows choose the reference rows, and weigh the rules."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tml._classify import rules, task_model, tuning
from tml._classify.candidates import Candidates, gather
from tml._classify.mixture import Evidence, Mixture, fit_mixture, join, softened
from tml._classify.references import require_room
from tml._classify.rules import GUESSED, LABELLED, MOST_KERNEL_CLASSES, SOURCE, Examples, View
from tml._classify.task_model import MOST_PLAIN_ROWS, TaskModel, familiarity_of, renumbered
from tml._core.fit import Data, Embed, Fit, FoldFit, rows_by_task
from tml._numerics.labels.validation import deal_folds, renumber, sample_by_class

_N_FOLDS = 4
_ENOUGH_HELD_OUT = 500
MOST_SCORES = 2**19  # Held-out rows times classes.
_MOST_ROWS_IN_A_FOLD, _MOST_VALUES_IN_A_FOLD = 20_000, 2**26
_KIND_NAMES = {LABELLED: "labelled rows", GUESSED: "unlabelled rows", SOURCE: "source rows"}

# A model, and the report of how it was chosen.
Result = tuple[TaskModel, dict[str, Any]]
Refit = Callable[[np.ndarray], Fit | None]  # The learner again, on other class codes.

_MOST_PLAIN_VALUES = 2**23
_DWARFING = 3  # With this many source rows for each target label, one fit can do without all of those.


@dataclass(frozen=True)
class Fold:
    """A metric that has not seen the labels of some rows."""

    held_out: np.ndarray  # Positions among the candidates.
    embed: Embed
    codes: np.ndarray  # Of all candidates, with the guesses made without those labels.


class Trial(NamedTuple):
    evidence: Evidence
    familiarity: np.ndarray
    scarcity: np.ndarray


def deal(candidates: Candidates, kind: int) -> list[np.ndarray]:
    """Enough folds of the rows of one kind."""
    rows = np.flatnonzero(candidates.kinds == kind)
    generator = np.random.default_rng(0)
    rows = rows[sample_by_class(candidates.codes[rows], _N_FOLDS * _ENOUGH_HELD_OUT, generator)]
    return [rows[fold] for fold in deal_folds(renumber(candidates.codes[rows]), _N_FOLDS, _ENOUGH_HELD_OUT)]


@dataclass(frozen=True)
class Judge:
    """A task's candidates, and the spaces in which they are compared."""

    candidates: Candidates
    embed: Embed
    plain: Embed | None  # None where plain distance would add nothing, or cost too much.

    @cached_property
    def width(self) -> int:
        """Of the embedding."""
        return self.embed(self.candidates.rows[:1]).shape[1]

    def folds_of(self, kind: int) -> list[Fold]:
        """For rows whose labels the metric has not seen."""
        return [Fold(rows, self.embed, self.candidates.codes) for rows in deal(self.candidates, kind)]

    def score_folds(self, folds: list[Fold], choices: list[tuple[int, ...]]) -> list[Trial]:
        """Each choice's scores for the same held-out rows, or nothing if no row can be judged."""
        candidates, found = self.candidates, []
        for fold in folds:
            may_train = np.ones(len(fold.codes), dtype=bool)
            may_train[fold.held_out] = False
            trains = [np.flatnonzero(may_train & np.isin(candidates.kinds, kinds)) for kinds in choices]
            known = np.unique(fold.codes[trains[0]])
            judged = fold.held_out[np.isin(candidates.codes[fold.held_out], known)]
            if len(judged) and len(known) > 1:
                judged = judged[:: -(-len(judged) * len(folds) * candidates.n_classes // MOST_SCORES)]
                found.append([self.score(fold, train, judged) for train in trains])
        return [self._joined(parts) for parts in zip(*found, strict=True)]

    def score(self, fold: Fold, train: np.ndarray, judged: np.ndarray) -> Trial:
        candidates = self.candidates
        n_landmarks = task_model.count_landmarks(candidates.kinds[train]) // 2
        size = min(_MOST_ROWS_IN_A_FOLD, _MOST_VALUES_IN_A_FOLD // self.width)
        views = self.views(fold.embed, train, fold.codes, size, n_landmarks)
        blocks = [embed(candidates.rows[judged]) for embed in (fold.embed, self.plain) if embed]
        codes, trusted = candidates.codes[judged], candidates.kinds != GUESSED
        present = np.bincount(views[0]["codes"], minlength=candidates.n_classes) > 0
        evidence = Evidence(
            rules.separate_scores(views, blocks),
            np.tile(present[:, None], len(judged)),
            codes,
            candidates.weights[judged],
        )
        kept, lost = (
            np.bincount(fold.codes[r[trusted[r]]], minlength=len(present)) for r in (train, fold.held_out)
        )
        scarcity = (np.maximum(kept, 1) / np.maximum(kept + lost, 1))[codes]
        return Trial(evidence, familiarity_of(views).work(blocks), scarcity)

    def _joined(self, parts: tuple[Trial, ...]) -> Trial:
        evidence = join([part.evidence for part in parts])
        weights = evidence.weights
        if (self.candidates.kinds == LABELLED).any():
            # Folds of a large task hold more than their share of its small classes.
            found = np.bincount(evidence.codes, weights)[evidence.codes]
            weights = weights * self.counts((LABELLED,))[evidence.codes] / found
        scarcity = np.concatenate([part.scarcity for part in parts])
        # Of two rows, the one that is left is also the centroid, so the folds cannot tell those rules apart.
        if np.median(scarcity) <= 1 / 2:
            evidence.scores[rules.NAMES.index("nearest row")] = 0
        familiarity = np.concatenate([part.familiarity for part in parts])
        return Trial(evidence._replace(weights=weights / weights.mean()), familiarity, scarcity)

    def mix(self, trial: Trial, kinds: tuple[int, ...]) -> Mixture:
        return fit_mixture(trial.evidence, task_model.log_shares(self.counts(kinds)))

    def counts(self, kinds: tuple[int, ...]) -> np.ndarray:
        """Each class's rows in the target, or else in the sources."""
        candidates = self.candidates
        counted = np.isin(candidates.kinds, [kind for kind in kinds if kind != SOURCE] or kinds)
        counts = np.bincount(candidates.codes[counted], candidates.weights[counted], candidates.n_classes)
        return np.maximum(counts, 0.5)

    def views(
        self, embed: Embed, train: np.ndarray, codes: np.ndarray, size: int, n_landmarks: int
    ) -> list[View]:
        candidates, views = self.candidates, []
        spaces = [(embed, size)]
        spaces += [(self.plain, task_model.MOST_PLAIN_ROWS)] if self.plain else []
        for index, (space, limit) in enumerate(spaces):
            kept = train[task_model.sample_examples(codes[train], candidates.kinds[train], limit)]
            # A class's minima stay in the cache while its rows pass.
            kept = kept[np.argsort(renumber(codes[kept]), kind="stable")]
            points = space(candidates.rows[kept])
            examples = Examples(points, codes[kept], candidates.weights[kept], candidates.kinds[kept])
            kernel = rules.default_kernel(is_plain=index > 0)
            views.append(rules.fit_view(examples, candidates.n_classes, kernel, n_landmarks))
        return views


def with_labels(judge: Judge, folds: list[Fold], guesses_rest_on_sources: bool) -> Result:
    """The labelled rows answer, and with them the guesses or the sources if the folds say so."""
    kinds, codes = judge.candidates.kinds, judge.candidates.codes
    with_guesses = (LABELLED, GUESSED, SOURCE) if guesses_rest_on_sources else (LABELLED, GUESSED)
    choices: list[tuple[int, ...]] = [(LABELLED,)]
    choices += [choice for choice in ((LABELLED, SOURCE), with_guesses) if np.isin(choice, kinds).all()]
    share_all = len(np.unique(codes[kinds == SOURCE])) == judge.candidates.n_classes
    tried = choices + [(SOURCE,)] * share_all
    if not (trials := judge.score_folds(folds, tried)):
        return _without_folds(judge, choices, share_all)
    mixtures = [judge.mix(trial, choice) for trial, choice in zip(trials, tried, strict=True)]
    costs = np.array([mixture.losses @ trials[0].evidence.weights for mixture in mixtures])
    # A few labels can seldom show that many source rows help, but do show if their classes differ.
    if share_all and costs[-1] < costs[0] + tuning.BENEFIT_OF_DOUBT:
        # Nor can they show the classes that they have missed.
        missed = ~np.isin(codes[kinds == SOURCE], codes[kinds == LABELLED])
        benefit = tuning.BENEFIT_OF_DOUBT * (1 + missed.mean() * len(trials[0].familiarity))
        costs -= benefit * np.array([SOURCE in choice for choice in tried])
    best = int(costs[: len(choices)].argmin())
    model, report = _result(judge, choices[best], trials[best], mixtures[best])
    return model, report | _held_out_figures(trials[best], mixtures[best])


def _without_folds(judge: Judge, choices: list[tuple[int, ...]], share_all: bool) -> Result:
    """Rows that give no pairs have taught the metric nothing, so they can still judge the sources."""
    labelled = np.flatnonzero(judge.candidates.kinds == LABELLED)
    fold = Fold(labelled, judge.embed, judge.candidates.codes)
    if share_all and (trials := judge.score_folds([fold], [(SOURCE,)])):
        mixture = judge.mix(trials[0], (SOURCE,))
        if mixture.hits.mean() > 1 / 2:
            choice = [choice for choice in choices if SOURCE in choice][-1]
            model, report = _result(judge, choice, trials[0], mixture)
            return model, report | _held_out_figures(trials[0], mixture)
    return _untested(judge, [choice for choice in choices if SOURCE not in choice][-1])


def without_labels(judge: Judge) -> Result:
    """The guesses and the sources answer. The rules are weighed by how well they repeat the guesses."""
    choice = (GUESSED, SOURCE)
    if not (trials := judge.score_folds(judge.folds_of(GUESSED)[:1], [choice])):
        return _untested(judge, choice)
    model, report = _result(judge, choice, trials[0], judge.mix(trials[0], choice))
    # The rules agree with the guesses far more often than those are right, most of all on the very rows
    # that were guessed. So they are softened to the accuracy that can be hoped for.
    rows = judge.candidates.rows[judge.candidates.kinds == GUESSED]
    rows = rows[:: -(-len(rows) // len(trials[0].familiarity))]
    seen = rules.separate_scores(
        model["views"], [embed(rows) for embed in (judge.embed, judge.plain) if embed]
    )
    scores = np.concatenate([trials[0].evidence.scores, seen], axis=2)
    shares = task_model.log_shares(model["counts"])
    model["weights"] = softened(model["weights"], scores, shares, _reverse_accuracy(judge))
    return model, report


def _reverse_accuracy(judge: Judge) -> float:
    """Of labelling the sources back from the guesses, if possible not in the metric that aligned them."""
    if judge.plain:
        judge = Judge(judge.candidates, judge.plain, None)
    trials = judge.score_folds(judge.folds_of(SOURCE)[:1], [(GUESSED,)])
    return float(judge.mix(trials[0], (SOURCE,)).hits.mean()) if trials else 1.0


def _untested(judge: Judge, kinds: tuple[int, ...]) -> Result:
    """Where no class has two rows, the weights are the prior's, and there is no yardstick."""
    train = np.flatnonzero(np.isin(judge.candidates.kinds, kinds))
    shown = train[:: -(-len(train) * judge.candidates.n_classes // MOST_SCORES)]
    evidence = judge.score(Fold(train[:0], judge.embed, judge.candidates.codes), train, shown).evidence
    trial = Trial(evidence._replace(weights=0 * evidence.weights), np.zeros(0), np.ones(1))
    return _result(judge, kinds, trial, judge.mix(trial, kinds))


def _result(judge: Judge, kinds: tuple[int, ...], trial: Trial, mixture: Mixture) -> Result:
    candidates = judge.candidates
    train = np.flatnonzero(np.isin(candidates.kinds, kinds))
    require_room(len(train), judge.width, "Or pass fewer rows.")
    n_landmarks = task_model.count_landmarks(candidates.kinds[train])
    present = np.unique(candidates.codes[train])
    codes = np.searchsorted(present, candidates.codes)
    narrowed = replace(judge, candidates=replace(candidates, members=candidates.members[present]))
    model = TaskModel(
        members=candidates.members[present],
        counts=judge.counts(kinds)[present],
        views=narrowed.views(judge.embed, train, codes, len(train), n_landmarks),
        weights=mixture.weights,
        yardstick=trial.familiarity,
        scarcity=float(trial.scarcity.mean()),
    )
    report = {
        "answering": [_KIND_NAMES[kind] for kind in kinds],
        "rules": dict(zip(rules.NAMES, mixture.shares.round(3).tolist(), strict=True)),
    }
    return model, report


def _held_out_figures(trial: Trial, mixture: Mixture) -> dict[str, Any]:
    weights = trial.evidence.weights
    return {
        "n_held_out": len(weights),
        "accuracy": float(np.average(mixture.hits, weights=weights)),
        "log_loss": float(np.average(mixture.losses, weights=weights)),
    }


def fit_rules(
    fit: Fit, data: Data, far: np.ndarray, refit: Refit | None, n_threads: int
) -> tuple[np.ndarray, list[TaskModel], list[dict[str, Any]]]:
    """The classes, and each task's model and report. The `far` rows are left out.

    `refit` is None if the learner reads no label, so that its own map can be validated on any row.
    """
    labels, codes = fit.labels, fit.confident_codes.copy()
    codes[far] = -1
    kinds = np.where(labels.codes < 0, GUESSED, np.where(labels.in_target, LABELLED, SOURCE))
    if fit.tasks is not None or not (labels.in_target & (codes >= 0)).any():
        kinds[:] = LABELLED
    models, reports = [], []
    for task, rows in enumerate(rows_by_task(fit.tasks, data.domain, len(codes))):
        own_codes = np.full(len(codes), -1)
        own_codes[rows] = codes[rows]
        if not (own_codes >= 0).any():
            raise ValueError("y has no labelled row that can answer for the target.")
        candidates, embed = gather(data.plain, own_codes, kinds, n_threads), data.embedder(fit.maps[task])
        n_plain_values = min(len(candidates.rows), MOST_PLAIN_ROWS) * data.plain.shape[1]
        is_cheap = n_plain_values <= _MOST_PLAIN_VALUES and candidates.n_classes <= MOST_KERNEL_CLASSES
        plain = data.embedder(None) if fit.maps[task] is not None and is_cheap else None
        judge = Judge(candidates, embed, plain)
        if (candidates.kinds == LABELLED).any():
            folds = _unseen_folds(fit, task, refit, judge, data)
            model, report = with_labels(judge, folds, labels.setting == "adaptation")
        else:
            model, report = without_labels(judge)
        if len(model["members"]) < 2:
            raise ValueError(
                "The target's labels hold only one class, and a classifier needs two. Label a row of each "
                "class, or leave the whole target unlabelled to use the sources' classes."
            )
        models.append(model)
        reports.append(report)
    used = np.unique(np.concatenate([model["members"] for model in models]))
    places = np.searchsorted(used, np.arange(len(labels.classes)))
    models = [renumbered(model, places) for model in models]
    return labels.classes[used], models, reports


def _unseen_folds(fit: Fit, task: int, refit: Refit | None, judge: Judge, data: Data) -> list[Fold]:
    """Folds of the labelled candidates, each with a map like the learner's that has not seen its labels."""
    candidates, labels = judge.candidates, fit.labels
    labelled = candidates.kinds == LABELLED
    if np.bincount(candidates.codes[labelled]).max() < 2:
        return []
    is_own = np.isin(candidates.positions, np.flatnonzero(labelled))
    has_no_labels = labels.setting == "adaptation" and not (is_own & labels.in_target).any()
    # Rows that repeat by chance are no more familiar to the metric than new rows will be.
    if refit is None or has_no_labels or candidates.repeat_by_chance:
        return judge.folds_of(LABELLED)
    pools = labels.setting != "transfer" and fit.tasks is None
    n_others = np.count_nonzero(labels.codes[~labels.in_target & ~is_own] >= 0) * pools
    if fit.folds and fit.folds[task] and n_others <= is_own.sum():
        return [_among_candidates(fold, candidates, data) for fold in fit.folds[task]]
    groups, folds = deal(candidates, LABELLED), []
    for hidden in [groups] if n_others >= _DWARFING * is_own.sum() else [[group] for group in groups]:
        codes = np.where(np.isin(candidates.positions, np.concatenate(hidden)), -1, labels.codes)
        if other := refit(codes):
            guesses = None if other.guesses is None else other.labels.classes[other.guesses]
            embed = data.embedder(other.maps[task])
            folds += [Fold(group, embed, _with(guesses, candidates)) for group in hidden]
    return folds


def _among_candidates(fold: FoldFit, candidates: Candidates, data: Data) -> Fold:
    held_out = np.setdiff1d(candidates.positions[fold.held_out], -1)
    held_out = held_out[candidates.kinds[held_out] == LABELLED]
    return Fold(held_out, data.embedder(fold.map), _with(fold.guesses, candidates))


def _with(guesses: np.ndarray | None, candidates: Candidates) -> np.ndarray:
    """The candidates' codes, under other guesses for the rows of X. A guess of no class of theirs is none."""
    if guesses is None:
        return candidates.codes
    guesses = guesses[candidates.rows]
    changes = (candidates.kinds == GUESSED) & np.isin(guesses, candidates.members)
    return np.where(changes, np.searchsorted(candidates.members, guesses), candidates.codes)
