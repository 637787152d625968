"""What the defaults' samples cost in accuracy, on all 52,152 letters."""

import argparse

import numpy as np

from bench import tables
from tml import RDML, RTML, MetricKNN, datasets


def main(arguments):
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    X, y = datasets.load_letters(pairs=False, download=False).tasks["all"]
    order, in_target = np.random.default_rng(0).permutation(len(y)), np.arange(len(y)) >= len(y) // 2

    def held_out(learner, count, **options):
        train, test = order[count:], order[:count]
        return 100 * MetricKNN(learner, **options).fit(X[train], y[train]).score(X[test], y[test])

    def adapted(limit):
        labels = RTML(max_samples=limit).fit(X, y, -in_target.astype(int)).transduction_
        return 100 * np.mean((labels == y)[in_target])

    unadapted = 100 * MetricKNN().fit(X[~in_target], y[~in_target]).score(X[in_target], y[in_target])
    rows = {
        "RDML": [held_out(learner, 4000) for learner in (None, RDML(), RDML(max_samples=None))],
        "RTML": [unadapted, adapted("auto"), adapted(None)],
    }
    tenth, whole = (held_out(None, 5000, max_references=n) for n in ((len(y) - 5000) // 10, None))
    columns = ("Euclidean", "Sampled", "Every row")
    table = {f"`{name}`": dict(zip(columns, scores, strict=True)) for name, scores in rows.items()}
    table["`MetricKNN` alone, kept to a tenth of the rows"] = {"Sampled": tenth, "Every row": whole}
    tables.show("sampling", "Estimator", table)
    return [f"{name}'s sample costs 2 points" for name, (_, some, every) in rows.items() if every - some > 2]
