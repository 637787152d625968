"""The steps of a `MetricClassifier` fit with one learner."""

from typing import Any, NamedTuple

import numpy as np

from tml._decisions.candidates import gather
from tml._decisions.judging import with_labels, without_labels
from tml._decisions.panel import MOST_PLAIN_ROWS, Panel, renumbered
from tml._decisions.rules import GUESSED, LABELLED, MOST_KERNEL_CLASSES, SOURCE
from tml._decisions.trials import Judge
from tml._estimators.any_learner import Data, is_ours, main_step, split_by_task, with_guesses
from tml._estimators.unseen_folds import fit_keeping_folds, unseen_folds
from tml._inputs.abilities import abilities_of
from tml._inputs.supervision import Supervision
from tml._numerics.far_rows import far_in_domains, warn_of_far_rows
from tml._numerics.memory import require_memory

_MOST_PLAIN_VALUES = 2**23


class Fitted(NamedTuple):
    learner: Any
    classes: np.ndarray
    panels: list[Panel]
    reports: list[dict[str, Any]]
    minus_one_is_class: bool | None


def require_room_for_folds(learners: list[Any], data: Data) -> None:
    """A metric of a few wide rows is as large as they are, and our learners keep one for each fold."""
    n_rows, width = data.plain.shape
    if is_ours(learners[0]) and 4 * n_rows <= width:
        what = f"Choosing a metric for {n_rows:,} rows of {width:,} features"
        cure = "Reduce the features first, for instance with TruncatedSVD."
        require_memory((9 + 2 * len(learners)) * n_rows * width, what, cure)


def fit_with(learner: Any, data: Data, unlabeled: Any, n_threads: int) -> Fitted:
    """Fit the learner, and then a panel for each of its tasks."""
    labels, own_folds = fit_keeping_folds(learner, data, unlabeled)
    codes, kinds = _codes_and_kinds(learner, data, labels)
    panels, reports = [], []
    for task, (own, rows) in enumerate(split_by_task(learner, data.domain, len(codes))):
        own_codes = np.full(len(codes), -1)
        own_codes[rows] = codes[rows]
        if not (own_codes >= 0).any():
            raise ValueError("y has no labelled row that can answer for the target.")
        candidates, embed = gather(data.plain, own_codes, kinds, n_threads), data.embedder(own)
        n_plain_values = min(len(candidates.rows), MOST_PLAIN_ROWS) * data.plain.shape[1]
        is_cheap = n_plain_values <= _MOST_PLAIN_VALUES and candidates.n_classes <= MOST_KERNEL_CLASSES
        plain = data.embedder(None) if learner is not None and is_cheap else None
        judge = Judge(candidates, embed, plain)
        if (candidates.kinds == LABELLED).any():
            folds = unseen_folds(learner, task, own_folds[task] if own_folds else (), judge, data, labels)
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
    return Fitted(learner, labels.classes[used], panels, reports, labels.minus_one_is_class)


def _codes_and_kinds(learner: Any, data: Data, labels: Supervision) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class, or -1 if it cannot answer, and where that class comes from."""
    codes, final = with_guesses(learner, labels).copy(), main_step(learner)
    if not is_ours(learner) or final.scale == "auto":
        far = np.flatnonzero(far_in_domains(data.plain, labels.domain, labels.codes, labels.codes >= 0))
        codes[far] = -1
        if not is_ours(learner):  # Ours have warned.
            warn_of_far_rows("rows of X", far, "MetricClassifier answers without them")
    kinds = np.where(labels.codes < 0, GUESSED, np.where(labels.in_target, LABELLED, SOURCE))
    if abilities_of(final).per_task or not (labels.in_target & (codes >= 0)).any():
        kinds[:] = LABELLED
    return codes, kinds
