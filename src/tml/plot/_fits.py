"""What a fit recorded: the correlations between tasks, and the course of the solver."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tml._base.any_learner import main_step
from tml._base.routing import steps_of
from tml._inputs.sources import has_tasks
from tml.plot._axes import panels, pyplot, tidy

_MOST_ANNOTATED_TASKS = 12
_STEP_NAMES = {"n_iter": "passes", "n_pairs": "pairs"}
_TITLES = {"n_changed": "labels changed", "duality_gap": "relative duality gap"}
_LOGARITHMIC = ("duality_gap", "weight_change")


def task_correlations(learner: Any, names: Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """Draw `task_correlation_` as a heat map.

    All metrics correlate somewhat, so each source of a `TML` also shows its `source_relevance_`, which is
    near 0 for an unrelated one. `TML` does not relate one source to another, so those cells are blank.

    Parameters
    ----------
    learner : fitted TML, STML or MultiTaskMetric, or a MetricKNN over one
        The learner.
    names : list of str, default=None
        A name for each task: the sources and then the target, or those of `tasks_`.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    figure : matplotlib.figure.Figure
    """
    pyplot()
    learner = _learner_with(learner, "task_correlation_")
    matrix = learner.task_correlation_.copy()
    n_tasks = len(matrix)
    if not has_tasks(learner):
        matrix[:-1, :-1][~np.eye(n_tasks - 1, dtype=bool)] = np.nan
    if names is None and has_tasks(learner):
        names = [f"task {task}" for task in learner.tasks_]
    elif names is None:
        names = [*(f"source {index}" for index in range(n_tasks - 1)), "target"]
    if len(names) != n_tasks:
        raise ValueError(f"names holds {len(names)} names, but the learner has {n_tasks} tasks.")
    row_names = list(names)
    for index, relevance in enumerate(getattr(learner, "source_relevance_", ())):
        row_names[index] = f"{names[index]}\nrelevance {relevance:.2f}"
    side = min(2.6 + 0.35 * n_tasks, 12)
    [panel] = panels(ax, 1, (side + 1.6, side))
    image = panel.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    panel.set_xticks(range(n_tasks), names, rotation=30, ha="right", rotation_mode="anchor", parse_math=False)
    panel.set_yticks(range(n_tasks), row_names, parse_math=False)
    panel.set_title("Task correlations")
    if n_tasks <= _MOST_ANNOTATED_TASKS:
        for row, column in np.argwhere(np.isfinite(matrix)):
            value = matrix[row, column]
            color = "white" if abs(value) > 0.6 else "black"
            panel.text(column, row, f"{value:.2f}", ha="center", va="center", color=color, fontsize="small")
    panel.figure.colorbar(image, ax=panel, ticks=[-1, 0, 1], shrink=0.8)
    return panel.figure


def convergence(learner: Any, *, ax: Any = None) -> Any:
    """Draw each series of `history_` in a panel of its own.

    Parameters
    ----------
    learner : fitted iterative learner, or a MetricKNN over one
        The learner.
    ax : matplotlib Axes, one for each series, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    figure : matplotlib.figure.Figure
    """
    pyplot()
    learner = _learner_with(learner, "history_")
    history = dict(learner.history_)
    counter = next((name for name in _STEP_NAMES if name in history), "")
    steps = history.pop(counter, None)
    series = {name: values for name, values in history.items() if np.isfinite(values).any()}
    if not series:
        raise ValueError(f"This {type(learner).__name__} made no iteration, so its history_ is empty.")
    axes = panels(ax, len(series), (3.8, 3.0))
    for panel, (name, values) in zip(axes, series.items(), strict=True):
        panel.plot(np.arange(1, len(values) + 1) if steps is None else steps, values, marker=".")
        panel.set(title=_TITLES.get(name, name.replace("_", " ")), xlabel=_STEP_NAMES.get(counter, "rounds"))
        if counter == "n_pairs":
            panel.set_xscale("log")
        else:
            panel.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        if name in _LOGARITHMIC and (values > 0).any():
            panel.set_yscale("log")
            panel.axhline(learner.tol, color="0.4", linestyle="--", linewidth=1, label="tol")
            panel.legend(frameon=False)
        tidy(panel)
    return axes[0].figure


def _learner_with(model: Any, result: str) -> Any:
    model = steps_of(model)[-1]
    check_is_fitted(model)
    learner = main_step(getattr(model, "learner_", model))
    if not hasattr(learner, result):
        raise ValueError(f"{type(learner or model).__name__} has no {result} to draw.")
    return learner
