"""The settings and the hard cases of the pair learners, each as one accuracy, for the ablations."""

from functools import cache

import numpy as np
from sklearn import datasets as bundled

from bench.accuracy import few_label_trials as trials
from bench.embeddings import banking77
from tml import RDML, STML, TML, MetricKNN, datasets
from tml._pairs import tuning

__all__ = ["HARD_CASES", "NEUTRAL", "SETTINGS", "tuning"]

NEUTRAL = {
    "UNEVEN_RANGES": 1e9,
    "UNIT_EVIDENCE": 0.0,
    "LIKELIHOOD_FLOOR": 1e-9,
    "OOD_P_VALUE": 1e-9,
    "OOD_SMOOTHING": 0.0,
    "FAR_ROW": 1e100,
    "COPY_GAP": 1e9,
    "DOMINANT_RANGE": 1e100,
    "PAIR_NEIGHBORS": 3,
    "TRANSFER_STRENGTH": 1e-9,
    "MANIFOLD_STRENGTH": 0.0,
    "PLAIN_SHARES": (),
    "ISOTROPIC_SHARE": 0.0,
    "LABEL_STEPS": 5,
    "CLASS_MEANS_STEPS": 0,
    "EVEN_SHARE": 0.0,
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


def mean_over(cases):
    cases = list(cases)
    return lambda: np.mean([case() for case in cases])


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


def far_rows(name, count, seed):
    """Three rows hold codes for missing values."""
    X, y = shuffled(*table(name), seed)
    X[:2, X.std(axis=0).argmax()] = -9999
    X[2] = 9999
    return trials.accuracy(RDML(), X, y, count)


def near_copies(name, count, seed):
    """Each labelled row comes twelve times, with a little noise."""
    (X, y), generator = shuffled(*table(name), seed), np.random.default_rng(seed)
    rows = np.r_[np.arange(count).repeat(12), count : len(y)]
    noise = 0.03 * X.std(axis=0) * generator.normal(size=(len(rows), X.shape[1]))
    return trials.accuracy(RDML(), X[rows] + noise, y[rows], 12 * count)


def dominant_column(name, count, seed):
    """One more column, in huge units, takes 40 values. Rows that share one tend to share their class."""
    (X, y), generator = shuffled(*table(name), seed), np.random.default_rng(seed)
    return trials.accuracy(
        RDML(), np.c_[X, 1e5 * (y % 2 + 2 * generator.integers(20, size=len(y)))], y, count
    )


def blind_source(seed):
    """One of two sources sees little but the pixels that are blank in all labelled rows."""
    X, y = shuffled(*table("digits"), seed)
    sources = [RDML().fit(X[-400:], y[-400:]), np.diag(1e-6 + (X[:30].std(axis=0) == 0))]
    return trials.accuracy(TML(source_metrics=sources), X[:-400], y[:-400], 30)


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
    return 100 * MetricKNN(TML(source_metrics=other_intents())).fit(X[few], y[few]).score(X[rest], y[rest])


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


FEW_ROWS = {
    "isolet": 156,
    "digits": 50,
    "iris": 30,
    "wine": 30,
    "breast cancer": 60,
    "red wine": 160,
    "heart": 40,
}
SETTINGS = {
    "TML, wine 5%": mean_of(6, transfer, "wine", 0.05, "TML"),
    "TML, letters 2%": mean_of(14, transfer, "letters", 0.02, "TML"),
    "TML, USPS 2%": mean_of(18, transfer, "usps", 0.02, "TML"),
    "TML, Isolet 5%": mean_of(5, transfer, "isolet", 0.05, "TML"),
    "TML, letters 5%": mean_of(7, transfer, "letters", 0.05, "TML"),
    "TML, Isolet 10%": mean_of(5, transfer, "isolet", 0.1, "TML"),
    "TML, one row an intent": mean_of(3, few_of_new_intents, 1),
    "TML, two rows an intent": mean_of(2, few_of_new_intents, 2),
    "useless sources, letters 2%": mean_of(7, transfer, "letters", 0.02, "useless"),
    "useless sources, Isolet 5%": mean_of(20, transfer, "isolet", 0.05, "useless"),
    "STML, letters 2%": mean_of(7, transfer, "letters", 0.02, "STML"),
    "STML, Isolet 5%": mean_of(5, transfer, "isolet", 0.05, "STML"),
    "RDML, 3,000 letters": mean_of(1, alone, "letters", 3000),
    "RDML, few rows": mean_over(mean_of(8, alone, *case) for case in FEW_ROWS.items()),
    "even pool": mean_over(
        mean_of(3, pool, *case) for case in [("digits", 2, 0), ("isolet", 3, 0), ("banking", 2, 0.2)]
    ),
    "long tail": mean_over(
        mean_of(4, pool, *case) for case in [("digits", 2, 1), ("isolet", 3, 0.8), ("banking", 2, 0.8)]
    ),
}
HARD_CASES = {
    "200 wide classes": mean_of(1, many_wide_classes, 200, 500),
    "wrong labels, digits": mean_of(2, wrong_labels, "digits", 1000, 0.4),
    "wrong labels, Isolet": mean_of(2, wrong_labels, "isolet", 500, 0.3),
    "wrong labels, letters": mean_of(2, wrong_labels, "letters", 1000, 0.4),
    "wrong labels, 100 tumours": mean_of(8, wrong_labels, "breast cancer", 100, 0.4),
    "uneven units, wine": mean_of(10, uneven_units, "wine", 40, 12),
    "uneven units, tumours": mean_of(10, uneven_units, "breast cancer", 60, 30),
    "a dominant column": mean_of(3, dominant_column, "isolet", 400),
    "a blind source": mean_of(4, blind_source),
    "far rows": mean_of(4, far_rows, "isolet", 156),
    "near copies": mean_of(3, near_copies, "isolet", 156),
    "unknown classes doubted": mean_of(4, told_apart, "digits", 10, True),
    "known classes kept": mean_of(4, told_apart, "digits", 10, False),
}
