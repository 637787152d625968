import numpy as np
import pytest
from scipy.optimize import minimize

from tests.reference.stream import log_ratio
from tml._streams.closed_form import (
    _log_ratio,
    _logistic_fit,
    cholesky_factor,
    mixture_weights,
    separating_distance,
)
from tml._streams.triangles import pack


def solved(similar, dissimilar, base, shrinkage):
    root = cholesky_factor(np.diag(base) if not base[0, 1] else base.copy("F"))
    sums = np.array([pack(2 * similar), pack(5 * dissimilar)])
    factor = _log_ratio(sums, np.array([0.5, 0.2]), root, shrinkage)
    return factor @ factor.T


@pytest.mark.parametrize("shrinkage", [0.01, 1.0, 100.0])
@pytest.mark.parametrize("seed", range(3))
def test_the_step_matches_its_definition(seed, shrinkage):
    similar, dissimilar, base = (A @ A.T for A in np.random.default_rng(seed).normal(size=(3, 7, 12)))
    step, expected = (solve(similar, dissimilar, base, shrinkage) for solve in (solved, log_ratio))
    np.testing.assert_allclose(step / np.trace(step), expected / np.trace(expected), atol=1e-7)


@pytest.mark.parametrize("diagonal", [False, True])
def test_the_step_in_the_span_of_few_pairs_is_the_same(diagonal):
    rng = np.random.default_rng(0)
    similar, dissimilar, base = (A @ A.T for A in rng.normal(size=(3, 260, 9)))
    base = np.diag(np.diag(base)) if diagonal else base + np.eye(260)
    step, expected = (solve(similar, dissimilar, base, 0.5) for solve in (solved, log_ratio))
    np.testing.assert_allclose(step / np.trace(step), expected / np.trace(expected), atol=1e-7)


def test_the_logistic_fit_reaches_the_constrained_optimum():
    rng = np.random.default_rng(0)
    outcomes = np.repeat([0.0, 1.0], 200)
    features = rng.normal(size=(400, 3)) + outcomes[:, None] * [1.0, 0.5, -0.5]

    def loss(w):
        scores = features @ w[:3] + w[3]
        return np.sum(np.logaddexp(0, scores) - outcomes * scores)

    expected = minimize(loss, np.zeros(4), bounds=[(0, None)] * 3 + [(None, None)]).x[:3]
    np.testing.assert_allclose(_logistic_fit(features, outcomes, np.ones(400))[0], expected, atol=5e-3)


def test_weights_leave_the_prior_only_on_evidence():
    similar, dissimilar = np.random.default_rng(0).gamma(10, 0.1, size=(2, 200, 2))
    prior = np.array([0.9, 0.1])
    np.testing.assert_array_equal(mixture_weights(similar, dissimilar, prior), prior)
    assert mixture_weights(similar * [1, 0.5], dissimilar, prior)[1] > 0.8


def test_the_threshold_lies_nearer_the_tighter_kind():
    noise = np.random.default_rng(0).normal(size=(2, 5000))
    threshold = separating_distance((1 + 0.1 * noise[0]) ** 2, (3 + 0.3 * noise[1]) ** 2)
    assert np.sqrt(threshold) == pytest.approx(1.5, abs=0.03)
