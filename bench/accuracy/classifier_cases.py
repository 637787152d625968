"""The settings and the hard cases of `MetricClassifier`, each as one figure in percent, for the ablations."""

import pickle
from functools import partial
from unittest.mock import patch

import joblib
import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from bench.accuracy import classifier_trials as trials
from bench.accuracy import embedding_trials, images, rtml_cases
from bench.accuracy.pairs_cases import mean_of, shuffled, table
from bench.embeddings import banking77, embed, pacs
from tml import MetricClassifier
from tml._base.any_learner import fit_any
from tml._classify import tuning
from tml._estimators import classifier
from tml.datasets import load_banking77

__all__ = ["HARD_CASES", "NEUTRAL", "SETTINGS", "tuning"]

NEUTRAL = {
    "FAR_VALUE_REACH": 1e9,
    "LEARNED_FLATTENING": 0.0,
    "PLAIN_FLATTENING": 0.0,
    "FALLOFF": 0.1,
    "ROWS_FOR_DETAIL": 1e9,
    "LEARNED_FALLOFF": 0.0,
    "LEARNED_RIDGE": 1.0,
    "SWAY_RESTORED": 0.0,
    "RARE_CLASS_GAIN": 0.0,
    "USUAL_RIDGE": 3.0,
    "RIDGE_DEVIATION": 0.01,
    "CORRELATION": 0.5,
    "TRUST_LOG_ODDS": 1e9,
    "SOURCE_LIFTS": (2.0,),
    "SOURCE_CENTROID_ROWS": 0.0,
    "SOURCE_SHARE_ROWS": 1e-3,
    "RULE_SHARES": (1.0, 1.0, 1.0, 1.0),
    "PLAIN_WITH_SOURCES": 1.0,
    "RULE_DEVIATIONS": (0.01, 0.01, 0.01, 0.01),
    "SHARPNESS": 3.0,
    "SHARPNESS_DEVIATION": 0.01,
    "PRIOR_SQUARES": 1e-9,
    "CLASS_SHARE_POWER": 0.01,
    "RARE_CLASS_WEIGHT": 0.0,
    "SEED_SHARPNESS": 6.0,
    "SMOOTHING": 0.0,
    "AGREEMENT_POWER": 1e3,
    "AGREEMENT_ROWS": 1e3,
    "COVERAGE_SHARPNESS": 20.0,
    "KERNEL_FAMILIARITY": 0.0,
}
_FITS = {}


def fit_once(learner, data, *arguments, **options):
    """None of these constants reaches a learner, so one fit of it serves them all."""
    if learner is None:
        return fit_any(learner, data, *arguments, **options)
    key = joblib.hash((learner, data.X, data.y, data.domain))
    if key not in _FITS:
        _FITS[key] = pickle.dumps((fit_any(learner, data, *arguments, **options), learner))
    fit, fitted = pickle.loads(_FITS[key])
    vars(learner).update(vars(fitted))
    return fit


def with_fits_kept(cases):
    return {name: patch.object(classifier, "fit_any", fit_once)(case) for name, case in cases.items()}


def draws_of(count, with_pool, has_source=False, **options):
    """PACS, and Banking77 where there is no source."""
    if has_source:
        return images.with_source(count, with_pool)[::2]
    questions = shuffled(*rtml_cases.part(banking77(), banking77().y < 30), 0)
    more = [partial(embedding_trials.draw, None, questions, count, with_pool, s, **options) for s in range(2)]
    return images.alone(count, with_pool, 2, **options) + more


def embedded(*setting, **options):
    return lambda: np.mean([embedding_trials.ours(draw())[0] for draw in draws_of(*setting, **options)])


def honesty(*setting):
    """100, less the gap between the mean confidence and the accuracy."""
    return lambda: 100 - np.mean([abs(np.diff(embedding_trials.ours(d())[:2])) for d in draws_of(*setting)])


def transfer(suite, share, seed):
    split = trials.tasks(suite, share, seed)
    return 100 * MetricClassifier(split.learner()).fit(*split.labelled).score(*split.test)


def pooled(suite, share, seed):
    split = trials.tasks(suite, share, seed)
    return 100 * MetricClassifier().fit(*split.stacked(False)).score(*split.test)


def adapted(tasks):
    draws = [embedding_trials.draw(*((X, y.astype(int)) for X, y in task), 0, True, 0) for task in tasks()]
    return np.mean([embedding_trials.ours(draw)[0] for draw in draws])


def alone(name, count, wrong_share, seed):
    (X, y), generator = shuffled(*table(name), seed), np.random.default_rng(seed)
    noisy = np.where(generator.random(count) < wrong_share, generator.choice(y, count), y[:count])
    return 100 * MetricClassifier().fit(X[:count], noisy).score(X[count:], y[count:])


