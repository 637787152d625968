"""OnlineTML: the exact rule beside NumPy, and the default rule beside gemm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bench.speed.scaling import half_similar_pairs
from tests.reference.perceptron import table_one
from tml import OnlineTML, draw_pairs
from tml._kernels.stream import fold, scatter_pass
from tml._numerics.runtime.tiling import uses_own_gemm
from tml.datasets import load_isolet, load_wine_quality


@pytest.fixture(scope="module")
def isolet(data_home):
    return load_isolet(n_components=128, data_home=data_home, download=False).tasks


@pytest.fixture(scope="module")
def red_wine(data_home):
    return load_wine_quality(data_home=data_home, download=False).tasks["red"]


def stored_pairs(y, n_pairs):
    return next(draw_pairs(y, n_pairs, batch_size=n_pairs))


def clusters(n=780, d=128, n_classes=26):
    rng, y = np.random.default_rng(0), np.arange(n) % n_classes
    return 0.5 * rng.normal(size=(n_classes, d))[y] + rng.normal(size=(n, d)), y


def race_table_one(race, X, y, n_pairs, goal):
    pairs, signs = stored_pairs(y, n_pairs)
    model = OnlineTML(batch_size=1, scale=None, margin=0, learning_rate=0.01, preprocessor=X)
    ours, plain = race.speedup(
        lambda: model.fit(pairs, signs).metric_,
        lambda: table_one(np.zeros((X.shape[1],) * 2), X, pairs, signs, 0.01),
        "Table I in NumPy",
        goal=goal,
    )
    assert_allclose(ours, plain, rtol=0, atol=1e-6 * np.abs(plain).max())


def test_exact_rule_on_wine_d11(race, size, red_wine):
    race_table_one(race, *red_wine, size(30_000, 500), goal=20)


def test_exact_rule_on_isolet_d128(race, size, isolet):
    race_table_one(race, *isolet["1"], size(10_000, 200), goal=6)


def test_default_rule(race, size, isolet):
    """Half of the pairs are similar, so that the rule skips none."""
    X, y = (part[::2].copy() for part in isolet["1"])
    pairs, signs = half_similar_pairs(y, size(2 * 10**6, 2000))
    race.gemm_share(
        lambda: OnlineTML(preprocessor=X).fit(pairs, signs).metric_, 2 * 128**2 * len(pairs), goal=0.65
    )


def test_default_rule_with_pairs_drawn_on_the_way(race, size):
    (X, y), n_pairs = clusters(), size(10**6, 2000)
    stored = stored_pairs(y, n_pairs)
    drawn, expected = race.speedup(
        lambda: OnlineTML(preprocessor=X).fit_stream(draw_pairs(y, n_pairs)).metric_,
        lambda: OnlineTML(preprocessor=X).fit(*stored).metric_,
        "stored pairs",
    )
    assert_allclose(drawn, expected)


def test_stream_kernel_in_float32(race, size):
    X, y = clusters()
    pairs, signs = stored_pairs(y, size(200_000, 2000))
    metric, signs = np.eye(128) / 200, signs.astype(np.int8)

    def run(table):
        return scatter_pass(
            table, pairs, signs, 1.0, fold(metric, table.dtype), 1.5, 16, 4.0, 6, uses_own_gemm()
        )[0]

    narrow = X.astype(np.float32)
    single, double = race.speedup(lambda: run(narrow), lambda: run(X), "float64", goal=1.7)
    assert_allclose(single, double, rtol=1e-5)


def test_default_rule_in_float32(race, size):
    X, y = clusters()
    narrow, (pairs, signs) = X.astype(np.float32), stored_pairs(y, size(2 * 10**6, 2000))
    single, double = race.speedup(
        lambda: OnlineTML(preprocessor=narrow, dtype="float32").fit(pairs, signs).metric_,
        lambda: OnlineTML(preprocessor=X).fit(pairs, signs).metric_,
        "float64",
    )
    assert_allclose(single, double, rtol=0, atol=1e-2 * double.max())
