"""The tables. Each generator yields the cells that it needs, is sent their results, and returns text."""

import numpy as np

from bench.accuracy import few_label_trials, few_labels
from bench.accuracy.no_labels import TITLES
from bench.accuracy.papers import ding_fu, published, zhang_yeung
from bench.accuracy.papers.cells import Cell
from bench.accuracy.papers.ding_fu import OURS, SKADA, sampled_source, variant, whole_source
from bench.accuracy.papers.markdown import beside, p_value
from tml.evaluation import paired_t_test

# The column of the paper's tables that each of ours stands beside.
PUBLISHED_AS = {"Algorithm 1": "RTML", OURS: None}
BY_TASK = ("None", "JDA", "Algorithm 1", OURS)


def published_figure(figures, suite, task, method):
    return figures.get((suite, task), {}).get(PUBLISHED_AS.get(method, method))


def adaptation(options):
    """Every method on every task, with the whole source."""
    tasks = {suite: options.tasks(suite) for suite in options.chosen_suites(ding_fu.SUITES)}
    methods = options.chosen_methods(ding_fu.METHODS)
    results = yield [Cell(whole_source, s, task, m) for s in tasks for task in tasks[s] for m in methods]
    text, means, by_task = [], {}, []
    for suite, names in tasks.items():
        scores = {m: [results[Cell(whole_source, suite, t, m)]["accuracy"] for t in names] for m in methods}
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
    """Each form of RTML without each of its three parts."""
    tasks, forms = options.chosen_tasks(published.ABLATIONS), options.chosen_methods(ding_fu.RTML_FORMS)
    parts = {"whole": {}} | ding_fu.ABLATIONS
    cells = {
        (form, task, part): Cell(whole_source, *task, variant(form, **changes))
        for form in forms
        for task in tasks
        for part, changes in parts.items()
    }
    results = yield list(cells.values())

    def entry(form, task, part):
        printed = published.ABLATIONS[task][part] if form == "Algorithm 1" else None
        return beside(results[cells[form, task, part]]["accuracy"], printed)

    rows = [[form, task[1], *(entry(form, task, part) for part in parts)] for form in forms for task in tasks]
    return options.table("rtml-parts", ["Form", "Task", *map(str.capitalize, parts)], rows)


def times(options):
    """CPU seconds of one fit on one thread."""
    tasks = options.chosen_tasks(published.SECONDS)
    methods = options.chosen_methods(
        [m for m in ding_fu.METHODS if m not in ("None", *SKADA, *ding_fu.CONTROLS)]
    )
    results = yield [Cell(whole_source, *task, m) for task in tasks for m in methods]

    def entry(task, m):
        seconds = results[Cell(whole_source, *task, m)]["seconds"]
        return beside(seconds, published_figure(published.SECONDS, *task, m), ".2f")

    rows = [[task[1], *(entry(task, m) for m in methods)] for task in tasks]
    return options.table("cpu-seconds", ["Task", *methods], rows)


def discrepancy(options):
    """The distance between the domains' means, overall and by true class, as a share of the variance."""
    tasks = options.chosen_tasks([("surf", "amazon → webcam")])
    methods = options.chosen_methods(["None", "PCA", "TCA", "JDA", *ding_fu.RTML_FORMS])
    results = yield [Cell(whole_source, *task, m) for task in tasks for m in methods]
    row = [tasks[0][1], *(f"{result['discrepancy']:.2f}" for result in results.values())]
    return options.table("discrepancy", ["Task", *methods], [row])


def few_target_labels(options):
    """ITML and L-DML beside the learners of bench.accuracy.few_labels."""
    shares = (
        few_labels.EVERY_SHARE if options.every_share else few_labels.HEADLINE[: 1 if options.quick else None]
    )
    shares = [(suite, share) for suite, share in shares if options.chosen_suites([suite])]
    methods = options.chosen_methods(zhang_yeung.METHODS)
    results = yield [
        Cell(zhang_yeung.few_target_labels, suite, str(share), method, split)
        for suite, share in shares
        for method in methods
        for split in range(options.splits)
    ]
    scores = {}
    for cell, result in results.items():
        for name in [name for name in result if name != "cell"]:
            row = few_label_trials.title(cell.suite, float(cell.task))
            scores.setdefault(row, {}).setdefault(name, []).append(result[name])
    rows = [[row, *(f"{np.mean(v):.1f}" for v in columns.values())] for row, columns in scores.items()]
    return options.table("few-labels-baselines", ["Labelled", *next(iter(scores.values()))], rows)
