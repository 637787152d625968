"""Whether a classifier's probabilities can be taken at their word."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tml._inputs.labels import read_like_classes
from tml._inputs.markers import Hints
from tml._inputs.parameters import SHARED_RULES, integer
from tml.plot._axes import legend, panels, pyplot, tidy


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
    SHARED_RULES["unlabeled"].check("unlabeled", unlabeled)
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
