"""Fitting a panel: held-out rows say which rows should answer, and how much each rule should count."""

from dataclasses import replace
from typing import Any

import numpy as np

from tml._decisions import panel as panels
from tml._decisions import rules, tuning
from tml._decisions.mixture import Mixture, softened
from tml._decisions.panel import Panel
from tml._decisions.references import require_room
from tml._decisions.rules import GUESSED, LABELLED, SOURCE
from tml._decisions.trials import MOST_SCORES, Fold, Judge, Trial

_KIND_NAMES = {LABELLED: "labelled rows", GUESSED: "unlabelled rows", SOURCE: "source rows"}

# A panel, and the report of how it was chosen.
Result = tuple[Panel, dict[str, Any]]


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
