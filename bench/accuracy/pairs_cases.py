"""The suites and the hard cases of the pair learners, each as one accuracy, for the ablations."""

import warnings
from functools import cache

import numpy as np
from sklearn import datasets as bundled

from bench.accuracy import few_label_trials as trials
from bench.embeddings import banking77
from tml import RDML, STML, TML, MetricKNN, datasets
from tml._pairs import tuning

__all__ = ["CASES", "NEUTRAL", "tuning"]

NEUTRAL = {
    "UNEVEN_RANGES": 1e9,
    "UNIT_EVIDENCE": 0.0,
    "LIKELIHOOD_FLOOR": 1e-9,
    "OOD_P_VALUE": 1e-9,
    "OOD_SMOOTHING": 0.0,
    "RIDGES": (0.025, 0.025, 0.025),
    "RANDOM_PAIRS": False,
    "FEWEST_DIRECTIONS": 8,
    "MOST_DIRECTIONS": 64,
    "BLEND_RATIO": 1.0,
    "BLEND_DEVIATION": 10.0,
    "TELLING_RELEVANCE": -100.0,
    "UNTESTED_IDENTITY": 0.0,
    "EDGE_SHARPNESS": 1.0,
    "CLASS_MEANS_WEIGHT": 1e-9,
    "BALANCE_LIMIT": 0.0,
    "REFIT_SHARE": 0.0,
}


@cache
def table(name):
    if name == "heart":
        heart = datasets.load_heart_disease(standardize=False, download=False)
        return np.delete(heart.data, 4, axis=1), heart.target  # Cholesterol is often missing.
    if name == "banking":
        return banking77()[:2]
    if name == "letters":
        return datasets.load_letters(pairs=False, download=False).tasks["all"]
    if name == "red wine":
        return datasets.load_wine_quality(standardize=False, download=False).tasks["red"]
    if name == "isolet":
        return trials.tasks_of("isolet")[0]
    return getattr(bundled, f"load_{name.replace(' ', '_')}")(return_X_y=True)


def shuffled(X, y, seed):
    order = np.random.default_rng(seed).permutation(len(y))[:6000]
    return X[order], y[order]


def mean_of(n_draws, trial, *arguments):
    return lambda: np.mean([trial(*arguments, seed) for seed in range(n_draws)])


def transfer(suite, share, kind, seed):
    target = seed % len(trials.tasks_of(suite))
    X, y, count, generator = trials.draw(suite, target, share, seed)
    sources = trials.sources_for(suite, target)
    if kind == "useless":
        sources = [trials.shuffled(source, generator) for source in sources]
    if kind != "STML":
        return trials.accuracy(TML(source_metrics=sources), X, y, count)
    end = round(trials.TRAINING_SHARE * len(y))
    hidden = np.where(np.arange(end) < count, y[:end], -1)
    return 100 * MetricKNN(STML(source_metrics=sources)).fit(X[:end], hidden).score(X[end:], y[end:])


def alone(name, count, seed):
    return trials.accuracy(RDML(), *shuffled(*table(name), seed), count)


def wrong_labels(name, count, share, seed):
    (X, y), generator = shuffled(*table(name), seed), np.random.default_rng(seed)
    noisy = np.where(generator.random(count) < share, generator.choice(y, count), y[:count])
    return 100 * MetricKNN(RDML(), n_neighbors=9).fit(X[:count], noisy).score(X[count:], y[count:])


def uneven_units(name, count, spread, seed):
    """Standardised columns, each then multiplied by a factor of up to `spread`."""
    X, y = shuffled(*table(name), seed)
    factors = spread ** np.random.default_rng(seed).random(X.shape[1]) ** 2
    return trials.accuracy(RDML(), X / X.std(axis=0) * factors, y, count)


