"""The settings and the hard cases of RTML, each as one accuracy, for the ablations.

A task is a source (X, y) and a target (X, y). `TASKS` gives those of each case.
"""

from functools import cache, partial

import numpy as np
from scipy.ndimage import convolve1d
from sklearn import datasets as bundled
from sklearn.preprocessing import scale

from bench.accuracy import no_labels
from bench.accuracy import simulated_shifts as simulated
from bench.embeddings import banking77
from tml import RTML, MetricKNN, datasets
from tml._rtml import tuning  # noqa: F401

NEUTRAL = {
    "COPY_CLOSENESS": 1.0,
    "SUBSPACE": 100,
    "RANK": 200,
    "DENOISE_WEIGHT": 1.0,
    "WITHIN_SHARES": (0.57,),
    "ROUNDS": 2,
    "EIGENVALUE_FLOOR": 0.0,
    "NEIGHBORS": 3,
    "CLASS_TO_NEIGHBORHOOD": 1,
    "CLOSENESS_POWER": 0,
    "PLAIN_VOTES": 0,
    "RIDGE": 0.01,
    "UNSHIFTED_TRUST": 1,
    "EVENNESS": 0,
    "BALANCE_RATE": 0,
    "MOST_BALANCE": 10,
    "SEPARATION_POWER": 1,
    "VALIDATION_NEIGHBORS": 1,
    "CLEAR_EVIDENCE": 0,
    "VOTERS_PER_SAMPLE": 1,
}


def part(domain, rows):
    return domain[0][rows], domain[1][rows]


def published(suite):
    return [(source, target) for _, source, target in no_labels.cases(suite, "standard", 1)]


def halves(name, seed):
    table = getattr(bundled, f"load_{name}")(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(table[1]))
    return part(table, order[::2]), part(table, order[1::2])


def half_absent(tasks, *, by_parity=True):
    """Each task twice: with one half of the target's classes, and with the other."""
    for source, target in tasks:
        codes = np.unique(target[1], return_inverse=True)[1]
        kept = codes % 2 == 0 if by_parity else codes <= codes.max() / 2
        yield from ((source, part(target, rows)) for rows in (kept, ~kept))


def wrong_labels(task, share):
    ((X, y), target), generator = task, np.random.default_rng(0)
    return (X, np.where(generator.random(len(y)) < share, generator.choice(y, len(y)), y)), target


def moved(name, seed):
    source, (X, y) = halves(name, seed)
    return source, (X + np.random.default_rng(seed).normal(size=X.shape[1]) * X.std(axis=0) / 2, y)


def smeared(parity, axis):
    """Every other digit is smeared and faded, as by a worse scanner."""
    digits = bundled.load_digits()
    in_target = np.arange(len(digits.target)) % 2 == parity
    images = convolve1d(digits.images[in_target], [0.0, 0.3, 0.4], axis=axis) + 2
    return part((digits.data, digits.target), ~in_target), (images.reshape(-1, 64), digits.target[in_target])


def rare_digit(digit, kept=0.1):
    """One digit keeps that share of its rows, and is called 1."""
    generator = np.random.default_rng(digit)
    return tuple(
        part((X, (y - digit + 1) % 10), (y != digit) | (generator.random(len(y)) < kept))
        for X, y in halves("digits", digit)
    )


def speakers():
    groups = list(datasets.load_isolet(download=False).tasks.values())
    return [(part(groups[0], slice(None, None, 2)), part(groups[3], slice(None, None, 2)))]


def query_lengths(questions=None):
    """Banking77, from queries of at most 8 words to those of at least 14, and back."""
    questions = questions or banking77()
    table, words = (questions.X, questions.y), np.array([len(text.split()) for text in questions.text])
    short, long = part(table, words <= 8), part(table, words >= 14)
    return [(one, part(other, np.isin(other[1], one[1]))) for one, other in ((short, long), (long, short))]


def hospitals():
    """Heart disease: each hospital from the others."""
    heart = datasets.load_heart_disease(download=False)
    table, place = (heart.data, heart.target), heart.sample_domain
    return [(part(table, place != one), part(table, place == one)) for one in np.unique(place)]


def standardised_apart(task):
    return tuple((scale(X), y) for X, y in task)


def predictions(learner, task, k=1):
    """For the target, all of whose rows `fit` sees without their labels."""
    (X, y), (X_target, _) = task
    hidden = np.r_[y.astype(int), np.full(len(X_target), -1)]
    return (
        MetricKNN(learner, n_neighbors=k, unlabeled=-1)
        .fit(np.vstack([X, X_target]), hidden)
        .predict(X_target)
    )


def accuracy(learner, tasks, k=1):
    return 100 * np.mean([np.mean(predictions(learner, task, k) == task[1][1]) for task in tasks])


def recall(learner, tasks):
    """Of class 1."""
    return 100 * np.mean(np.concatenate([predictions(learner, task)[task[1][1] == 1] == 1 for task in tasks]))


TASKS = {
    **{suite: partial(published, suite) for suite in no_labels.GOALS},
    "half absent, digits": lambda: half_absent(published("digits")),
    "half absent, COIL": lambda: half_absent(published("coil")[:1]),
    "half absent, MSRC-VOC": lambda: half_absent(published("msrc-voc")[1:]),
    "Isolet speakers": speakers,
    "no shift, digits": lambda: [halves("digits", seed) for seed in range(3)],
    "no shift, small tables": lambda: [halves(n, seed) for n in ("iris", "wine") for seed in range(5)],
    "moved small tables": lambda: [moved(name, seed) for name in ("iris", "wine") for seed in range(5)],
    "smeared digits": lambda: [smeared(parity, axis) for parity in (0, 1) for axis in (1, 2)],
    "sampled digits": lambda: [halves("digits", seed) for seed in range(3)],
    "wrong labels": lambda: [wrong_labels(task, 0.3) for task in (halves("digits", 0), *speakers())],
    "rare class": lambda: [*map(simulated.rare_class, range(2)), *map(rare_digit, (3, 8, 9))],
    "simulated faces": lambda: [simulated.faces(0, 0.3), simulated.faces(1, 0.6)],
    "simulated sensors": lambda: [simulated.sensors(seed, 0.2, 0.2) for seed in range(12)],
    "simulated sensors, standardised apart": lambda: [
        standardised_apart(simulated.sensors(seed, 0.2, 0.1)) for seed in range(12)
    ],
    "hospitals": hospitals,
    "query lengths": query_lengths,
}


@cache
def tasks_of(case):
    return list(TASKS[case]())


def score(case):
    learner = RTML(max_samples=100 if "sampled" in case else "auto")
    if case == "rare class":
        return recall(learner, tasks_of(case))
    return accuracy(learner, tasks_of(case), 9 if case == "wrong labels" else 1)


MEASURED = [*no_labels.GOALS, "Isolet speakers", "hospitals", "query lengths"]
MEASURED += [case for case in TASKS if case.startswith("half absent")]
SETTINGS = {case: partial(score, case) for case in MEASURED}
HARD_CASES = {case: partial(score, case) for case in TASKS if case not in SETTINGS}
