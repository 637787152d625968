"""RTML's convergence and parameter plots, as generators like those of `comparisons`."""

import numpy as np

from bench.accuracy.papers.cells import Cell, variant
from bench.accuracy.papers.ding_fu import OURS, PUBLISHED, whole_source
from bench.accuracy.papers.plots import plot_convergence, plot_parameters

ROUNDS = {PUBLISHED: (1, 3, 10, 30, 100), OURS: (1, 2, 3, 5, 10)}
GRIDS = {
    PUBLISHED: {"denoise_weight": (0.01, 0.1, 1, 10, 100), "rank_weight": (0.01, 0.1, 1, 10)},
    OURS: {"denoise_weight": (0.02, 0.05, 0.15, 0.5, 2), "corruption": (0, 0.15, 0.3, 0.6)},
}


def convergence(options):
    """The objective and the accuracy, round by round."""
    tasks = options.chosen_tasks([("surf", "caltech → amazon")])
    rounds = {form: ROUNDS[form][: 2 if options.quick else None] for form in options.chosen_methods(ROUNDS)}
    cells = {
        form: [Cell(whole_source, *task, variant(form, max_iter=count)) for task in tasks for count in counts]
        for form, counts in rounds.items()
    }
    results = yield [cell for form in cells for cell in cells[form]]
    curves = {
        form: (rounds[form], [results[cell]["accuracy"] for cell in own], results[own[-1]]["objective"])
        for form, own in cells.items()
    }
    plot_convergence(curves, tasks[0][1], path := options.folder / "rtml-convergence.png")
    return f"![Convergence]({path.name})\n"


def parameters(options):
    """Accuracy over a grid of two parameters."""
    tasks = options.chosen_tasks([("msrc-voc", "msrc → voc"), ("surf", "caltech → dslr")])
    grids = {
        form: {name: values[: 2 if options.quick else None] for name, values in GRIDS[form].items()}
        for form in options.chosen_methods(GRIDS)
    }
    cells = {}
    for task in tasks:
        for form, grid in grids.items():
            (across, columns), (down, rows) = grid.items()
            names = (variant(form, **{across: column, down: row}) for row in rows for column in columns)
            cells[task[1], form] = [Cell(whole_source, *task, name) for name in names]
    results = yield [cell for panel in cells.values() for cell in panel]
    panels = {
        f"{form}, {task}": (grids[form], np.array([results[cell]["accuracy"] for cell in own]))
        for (task, form), own in cells.items()
    }
    plot_parameters(panels, len(tasks), path := options.folder / "rtml-parameters.png")
    return f"![Parameters]({path.name})\n"
