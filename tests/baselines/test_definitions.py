"""Each baseline against a dense transcription, on tall and on wide data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from tests.reference import baselines as reference
from tml import local_scaling_graph
from tml.baselines import CDML, GFK, ITML, JDA, LDML, MSDA, TCA
from tml.baselines._itml_solver import draw_constraints

SEEDS = st.integers(0, 999)
few_examples = settings(max_examples=4)


def two_domains(seed, d, n=36):
    random = np.random.default_rng(seed)
    y, is_target = np.arange(n) % 3, random.permutation(n) < n // 2 - 3
    X = (
        random.normal(size=(n, d))
        + random.normal(size=(3, d))[y]
        + np.outer(is_target, random.normal(size=d))
    )
    return X, y, is_target, np.where(is_target, -1, 0)


def assert_close(matrix, expected, tolerance=1e-7):
    assert np.linalg.norm(matrix - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(("n", "d", "gamma"), [(12, 3, 1.0), (12, 4, 0.2), (6, 8, 3.0)])
def test_itml_reaches_the_optimum_and_its_gap_is_a_bound(n, d, gamma):
    X, y, *_ = two_domains(0, d, n)
    X[3] = X[0]
    differences, signs = reference.pair_differences(X, y)
    distinct = differences.any(axis=1)
    optimum, metric = reference.itml_optimum(differences[distinct], signs[distinct], (2, 30), gamma)
    tight, loose = (ITML(slack_weight=gamma, bounds=(2, 30), tol=tol).fit(X, y) for tol in (1e-10, 0.1))
    assert tight.objective_ == pytest.approx(optimum, rel=1e-6)
    assert_close(tight.metric_, metric, 1e-3)
    assert 0 < 1 - optimum / loose.objective_ <= loose.duality_gap_


def test_itml_bounds_are_percentiles_of_squared_distances():
    X, y, *_ = two_domains(0, 4)
    np.testing.assert_allclose(ITML().fit(X, y).bounds_, np.percentile(pdist(X, "sqeuclidean"), (5, 95)))


@given(SEEDS, st.integers(1, 500))
def test_constraints_are_distinct_and_ignore_row_order_and_coding(seed, count):
    X, y, *_ = two_domains(seed, 3)
    pairs, signs = draw_constraints(X, y, count, np.random.default_rng(0))
    assert len({frozenset(pair) for pair in pairs}) == len(pairs) == min(count, 198) + min(count, 432)
    assert (pairs[:, 0] != pairs[:, 1]).all()
    np.testing.assert_array_equal(signs > 0, y[pairs[:, 0]] == y[pairs[:, 1]])
    order = np.random.default_rng(seed).permutation(len(X))
    again, _ = draw_constraints(X[order], 2 - y[order], count, np.random.default_rng(0))
    np.testing.assert_array_equal(order[again], pairs)


@few_examples
@given(SEEDS, st.sampled_from([0.5, 20]))
def test_ldml(seed, gamma):
    X, y, *_ = two_domains(seed, 4)
    factors = np.random.default_rng(seed).normal(size=(3, 4, 6))
    sources = factors @ factors.transpose(0, 2, 1) / 6
    weights = {"similar_weight": 1e-3, "weight_penalty": gamma}
    model = LDML(source_metrics=sources, **weights, source_ridge=0, scale=None, tol=1e-9).fit(X, y)
    metric, mu, objective = reference.ldml(
        X, y, sources, 1e-3, model.dissimilar_weight_, gamma, model.n_iter_
    )
    assert_close(model.metric_, metric, 1e-5)
    np.testing.assert_allclose(model.source_weights_, mu, atol=1e-5)
    assert model.objective_ == pytest.approx(objective, abs=1e-5)
    assert (np.diff(model.history_["objective"]) < 1e-10).all()


@pytest.mark.parametrize("d", [8, 50])
@pytest.mark.parametrize("kernel", [None, "linear"])
@few_examples
@given(seed=SEEDS)
def test_tca_and_jda(seed, kernel, d):
    X, y, is_target, domain = two_domains(seed, d)
    for method, n_rounds in ((TCA, 1), (JDA, 10)):
        embedded = method(n_components=4, ridge=0.01, kernel=kernel).fit_transform(X, y, sample_domain=domain)
        assert_close(pdist(embedded), pdist(reference.jda(X, y, is_target, 4, 0.01, kernel, n_rounds)))


@pytest.mark.parametrize(("d", "k"), [(8, 3), (8, 6), (8, 8), (30, 4)])
@few_examples
@given(seed=SEEDS)
def test_gfk_equals_the_integral(seed, d, k):
    X, y, is_target, domain = two_domains(seed, d)
    assert_close(GFK(subspace_size=k).fit(X, y, domain).metric_, reference.gfk(X, is_target, k), 1e-6)


@pytest.mark.parametrize("d", [5, 50])
@few_examples
@given(seed=SEEDS)
def test_cdml(seed, d):
    X, y, is_target, domain = two_domains(seed, d)
    model = CDML(label_ridge=0.3, diffusion_time=2, discrepancy_weight=4, ridge=0.02, n_neighbors=3)
    graph = local_scaling_graph(X[is_target], 3).toarray()
    assert_close(model.fit(X, y, domain).metric_, reference.cdml(X, y, is_target, graph, 0.3, 2, 4, 0.02))


@few_examples
@given(SEEDS, st.floats(0, 0.9))
def test_msda_equals_least_squares_on_every_corrupted_copy(seed, p):
    X, y, _, domain = two_domains(seed, 4)
    model = MSDA(corruption=p, ridge=1e-3, n_layers=2, scale=None).fit(X, y, domain)
    assert_close(model.transform(X), reference.msda(X, p, 1e-3, 2))
