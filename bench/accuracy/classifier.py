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
from tqdm import tqdm

from bench import tables
from bench.accuracy import classifier_trials as trials
from bench.accuracy import no_labels, rtml_cases, unseen_data

# Each suite's splits, their number, and the points that it must gain over its best rival.
SUITES = {
    "Banking77, 2 a class": (partial(trials.intents, 2), 8, 0.5),
    "Banking77, 5 a class": (partial(trials.intents, 5), 8, 0.5),
    "Banking77, 10 a class": (partial(trials.intents, 10), 8, 0.5),
    "WordNet, 5 a class †": (partial(trials.other_classes, unseen_data.wordnet_topics, 5), 8, -1),
    "WordNet, 20 a class †": (partial(trials.other_classes, unseen_data.wordnet_topics, 20), 8, -1),
    "Fashion-MNIST, 10 a class †": (partial(trials.other_classes, unseen_data.fashion, 10), 8, -1),
    "Fashion-MNIST, 3,000 rows †": (partial(trials.without_source, unseen_data.fashion, 3000), 3, -1),
    "Letters, 3,000 rows": (partial(trials.without_source, trials.letters, 3000), 3, 0),
    "Isolet 10%": (partial(trials.tasks, "isolet", 0.1), 10, 6),
    "Wine 5%": (partial(trials.tasks, "wine", 0.05), 20, -1),
    "Heart 8%": (partial(trials.tasks, "heart", 0.08), 60, -1),
    "Letters 2%": (partial(trials.tasks, "letters-apart", 0.02), 28, -1),
    "Letters 5%": (partial(trials.tasks, "letters-apart", 0.05), 28, -1),
    "USPS 2%": (partial(trials.tasks, "usps-apart", 0.02), 27, -1),
}
INTENTS, SMALL_GAINS = list(SUITES)[:3], ["Wine 5%", "Letters 2%", "Letters 5%", "USPS 2%"]
CHOICE_SPLITS = {
    INTENTS[1]: 2,
    "Isolet 10%": 2,
    "Wine 5%": 6,
    "Heart 8%": 30,
    "Letters 2%": 7,
    "USPS 2%": 4,
}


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
    for suite, most in CHOICE_SPLITS.items():
        rows[suite] = splits(trials.choice_of_learner, suite, False, most=most)
        rows[f"{suite}, with unlabelled rows"] = splits(trials.choice_of_learner, suite, True, most=most)
    return rows


def without_labels():
    tasks = {no_labels.TITLES[suite]: rtml_cases.published(suite) for suite in no_labels.GOALS}
    tasks["Heart, each hospital from the others"] = rtml_cases.hospitals()
    tasks["Banking77, short to long"], tasks["Banking77, long to short"] = zip(rtml_cases.query_lengths())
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


def with_sources(row):
    return row.get("With sources", row["Ours"])


def gain(row):
    return with_sources(row)[0] - max(row[name][0] for name in trials.RIVALS)


def meets_goals(table, name, row):
    if table == "rivals":
        is_calibrated = with_sources(row)[1] <= row["Logistic"][1] + 0.05
        is_high = name != "Letters, 3,000 rows" or row["Ours"][0] >= 81
        return gain(row) >= SUITES[name][2] and is_calibrated and is_high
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


def show_rivals(means):
    accuracies = {name: {method: own[0] for method, own in row.items()} for name, row in means.items()}
    costs = {
        name: {
            method: own[2]
            for method, own in row.items()
            if method not in [*list(trials.RIVALS)[1:], "Self-training"]
        }
        | {"Log loss, logistic": row["Logistic"][1], "Log loss, ours": row["Ours"][1]}
        for name, row in means.items()
    }
    tables.show("classifier-rivals", "Suite", accuracies)
    tables.show("classifier-seconds", "Suite", costs, two_decimals=[""])
    for group, goal in [(INTENTS, 1), (SMALL_GAINS, 0.5)]:
        if set(group) <= set(means):
            mean = np.mean([gain(means[name]) for name in group])
            print(f"Mean gain from {group[0]} to {group[-1]}: {mean:+.3f}; goal {goal:+}")
            yield from [f"the mean gain from {group[0]} on"] * bool(mean < goal)


def report(table, options):
    """Print the table, and return the goals that it misses."""
    means = {}
    for name, work in tqdm(TABLES[table]().items(), disable=None):
        if any(word in name for word in options.rows) and unseen_data.is_at_hand(name):
            results = [result for result in Parallel(options.jobs)(map(delayed(quietly), work)) if result]
            means[name] = {column: np.mean([each[column] for each in results], 0) for column in results[0]}
    missed = [f"{table}: {name}" for name, row in means.items() if not meets_goals(table, name, row)]
    if table == "rivals":
        return [*missed, *show_rivals(means)]
    tables.show(f"classifier-{table}", "Suite", means, ["loss"])
    return missed


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="table")
    parser.add_argument("--rows", nargs="+", default=[""], help="only those whose names hold one of these")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args(arguments)
    if strays := set(options.tables) - set(TABLES):
        parser.error(f"unknown table {min(strays)}")
    return [missed for table in options.tables or TABLES for missed in report(table, options)]
