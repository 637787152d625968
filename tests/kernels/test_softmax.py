"""The softmax pass and the loops around it, against their twins."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import normalize

from tests.reference import ranking as twin
from tml._kernels.groups import chain_groups
from tml._kernels.softmax import scratch_size, softmax_block
from tml._kernels.sphere import gather_units, moved, off_sphere, onto_sphere
from tml._ranking import softmax, tuning
from tml._ranking.batches import Batch
from tml._ranking.descent import loss_and_gradients

seeds = st.integers(0, 2**32 - 1)


def problem(seed, n, d):
    """n documents and half as many queries, each of which lists a match and perhaps more, or non-matches."""
    rng, n_queries = np.random.default_rng(seed), n // 2 + 1
    lists = [rng.permutation(n)[: rng.integers(1, 5)] for _ in range(n_queries)]
    grades = [np.append(1, rng.integers(3, size=len(own) - 1)) for own in lists]
    rows = np.float32(normalize(rng.normal(size=(n + n_queries, d))))
    return rows, Batch(
        rows,
        ids=rng.integers(n, size=len(rows), dtype=np.int32),
        n_candidates=rng.integers(1, n + 1),
        starts=np.cumsum([0, *map(len, lists)]),
        listed=np.concatenate(lists),
        shares=np.concatenate([own / own.sum() for own in grades]),
    )


def run(rows, batch, shape, tile, scratch=None, moves_documents=True):
    scratch = np.full(scratch or scratch_size(tile[0], batch.n_candidates, rows.shape[1]), np.nan, np.float32)
    arguments = batch.ids, batch.n_candidates, batch.first_query, (batch.starts, batch.listed, batch.shares)
    gradient = np.zeros_like(rows)
    return softmax_block(rows, *arguments, shape, moves_documents, tile, scratch, gradient), gradient


def assert_same_pass(found, expected):
    assert found[0] == pytest.approx(expected[0], rel=1e-4, abs=1e-4)
    assert_allclose(found[1], expected[1], atol=1e-4 * max(np.abs(expected[1]).max(), 1))


@given(
    seeds,
    st.integers(2, 70),
    st.integers(1, 20),
    st.tuples(st.floats(0.5, 160), st.sampled_from([1e-4, 0.01])),
    st.tuples(*[st.integers(1, 40)] * 3),
    st.booleans(),
)
def test_any_tiling_gives_the_twins_loss_and_gradient(seed, n, d, shape, tile, moves_documents):
    rows, batch = problem(seed, n, d)
    found = run(rows, batch, shape, tile, moves_documents=moves_documents)
    assert_same_pass(found, twin.softmax_loss(rows, batch, *shape, moves_documents))


def test_tasks_add_up_to_the_same_bits_on_any_threads(monkeypatch):
    monkeypatch.setattr(softmax, "_FEWEST_PRODUCTS", 1)
    monkeypatch.setattr(softmax, "_STRIP", 16)
    rows, batch = problem(0, 300, 9)
    one, three = (softmax.softmax_pass(rows, batch, 12, 2, True, n) for n in (1, 3))
    assert_same_pass(one, twin.softmax_loss(rows, batch, 12, 2 / batch.n_candidates))
    np.testing.assert_equal(one, three)


@pytest.mark.parametrize("moves_documents", [True, False])
@pytest.mark.parametrize("shapes", [[(7, 7)], [(7, 3), (3, 7)]], ids=["dense", "low rank"])
def test_gradient_in_the_map_by_finite_differences(shapes, moves_documents):
    (rows, batch), rng = problem(1, 40, 7), np.random.default_rng(0)
    weights = [np.float32(rng.normal(size=shape)) for shape in shapes]

    def loss(parts):
        mapped = normalize(rows @ parts[0] if len(parts) == 1 else rows + rows @ parts[0] @ parts[1])
        if not moves_documents:
            mapped[:40] = rows[:40]
        return twin.softmax_loss(mapped, batch, 12, tuning.DOUBT / batch.n_candidates)[0]

    gradients = loss_and_gradients(weights, batch, 12, moves_documents, 1)[1]
    for index, gradient in enumerate(gradients):
        step = 1e-5 * rng.normal(size=gradient.shape)
        up, down = (
            [np.float64(w) + sign * step if i == index else np.float64(w) for i, w in enumerate(weights)]
            for sign in (1, -1)
        )
        assert np.vdot(gradient, step) == pytest.approx((loss(up) - loss(down)) / 2, rel=1e-3)


@given(seeds, st.integers(1, 40), st.floats(-30, 30))
def test_unit_rows_depend_only_on_their_values(seed, d, exponent):
    rng = np.random.default_rng(seed)
    table, key = np.float32(10**exponent * rng.normal(size=(5, d))), rng.normal(size=d)
    table[3], named = 0, np.array([4, 3, 0, 4])
    units, prints = gather_units(table, named, key)
    assert_allclose(units, normalize(np.float64(table[named]) / 10**exponent), atol=1e-7)
    assert_allclose(prints, units @ key, atol=1e-12)
    np.testing.assert_equal(gather_units(np.float64(table[named]), np.arange(4), key), (units, prints))
    assert prints[0] == prints[3]


@given(seeds, st.integers(1, 40))
def test_a_step_is_heavy_ball_descent_with_a_running_mean(seed, d):
    *state, gradient = np.random.default_rng(seed).normal(size=(4, 3, d)).astype(np.float32)
    velocity = 0.7 * state[1] + 0.2 * gradient
    expected = state[0] - velocity, velocity, 0.9 * state[2] + 0.1 * (state[0] - velocity)
    assert_allclose(moved(np.array(state), gradient, 0.2, 0.7, 0.1), expected, atol=1e-5)


@given(seeds, st.integers(1, 40))
def test_chains(seed, n):
    pairs = np.random.default_rng(seed).integers(n, size=(seed % 40, 2))
    assert_array_equal(chain_groups(pairs, n), twin.chain_groups(pairs, n))


ROWS, BATCH = problem(0, 10, 3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: run(ROWS, BATCH, (12, 0), (4, 4, 4), scratch=9), "scratch"),
        (lambda: run(ROWS, BATCH, (12, 0), (4, 0, 4)), "positive"),
        (lambda: run(ROWS, replace(BATCH, listed=BATCH.listed[1:]), (12, 0), (4, 4, 4)), "one list"),
        (lambda: gather_units(ROWS, np.array([16]), np.ones(3)), "out of range"),
        (lambda: onto_sphere(ROWS.copy(), ROWS[1:], 1), "one shape"),
        (lambda: off_sphere(ROWS.copy(), ROWS, ROWS[0]), "each row"),
        (lambda: moved(ROWS[None], ROWS, 1, 1, 1), "three"),
        (lambda: chain_groups(np.array([[0, 3]]), 3), "out of range"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
