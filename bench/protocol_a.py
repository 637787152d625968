"""The experiments with a few target labels, as Markdown tables.

    python -m bench.protocol_a [experiment ...] [--suites ...] [--shares ...] [--splits N] [--jobs N]

Finished rows are kept in bench/results, so a run resumes; `--fresh` computes them again.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from bench import few_labels

RESULTS = Path(__file__).parent / "results" / "protocol_a"
HEADLINE = [
    ("wine", 0.05),
    ("letters", 0.02),
    ("letters", 0.05),
    ("usps", 0.02),
    ("isolet", 0.05),
    ("isolet", 0.1),
]
EVERY_SHARE = sorted(
    {*HEADLINE, *((suite, share) for suite in few_labels.LOADERS for share in (0.05, 0.1, 0.15, 0.2))}
)

EXPERIMENTS = {
    "supervised": (few_labels.supervised, EVERY_SHARE),
    "useless": (few_labels.useless_sources, HEADLINE),
    "semi": (few_labels.semi_supervised, EVERY_SHARE),
    "multitask": (few_labels.multitask, HEADLINE),
    "relevance": (few_labels.relevance, [("isolet", 0.1)]),
    "published": (few_labels.published_forms, [("wine", 0.05), ("letters", 0.05), ("isolet", 0.05)]),
    "xor": (few_labels.xor_outlier, [("wine", 0.2)]),
    "prior": (few_labels.gamma_prior, [("wine", 0.2)]),
}


def one_split(experiment, suite, share, split, fresh=False):
    """Each column's mean over the suite's tasks."""
    path = RESULTS / f"{experiment}-{suite}-{share:g}-{split}.json"
    if path.exists() and not fresh:
        return json.loads(path.read_text())
    measure = EXPERIMENTS[experiment][0]
    if experiment == "multitask":
        scores = [measure(suite, share, split)]
    else:
        scores = [measure(suite, target, share, split) for target in range(len(few_labels.tasks_of(suite)))]
    means = {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}
    RESULTS.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(means))
    partial.replace(path)
    return means


def run(experiment, rows, n_splits, n_jobs=1, fresh=False):
    """Yield ((suite, share), {column: one score for each split}) as each row is finished."""
    # By its full name, so that workers import this module and keep their source metrics between calls.
    from bench.protocol_a import one_split

    with Parallel(n_jobs) as parallel:
        for row in rows:
            splits = parallel(delayed(one_split)(experiment, *row, split, fresh) for split in range(n_splits))
            yield row, {name: [split[name] for split in splits] for name in splits[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "experiments", nargs="*", metavar="experiment", help=f"any of {', '.join(EXPERIMENTS)}"
    )
    parser.add_argument("--suites", nargs="+", choices=few_labels.LOADERS, default=list(few_labels.LOADERS))
    parser.add_argument("--shares", nargs="+", type=float, help="labelled shares, such as 0.05")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.experiments) - set(EXPERIMENTS):
        parser.error(f"unknown experiment {min(unknown)}")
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


if __name__ == "__main__":
    main()
