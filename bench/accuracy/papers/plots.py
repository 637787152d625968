"""The pictures, as small PNG files."""

import numpy as np
from matplotlib.figure import Figure

BLUE, GREY = "#1f63a8", "#9a9a9a"
RIVALS = (GREY, "#d9822b", "#4f9d69")
DPI = 80


def plot_convergence(curves, task, path):
    figure = Figure(figsize=(1 + 2.8 * len(curves), 4.4), layout="constrained")
    panels = figure.subplots(2, len(curves), sharex="col", squeeze=False)
    for (top, bottom), (form, (rounds, accuracies, objective)) in zip(panels.T, curves.items(), strict=True):
        top.plot(np.arange(1, len(objective) + 1), objective, color=GREY, marker="." * (len(objective) < 20))
        top.set_title(form)
        bottom.plot(rounds, accuracies, color=BLUE, marker="o")
        bottom.set_xlabel("Round")
        if bottom is not panels[1, 0]:
            bottom.sharey(panels[1, 0])
    panels[0, 0].set_ylabel("Objective")
    panels[1, 0].set_ylabel(f"Accuracy, %\n{task}")
    panels[1, 0].autoscale()
    figure.savefig(path, dpi=DPI)


def plot_parameters(panels, n_rows, path):
    """One grid of accuracies a panel. The panels of a row share their colours."""
    n_columns = len(panels) // n_rows
    figure = Figure(figsize=(4.2 * n_columns, 2.8 * n_rows), layout="constrained")
    by_row = np.reshape([scores for _, scores in panels.values()], (n_rows, -1))
    for index, (title, (grid, scores)) in enumerate(panels.items()):
        (across, columns), (down, rows) = grid.items()
        axes, scores = figure.add_subplot(n_rows, n_columns, index + 1), scores.reshape(len(rows), -1)
        low, high = by_row[index // n_columns].min(), by_row[index // n_columns].max()
        # Only the pale half of the colour map is used, so that black figures stay legible.
        axes.imshow(scores, cmap="Blues", vmin=low, vmax=low + 1.7 * (high - low), aspect="auto")
        for (row, column), score in np.ndenumerate(scores):
            axes.text(column, row, f"{score:.1f}", ha="center", va="center")
        axes.set_xticks(range(len(columns)), map(str, columns))
        axes.set_yticks(range(len(rows)), map(str, rows))
        axes.set(title=title, xlabel=across, ylabel=down)
    figure.savefig(path, dpi=DPI)


def plot_learning_curves(panels, shares, path):
    """One panel a task, of {method: accuracies by share and split}: means, with one standard deviation."""
    n_columns = min(len(panels), 6)
    n_rows = -(-len(panels) // n_columns)
    figure = Figure(figsize=(1 + 1.9 * n_columns, 0.6 + 1.9 * n_rows), layout="constrained")
    percents = 100 * np.array(shares)
    for index, (title, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        for place, (method, scores) in enumerate(curves.items()):
            color = BLUE if place == len(curves) - 1 else RIVALS[place]
            means, deviations = scores.mean(axis=1), scores.std(axis=1)
            axes.plot(percents, means, color=color, label=method)
            axes.fill_between(percents, means - deviations, means + deviations, color=color, alpha=0.12, lw=0)
        axes.ticklabel_format(useOffset=False)
        axes.set(title=title, xticks=percents)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(curves), frameon=False
    )
    figure.supxlabel("Labelled rows, %")
    figure.supylabel("Accuracy, %")
    figure.savefig(path, dpi=DPI)
