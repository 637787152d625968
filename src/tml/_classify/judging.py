"""Rules fitted to some of the candidates, and scored on others."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tml._classify import rules, tuning
from tml._classify import task_model as panels
from tml._classify.candidates import Candidates
from tml._classify.mixture import Evidence, Mixture, fit_mixture, join, softened
from tml._classify.prediction import familiarity_of
from tml._classify.references import require_room
from tml._classify.rules import GUESSED, LABELLED, SOURCE, Examples, View
from tml._classify.task_model import Panel
from tml._core.fit import Embed
from tml._numerics.labels.sampling import deal_folds, renumber, sample_by_class

_N_FOLDS = 4
_ENOUGH_HELD_OUT = 500
MOST_SCORES = 2**19  # Held-out rows times classes.
_MOST_ROWS_IN_A_FOLD, _MOST_VALUES_IN_A_FOLD = 20_000, 2**26
_KIND_NAMES = {LABELLED: "labelled rows", GUESSED: "unlabelled rows", SOURCE: "source rows"}

# A panel, and the report of how it was chosen.
Result = tuple[Panel, dict[str, Any]]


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
        n_landmarks = panels.count_landmarks(candidates.kinds[train]) // 2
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
        return fit_mixture(trial.evidence, panels.log_shares(self.counts(kinds)))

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
        spaces += [(self.plain, panels.MOST_PLAIN_ROWS)] if self.plain else []
        for index, (space, limit) in enumerate(spaces):
            kept = train[panels.sample_examples(codes[train], candidates.kinds[train], limit)]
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
    panel, report = _result(judge, choices[best], trials[best], mixtures[best])
    return panel, report | _held_out_figures(trials[best], mixtures[best])


def _without_folds(judge: Judge, choices: list[tuple[int, ...]], share_all: bool) -> Result:
    """Rows that give no pairs have taught the metric nothing, so they can still judge the sources."""
    labelled = np.flatnonzero(judge.candidates.kinds == LABELLED)
    fold = Fold(labelled, judge.embed, judge.candidates.codes)
    if share_all and (trials := judge.score_folds([fold], [(SOURCE,)])):
        mixture = judge.mix(trials[0], (SOURCE,))
        if mixture.hits.mean() > 1 / 2:
            choice = [choice for choice in choices if SOURCE in choice][-1]
            panel, report = _result(judge, choice, trials[0], mixture)
            return panel, report | _held_out_figures(trials[0], mixture)
    return _untested(judge, [choice for choice in choices if SOURCE not in choice][-1])


def without_labels(judge: Judge) -> Result:
    """The guesses and the sources answer. The rules are weighed by how well they repeat the guesses."""
    choice = (GUESSED, SOURCE)
    if not (trials := judge.score_folds(judge.folds_of(GUESSED)[:1], [choice])):
        return _untested(judge, choice)
    panel, report = _result(judge, choice, trials[0], judge.mix(trials[0], choice))
    # The rules agree with the guesses far more often than those are right, most of all on the very rows
    # that were guessed. So they are softened to the accuracy that can be hoped for.
    rows = judge.candidates.rows[judge.candidates.kinds == GUESSED]
    rows = rows[:: -(-len(rows) // len(trials[0].familiarity))]
    seen = rules.separate_scores(
        panel["views"], [embed(rows) for embed in (judge.embed, judge.plain) if embed]
    )
    scores = np.concatenate([trials[0].evidence.scores, seen], axis=2)
    shares = panels.log_shares(panel["counts"])
    panel["weights"] = softened(panel["weights"], scores, shares, _reverse_accuracy(judge))
    return panel, report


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
    n_landmarks = panels.count_landmarks(candidates.kinds[train])
    present = np.unique(candidates.codes[train])
    codes = np.searchsorted(present, candidates.codes)
    narrowed = replace(judge, candidates=replace(candidates, members=candidates.members[present]))
    panel = Panel(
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
    return panel, report


def _held_out_figures(trial: Trial, mixture: Mixture) -> dict[str, Any]:
    weights = trial.evidence.weights
    return {
        "n_held_out": len(weights),
        "accuracy": float(np.average(mixture.hits, weights=weights)),
        "log_loss": float(np.average(mixture.losses, weights=weights)),
    }
