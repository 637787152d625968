"""The steps of a `MetricClassifier` fit, from the `Fit` of one learner."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tml._classify.candidates import Candidates, gather
from tml._classify.judging import Fold, Judge, deal, with_labels, without_labels
from tml._classify.rules import GUESSED, LABELLED, MOST_KERNEL_CLASSES, SOURCE
from tml._classify.task_model import MOST_PLAIN_ROWS, Panel, renumbered
from tml._core.fit import Data, Fit, FoldFit, rows_by_task

Refit = Callable[[np.ndarray], Fit | None]  # The learner again, on other class codes.

_MOST_PLAIN_VALUES = 2**23
_DWARFING = 3  # With this many source rows for each target label, one fit can do without all of those.


def fit_rules(
    fit: Fit, data: Data, far: np.ndarray, refit: Refit | None, n_threads: int
) -> tuple[np.ndarray, list[Panel], list[dict[str, Any]]]:
    """The classes, and each task's model and report. The `far` rows are left out.

    `refit` is None if the learner reads no label, so that its own map can be validated on any row.
    """
    labels, codes = fit.labels, fit.confident_codes.copy()
    codes[far] = -1
    kinds = np.where(labels.codes < 0, GUESSED, np.where(labels.in_target, LABELLED, SOURCE))
    if fit.tasks is not None or not (labels.in_target & (codes >= 0)).any():
        kinds[:] = LABELLED
    panels, reports = [], []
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
            panel, report = with_labels(judge, folds, labels.setting == "adaptation")
        else:
            panel, report = without_labels(judge)
        if len(panel["members"]) < 2:
            raise ValueError(
                "The target's labels hold only one class, and a classifier needs two. Label a row of each "
                "class, or leave the whole target unlabelled to use the sources' classes."
            )
        panels.append(panel)
        reports.append(report)
    used = np.unique(np.concatenate([panel["members"] for panel in panels]))
    places = np.searchsorted(used, np.arange(len(labels.classes)))
    panels = [renumbered(panel, places) for panel in panels]
    return labels.classes[used], panels, reports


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
