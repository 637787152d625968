"""The rows before and after a learned metric."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from tml._base.any_learner import expects_unlabelled, maps_of
from tml._base.classifier import Classifier
from tml._base.model import Model
from tml._core.fit import Data
from tml._inputs.features import check_frame
from tml._inputs.labels import check_domain, check_labels
from tml._inputs.markers import Hints
from tml._inputs.parameters import check_arguments, integer, make_generator, one_of
from tml._inputs.sources import has_tasks
from tml._numerics.cleaning.compaction import choose_compaction, compact_lazily
from tml.plot._axes import legend, panels, pyplot

_GREY = (0.72, 0.72, 0.72, 1.0)
_MOST_CLASSES_IN_LEGEND = 12


def embedding(
    learner: Any,
    X: Any,
    y: Any,
    sample_domain: Any = None,
    *,
    projection: str = "pca",
    max_samples: int = 2000,
    unlabeled: Any = "auto",
    random_state: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the rows under Euclidean distance and under the learned one, side by side.

    Colours are classes, and grey rows are unlabelled. Source rows are rings, and target rows triangles.

    Parameters
    ----------
    learner : fitted learner, MetricClassifier or MetricKNN
        For a `MultiTaskMetric`, pass `for_task(t)`.
    X : array-like of shape (n_samples, n_features)
        The rows to draw.
    y : array-like of shape (n_samples,)
        Their labels, which only colour them.
    sample_domain : array-like of int of shape (n_samples,), default=None
        0 or above for a source row, negative for a target row.
    projection : {"pca", "tsne"}, default="pca"
        How each space is brought to two dimensions. t-SNE takes seconds, but shows neighbours better.
    max_samples : int, default=2000
        Draw at most this many rows, chosen at random.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    random_state : int, generator or None, default=None
        Seeds the sample and the projection. None is a fixed seed.
    ax : two matplotlib Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    figure : matplotlib.figure.Figure
    """
    pyplot()
    one_of("pca", "tsne").check("projection", projection)
    integer(2).check("max_samples", max_samples)
    check_arguments(random_state=random_state)
    check_is_fitted(learner)
    checked, frame = check_frame(learner if isinstance(learner, Model) else None, X, reset=False)
    learner = learner.learner_ if isinstance(learner, Classifier) else learner
    if has_tasks(learner):
        raise ValueError("MultiTaskMetric has a space for each task. Pass learner.for_task(t) and its rows.")
    if learner is not None and not hasattr(learner, "transform"):
        raise ValueError(
            f"This {type(learner).__name__} has no transform. Of a Pipeline that ends in MetricKNN, pass "
            "pipeline[-1], with the rows pipeline[:-1].transform(X)."
        )
    n_rows = checked.shape[0]
    domain = None if sample_domain is None else check_domain(sample_domain, n_rows)
    labels = check_labels(y, n_rows, unlabeled, Hints(domain, expects_unlabelled(learner)))
    random = make_generator(random_state)
    rows, seed = np.sort(random.permutation(n_rows)[:max_samples]), int(random.integers(2**31))
    data = Data(checked, frame, domain, compact_lazily(checked, choose_compaction([checked], n_buckets=0)))
    spaces = [data.embedder(mapping)(rows) for mapping in (None, *maps_of(learner, data))]
    planes = [_project(points, projection, seed) for points in spaces]

    axes, palette = panels(ax, 2, (4.6, 4.0)), _palette(len(labels.classes))
    codes, in_source = labels.codes[rows], np.zeros(len(rows), bool) if domain is None else domain[rows] >= 0
    size = float(np.clip(12_000 / len(rows), 9, 36))
    for panel, plane, title in zip(axes, planes, ("Euclidean distance", "Learned distance"), strict=True):
        target = np.flatnonzero(~in_source)
        target = target[np.argsort(codes[target] >= 0, kind="stable")]  # The few labelled rows go on top.
        rings = {
            "facecolors": "none",
            "edgecolors": palette[codes[in_source]],
            "linewidths": 0.6,
            "alpha": 0.6,
        }
        panel.scatter(*plane[in_source].T, s=1.3 * size, **rings)
        marker = "o" if domain is None else "^"
        panel.scatter(
            *plane[target].T, s=size, facecolors=palette[codes[target]], marker=marker, linewidths=0
        )
        panel.set(title=title, xticks=[], yticks=[])
        panel.set_aspect("equal", adjustable="datalim")
        panel.spines[:].set_color("0.8")
    _legend(axes[1], labels.classes, palette, bool((codes < 0).any()), domain is not None)
    return axes[0].figure


def _project(points: np.ndarray, projection: str, seed: int) -> np.ndarray:
    points = points - points.mean(axis=0)
    if not points.any():
        return np.zeros((len(points), 2))
    points = np.pad(points / points.std(), ((0, 0), (0, max(0, 2 - points.shape[1]))))
    if projection == "pca":
        return PCA(2, random_state=seed).fit_transform(points)
    from sklearn.manifold import TSNE  # Slow to import.

    return TSNE(perplexity=min(30, len(points) / 3), random_state=seed).fit_transform(points)


def _palette(n_classes: int) -> np.ndarray:
    """A colour for each class, and grey last, where the code -1 finds it."""
    colormaps = pyplot().colormaps
    if n_classes <= 10:
        colors = colormaps["tab10"](np.arange(n_classes))
        colors[7:8] = (0.1, 0.1, 0.1, 1.0)  # tab10's own grey would read as unlabelled.
    else:
        colors = colormaps["turbo"](np.linspace(0.03, 0.97, n_classes))
    return np.vstack([colors, _GREY])


def _legend(
    ax: Any, classes: np.ndarray, palette: np.ndarray, has_unlabelled: bool, has_domains: bool
) -> None:
    entries: list[tuple[str, dict[str, Any]]] = []
    if has_domains:
        entries.append(("source", {"marker": "o", "color": "0.3", "markerfacecolor": "none"}))
        entries.append(("target", {"marker": "^", "color": "0.3"}))
    if len(classes) <= _MOST_CLASSES_IN_LEGEND:
        entries += [(str(name), {"marker": "s", "color": palette[code]}) for code, name in enumerate(classes)]
    if has_unlabelled:
        entries.append(("unlabelled", {"marker": "s", "color": _GREY}))
    if entries:
        handles = [pyplot().Line2D([], [], linestyle="", **style) for _, style in entries]
        names = [name for name, _ in entries]
        legend(ax, handles, names, loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0.1)
