"""The fit of `MetricClassifier`'s rules, which is the same for every mix of labels, sources and a pool.

1. Place the rows in the learned space and in the plain one, and drop the sources that the labels refute.
2. Choose the ridge, and fit the rules to the given labels.
3. Weigh the rules by leave-one-out scores, each from a metric that has not seen the row's label.
4. Give the unlabelled rows soft labels, and fit the rules again with them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tml._classify import tuning
from tml._classify.candidates import Candidates, gather
from tml._classify.placement import sampled
from tml._classify.pool import with_pool
from tml._classify.references import require_room
from tml._classify.regression import Kernel
from tml._classify.sources import is_related
from tml._classify.task_model import TaskModel
from tml._classify.validation import Tested, choose_kernels, fit_and_test, held_out_rows, weigh
from tml._classify.views import (
    LABELLED,
    MOST_KERNEL_CLASSES,
    MOST_LANDMARKS,
    SOURCE,
    UNLABELLED,
    View,
    new_view,
    one_hot,
)
from tml._core.fit import Data, Fit, rows_by_task
from tml._core.maps import LinearMap
from tml._numerics.labels.validation import deal_folds, renumber
from tml._numerics.runtime.dask_tasks import is_dask
from tml._numerics.runtime.threads import share_out

_N_FOLDS, _ENOUGH_HELD_OUT = 4, 500
_DWARFING = 3  # With this many source rows for each target label, one fit can do without all of those.
_WIDEST_PLAIN, _MOST_PLAIN_VALUES = 2**14, 2**25
_KIND_NAMES = {LABELLED: "labelled rows", UNLABELLED: "unlabelled rows", SOURCE: "source rows"}

Refit = Callable[[np.ndarray], Fit | None]  # The learner again, on other class codes.


def fit_rules(
    fit: Fit, data: Data, far: np.ndarray, refit: Refit | None, n_threads: int
) -> tuple[list[TaskModel], list[dict[str, Any]]]:
    """Each task's model and report. `refit` is None if the learner has read no target label."""
    kinds, fitted = _kinds_of_rows(fit, far), []
    for task, rows in enumerate(rows_by_task(fit.tasks, data.domain, len(kinds))):
        own_kinds = np.full(len(kinds), -1)
        own_kinds[rows] = kinds[rows]
        if not np.isin(own_kinds, (LABELLED, SOURCE)).any():
            raise ValueError("y has no labelled row that can answer for the target.")
        fitted.append(_fit_task(fit, task, data, own_kinds, refit, n_threads))
    return [model for model, _ in fitted], [report for _, report in fitted]


def _kinds_of_rows(fit: Fit, far: np.ndarray) -> np.ndarray:
    """-1 for a row that takes no part: it is unlabelled, and lies in a source or far out."""
    labels, has_label = fit.labels, fit.labels.codes >= 0
    in_target = labels.in_target | (fit.tasks is not None or not labels.in_target.any())
    in_pool = in_target & ~has_label & ~far
    if not (in_pool | (in_target & has_label)).any():
        in_target = has_label
    return np.select([has_label & in_target, has_label, in_pool], [LABELLED, SOURCE, UNLABELLED], -1)


