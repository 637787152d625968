"""The settings and the hard cases on which RankingTML's constants are ablated."""

from functools import partial

import numpy as np
from sklearn.preprocessing import normalize

from bench.accuracy import ranking
from bench.accuracy.ranking import changed, fitted, on_products, on_questions, streamed
from tml._ranking import tuning  # noqa: F401  # The ablations read it.

NEUTRAL = {
    "SHARPNESS": 30.0,
    "DOUBT": 0.0,
    "WIDEST_COSINE": 1.0,
    "STEP": 0.1,
    "FULL_STEP_WIDTH": 1,
    "DAMPING": 1e6,
    "MOMENTUM": 0.0,
    "RECENCY": 1e6,
    "FIT_RANK": 32,
    "CLEAR_GAIN": 0.0,
    "LARGEST_GROUP": 1.0,
    "SOFTNESS": 0.0,
    "SHARES": (1.0,),
    "SOURCE_SHARES": (0.9,),
    "SOURCE_EVIDENCE": 0.0,
    "OVERGROWN": 1.0,
}


def in_a_cone(X, pairs):
    """Many models give embeddings whose cosines are all near 0.8."""
    return streamed(normalize(X + 2 / np.sqrt(X.shape[1])), pairs)


def narrow(X, pairs):
    return streamed(ranking.principal(X, pairs)[:, :16], pairs)


def at_random(pairs):
    return np.column_stack([pairs[:, 0], np.random.default_rng(0).permutation(pairs[:, 1])])


even_intents = partial(on_questions, n_pairs=50, n_draws=3, intents=slice(0, None, 2))
SETTINGS = {
    "products": partial(on_products, fitted, 2),
    "products, 50 matches": partial(on_products, changed(fitted, ranking.first(50)), 5),
    "products, a source": partial(on_products, ranking.with_product_source, 2),
    "questions, streamed": partial(on_questions, streamed, 100_000),
    "questions, streamed in order": partial(on_questions, changed(streamed, ranking.by_intent), 20_000),
    "questions, a fifth wrong": partial(on_questions, changed(fitted, ranking.a_fifth_wrong), 20_000),
    "questions, a source": partial(even_intents, ranking.with_intent_source),
    "questions, a useless source": partial(even_intents, partial(ranking.with_intent_source, useless=True)),
}
HARD_CASES = {
    "products, hashed letters": partial(on_products, fitted, 1, letters=True),
    "questions in a cone": partial(on_questions, in_a_cone, 20_000),
    "questions in 16 columns": partial(on_questions, narrow, 20_000),
    "questions, useless matches": partial(on_questions, changed(fitted, at_random), 200, 4),
    "two intents": partial(on_questions, fitted, 200, 3, intents=slice(2)),
}
