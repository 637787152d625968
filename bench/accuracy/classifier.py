"""`MetricClassifier` against the usual classifiers, as Markdown tables of means over splits.

    python -m bench.accuracy classifier [table ...] [--rows WORD ...] [--jobs N]

    rivals      few labels, with the sources as metrics
    choice      learner="auto" beside each explicit learner, with the sources as rows
    no-labels   a labelled source and an unlabelled target
    unknown     rows of classes that the model has not seen
    adding      partial_fit with ten new classes

The exit status is 1 if a goal is missed.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from bench.accuracy import classifier_trials as trials
from bench.accuracy import no_labels, rtml_cases

# Each suite's splits, their number, and the points that it must gain over its best rival.
SUITES = {
    "Banking77, 2 a class": (partial(trials.intents, 2), 8, 0.5),
    "Banking77, 5 a class": (partial(trials.intents, 5), 8, 0.5),
    "Banking77, 10 a class": (partial(trials.intents, 10), 8, 0.5),
    "Isolet 10%": (partial(trials.tasks, "isolet", 0.1), 10, 6),
    "Letters 2%": (partial(trials.tasks, "letters", 0.02), 28, -1),
    "Letters 5%": (partial(trials.tasks, "letters", 0.05), 28, -1),
    "USPS 2%": (partial(trials.tasks, "usps", 0.02), 27, -1),
    "Wine 5%": (partial(trials.tasks, "wine", 0.05), 20, -1),
    "Heart 8%": (partial(trials.tasks, "heart", 0.08), 60, -1),
    "3,000 letters, no source": (partial(trials.letters_alone, 3000), 3, 0),
}
INTENTS, SMALL_GAINS = list(SUITES)[:3], list(SUITES)[4:8]


def on_split(trial, suite, seed, *arguments):
    split = SUITES[suite][0](seed)
    # A few draws of Heart give one class a single row, from which LDA cannot be fitted.
    return trial(split, *arguments) if np.sort(np.bincount(split.labelled[1]))[-2] > 1 else None


def splits(trial, suite, *arguments, most=None):
    return [partial(on_split, trial, suite, seed, *arguments) for seed in range(SUITES[suite][1])[:most]]


def rivals():
    return {suite: splits(trials.against_rivals, suite) for suite in SUITES}


def choice():
    rows = {}
    for suite, most in zip([INTENTS[1], *list(SUITES)[3:9]], (2, 2, 7, 4, 4, 6, 30), strict=True):
        rows[suite] = splits(trials.choice_of_learner, suite, False, most=most)
        rows[f"{suite}, with unlabelled rows"] = splits(trials.choice_of_learner, suite, True, most=most)
    return rows


def without_labels():
    tasks = {suite: rtml_cases.published(suite) for suite in no_labels.GOALS}
    tasks["hospitals"] = rtml_cases.hospitals()
    tasks["short to long queries"], tasks["long to short queries"] = zip(rtml_cases.query_lengths())
    return {name: [partial(trials.without_labels, *task) for task in own] for name, own in tasks.items()}


def unknown():
    return {
        suite + ", strangers in the pool" * with_pool: splits(trials.unknown_rows, suite, with_pool, most=4)
        for with_pool in (False, True)
        for suite in INTENTS
    }


def adding():
    return {INTENTS[2]: splits(trials.new_classes, INTENTS[2], most=4)}


TABLES = {
    "rivals": rivals,
    "choice": choice,
    "no-labels": without_labels,
    "unknown": unknown,
    "adding": adding,
}


def gain(row):
    return row["Ours"] - max(row[name] for name in trials.RIVALS)


def meets_goals(table, name, row):
    if table == "rivals":
        is_calibrated = row["Log loss, ours"] <= row["Log loss, logistic"] + 0.05
        return gain(row) >= SUITES[name][2] and is_calibrated and ("3,000" not in name or row["Ours"] >= 81)
    if table == "choice":
        return row["auto"] >= max(row.values()) - 1
    if table == "no-labels":
        return row["Ours"] >= max(row["Logistic"], row["RTML's labels"]) - 1
    if table == "unknown":
        return row["AUROC, ours"] >= row["AUROC, cosine"] and 2 <= row["Rejected, known"] <= 9
    return row["partial_fit"] >= row["Refit"] - 2 and row["Time, % of the refit's"] < 10


def quietly(work):
    with warnings.catch_warnings(action="ignore"):  # Of far rows, which some tables have.
        return work()


def report(table, options):
    """Print the table, and return the goals that it misses."""
    means, missed, header = {}, [], None
    for name, work in TABLES[table]().items():
        if options.rows and not any(word in name for word in options.rows):
            continue
        results = [result for result in Parallel(options.jobs)(map(delayed(quietly), work)) if result]
        row = means[name] = {column: np.mean([each[column] for each in results]) for column in results[0]}
        if header != (header := list(row)):
            print(f"\n| {table} | " + " | ".join(header) + " |\n" + "|---" * (len(header) + 1) + "|")
        cells = [f"{value:.{2 if 'loss' in column else 1}f}" for column, value in row.items()]
        missed += [f"{table}: {name}"] * (is_missed := not meets_goals(table, name, row))
        print(f"| {name} | " + " | ".join(cells) + " |" + " MISSED" * is_missed, flush=True)
    for group, goal in [(INTENTS, 1), (SMALL_GAINS, 0.5)] * (table == "rivals"):
        if set(group) <= set(means):
            mean = np.mean([gain(means[name]) for name in group])
            print(f"Mean gain from {group[0]} to {group[-1]}: {mean:+.2f}; goal {goal:+}")
            missed += [f"the mean gain from {group[0]} on"] * bool(mean < goal)
    return missed


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="table")
    parser.add_argument("--rows", nargs="+", help="only those whose names hold one of these")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args(arguments)
    if strays := set(options.tables) - set(TABLES):
        parser.error(f"unknown table {min(strays)}")
    return [missed for table in options.tables or TABLES for missed in report(table, options)]
