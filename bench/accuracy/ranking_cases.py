"""The settings and the hard cases on which the constants of RankingTML and SearchAdapter are ablated."""

from functools import cache, partial

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from bench.accuracy import ranking, search
from bench.accuracy.ranking import changed, fitted, on_products, on_questions, streamed
from bench.accuracy.search import adapted, on_task, reindexed
from tml import RankingTML, SearchAdapter
from tml._ranking import tuning  # noqa: F401  # The ablations read it.

NEUTRAL = {
    "UNUSUAL_SIZE": np.inf,
    "SOURCE_SHARES": (0.9,),
    "SOURCE_EVIDENCE": 0.0,
    "SOFTNESS": 0.0,
    "RIDGE": 1e-9,
    "BRIDGE_WHITENING": 1e-9,
    "BRIDGE_MEAN_LOSS": 0.0,
    "SHARPNESS": 30.0,
    "DOUBT": 1e-9,
    "STEP": 0.1,
    "FULL_STEP_WIDTH": 1,
    "DAMPING": 1e6,
    "MOMENTUM": 0.0,
    "RECENCY": 1e6,
    "FIT_RANK": 32,
    "REFIT_STEPS": 1.0,
    "TOPIC_SIZE": 1,
    "BREADTH": 0.0,
    "EXCUSED_LOSS": 0.0,
    "CLEAR_GAIN": 0.0,
    "CLEAR_SIGNAL": -np.inf,
    "FIRST_STEPS": 1,
    "CLOSING_STEPS": 1,
}


def in_a_cone(queries, documents, matches):
    """Many models give embeddings whose cosines are all near 0.8."""
    return adapted(*(normalize(rows + 2 / np.sqrt(rows.shape[1])) for rows in (queries, documents)), matches)


def narrow(X, pairs):
    return streamed(ranking.principal(X, pairs)[:, :16], pairs)


def in_other_units(X, pairs):
    return fitted(X * 10 ** np.linspace(-3, 3, X.shape[1]), pairs)


def never_the_same_row(X, pairs):
    """The buffer then fills with rows long before the stream ends."""
    noise = np.random.default_rng(0).standard_normal((*pairs.shape, X.shape[1]), np.float32)
    return RankingTML().partial_fit(np.float32(X)[pairs] + noise / 1000).transform(X)


def at_random(pairs):
    return np.column_stack([pairs[:, 0], np.random.default_rng(0).permutation(pairs[:, 1])])


@cache
def by_letters():
    """CoNaLa's code under a second, far weaker model."""
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True)
    return TruncatedSVD(256, random_state=0).fit_transform(
        runs.fit_transform(search.embedded("CoNaLa").task.documents)
    )


def bridged(queries, documents, matches, cone=0):
    index = normalize(normalize(by_letters()) + cone / 16)
    return SearchAdapter().fit(documents, index).transform(queries), index


even_intents = partial(on_questions, n_pairs=50, n_draws=3, intents=slice(0, None, 2))
SETTINGS = {
    "products": partial(on_products, fitted, 2),
    "products, 50 matches": partial(on_products, changed(fitted, ranking.first(50)), 5),
    "products, a source": partial(on_products, ranking.with_product_source, 1),
    "products, streamed": partial(on_products, streamed, 5),
    "questions, streamed": partial(on_questions, streamed, 100_000),
    "questions, a fifth wrong": partial(on_questions, changed(fitted, ranking.a_fifth_wrong), 10_000),
    "questions, a source": partial(even_intents, ranking.with_intent_source),
    "questions, a useless source": partial(even_intents, partial(ranking.with_intent_source, useless=True)),
    "digits": partial(ranking.on_digits, fitted, 1000),
    "digits, streamed": partial(ranking.on_digits, streamed, 5000),
    "code, queries only": partial(on_task, "CoNaLa", adapted),
    "code, 50 matches": partial(on_task, "CoNaLa", reindexed, 50),
    "code, a bridge": partial(on_task, "CoNaLa", bridged),
    "German questions": partial(on_task, "XQuAD, German questions", reindexed),
}
HARD_CASES = {
    "code in a cone": partial(on_task, "CoNaLa", in_a_cone),
    "a bridge into a cone": partial(on_task, "CoNaLa", partial(bridged, cone=2)),
    "questions in 16 columns": partial(on_questions, narrow, 20_000),
    "questions, columns in other units": partial(on_questions, in_other_units, 100),
    "questions, useless matches": partial(on_questions, changed(fitted, at_random), 200, 2),
    "questions, sorted past the buffer": partial(
        on_questions, changed(never_the_same_row, ranking.by_intent), 60_000
    ),
}
