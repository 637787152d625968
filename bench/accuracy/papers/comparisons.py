"""Ding and Fu's tables. Each generator yields the cells it needs, is sent their results, and returns text."""

import numpy as np

from bench.accuracy.no_labels import TITLES
from bench.accuracy.papers import ding_fu, published
from bench.accuracy.papers.cells import Cell, read_variant, variant
from bench.accuracy.papers.ding_fu import (
    OURS,
    PUBLISHED,
    SKADA,
    TUNED,
    best_of_grid,
    disjoint_classes,
    sampled_source,
    whole_source,
)
from bench.accuracy.papers.markdown import beside, p_value
from tml.evaluation import paired_t_test

# The column of the paper's tables that each of ours stands beside.
PUBLISHED_AS = {TUNED: "RTML", OURS: None}
BY_TASK = ("None", "JDA", PUBLISHED, TUNED, OURS)
# The accuracy to reach on a task or, with no task, as the mean of a suite.
GOALS = {
    (PUBLISHED, "coil", "coil1 → coil2"): 91.2,
    (PUBLISHED, "digits", "usps → mnist"): 60,
    (PUBLISHED, "surf", None): 46.5,
    (TUNED, "digits", "usps → mnist"): 61.8,
    (TUNED, "surf", None): 48.5,
}
DISJOINT_TASKS = [
    ("digits", "usps → mnist"),
    ("digits", "mnist → usps"),
    ("coil", "coil1 → coil2"),
    ("surf", "amazon → webcam"),
    ("surf", "webcam → amazon"),
]
DISJOINT_METHODS = {
    "None": "None",
    "PCA, rank 30": variant("PCA", n_components=30),
    "JDA": "JDA",
    PUBLISHED: PUBLISHED,
    "… with no class terms": variant(PUBLISHED, class_wise=False),
    "`RTML()`": OURS,
}
# Other ways to fill the paper's gaps.
READINGS = {
    "As published": {},
    '`init="auto"`': {"init": "auto"},
    '`gap_scale="auto"`': {"gap_scale": "auto"},
    "`normalize=False`": {"normalize": False},
    "`max_iter=100`": {"max_iter": 100},
}


def cell_of(suite, task, method):
    return (
        Cell(best_of_grid, suite, task, "whole")
        if method == TUNED
        else Cell(whole_source, suite, task, method)
    )


def published_figure(figures, suite, task, method):
    return figures.get((suite, task), {}).get(PUBLISHED_AS.get(method, method))


def adaptation(options):
    """Every method on every task, with the whole source."""
    tasks = {suite: options.tasks(suite) for suite in options.chosen_suites(ding_fu.SUITES)}
    methods = options.chosen_methods([*ding_fu.METHODS[:-1], TUNED, OURS])
    results = yield [cell_of(s, task, m) for s in tasks for task in tasks[s] for m in methods]
    text, means, by_task = [], {}, []
    for suite, names in tasks.items():
        scores = {m: [results[cell_of(suite, t, m)]["accuracy"] for t in names] for m in methods}
        for (m, own_suite, task), goal in GOALS.items():
            if own_suite == suite and m in scores and not options.quick:
                reached = np.mean(scores[m]) if task is None else scores[m][names.index(task)]
                options.require(reached >= goal, f"{m} on {task or suite}: {reached:.1f} for {goal}")
        best = max((m for m in scores if m in SKADA), key=lambda m: np.mean(scores[m]), default=None)
        scores = {
            "skada" if m == best else m: own for m, own in scores.items() if m == best or m not in SKADA
        }
        printed = {m: [published_figure(published.ACCURACY, suite, t, m) for t in names] for m in scores}
        for m, own in scores.items():
            mean = beside(np.mean(own), None if None in printed[m] else np.mean(printed[m]))
            means.setdefault(m, []).append(mean)
        cells = {t: {m: beside(scores[m][i], printed[m][i]) for m in scores} for i, t in enumerate(names)}
        rows = [[task, *own.values()] for task, own in cells.items()]
        if OURS in scores and len(names) > 2:
            tests = (paired_t_test(scores[OURS], own).p_value for m, own in scores.items() if m != OURS)
            rows.append([f"p against {OURS}", *map(p_value, tests), ""])
        text.append(options.table(f"adaptation-{suite}", [f"Task (best peer: {best})", *scores], rows))
        by_task += [[f"{TITLES[suite]}: {t}", *(own.get(m, "") for m in BY_TASK)] for t, own in cells.items()]
    header = ["Method", *(TITLES[suite] for suite in tasks)]
    text.append(options.table("adaptation", header, [[m, *own] for m, own in means.items()]))
    return "\n".join([*text, options.table("adaptation-tasks", ["Task", *BY_TASK], by_task)])


