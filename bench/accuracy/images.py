"""`MetricClassifier` on PACS, embedded by DINOv2, as means over the targets or the ordered pairs of domains.

    python -m bench.accuracy images [--jobs N]

The first run embeds the images. The exit status is 1 if any setting is more than half a point below
its best rival.
"""

import argparse
from functools import partial
from itertools import permutations

import numpy as np
from joblib import Parallel, delayed

from bench import tables
from bench.accuracy import embedding_trials as trials
from bench.embeddings import pacs

RIVALS = ("Logistic", "Pooled", "Centred", "Self-training")


def alone(count, with_pool, n_seeds=3, **options):
    return [
        partial(trials.draw, None, target, count, with_pool, seed, **options)
        for target in pacs().values()
        for seed in range(n_seeds)
    ]


def with_source(count, with_pool):
    pairs = enumerate(permutations(pacs().values(), 2))
    return [partial(trials.draw, *pair, count, with_pool, seed) for seed, pair in pairs]


SETTINGS = {
    "1 label a class": partial(alone, 1, False),
    "5 labels a class": partial(alone, 5, False),
    "1 and a pool": partial(alone, 1, True),
    "2 and a pool": partial(alone, 2, True),
    "2 suggested, and a pool": partial(alone, 2, True, suggested=True),
    "5 and a pool": partial(alone, 5, True),
    "A source and 1": partial(with_source, 1, False),
    "A source and 5": partial(with_source, 5, False),
    "A source, 1 and a pool": partial(with_source, 1, True),
    "A source, 5 and a pool": partial(with_source, 5, True),
    "A source and a pool": partial(with_source, 0, True),
}


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=-1)
    run, means = Parallel(parser.parse_args(arguments).jobs), {}
    for name, draws in SETTINGS.items():
        results = run(delayed(trials.against_rivals)(draw()) for draw in draws())
        columns = [*RIVALS, "Ours", "Gap of confidence", "Seconds"]
        means[name] = {c: np.mean([each[c] for each in results]) if c in results[0] else "" for c in columns}
    tables.show("images", "Labels", means, ["Seconds"])
    return [
        name for name, row in means.items() if row["Ours"] < max(row[rival] or 0 for rival in RIVALS) - 0.5
    ]
