"""How well classifiers do: accuracy against the number of target labels, and calibration."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from tml._base.pair_verifier import PairVerifier
from tml._base.routing import steps_of, thawed
from tml._estimators.knn import MetricKNN
from tml._inputs.labels import read_like_classes
from tml._inputs.markers import Hints
from tml._inputs.parameters import check_arguments, integer, make_generator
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
    check_arguments(random_state=random_state)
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


def reliability(
    classifiers: Any, X: Any, y: Any, *, n_bins: int = 10, unlabeled: Any = "auto", ax: Any = None
) -> Any:
    """Draw how often the most probable class is right, against the probability that it was given.

    A calibrated classifier follows the diagonal, and one below it is too sure. The legend gives the mean
    distance from the diagonal, which is the expected calibration error.

    Parameters
    ----------
    classifiers : fitted classifier, or dict of them by name
        Anything with `predict_proba` and `classes_`.
    X : array-like of shape (n_samples, n_features)
        Rows that the classifiers were not fitted to.
    y : array-like of shape (n_samples,)
        Their true labels. Unlabelled rows are left out.
    n_bins : int, default=10
        The most points on a curve. Each stands for about as many rows.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    figure : matplotlib.figure.Figure
    """
    pyplot()
    integer(1).check("n_bins", n_bins)
    check_arguments(unlabeled=unlabeled)
    if not isinstance(classifiers, Mapping):
        classifiers = {type(classifiers).__name__: classifiers}
    curves = {name: _curve(model, X, y, n_bins, unlabeled) for name, model in classifiers.items()}
    [panel] = panels(ax, 1, (4.6, 4.4))
    panel.plot([0, 1], [0, 1], color="0.4", linestyle="--", linewidth=1)
    lines = [panel.plot(stated, found, marker="o", clip_on=False)[0] for stated, found, _ in curves.values()]
    names = [f"{name}, error {error:.1%}" for name, (*_, error) in curves.items()]
    legend(panel, lines, names, loc="lower right")
    panel.set(xlim=(0, 1), ylim=(0, 1), xlabel="probability of the best class", ylabel="share that is right")
    tidy(panel)
    return panel.figure


def _curve(model: Any, X: Any, y: Any, n_bins: int, unlabeled: Any) -> tuple[np.ndarray, np.ndarray, float]:
    if not hasattr(model, "predict_proba"):
        raise ValueError(f"{type(model).__name__} has no predict_proba to draw.")
    check_is_fitted(model)
    chances = model.predict_proba(X)
    decided = getattr(model, "_minus_one_is_class", None)
    labels = read_like_classes(
        y, len(chances), unlabeled, Hints(classes=model.classes_.tolist(), minus_one_is_class=decided)
    )
    if len(rows := labels.labelled_rows) == 0:
        raise ValueError("y has no labelled row to draw.")
    stated, right = chances[rows].max(axis=1), model.classes_[chances[rows].argmax(axis=1)] == labels.of(rows)
    edges = np.quantile(stated, np.linspace(0, 1, min(n_bins, len(rows)) + 1)[1:-1])
    _, bins, sizes = np.unique(np.searchsorted(edges, stated), return_inverse=True, return_counts=True)
    stated, found = np.bincount(bins, stated) / sizes, np.bincount(bins, right) / sizes
    return stated, found, float(np.average(np.abs(stated - found), weights=sizes))
