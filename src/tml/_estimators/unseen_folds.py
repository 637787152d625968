"""For any learner, metrics like its own that have not seen the labels of some rows."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from tml._decisions.candidates import Candidates
from tml._decisions.rules import GUESSED, LABELLED
from tml._decisions.trials import Fold, Judge, deal
from tml._estimators.any_learner import (
    Data,
    fit_learner,
    is_adapter,
    is_ours,
    main_step,
    needs_labels,
    own_steps,
)
from tml._estimators.pair_learner import PairLearner
from tml._estimators.routing import steps_of
from tml._inputs.abilities import abilities_of
from tml._inputs.supervision import Supervision
from tml._numerics.user_warnings import muted
from tml._pairs.settings import FoldFit

_DWARFING = 3  # With this many source rows for each target label, one fit can do without all of those.


def fit_keeping_folds(
    learner: Any, data: Data, unlabeled: Any
) -> tuple[Supervision, list[tuple[FoldFit, ...]]]:
    """The pair learners choose their weights on folds, which cost nothing more to keep."""
    final = main_step(learner)
    # Steps after it are fitted to the whole metric, and steps before it may have moved the rows by domain.
    if not isinstance(final, PairLearner) or final is not steps_of(learner)[-1] or is_adapter(learner):
        return fit_learner(learner, data, unlabeled), []
    final._folds = []
    return fit_learner(learner, data, unlabeled), vars(main_step(learner)).pop("_folds", [])


def unseen_folds(
    learner: Any, task: int, own_folds: tuple[FoldFit, ...], judge: Judge, data: Data, labels: Supervision
) -> list[Fold]:
    """Folds of the labelled candidates. `task` counts the learner's tasks, if it has several."""
    candidates, abilities = judge.candidates, abilities_of(main_step(learner))
    labelled = candidates.kinds == LABELLED
    if np.bincount(candidates.codes[labelled]).max() < 2:
        return []
    is_own = np.isin(candidates.positions, np.flatnonzero(labelled))
    has_no_labels = abilities.setting == "adaptation" and not (is_own & labels.in_target).any()
    # Rows that repeat by chance are no more familiar to the metric than new rows will be.
    if not needs_labels(learner) or has_no_labels or candidates.repeat_by_chance:
        return judge.folds_of(LABELLED)
    pools = abilities.setting != "transfer" and not abilities.per_task
    n_others = np.count_nonzero(labels.codes[~labels.in_target & ~is_own] >= 0) * pools
    if own_folds and n_others <= is_own.sum():
        return [_from_own(_of_task(learner, task), fold, candidates, data) for fold in own_folds]
    groups, folds = deal(candidates, LABELLED), []
    for hidden in [groups] if n_others >= _DWARFING * is_own.sum() else [[group] for group in groups]:
        codes = np.where(np.isin(candidates.positions, np.concatenate(hidden)), -1, labels.codes)
        if refit := _refit(learner, codes, data):
            guesses = getattr(main_step(refit), "transduction_", None) if is_ours(refit) else None
            embed = data.embedder(_of_task(refit, task))
            folds += [Fold(group, embed, _with(guesses, candidates)) for group in hidden]
    return folds


def _of_task(learner: Any, task: int) -> Any:
    return learner.for_task(learner.tasks_[task]) if abilities_of(learner).per_task else learner


def _from_own(learner: Any, fold: FoldFit, candidates: Candidates, data: Data) -> Fold:
    likeness = copy.copy(main_step(learner))
    if likeness.n_components:
        likeness._store_metric(fold.metric)
    else:  # Only distances matter, so it need not be turned to its own axes.
        likeness._hold(fold.metric.wide_map() if fold.metric.is_low_rank else fold.metric.whole_factor().T)
    if isinstance(learner, Pipeline):
        likeness = make_pipeline(*steps_of(learner)[:-1], likeness)
    held_out = np.setdiff1d(candidates.positions[fold.held_out], -1)
    held_out = held_out[candidates.kinds[held_out] == LABELLED]
    return Fold(held_out, data.embedder(likeness), _with(fold.guesses, candidates))


def _refit(learner: Any, codes: np.ndarray, data: Data) -> Any:
    """A clone fitted to these classes, or None if too few labels are left for it."""
    refit = clone(learner)
    for step in own_steps(refit):
        step.unlabeled = -1
    try:
        with muted():  # The whole fit has given the warnings that matter.
            fit_learner(refit, replace(data, y=codes), -1)
    except ValueError:
        return None
    return refit


def _with(guesses: np.ndarray | None, candidates: Candidates) -> np.ndarray:
    """The candidates' codes, under other guesses for the rows of X. A guess of no class of theirs is none."""
    if guesses is None:
        return candidates.codes
    guesses = guesses[candidates.rows]
    changes = (candidates.kinds == GUESSED) & np.isin(guesses, candidates.members)
    return np.where(changes, np.searchsorted(candidates.members, guesses), candidates.codes)
