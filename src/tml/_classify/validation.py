"""What the labels decide: the kernels, the rules' weights, and how unfamiliar a known class can look."""

from typing import Any

import numpy as np

from tml._classify import rules, tuning
from tml._classify.mixture import fit_mixture
from tml._classify.placement import drawn_in
from tml._classify.regression import Kernel, likeliest_ridge
from tml._classify.task_model import TaskModel
from tml._classify.views import (
    LABELLED,
    MOST_KERNEL_CLASSES,
    MOST_LANDMARKS,
    SOURCE,
    View,
    changed,
    examples_of,
    fit_view,
    sample_references,
)
from tml._numerics.labels.validation import sample_by_class

_FEWEST_HELD_OUT, _MOST_HELD_OUT = 64, 2000
_MOST_SCORES = 2**18  # Held-out rows times classes.
_RIDGE_ROWS = 384

# A view with its rules, and the leave-one-out tables of its kernel, its centroids and the nearest row.
Tested = tuple[View, np.ndarray]


def held_out_rows(view: View, among: np.ndarray) -> np.ndarray:
    """Enough of the rows in the mask, without their copies."""
    rows = np.flatnonzero(among & (view["weights"] > 0))
    size = int(np.clip(_MOST_SCORES // view["memberships"].shape[1], _FEWEST_HELD_OUT, _MOST_HELD_OUT))
    return rows[sample_by_class(view["codes"][rows], size, np.random.default_rng(0))]


def choose_kernels(last: View, n_views: int) -> list[Kernel]:
    """The constants of each view. The ridge is chosen in the last, since a metric flatters its own rows."""
    n_classes, codes = last["memberships"].shape[1], last["codes"][last["kinds"] == LABELLED]
    n_labels = min(int(np.count_nonzero(last["weights"][last["kinds"] == LABELLED])), 2 * MOST_LANDMARKS)
    # Each label that a source has withstood makes it more credible. So does each class that only it has, or
    # the classes that happen to have a label would be favoured everywhere.
    doubt = 2 / (n_labels + 3) * (len(np.unique(codes)) / n_classes or 1)
    kernel = Kernel(
        falloff=tuning.FALLOFF * float(1 + n_labels / n_classes / tuning.ROWS_FOR_DETAIL) ** 0.5,
        correlation=float(min(1 - doubt, tuning.CORRELATION)),
        gain=tuning.RARE_CLASS_GAIN,
        ridges=(tuning.USUAL_RIDGE,),
        source_rows=tuning.SOURCE_CENTROID_ROWS,
        familiarity=tuning.KERNEL_FAMILIARITY,
    )
    if n_classes <= MOST_KERNEL_CLASSES:
        kernel["ridges"] = (likeliest_ridge(examples_of(last, sample_references(last, _RIDGE_ROWS)), kernel),)
    falloff, [ridge] = max(kernel["falloff"], tuning.LEARNED_FALLOFF), kernel["ridges"]
    return [changed(kernel, falloff=falloff, ridges=(tuning.LEARNED_RIDGE * ridge,)), kernel][-n_views:]


def fit_and_test(
    view: View, held_out: np.ndarray, *, is_first: bool = True, is_rough: bool = False
) -> Tested:
    view, tables = fit_view(view, held_out, is_first=is_first, is_rough=is_rough)
    return view, np.concatenate([tables, [-rules.minima_without(view, held_out)]])


def rule_tables(tables: list[np.ndarray]) -> np.ndarray:
    """From those of each view, one for each of `rules.NAMES`."""
    return np.concatenate([tables[0], tables[1][:1] if tables[1:] else np.zeros_like(tables[0][:1])])


def weigh(model: Any, fits: list[Tested], held_out: np.ndarray) -> tuple[TaskModel, dict[str, Any]]:
    """The model with these views and its weights, and a report. Only the target's labels test the rules."""
    view, tables = fits[0][0], [table for _, table in fits]
    codes, own = view["codes"][held_out], view["weights"] * (view["kinds"] == LABELLED)
    # Without its only label in the target, a class would meet the others on unequal terms.
    n_labels = np.bincount(view["codes"], own > 0)[codes]
    counted = (own[held_out] > 0) & (n_labels > 1)
    # A sample holds more than its share of the small classes.
    weights = view["weights"][held_out]
    weights = counted * weights * np.bincount(view["codes"], own)[codes] / np.bincount(codes, weights)[codes]
    right = codes, np.arange(len(codes))
    mixture = fit_mixture(rule_tables(tables), codes, weights, model["counts"], SOURCE in view["kinds"])
    report: dict[str, Any] = {"rules": dict(zip(rules.NAMES, mixture.shares.round(3).tolist(), strict=True))}
    if counted.any():
        report |= {
            "n_held_out": int(counted.sum()),
            "accuracy": float(np.average(mixture.log_chances.argmax(axis=0) == codes, weights=weights)),
            "log_loss": -float(np.average(mixture.log_chances[right], weights=weights)),
        }
    # As in `task_model.familiarity_of`. The views' last rows are the same, so they count from the end.
    weight, familiarity = view["kernel"]["familiarity"], []
    for each, (kernel, _, nearest) in fits:
        lost = drawn_in(each, each["points"][held_out - len(own)])
        familiarity.append(weight * (kernel.max(axis=0) - lost) + nearest.max(axis=0))
    has_fellows = np.isfinite(tables[0][-1][right])
    return model | {
        "views": [view for view, _ in fits],
        "weights": mixture.weights,
        "yardstick": np.mean(familiarity, axis=0)[(own[held_out] > 0) & has_fellows],
        "scarcity": float(np.mean(1 - 1 / n_labels[counted])) if counted.any() else 1.0,
        "n_weighed": (len(view["codes"]), len(model["members"])),
    }, report