def sampled(options):
    """SURF with 8 or 20 source rows a class."""
    methods = options.chosen_methods([m for m in ding_fu.METHODS if m not in (*SKADA, *ding_fu.CONTROLS)])
    tasks = options.tasks("surf") if options.chosen_suites(["surf"]) else []
    trials = range(options.trials)
    results = yield [
        Cell(sampled_source, "surf", t, m, trial) for t in tasks for m in methods for trial in trials
    ]
    scores = np.reshape([result["accuracy"] for result in results.values()], (len(tasks), len(methods), -1))
    rows = [
        [task, *(f"{s.mean():.1f}" + (f" ± {s.std(ddof=1):.1f}" if len(s) > 1 else "") for s in row)]
        for task, row in zip([*tasks, "Mean"], [*scores, scores.mean(axis=0)], strict=True)
    ]
    by_task = options.table("sampled-tasks", ["Task", *methods], rows[:-1])
    return f"{by_task}\n{options.table('sampled', ['', *methods], rows[-1:])}"


def ablations(options):
    """Table V: RTML without each of its three parts."""
    tasks, forms = options.chosen_tasks(published.ABLATIONS), options.chosen_methods([TUNED, PUBLISHED, OURS])
    parts = ding_fu.ABLATIONS
    cells = {
        (form, task, part): Cell(best_of_grid, *task, part)
        if form == TUNED
        else Cell(whole_source, *task, variant(form, **changes))
        for form in forms
        for task in tasks
        for part, changes in parts.items()
    }
    results = yield list(cells.values())

    def entry(form, task, part):
        printed = published.ABLATIONS[task][part] if form == TUNED else None
        return beside(results[cells[form, task, part]]["accuracy"], printed)

    rows = [[form, task[1], *(entry(form, task, part) for part in parts)] for form in forms for task in tasks]
    return options.table("rtml-parts", ["Form", "Task", *map(str.capitalize, parts)], rows)


def readings(options):
    """What each of our readings of the paper's gaps earns."""
    suites = options.chosen_suites(["surf", "digits", "coil"]) if options.chosen_methods([PUBLISHED]) else []
    cells = {
        (name, suite): [Cell(whole_source, suite, t, variant(PUBLISHED, **own)) for t in options.tasks(suite)]
        for name, own in READINGS.items()
        for suite in suites
    }
    results = yield [cell for own in cells.values() for cell in own]
    means = {key: np.mean([results[cell]["accuracy"] for cell in own]) for key, own in cells.items()}
    rows = [[name, *(f"{means[name, suite]:.1f}" for suite in suites)] for name in READINGS]
    return options.table("rtml-readings", ["Mean over tasks", *(TITLES[suite] for suite in suites)], rows)


def new_classes(options):
    """Table IV's protocol, in which the domains share no class, on stand-ins for its faces."""
    tasks, splits = options.chosen_tasks(DISJOINT_TASKS), range(options.splits)
    columns = {
        name: m for name, m in DISJOINT_METHODS.items() if options.chosen_methods([read_variant(m)[0]])
    }
    methods = list(columns.values())
    results = yield [Cell(disjoint_classes, *t, m, split) for t in tasks for m in methods for split in splits]
    scores = np.reshape([result["accuracy"] for result in results.values()], (len(tasks), len(methods), -1))
    rows = [[task[1], *(f"{own.mean():.1f}" for own in row)] for task, row in zip(tasks, scores, strict=True)]
    return options.table("new-classes", ["Task", *columns], rows)


def times(options):
    """CPU seconds of one fit on one thread."""
    tasks = options.chosen_tasks(published.SECONDS)
    methods = options.chosen_methods(
        [m for m in ding_fu.METHODS if m not in ("None", *SKADA, *ding_fu.CONTROLS)]
    )
    results = yield [Cell(whole_source, *task, m) for task in tasks for m in methods]

    def entry(task, m):
        seconds = results[Cell(whole_source, *task, m)]["seconds"]
        return beside(
            seconds, published_figure(published.SECONDS, *task, TUNED if m == PUBLISHED else m), ".2f"
        )

    rows = [[task[1], *(entry(task, m) for m in methods)] for task in tasks]
    return options.table("cpu-seconds", ["Task", *methods], rows)


def discrepancy(options):
    """The distance between the domains' means, overall and by true class, as a share of the variance."""
    tasks = options.chosen_tasks([("surf", "amazon → webcam")])
    methods = options.chosen_methods(["None", "PCA", "TCA", "JDA", *ding_fu.RTML_FORMS])
    results = yield [Cell(whole_source, *task, m) for task in tasks for m in methods]
    row = [tasks[0][1], *(f"{result['discrepancy']:.2f}" for result in results.values())]
    return options.table("discrepancy", ["Task", *methods], [row])
