from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.descent import smoothed_objective
from tml._kernels.descent import descend
from tml._kernels.pair_list import links_by_row
from tml._kernels.pair_objective import PairObjective
from tml._numerics.runtime.threads import share_out

FLOATS = st.sampled_from([np.float64, np.float32])


def problem(n, d, seed, is_lower=False):
    rng = np.random.default_rng(seed)
    X = np.tril(rng.normal(size=(n, n))) / n**0.5 if is_lower else rng.normal(size=(n, d)) / d**0.5
    return X, rng.integers(n, size=(3 * n, 2)), rng.normal(size=3 * n) / n, rng.random(3 * n)


def objective_of(X, pairs, weights, anchors, rank, is_lower=False, n_parts=(1, 1, 1), share=None, poll=int):
    state = np.array([anchors] * 4)
    listed = pairs, *links_by_row(pairs, len(X)), weights
    return PairObjective(
        (X, is_lower, rank % 2), listed, state, (0.5, 0.3), 0.2, rank, list(n_parts), share, poll
    )


@settings(max_examples=60, deadline=None)
@given(
    shape=st.tuples(st.integers(1, 110), st.integers(1, 12) | st.just(140), st.integers(1, 19)),
    is_lower=st.booleans(),
    n_parts=st.tuples(*[st.integers(1, 4)] * 3),
    precisions=st.tuples(FLOATS, FLOATS),
    seed=st.integers(0, 99),
)
def test_it_matches_a_loop_over_the_pairs_on_any_number_of_threads(
    shape, is_lower, n_parts, precisions, seed
):
    (n, d, rank), (of_rows, of_point) = shape, precisions
    X, *pairs = problem(n, d, seed, is_lower)
    F = np.random.default_rng(seed).normal(size=(X.shape[1], rank)) / rank**0.5
    alone, shared = (
        objective_of(X.astype(of_rows), *pairs, rank, is_lower, n_parts, share)
        for share in (None, partial(share_out, n_threads=2))
    )
    alone(np.ones(F.size))  # A pass leaves nothing behind.
    point = F.ravel().astype(of_point)
    value, gradient = smoothed_objective(X, *pairs, 0.5, 0.3, 0.2, F)
    tolerance = 1e3 * max(float(np.finfo(dtype).eps) for dtype in precisions)
    assert alone(point)[0] == shared(point)[0] == pytest.approx(value, rel=tolerance, abs=tolerance)
    assert_allclose(alone(point)[1], gradient.ravel(), rtol=tolerance, atol=tolerance)
    assert_array_equal(alone(point)[1], shared(point)[1])


def descend_on(objective, size, budget):
    start = np.random.default_rng(0).normal(size=size) / 5
    return descend(objective, start, np.ones(size), *np.zeros((2, 4, size)), np.zeros(4), [], budget)


def test_the_compiled_descent_is_that_through_python():
    objective = objective_of(*problem(40, 7, 0), rank=3)
    assert_array_equal(descend_on(objective, 21, 20)[0], descend_on(lambda x: objective(x), 21, 20)[0])


def test_a_long_descent_polls_and_ends_on_what_that_raises():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        descend_on(objective_of(*problem(2000, 300, 0), rank=64, poll=interrupt), 300 * 64, 10**6)


def test_what_does_not_fit_is_refused():
    X, pairs, weights, anchors = problem(5, 3, 0)
    for wrong in [(X[:, ::-1], pairs, weights, anchors, 2), (X, pairs, weights[1:], anchors, 2)]:
        with pytest.raises(ValueError, match=r"contiguous|match"):
            objective_of(*wrong)
    with pytest.raises(ValueError, match="square triangle"):
        objective_of(X, pairs, weights, anchors, 2, is_lower=True)
    objective = objective_of(X, pairs, weights, anchors, 2)
    for call in (partial(objective, np.ones(5)), partial(descend_on, objective, 5, 3)):
        with pytest.raises(ValueError, match="6 entries"):
            call()
    with pytest.raises(ValueError, match="no such part"):
        objective.work(0, 1)
