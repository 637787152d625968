"""1-NN accuracy early in a stream, with related sources, useless ones and none, and after a long one.

python -m bench.accuracy streams [--picture docs/images/stream-curve.png]

Each of the five speaker groups in turn is the target: pairs come from a random half of it, and the rest is
scored. Each other group gives a source, by RDML on 800 of its rows. Useless sources have shuffled features.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits, load_wine

from bench import tables
from tml import RDML, MetricKNN, OnlineTML, draw_pairs
from tml.datasets import load_isolet, load_letters

STOPS = [100, 300, 1000, 3000, 10_000, 30_000, 100_000]
STYLES = {
    "Related sources": ("#0072B2", "o"),
    "No source": ("#D55E00", "s"),
    "Useless sources": ("#009E73", "^"),
}


def accuracy(rows, y, train, test):
    return 100 * MetricKNN().fit(rows[train], y[train]).score(rows[test], y[test])


def curve(X, y, train, test, sources):
    model, scores = OnlineTML(source_metrics=sources, preprocessor=X[train]), []
    for start, stop in zip([0, *STOPS], STOPS, strict=False):
        model.fit_stream(draw_pairs(y[train], stop, start=start))
        scores.append(accuracy(model.transform(X), y, train, test))
    return scores


def measure():
    rng, tasks = np.random.default_rng(0), list(load_isolet(download=False).tasks.values())
    picks = [rng.permutation(len(y))[:800] for _, y in tasks]
    metrics = [RDML().fit(X[rows], y[rows]).metric_ for (X, y), rows in zip(tasks, picks, strict=True)]
    curves, plain = [], []
    for target, (X, y) in enumerate(tasks):
        halves = np.array_split(rng.permutation(len(y)), 2)
        related = metrics[:target] + metrics[target + 1 :]
        useless = [metric[np.ix_(*[rng.permutation(len(metric))] * 2)] for metric in related]
        curves.append([curve(X, y, *halves, sources) for sources in (related, None, useless)])
        plain.append(accuracy(X, y, *halves))
    return dict(zip(STYLES, np.mean(curves, axis=0), strict=True)), np.mean(plain)


def after_a_million_pairs(X, y):
    """1-NN on one half of the rows, before and after pairs among the other half."""
    halves = np.array_split(np.random.default_rng(0).permutation(len(y))[:4000], 2)
    model = OnlineTML(preprocessor=X[halves[0]]).fit_stream(draw_pairs(y[halves[0]], 10**6))
    return accuracy(X, y, *halves), accuracy(model.transform(X), y, *halves)


def long_streams():
    groups = load_isolet(n_components=128, download=False).tasks.values()
    suites = {
        "Isolet, mean of five speaker groups": groups,
        "Letters, 4,000 rows": [load_letters(pairs=False, download=False).tasks["all"]],
        "scikit-learn's digits": [load_digits(return_X_y=True)],
        "scikit-learn's wine, raw columns": [load_wine(return_X_y=True)],
    }
    scores = {
        name: np.mean([after_a_million_pairs(*task) for task in own], 0) for name, own in suites.items()
    }
    tables.show(
        "streams", "Data", {name: {"Euclidean": a, "`OnlineTML()`": b} for name, (a, b) in scores.items()}
    )
    return [f"a long stream on {n}" for n, (a, b) in scores.items() if b - a < (12 if "Isolet" in n else -1)]


def draw(curves, plain, path):
    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    for name, (colour, marker) in STYLES.items():
        axes.semilogx(STOPS, curves[name], color=colour, marker=marker, label=name)
    axes.axhline(plain, color="0.4", linestyle="--", label="Euclidean")
    axes.set(xlabel="Pairs seen (4% are similar)", ylabel="1-NN accuracy, %")
    axes.set_title("OnlineTML on Isolet, mean of five speaker groups")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=120)


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--picture", help="also draw the curves into this file")
    options = parser.parse_args(arguments)
    curves, plain = measure()
    columns = [f"{stop:,}" for stop in STOPS]
    tables.show(
        "stream-curve", "Pairs", {name: dict(zip(columns, c, strict=True)) for name, c in curves.items()}
    )
    if options.picture:
        draw(curves, plain, options.picture)
    helped = curves["Related sources"][0] > curves["No source"][0]
    return ["sources should help early in a stream"] * (not helped) + long_streams()