def unknown_classes(name, count, seed):
    """The AUROC of `score_samples`, where a third of the classes are unknown."""
    X, y = shuffled(*table(name), seed)
    few = np.flatnonzero(y % 3)[:count]
    rest = np.setdiff1d(np.arange(len(y)), few)
    return 100 * roc_auc_score(y[rest] % 3 > 0, MetricClassifier().fit(X[few], y[few]).score_samples(X[rest]))


def random_labels(seed):
    """100, less the mean confidence beyond chance."""
    X = np.random.default_rng(seed).normal(size=(500, 40))
    return 150 - 100 * MetricClassifier().fit(X[:48], np.arange(48) % 2).predict_proba(X[48:]).max(1).mean()


def missing_value_code(seed):
    X, y = shuffled(*table("digits"), seed)
    X[::7, 20] = -9999
    return 100 * MetricClassifier().fit(X[:300], y[:300]).score(X[300:], y[300:])


def rare_classes(n_classes, spread, class_weight, seed):
    """The balanced accuracy, where classes of five rows lie beside one of 3,000."""
    generator, y = np.random.default_rng(seed), np.r_[np.zeros(3000, int), np.arange(5 * n_classes) // 5 + 1]
    centres = np.r_[np.zeros((1, 8)), 1.5 * generator.normal(size=(n_classes, 8))]
    X, X_new = centres[y] + np.where(y, spread, 1)[:, None] * generator.normal(size=(2, len(y), 8))
    model = MetricClassifier(class_weight=class_weight).fit(X, y)
    return 100 * balanced_accuracy_score(y, model.predict(X_new))


def other_meanings(seed):
    """The source's classes are the target's, under each other's codes."""
    (X, y), target = pacs()["photo"], pacs()["cartoon"]
    return embedding_trials.ours(embedding_trials.draw((X, (y + 1) % 7), target, 2, False, seed))[0]


def intents(count, with_names, seed):
    """All 77. The source may be one row a class: the embedding of its name."""
    names = embed(name.replace("_", " ") for name in load_banking77(download=False).class_names)
    source, target = (names, np.arange(77)) if with_names else None, shuffled(*banking77()[:2], seed)
    return embedding_trials.ours(embedding_trials.draw(source, target, count, False, seed))[0]


SETTINGS = with_fits_kept(
    {
        "embeddings, 1 label": embedded(1, False),
        "embeddings, 2 labels": embedded(2, False),
        "embeddings, 16 labels": embedded(16, False),
        "1 and a pool": embedded(1, True),
        "2 suggested, and a pool": embedded(2, True, suggested=True),
        "5 and a pool": embedded(5, True),
        "5 and a long tail": embedded(5, True, tail=True),
        "a source and 1": embedded(1, False, True),
        "a source and 2": embedded(2, False, True),
        "a source, 1 and a pool": embedded(1, True, True),
        "a source and a pool": embedded(0, True, True),
        "intents, 2 labels": mean_of(2, intents, 2, False),
        "intents, names and 1": mean_of(2, intents, 1, True),
        "Isolet 10%": mean_of(3, transfer, "isolet", 0.1),
        "wine 5%": mean_of(6, transfer, "wine", 0.05),
        "letters 2%": mean_of(7, transfer, "letters-apart", 0.02),
        "Heart 8%, sources as rows": mean_of(12, pooled, "heart", 0.08),
        "3,000 letters": mean_of(1, alone, "letters", 3000, 0),
        "COIL, no target label": partial(adapted, lambda: rtml_cases.published("coil")[:1]),
        "Heart, no target label": partial(adapted, rtml_cases.hospitals),
    }
)
HARD_CASES = with_fits_kept(
    {
        "confidence, 1 label": honesty(1, False),
        "confidence, 2 labels": honesty(2, False),
        "confidence, 2 and a pool": honesty(2, True),
        "confidence, random labels": mean_of(4, random_labels),
        "wrong labels": mean_of(2, alone, "digits", 600, 0.4),
        "unknown classes": mean_of(3, unknown_classes, "isolet", 156),
        "a code for missing values": mean_of(2, missing_value_code),
        "tight rare classes": mean_of(1, rare_classes, 10, 0.15, None),
        "one rare class, balanced": mean_of(1, rare_classes, 1, 1.0, "balanced"),
        "a source of other meanings": mean_of(2, other_meanings),
        "one of two classes absent": partial(adapted, lambda: rtml_cases.half_absent(rtml_cases.hospitals())),
    }
)
