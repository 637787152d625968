"""Fitting a panel: held-out rows say which rows should answer, and how much each rule should count."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tml._decisions import panel as panels
from tml._decisions import rules, tuning
from tml._decisions.candidates import Candidates
from tml._decisions.mixture import Evidence, Mixture, fit_mixture, join, softened
from tml._decisions.panel import Embed, Panel
from tml._decisions.rules import GUESSED, LABELLED, SOURCE, Examples, View
from tml._numerics.sampling import renumber, sample_by_class, stratified_folds

_N_FOLDS = 4
_ENOUGH_HELD_OUT = 500
_MOST_SCORES = 2**19  # Held-out rows times classes.
_MOST_ROWS_IN_A_FOLD = 20_000
_KIND_NAMES = {LABELLED: "labelled rows", GUESSED: "unlabelled rows", SOURCE: "source rows"}


@dataclass(frozen=True)
class Fold:
    """A metric that has not seen the labels of some rows."""

    held_out: np.ndarray  # Positions among the candidates.
    embed: Embed
    codes: np.ndarray  # Of all candidates, with the guesses made without those labels.


class _Trial(NamedTuple):
    evidence: Evidence
    familiarity: np.ndarray
    scarcity: np.ndarray


def deal(candidates: Candidates, kind: int) -> list[np.ndarray]:
    """Enough folds of the rows of one kind."""
    rows = np.flatnonzero(candidates.kinds == kind)
    rows = rows[
        sample_by_class(candidates.codes[rows], _N_FOLDS * _ENOUGH_HELD_OUT, np.random.default_rng(0))
    ]
    membership = stratified_folds(renumber(candidates.codes[rows]), _N_FOLDS)
    n_folds = min(_N_FOLDS, len(rows), -(-_N_FOLDS * _ENOUGH_HELD_OUT // max(len(rows), 1)))
    return [rows[membership == fold] for fold in range(n_folds)]


@dataclass(frozen=True)
class Judge:
    candidates: Candidates
    embed: Embed
    width: int  # Of the embedding.
    plain: Embed | None  # None where plain distance would add nothing, or cost too much.

    def with_labels(self, folds: list[Fold], guesses_rest_on_sources: bool) -> tuple[Panel, dict[str, Any]]:
        """The labelled rows answer, and with them the guesses or the sources if the folds say so."""
        kinds, codes = self.candidates.kinds, self.candidates.codes
        with_guesses = (LABELLED, GUESSED, SOURCE) if guesses_rest_on_sources else (LABELLED, GUESSED)
        choices: list[tuple[int, ...]] = [(LABELLED,)]
        choices += [choice for choice in ((LABELLED, SOURCE), with_guesses) if np.isin(choice, kinds).all()]
        share_all = len(np.unique(codes[kinds == SOURCE])) == self.candidates.n_classes
        tried = choices + [(SOURCE,)] * share_all
        if not (trials := self._try(folds, tried)):
            return self._without_folds(choices, share_all)
        mixtures = [self._mix(trial, choice) for trial, choice in zip(trials, tried, strict=True)]
        costs = np.array([mixture.losses @ trials[0].evidence.weights for mixture in mixtures])
        # A few labels can seldom show that many source rows help, but do show if their classes differ.
        if share_all and costs[-1] < costs[0] + tuning.BENEFIT_OF_DOUBT:
            # Nor can they show the classes that they have missed.
            missed = ~np.isin(codes[kinds == SOURCE], codes[kinds == LABELLED])
            benefit = tuning.BENEFIT_OF_DOUBT * (1 + missed.mean() * len(trials[0].familiarity))
            costs -= benefit * np.array([SOURCE in choice for choice in tried])
        best = int(costs[: len(choices)].argmin())
        panel, report = self._result(choices[best], trials[best], mixtures[best])
        return panel, report | _held_out_figures(trials[best], mixtures[best])

    def _without_folds(self, choices: list[tuple[int, ...]], share_all: bool) -> tuple[Panel, dict[str, Any]]:
        """Rows that give no pairs have taught the metric nothing, so they can still judge the sources."""
        labelled = np.flatnonzero(self.candidates.kinds == LABELLED)
        if share_all and (
            trials := self._try([Fold(labelled, self.embed, self.candidates.codes)], [(SOURCE,)])
        ):
            mixture = self._mix(trials[0], (SOURCE,))
            if mixture.hits.mean() > 1 / 2:
                choice = [choice for choice in choices if SOURCE in choice][-1]
                panel, report = self._result(choice, trials[0], mixture)
                return panel, report | _held_out_figures(trials[0], mixture)
        return self._untested([choice for choice in choices if SOURCE not in choice][-1])

    def without_labels(self) -> tuple[Panel, dict[str, Any]]:
        """The guesses and the sources answer. The rules are weighed by how well they repeat the guesses."""
        choice = (GUESSED, SOURCE)
        if not (trials := self._try(self.folds_of(GUESSED)[:1], [choice])):
            return self._untested(choice)
        panel, report = self._result(choice, trials[0], self._mix(trials[0], choice))
        # The rules agree with the guesses far more often than those are right, most of all on the very rows
        # that were guessed. So they are softened to the accuracy that can be hoped for.
        rows = self.candidates.rows[self.candidates.kinds == GUESSED]
        rows = rows[:: -(-len(rows) // len(trials[0].familiarity))]
        seen = rules.separate_scores(
            panel["views"], [embed(rows) for embed in (self.embed, self.plain) if embed]
        )
        scores = np.concatenate([trials[0].evidence.scores, seen], axis=2)
        shares = panels.log_shares(panel["counts"])
        panel["weights"] = softened(panel["weights"], scores, shares, self._reverse_accuracy())
        return panel, report

    def _reverse_accuracy(self) -> float:
        """Of labelling the sources back from the guesses, if possible not in the metric that aligned them."""
        judge = self
        if self.plain:
            judge = replace(
                self, embed=self.plain, width=self.plain(self.candidates.rows[:1]).shape[1], plain=None
            )
        trials = judge._try(judge.folds_of(SOURCE)[:1], [(GUESSED,)])
        return float(judge._mix(trials[0], (SOURCE,)).hits.mean()) if trials else 1.0

    def folds_of(self, kind: int) -> list[Fold]:
        """For rows whose labels the metric has not seen."""
        return [Fold(rows, self.embed, self.candidates.codes) for rows in deal(self.candidates, kind)]

    def _try(self, folds: list[Fold], choices: list[tuple[int, ...]]) -> list[_Trial]:
        """Each choice's scores for the same held-out rows, or nothing if no row can be judged."""
        candidates, found = self.candidates, []
        for fold in folds:
            may_train = np.ones(len(fold.codes), dtype=bool)
            may_train[fold.held_out] = False
            trains = [np.flatnonzero(may_train & np.isin(candidates.kinds, kinds)) for kinds in choices]
            known = np.unique(fold.codes[trains[0]])
            judged = fold.held_out[np.isin(candidates.codes[fold.held_out], known)]
            if len(judged) and len(known) > 1:
                judged = judged[:: -(-len(judged) * len(folds) * candidates.n_classes // _MOST_SCORES)]
                found.append([self._score(fold, train, judged) for train in trains])
        return [self._joined(parts) for parts in zip(*found, strict=True)]

    def _score(self, fold: Fold, train: np.ndarray, judged: np.ndarray) -> _Trial:
        candidates = self.candidates
        n_landmarks = panels.count_landmarks(candidates.kinds[train]) // 2
        views = self._views(fold.embed, train, fold.codes, _MOST_ROWS_IN_A_FOLD, n_landmarks)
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
        return _Trial(evidence, panels.familiarity_of(views)(blocks), scarcity)

    def _joined(self, parts: tuple[_Trial, ...]) -> _Trial:
        evidence = join([part.evidence for part in parts])
        weights = evidence.weights
        if (self.candidates.kinds == LABELLED).any():
            # Folds of a large task hold more than their share of its small classes.
            found = np.bincount(evidence.codes, weights)[evidence.codes]
            weights = weights * self._counts((LABELLED,))[evidence.codes] / found
        return _Trial(
            evidence._replace(weights=weights / weights.mean()),
            np.concatenate([part.familiarity for part in parts]),
            np.concatenate([part.scarcity for part in parts]),
        )

    def _untested(self, kinds: tuple[int, ...]) -> tuple[Panel, dict[str, Any]]:
        """Where no class has two rows, the weights are the prior's, and there is no yardstick."""
        train = np.flatnonzero(np.isin(self.candidates.kinds, kinds))
        shown = train[:: -(-len(train) * self.candidates.n_classes // _MOST_SCORES)]
        evidence = self._score(Fold(train[:0], self.embed, self.candidates.codes), train, shown).evidence
        trial = _Trial(evidence._replace(weights=0 * evidence.weights), np.zeros(0), np.ones(1))
        return self._result(kinds, trial, self._mix(trial, kinds))

    def _mix(self, trial: _Trial, kinds: tuple[int, ...]) -> Mixture:
        return fit_mixture(trial.evidence, panels.log_shares(self._counts(kinds)))

    def _counts(self, kinds: tuple[int, ...]) -> np.ndarray:
        """Each class's rows in the target, or else in the sources."""
        candidates = self.candidates
        counted = np.isin(candidates.kinds, [kind for kind in kinds if kind != SOURCE] or kinds)
        counts = np.bincount(candidates.codes[counted], candidates.weights[counted], candidates.n_classes)
        return np.maximum(counts, 0.5)

    def _views(
        self, embed: Embed, train: np.ndarray, codes: np.ndarray, size: int, n_landmarks: int
    ) -> list[View]:
        candidates, views = self.candidates, []
        spaces = [(embed, min(size, panels.most_rows(self.width)))]
        spaces += [(self.plain, panels.MOST_PLAIN_ROWS)] if self.plain else []
        for index, (space, limit) in enumerate(spaces):
            kept = train[panels.sample_examples(codes[train], candidates.kinds[train], limit)]
            # A class's minima stay in the cache while its rows pass.
            kept = kept[np.argsort(renumber(codes[kept]), kind="stable")]
            points = space(candidates.rows[kept])
            examples = Examples(points, codes[kept], candidates.weights[kept], candidates.kinds[kept])
            views.append(rules.fit_view(examples, candidates.n_classes, panels.ridges_of(index), n_landmarks))
        return views

    def _result(
        self, kinds: tuple[int, ...], trial: _Trial, mixture: Mixture
    ) -> tuple[Panel, dict[str, Any]]:
        candidates = self.candidates
        train = np.flatnonzero(np.isin(candidates.kinds, kinds))
        n_landmarks, present = (
            panels.count_landmarks(candidates.kinds[train]),
            np.unique(candidates.codes[train]),
        )
        codes = np.searchsorted(present, candidates.codes)
        judge = replace(self, candidates=replace(candidates, members=candidates.members[present]))
        panel = Panel(
            members=candidates.members[present],
            counts=self._counts(kinds)[present],
            views=judge._views(self.embed, train, codes, len(train), n_landmarks),
            weights=mixture.weights,
            yardstick=trial.familiarity,
            scarcity=float(trial.scarcity.mean()),
        )
        report = {
            "answering": [_KIND_NAMES[kind] for kind in kinds],
            "rules": dict(zip(rules.NAMES, mixture.shares.round(3).tolist(), strict=True)),
        }
        return panel, report


def _held_out_figures(trial: _Trial, mixture: Mixture) -> dict[str, Any]:
    weights = trial.evidence.weights
    return {
        "n_held_out": len(weights),
        "accuracy": float(np.average(mixture.hits, weights=weights)),
        "log_loss": float(np.average(mixture.losses, weights=weights)),
    }
