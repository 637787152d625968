"""The suites and the hard cases of `MetricClassifier`, each as one figure in percent, for the ablations."""

import numpy as np
from sklearn.metrics import roc_auc_score

from bench.accuracy import classifier_trials as trials
from bench.accuracy.pairs_cases import mean_of, shuffled, table
from tml import TML, MetricClassifier
from tml._classify import tuning

__all__ = ["HARD_CASES", "NEUTRAL", "SETTINGS", "tuning"]

NEUTRAL = {
    "FALLOFF": 0.1,
    "RIDGES": (0.1, 0.1),
    "PRIOR_DEVIATION": 0.1,
    "CLASS_SHARE_POWER": 0.01,
    "BENEFIT_OF_DOUBT": 0.0,
    "KERNEL_FAMILIARITY": 0.0,
}


def transfer(suite, share, seed):
    split = trials.tasks(suite, share, seed)
    return 100 * MetricClassifier(split.learner()).fit(*split.labelled).score(*split.test)


def pooled(suite, share, seed):
    split = trials.tasks(suite, share, seed)
    return 100 * MetricClassifier(TML()).fit(*split.stacked(False)).score(*split.test)


def alone(name, count, wrong_share, seed):
    (X, y), generator = shuffled(*table(name), seed), np.random.default_rng(seed)
    noisy = np.where(generator.random(count) < wrong_share, generator.choice(y, count), y[:count])
    return 100 * MetricClassifier().fit(X[:count], noisy).score(X[count:], y[count:])


def strangers(name, count, seed):
    """The AUROC of `score_samples`, where a third of the classes are unknown."""
    X, y = shuffled(*table(name), seed)
    few = np.flatnonzero(y % 3)[:count]
    rest = np.setdiff1d(np.arange(len(y)), few)
    return 100 * roc_auc_score(y[rest] % 3 > 0, MetricClassifier().fit(X[few], y[few]).score_samples(X[rest]))


HARD_CASES = {}
SETTINGS = {
    "Isolet 10%": mean_of(3, transfer, "isolet", 0.1),
    "wine 5%": mean_of(6, transfer, "wine", 0.05),
    "Heart 8%, sources as rows": mean_of(12, pooled, "heart", 0.08),
    "3,000 letters": mean_of(1, alone, "letters", 3000, 0),
    "50 digits": mean_of(6, alone, "digits", 50, 0),
    "30 irises": mean_of(10, alone, "iris", 30, 0),
    "500 raw red wines": mean_of(3, alone, "red wine", 500, 0),
    "wrong labels, digits": mean_of(2, alone, "digits", 600, 0.4),
    "wrong labels, 100 tumours": mean_of(8, alone, "breast cancer", 100, 0.4),
    "strangers, Isolet": mean_of(3, strangers, "isolet", 156),
    "strangers, digits": mean_of(4, strangers, "digits", 50),
}