def many_wide_classes(n_classes, width, seed):
    """Ten rows of each class. The classes differ in half of the columns."""
    generator, y = np.random.default_rng(seed), np.arange(13 * n_classes) % n_classes
    X = generator.normal(size=(len(y), width)) * np.repeat([1.8, 2.5], width // 2)
    X[:, : width // 2] += generator.normal(size=(n_classes, width // 2))[y]
    return trials.accuracy(RDML(), X, y, 10 * n_classes)


@cache
def other_intents():
    X, y = table("banking")
    rows = np.flatnonzero(y % 2 == 0)[::3]
    return RDML().fit(X[rows], y[rows])


def new_intents(seed):
    """The rows of the odd intents, class by class."""
    X, y = table("banking")
    generator = np.random.default_rng(seed)
    return (
        X,
        y,
        [generator.permutation(np.flatnonzero(y == c)) for c in generator.permutation(range(1, 77, 2))],
    )


def few_of_new_intents(count, seed):
    X, y, members = new_intents(seed)
    few, rest = (
        np.concatenate([rows[part] for rows in members]) for part in (slice(count), slice(count, None))
    )
    with warnings.catch_warnings(action="ignore"):  # One row a class falls back on the sources.
        return 100 * MetricKNN(TML(source_metrics=other_intents())).fit(X[few], y[few]).score(
            X[rest], y[rest]
        )


def pool(name, count, tail, seed):
    """STML's labels for a pool in which the class of rank r has 50 / r ** tail rows."""
    X, y = table(name)
    generator = np.random.default_rng(seed)
    members = [
        generator.permutation(np.flatnonzero(y == c)) for c in generator.permutation(np.unique(y))[:37]
    ]
    few = np.concatenate([rows[:count] for rows in members])
    rest = np.concatenate([rows[count:][: max(2, int(50 / r**tail))] for r, rows in enumerate(members, 1)])
    model = STML().fit(X[np.r_[few, rest]], np.r_[y[few], np.full(len(rest), -1)])
    return 100 * np.mean(model.transduction_[len(few) :] == y[rest])


def told_apart(name, count, of_strangers, seed):
    """How many of a pool's rows of other classes STML doubts, or how many of the rest it does not."""
    X, y = shuffled(*table(name), seed)
    own = np.flatnonzero(y % 2 == 0)
    few = np.concatenate([np.flatnonzero(y == c)[:count] for c in np.unique(y[own])])
    rest = np.setdiff1d(own, few)[:500]
    rows = np.r_[few, rest, np.flatnonzero(y % 2)[:125]]
    model = STML().fit(X[rows], np.where(np.arange(len(rows)) < len(few), y[rows], -1))
    kept, strange = np.split(model.confidence_[len(few) :] >= 0.5, [len(rest)])
    return 100 * np.mean(~strange if of_strangers else kept)


CASES = {
    "TML, wine 5%": mean_of(6, transfer, "wine", 0.05, "TML"),
    "TML, letters 2%": mean_of(14, transfer, "letters", 0.02, "TML"),
    "TML, USPS 2%": mean_of(18, transfer, "usps", 0.02, "TML"),
    "TML, Isolet 5%": mean_of(5, transfer, "isolet", 0.05, "TML"),
    "useless sources, letters 2%": mean_of(7, transfer, "letters", 0.02, "useless"),
    "useless sources, Isolet 5%": mean_of(20, transfer, "isolet", 0.05, "useless"),
    "STML, letters 2%": mean_of(5, transfer, "letters", 0.02, "STML"),
    "STML, Isolet 5%": mean_of(3, transfer, "isolet", 0.05, "STML"),
    "RDML, 3,000 letters": mean_of(1, alone, "letters", 3000),
    "RDML, 156 Isolet rows": mean_of(5, alone, "isolet", 156),
    "RDML, 50 digits": mean_of(10, alone, "digits", 50),
    "RDML, 30 irises": mean_of(10, alone, "iris", 30),
    "RDML, 30 raw wines": mean_of(10, alone, "wine", 30),
    "RDML, 60 raw tumours": mean_of(10, alone, "breast cancer", 60),
    "RDML, 160 raw red wines": mean_of(5, alone, "red wine", 160),
    "RDML, 200 wide classes": mean_of(1, many_wide_classes, 200, 500),
    "wrong labels, digits": mean_of(2, wrong_labels, "digits", 1000, 0.4),
    "wrong labels, Isolet": mean_of(2, wrong_labels, "isolet", 500, 0.3),
    "wrong labels, letters": mean_of(2, wrong_labels, "letters", 1000, 0.4),
    "wrong labels, 100 tumours": mean_of(8, wrong_labels, "breast cancer", 100, 0.4),
    "uneven units, wine": mean_of(10, uneven_units, "wine", 40, 12),
    "uneven units, tumours": mean_of(10, uneven_units, "breast cancer", 60, 30),
    "strangers doubted, digits": mean_of(4, told_apart, "digits", 10, True),
    "other rows kept, digits": mean_of(4, told_apart, "digits", 10, False),
    "even pool, digits": mean_of(5, pool, "digits", 2, 0),
    "even pool, Isolet": mean_of(5, pool, "isolet", 3, 0),
    "long tail, digits": mean_of(10, pool, "digits", 2, 1),
    "long tail, Isolet": mean_of(5, pool, "isolet", 3, 0.8),
    "RDML, 40 raw hearts": mean_of(10, alone, "heart", 40),
    "one row of each new intent": mean_of(3, few_of_new_intents, 1),
    "two rows of each new intent": mean_of(2, few_of_new_intents, 2),
    "even pool, intents": mean_of(2, pool, "banking", 2, 0.2),
    "long tail, intents": mean_of(3, pool, "banking", 2, 0.8),
}
