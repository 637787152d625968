"""The experiments with a few target labels, as Markdown tables.

    python -m bench.accuracy few-labels [experiment ...] [--suites ...] [--shares ...] [--splits N] [--jobs N]

Finished rows are kept in bench/results, so a run resumes; `--fresh` computes them again.
"""

import argparse
import json
from itertools import product
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from bench import tables
from bench.accuracy import few_label_trials

RESULTS = Path(__file__).parents[1] / "results" / "few_labels"
# The points by which TML must beat Euclidean distance.
GAINS = {
    ("wine", 0.05): -0.5,
    ("letters", 0.02): 4.5,
    ("letters", 0.05): 5,
    ("usps", 0.02): 1.5,
    ("isolet", 0.05): 18,
    ("isolet", 0.1): 17,
}
SUITES = ["wine", "isolet", "letters-apart", "usps-apart", "letters", "usps"]


def in_order(rows):
    return sorted(set(rows), key=lambda row: (SUITES.index(row[0]), row[1]))


HEADLINE = in_order([*GAINS, ("letters-apart", 0.02), ("letters-apart", 0.05), ("usps-apart", 0.02)])
EVERY_SHARE = in_order([*HEADLINE, *product(SUITES, (0.05, 0.1, 0.15, 0.2))])

EXPERIMENTS = {
    "supervised": (few_label_trials.supervised, EVERY_SHARE),
    "useless": (few_label_trials.useless_sources, HEADLINE),
    "semi": (few_label_trials.semi_supervised, EVERY_SHARE),
    "multitask": (few_label_trials.multitask, in_order(GAINS)),
    "relevance": (few_label_trials.relevance, [("isolet", 0.1)]),
    "xor": (few_label_trials.xor_outlier, [("wine", 0.2)]),
}


def margins(experiment, row, means):
    """By how much each of the experiment's goals is met. A negative margin is a miss."""
    match experiment:
        case "supervised":
            best = max(means[name] for name in ("Euclidean", "RDML", "Mean of sources"))
            return [means["TML"] - best + 1, means["TML"] - means["Euclidean"] - GAINS.get(row, -1)]
        case "useless":
            return [means["TML"] - means["RDML"] + 1]
        case "semi":
            gain = {("letters", 0.02): 1.5, ("isolet", 0.05): 3}.get(row, -0.5)
            return [means["STML"] - means["TML"] - gain]
        case "multitask":
            return [means["MultiTaskMetric"] - means["RDML"] - (4 if row == ("isolet", 0.05) else -1)]
        case "relevance":
            return [means["Last and within 0.1, %"] - 90]
    return [means["Accuracy with XOR"] - means["Accuracy"] + 1, 0.1 - abs(means["Relevance, XOR"])]


def one_split(experiment, suite, share, split, fresh=False):
    """Each column's mean over the suite's tasks."""
    path = RESULTS / f"{experiment}-{suite}-{share:g}-{split}.json"
    if path.exists() and not fresh:
        return json.loads(path.read_text())
    measure = EXPERIMENTS[experiment][0]
    if experiment == "multitask":
        scores = [measure(suite, share, split)]
    else:
        scores = [
            measure(suite, target, share, split) for target in range(len(few_label_trials.tasks_of(suite)))
        ]
    means = {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}
    RESULTS.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(means))
    partial.replace(path)
    return means


def run(experiment, rows, n_splits, n_jobs=1, fresh=False):
    """Yield ((suite, share), {column: one score for each split}) as each row is finished."""
    # By its full name, so that workers import this module and keep their source metrics between calls.
    from bench.accuracy.few_labels import one_split

    with Parallel(n_jobs) as parallel:
        for row in rows:
            splits = parallel(delayed(one_split)(experiment, *row, split, fresh) for split in range(n_splits))
            yield row, {name: [split[name] for split in splits] for name in splits[0]}


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "experiments", nargs="*", metavar="experiment", help=f"any of {', '.join(EXPERIMENTS)}"
    )
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--shares", nargs="+", type=float, help="labelled shares, such as 0.05")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args(arguments)
    if unknown := set(options.experiments) - set(EXPERIMENTS):
        parser.error(f"unknown experiment {min(unknown)}")
    missed = []
    for experiment in options.experiments or EXPERIMENTS:
        rows = [
            (suite, share)
            for suite, share in EXPERIMENTS[experiment][1]
            if suite in options.suites and (options.shares is None or share in options.shares)
        ]
        table = {}
        finished = run(experiment, rows, options.splits, options.jobs, options.fresh)
        for row, columns in tqdm(finished, total=len(rows), disable=None):
            means = table[few_label_trials.title(*row)] = {c: np.mean(own) for c, own in columns.items()}
            if min(margins(experiment, row, means)) < 0:
                missed.append(f"{experiment} on {few_label_trials.title(*row)}")
        cosines = ("Real", "Shuffled", "Relevance")
        tables.show(f"few-labels-{experiment}", "Labelled", table, cosines)
    return missed
