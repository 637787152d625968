"""The experiments with no target labels, as Markdown tables.

    python -m bench.accuracy no-labels [condition ...] [--suites ...] [--draws N] [--jobs N] [--tasks]

The whole source is labelled, and the whole target is scored. The conditions are:

    standard   the published tasks
    dropped    the target keeps half of its classes
    thinned    half of the target's classes keep one row in ten
    unshifted  the source and the target are random halves of one domain

Each draw of the classes is run both ways round, so that no class is favoured. The exit status is 1 if a goal
is missed: the suite's own under "standard", and otherwise at most 1 point below no adaptation.
"""

import argparse
from functools import cache, partial
from itertools import permutations, product

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from bench import tables
from tml import RTML, MetricKNN, datasets

LOADERS = {
    "surf": partial(datasets.load_office_caltech, features="surf"),
    "digits": datasets.load_usps_mnist,
    "coil": datasets.load_coil,
    "msrc-voc": datasets.load_msrc_voc,
    "msrc-voc-standardised": partial(datasets.load_msrc_voc, standardize=True, unit_length=False),
    "decaf6": partial(datasets.load_office_caltech, features="decaf6"),
}
GOALS = {"surf": 51, "digits": 75, "coil": 97, "msrc-voc": 41, "decaf6": 99}
TITLES = dict(
    zip(LOADERS, ["SURF", "Digits", "COIL", "MSRC-VOC", "MSRC-VOC, standardised", "DeCAF6"], strict=True)
)
CONDITIONS = {
    "standard": "As published",
    "dropped": "Half of the target's classes absent",
    "thinned": "Half of them thinned 10:1",
    "unshifted": "Two halves of one domain",
}


@cache
def domains_of(suite):
    return LOADERS[suite](download=False).tasks


def cases(suite, condition, n_draws):
    """Yield each case's name, its source (X, y) and its target (X, y)."""
    domains = domains_of(suite)
    rng = np.random.default_rng(0)
    if condition == "unshifted":
        for name, (X, y) in domains.items():
            for _ in range(n_draws):
                for source, target in permutations(np.array_split(rng.permutation(len(y)), 2)):
                    yield name, (X[source], y[source]), (X[target], y[target])
        return
    for source, target in permutations(domains, 2):
        name, (X, y) = f"{source} → {target}", domains[target]
        if condition == "standard":
            yield name, domains[source], (X, y)
            continue
        for _ in range(n_draws):
            for whole in np.array_split(rng.permutation(np.unique(y)), 2):
                kept = np.isin(y, whole) | (rng.random(len(y)) < (0.1 if condition == "thinned" else 0))
                yield name, domains[source], (X[kept], y[kept])


def score(name, source, target, options):
    """The case's name, and the accuracy without adaptation and with RTML."""
    n_target = len(target[1])
    X, y = np.vstack([source[0], target[0]]), np.r_[source[1], np.full(n_target, -1)]
    plain = MetricKNN().fit(*source)
    adapted = MetricKNN(RTML(**options)).fit(X, y, np.where(y < 0, -1, 0))
    return name, 100 * plain.score(*target), 100 * adapted.score(*target)


def run(suite, condition, n_draws=3, n_jobs=1, **options):
    """The result of `score` for each case. `options` go to RTML."""
    return Parallel(n_jobs)(delayed(score)(*case, options) for case in cases(suite, condition, n_draws))


def summarise(results):
    """The mean accuracy without adaptation and with it, and those with the worst change as text."""
    _, plain, adapted = zip(*results, strict=True)
    worst = min(np.subtract(adapted, plain))
    return np.mean(plain), np.mean(adapted), f"{np.mean(plain):.1f} → {np.mean(adapted):.1f} ({worst:+.1f})"


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("conditions", nargs="*", metavar="condition")
    parser.add_argument("--suites", nargs="+", choices=LOADERS, default=list(LOADERS))
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--tasks", action="store_true", help="also show each task")
    options = parser.parse_args(arguments)
    if unknown := set(options.conditions) - set(CONDITIONS):
        parser.error(f"unknown condition {min(unknown)}")
    missed, table = [], {}
    for suite, condition in tqdm(
        list(product(options.suites, options.conditions or CONDITIONS)), disable=None
    ):
        results = run(suite, condition, options.draws, options.jobs)
        plain, adapted, table.setdefault(TITLES[suite], {})[CONDITIONS[condition]] = summarise(results)
        goal = GOALS.get(suite, plain - 1) if condition == "standard" else plain - 1
        missed += [f"{condition} on {suite}"] * bool(adapted < goal)
        for task in dict.fromkeys(result[0] for result in results if options.tasks):
            print(suite, condition, task, summarise([result for result in results if result[0] == task])[2])
    tables.show("no-harm", "Suite", table)
    return missed
