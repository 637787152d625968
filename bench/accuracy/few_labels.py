"""The experiments with a few target labels, as Markdown tables.

    python -m bench.accuracy few-labels [experiment ...] [--suites ...] [--shares ...] [--splits N] [--jobs N]

Finished rows are kept in bench/results, so a run resumes; `--fresh` computes them again.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from bench.accuracy import few_label_trials

RESULTS = Path(__file__).parents[1] / "results" / "few_labels"
HEADLINE = [
    ("wine", 0.05),
    ("letters", 0.02),
    ("letters", 0.05),
    ("usps", 0.02),
    ("isolet", 0.05),
    ("isolet", 0.1),
]
EVERY_SHARE = sorted(
    {*HEADLINE, *((suite, share) for suite in few_label_trials.LOADERS for share in (0.05, 0.1, 0.15, 0.2))}
)

EXPERIMENTS = {
    "supervised": (few_label_trials.supervised, EVERY_SHARE),
    "useless": (few_label_trials.useless_sources, HEADLINE),
    "semi": (few_label_trials.semi_supervised, EVERY_SHARE),
    "multitask": (few_label_trials.multitask, HEADLINE),
    "relevance": (few_label_trials.relevance, [("isolet", 0.1)]),
    "published": (few_label_trials.published_forms, [("wine", 0.05), ("letters", 0.05), ("isolet", 0.05)]),
    "xor": (few_label_trials.xor_outlier, [("wine", 0.2)]),
    "prior": (few_label_trials.gamma_prior, [("wine", 0.2)]),
}


GAINS = dict(zip(HEADLINE, [-0.5, 4.5, 5, 1.5, 18, 17], strict=True))  # Of TML over Euclidean distance.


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
            return [means["STML, test"] - means["TML, test"] - gain]
        case "multitask":
            return [means["MultiTaskMetric"] - means["RDML"] - (4 if row == ("isolet", 0.05) else -1)]
        case "relevance":
            return [means["Last and within 0.1, %"] - 90]
        case "published":
            return [means["TML"] - max(means.values()) + 0.5]
        case "xor":
            return [means["Accuracy with XOR"] - means["Accuracy"] + 1, 0.1 - abs(means["Relevance, XOR"])]
    return [1 - np.ptp(list(means.values()))]  # The prior should hardly matter.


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
    parser.add_argument(
        "--suites", nargs="+", choices=few_label_trials.LOADERS, default=list(few_label_trials.LOADERS)
    )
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
        print(f"\n{experiment}: mean over tasks and {options.splits} splits\n")
        for (suite, share), columns in run(experiment, rows, options.splits, options.jobs, options.fresh):
            if (suite, share) == rows[0]:
                print("| Labelled | " + " | ".join(columns) + " |\n|---" + "|---" * len(columns) + "|")
            means = [np.mean(scores) for scores in columns.values()]
            cells = [f"{mean:.2f}" if abs(mean) <= 1 else f"{mean:.1f}" for mean in means]
            print(f"| {suite} {share:.0%} | " + " | ".join(cells) + " |", flush=True)
            if min(margins(experiment, (suite, share), dict(zip(columns, means, strict=True)))) < 0:
                missed.append(f"{experiment} on {suite} {share:.0%}")
    return missed