def _fit_task(
    fit: Fit, task: int, data: Data, kinds: np.ndarray, refit: Refit | None, n_threads: int
) -> tuple[TaskModel, dict[str, Any]]:
    candidates = gather(data.plain, fit.labels.codes, kinds, n_threads)
    rows, codes, n_classes = candidates.rows, candidates.codes.clip(0), len(candidates.members)
    domains = np.where(candidates.kinds == SOURCE, fit.labels.domain[rows], -1)
    mappings = _mappings(fit.maps[task], candidates, data.plain.shape[1])
    width = sum(data.embedder(mapping)(rows[:1]).size for mapping in mappings)
    require_room(len(rows), width, "Or pass fewer rows.")
    fields = {"codes": codes, "memberships": one_hot(codes, n_classes)}
    fields |= {"weights": candidates.weights, "kinds": candidates.kinds}

    sample = sampled(np.flatnonzero(candidates.weights + (candidates.kinds == UNLABELLED)))
    n_given = int(np.count_nonzero(candidates.kinds != UNLABELLED))

    def view_in(mapping: Any, n_rows: int = len(rows), **kernel: Kernel) -> View:
        """Of the first `n_rows` candidates. They are placed as all would be."""
        points = data.embedder(mapping)(np.r_[rows[:n_rows], rows[sample[sample >= n_rows]]])
        own = {name: values[:n_rows] for name, values in fields.items()}
        sampled_points = np.r_[points[sample[sample < n_rows]], points[n_rows:]]
        return new_view(points[:n_rows], sampled_points, mapping is None, **own, **kernel)

    last = view_in(mappings[-1])
    kernels, held_out = choose_kernels(last, len(mappings)), held_out_rows(last, candidates.kinds == LABELLED)
    last["kernel"], sources = kernels[-1], np.unique(domains[domains >= 0])
    if refuted := [source for source in sources if not is_related(last, domains == source, held_out)]:
        kinds = np.where(np.isin(fit.labels.domain, refuted), -1, kinds)
        return _fit_task(fit, task, data, kinds, refit, n_threads)

    folds = _unseen_folds(fit, task, refit, candidates, held_out)
    if folds:
        held_out = np.concatenate([fold for fold, _ in folds])
    elif len(held_out) == 0:  # Source rows then show the size of the scores.
        held_out = held_out_rows(last, candidates.kinds == SOURCE)

    def fit_first() -> Tested:
        view = view_in(mappings[0], kernel=kernels[0]) if mappings[1:] else last
        return fit_and_test(view, held_out[:0] if folds else held_out)

    def test_fold(fold: np.ndarray, mapping: Any) -> np.ndarray:
        is_first = len(rows) <= 2 * MOST_LANDMARKS  # Past that, fewer landmarks do.
        view = view_in(mapping, n_given, kernel=kernels[0])
        return fit_and_test(view, fold, is_first=is_first, is_rough=True)[1]

    jobs: list[Callable[[], Any]] = [fit_first]
    jobs += [partial(fit_and_test, last, held_out, is_first=False) for _ in mappings[1:]]
    jobs += [partial(test_fold, *fold) for fold in folds]
    # A user's transformer may not be safe on two threads, and a cluster has threads of its own.
    is_ours = isinstance(mappings[0], LinearMap | None) and not is_dask(data.X)
    results = share_out(lambda job: job(), jobs, n_threads if is_ours else 1)
    (first, table), *others = results[: len(mappings)]
    fits = [(first, np.concatenate([table, *results[len(mappings) :]], axis=2)), *others]
    model, report = weigh(_unweighed(candidates), fits, held_out)

    if len(pool := rows[candidates.kinds == UNLABELLED]):
        guesses = None if fit.guesses is None else _places(fit.guesses[pool], candidates.members)
        model = with_pool(model, guesses, report.get("n_held_out", 0), n_threads)
    answering = [name for kind, name in _KIND_NAMES.items() if kind in candidates.kinds]
    return model, {"answering": answering} | report


def _mappings(learned: Any, candidates: Candidates, width: int) -> list[Any]:
    """The learned map, and None for plain distance unless that would add nothing or cost too much."""
    is_cheap = width <= _WIDEST_PLAIN and len(candidates.rows) * width <= _MOST_PLAIN_VALUES
    adds_plain = learned is not None and is_cheap and len(candidates.members) <= MOST_KERNEL_CLASSES
    return [learned, None] if adds_plain else [learned]


def _unweighed(candidates: Candidates) -> dict[str, Any]:
    own, others = (
        np.bincount(candidates.codes[rows], candidates.weights[rows], len(candidates.members))
        for rows in (candidates.kinds == LABELLED, candidates.kinds == SOURCE)
    )
    return {
        "members": candidates.members,
        "counts": own + tuning.SOURCE_SHARE_ROWS * len(own) * others / (others.sum() or 1),
        "positions": candidates.rows,
        "copy_log_odds": candidates.copy_log_odds,
    }


def _unseen_folds(
    fit: Fit, task: int, refit: Refit | None, candidates: Candidates, held_out: np.ndarray
) -> list[tuple[np.ndarray, Any]]:
    """Folds of the labelled candidates, each with a map like the learner's that has not seen its labels."""
    codes, labelled = fit.labels.codes, np.flatnonzero(candidates.kinds == LABELLED)
    has_pairs = len(np.unique(candidates.codes[held_out])) < len(held_out)
    # Rows that repeat by chance are no more familiar to the metric than new rows will be.
    if refit is None or candidates.repeat_by_chance or not has_pairs:
        return []
    pools_domains = fit.labels.setting != "transfer" and fit.tasks is None
    n_others = (np.count_nonzero(codes >= 0) - len(labelled)) * pools_domains
    if fit.folds and fit.folds[task] and n_others <= len(labelled):
        stand_ins = np.full(len(codes), -1)
        stand_ins[candidates.rows[labelled]] = candidates.stand_ins[labelled]
        return [(np.intersect1d(stand_ins[fold.held_out], held_out), fold.map) for fold in fit.folds[task]]
    groups = deal_folds(renumber(candidates.codes[held_out]), _N_FOLDS, _ENOUGH_HELD_OUT)
    folds, is_dwarfed = [], n_others >= _DWARFING * len(labelled)
    for rows in [held_out] if is_dwarfed else [held_out[group] for group in groups]:
        hidden = codes.copy()
        hidden[candidates.rows[np.isin(candidates.stand_ins, rows)]] = -1
        if other := refit(hidden):
            folds.append((rows, other.maps[task]))
    return folds


def _places(codes: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.where(np.isin(codes, members), np.searchsorted(members, codes), -1)
