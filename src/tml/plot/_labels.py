"""Accuracy against the number of target labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from tml._base.pair_verifier import PairVerifier
from tml._base.routing import steps_of, thawed
from tml._estimators.knn import MetricKNN
from tml._inputs.parameters import SHARED_RULES, make_generator
from tml.evaluation import FewLabelSplit, evaluate
from tml.plot._axes import legend, panels, pyplot, tidy


def accuracy_by_labels(
    learners: Mapping[str, Any],
    X: Any,
    y: Any,
    sample_domain: Any = None,
    *,
    per_class: Sequence[int] = (2, 4, 8),
    n_splits: int = 5,
    transductive: bool = False,
    unlabeled: Any = "auto",
    random_state: Any = None,
    ax: Any = None,
) -> Any:
    """Fit each learner on more and more target labels, and draw its accuracy on the other labelled rows.

    Every learner meets the same splits. Bands are one standard deviation wide on each side.

    Parameters
    ----------
    learners : dict
        Each curve's name, and its unfitted learner (scored by 1-NN), None (Euclidean distance) or classifier.
    X : array-like of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their labels.
    sample_domain : array-like of int of shape (n_samples,), default=None
        0 or above for a source row, which every fit is given; negative for a target row. None is all target.
    per_class : list of int, default=(2, 4, 8)
        The numbers of labelled target rows in each class.
    n_splits : int, default=5
        Random draws for each number.
    transductive : bool, default=False
        Also give the fits the scored rows, unlabelled. `STML` needs this if y has no unlabelled rows.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    random_state : int, generator or None, default=None
        Seeds the draws. None is a fixed seed.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    figure : matplotlib.figure.Figure
    """
    pyplot()
    if not isinstance(learners, Mapping) or not learners:
        raise ValueError("learners must be a dict such as {'Euclidean': None, 'TML': TML()}.")
    if np.ndim(per_class) != 1 or len(per_class) == 0:
        raise ValueError(f"per_class must be a list of numbers of rows; got {per_class!r}.")
    SHARED_RULES["random_state"].check("random_state", random_state)
    counts, seed = sorted(per_class), int(make_generator(random_state).integers(2**63))
    shared = {
        "n_splits": n_splits,
        "transductive": transductive,
        "unlabeled": unlabeled,
        "random_state": seed,
    }
    splitters = [FewLabelSplit(per_class=count, **shared) for count in counts]
    curves = {}
    for name, learner in learners.items():
        # What verifies pairs is a classifier to scikit-learn, but not of rows.
        classifies = learner is not None and is_classifier(learner)
        classifies = classifies and not isinstance(thawed(steps_of(learner)[-1]), PairVerifier)
        model = learner if classifies else MetricKNN(learner, unlabeled=unlabeled)
        curves[name] = [evaluate(model, X, y, sample_domain, cv=splitter) for splitter in splitters]
    [panel] = panels(ax, 1, (5.2, 3.6))
    lines = []
    for name, scores in curves.items():
        means, spreads = 100 * np.array([(score.mean, score.std) for score in scores]).T
        [line] = panel.plot(counts, means, marker="o", label=name)
        lines.append(line)
        panel.fill_between(counts, means - spreads, means + spreads, color=line.get_color(), alpha=0.15, lw=0)
    panel.set(xscale="log", xlabel="labelled target rows in each class", ylabel="accuracy, %")
    panel.set_xticks(counts, [str(count) for count in counts])
    panel.minorticks_off()
    legend(panel, lines, list(curves))
    tidy(panel)
    return panel.figure
