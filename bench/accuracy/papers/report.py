"""Rebuild the comparisons of Ding and Fu and of Zhang and Yeung, as Markdown tables and plots.

Every measurement is kept in bench/results/papers, so an interrupted run resumes. Use --fresh after a change
to the library. The data are read from the folder in TML_DATA.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from bench import tables
from bench.accuracy import few_label_trials, few_labels
from bench.accuracy.papers import cells, comparisons, curves, ding_fu, few_label_tables, zhang_yeung

RESULTS = Path(__file__).parents[2] / "results" / "papers"
SUITES = [*ding_fu.SUITES, *few_labels.SUITES]
EXPERIMENTS = {
    "adaptation": comparisons.adaptation,
    "sampled": comparisons.sampled,
    "ablations": comparisons.ablations,
    "readings": comparisons.readings,
    "new-classes": comparisons.new_classes,
    "convergence": curves.convergence,
    "parameters": curves.parameters,
    "discrepancy": comparisons.discrepancy,
    "times": comparisons.times,
    "transfer": few_label_tables.transfer,
    "semi-supervised": few_label_tables.semi_supervised,
    "transfer-readings": few_label_tables.readings,
    "correlations": few_label_tables.correlations,
    "prior": few_label_tables.prior,
    "few-labels": few_label_tables.defaults,
}


class Options(argparse.Namespace):
    def chosen_suites(self, suites):
        return [suite for suite in suites if suite in self.suites]

    def chosen_methods(self, methods):
        return [m for m in methods if ("skada" if m in ding_fu.SKADA else m) in self.methods]

    def chosen_tasks(self, tasks):
        return [(suite, task) for suite, task in tasks if suite in self.suites]

    def table(self, name, header, rows):
        """The text of a table, which is also kept for the manual."""
        return f"### {name}\n\n" + (
            tables.markdown(header, rows) if self.quick else tables.keep(name, header, rows)
        )

    def require(self, is_met, goal):
        if not (is_met or self.quick):
            self.missed.append(goal)

    def tasks(self, suite):
        return ding_fu.tasks_of(suite)[: 1 if self.quick else None]


def count(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse(arguments):
    methods = [*ding_fu.BASELINES, "skada", *ding_fu.CONTROLS, *ding_fu.RTML_FORMS, ding_fu.TUNED]
    methods = list(dict.fromkeys([*methods, *zhang_yeung.METHODS]))
    parser = argparse.ArgumentParser("python -m bench.accuracy papers", description=__doc__)
    add = parser.add_argument
    add(
        "experiments", nargs="*", metavar="experiment", help=f"any of {', '.join(EXPERIMENTS)} (default: all)"
    )
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES), metavar="S", help="any of %(choices)s")
    add("--methods", nargs="+", choices=methods, default=methods, metavar="M", help="any of %(choices)s")
    add("--trials", type=count, default=20, help="draws of 8 or 20 source rows a class (default 20)")
    add(
        "--splits",
        type=count,
        default=10,
        help="draws of the few target labels, or of the classes (default 10)",
    )
    add("--every-share", action="store_true", help="label 5, 10, 15 and 20%% of every few-labels suite")
    add("--jobs", type=count, default=-1, help="processes (default: one a core)")
    add("--fresh", action="store_true", help="compute the chosen measurements again")
    add("--download", action="store_true", help="download missing data first")
    add("--quick", action="store_true", help="run everything on a sliver of the data, and keep nothing")
    options = parser.parse_args(arguments, Options(missed=[]))
    if unknown := set(options.experiments) - set(EXPERIMENTS):
        parser.error(f"unknown experiment {min(unknown)!r}: choose from {', '.join(EXPERIMENTS)}")
    if options.quick:
        options.trials = options.splits = 1
    return options


def is_finite(result):
    return all(np.isfinite(value).all() for name, value in result.items() if name != "cell")


def rebuild(options):
    """The report and its faults. Experiments name their cells first, so that one pool computes them all."""
    experiments = [EXPERIMENTS[name](options) for name in options.experiments or EXPERIMENTS]
    wanted = {experiment: own for experiment in experiments if (own := next(experiment))}
    if not wanted:
        raise SystemExit("No experiment uses those suites and methods.")
    every_cell = [cell for own in wanted.values() for cell in own]
    results = cells.run(
        every_cell, options.folder / "cells", n_jobs=options.jobs, quick=options.quick, fresh=options.fresh
    )
    sections = []
    for experiment, own in wanted.items():
        try:
            experiment.send({cell: results[cell] for cell in own})
        except StopIteration as finished:
            sections.append(finished.value)
    faults = [f"{cell[1:]} is not finite" for cell in results if not is_finite(results[cell])]
    return "\n".join(sections), faults + options.missed


def main(arguments):
    options = parse(arguments)
    for suite in options.suites if options.download else []:
        (ding_fu.SUITES | few_label_trials.LOADERS)[suite.removesuffix(few_label_trials.APART)](download=True)
    try:
        if options.quick:
            with tempfile.TemporaryDirectory() as folder:
                options.folder = Path(folder)
                report, faults = rebuild(options)
                print(f"Quick mode: these figures mean nothing.\n\n{report}")
        else:
            options.folder = RESULTS
            report, faults = rebuild(options)
            (RESULTS / "report.md").write_text(report, encoding="utf-8")
            print(f"{report}\nThe report and its plots are in {RESULTS}")
    except FileNotFoundError as error:
        raise SystemExit(f"{error} Or pass --download.") from error
    return faults
