from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax

from tests.reference import rules as reference
from tml._classify import regression, tuning
from tml._classify.mixture import fit_mixture
from tml._classify.placement import choose_placement, place, unplace
from tml._classify.rules import minima_without
from tml._classify.views import LABELLED, SOURCE, UNLABELLED, one_hot, sample_references
from tml._kernels.regression import kernel_matrix, solve_kernel

KERNEL = {"falloff": 2.0, "correlation": 0.7}


def examples_of(n_rows, seed):
    random = np.random.default_rng(seed)
    memberships = sp.csr_array(random.dirichlet([0.3] * 3, n_rows))
    weights, in_source = random.uniform(0.2, 3, n_rows), random.random(n_rows) < 0.5
    return regression.Examples(random.normal(size=(n_rows, 4)), memberships, weights, in_source)


@given(st.integers(6, 50), st.booleans(), st.sampled_from([0.05, 3]), st.integers(0, 1000))
def test_regression_solves_its_problem_and_leaves_one_out(n_rows, is_exact, ridge, seed):
    examples, held_out = examples_of(n_rows, seed), np.array([4, 1, 4])
    basis, problem = examples.take(slice(None if is_exact else 5)), (examples.shares, KERNEL, ridge)
    with patch.object(tuning, "SWAY_RESTORED", 0):
        coefficients, scores = (
            regression.regress_exactly(examples, *problem, held_out)
            if is_exact
            else regression.regress_on_landmarks(examples, *problem, held_out, basis)
        )
    np.testing.assert_allclose(
        coefficients, reference.ridge_coefficients(examples, *problem, basis), atol=1e-6
    )
    for row, found in zip(held_out, scores, strict=True):
        without = reference.ridge_coefficients(examples.take(np.arange(n_rows) != row), *problem, basis)
        [expected] = reference.covariance(examples.take([row]), basis, KERNEL) @ without
        np.testing.assert_allclose(found, expected, atol=1e-4)


@given(st.integers(6, 50), st.sampled_from([np.float64, np.float32]), st.integers(0, 1000))
def test_the_solve_gives_the_inverses_diagonal_and_the_sway(n_rows, dtype, seed):
    examples, n_held_out = examples_of(n_rows, seed), seed % (n_rows + 1)
    gram, targets = reference.covariance(examples, examples, KERNEL), examples.memberships.toarray()
    inverse = np.linalg.inv(gram + np.diag(examples.weights))
    sway = inverse @ (gram - np.eye(n_rows)) @ ~examples.in_source
    points = examples.points.astype(dtype)
    found = solve_kernel(points, examples.in_source, (2.0, 0.7), examples.weights, targets, n_held_out)
    expected = inverse @ targets, inverse.diagonal()[n_rows - n_held_out :], sway
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e3 * np.finfo(dtype).eps)


def test_the_kernels_refuse_shapes_that_disagree():
    points, sides = np.ones((3, 2)), np.zeros(3, bool)
    with pytest.raises(ValueError, match="no more held out"):
        solve_kernel(points, sides, (1, 1), np.ones(3), points, 4)
    with pytest.raises(ValueError, match="a side for each"):
        kernel_matrix(points, sides, points, sides[1:], (1, 1))


@pytest.mark.parametrize("ridge", [0.05, 2.0])
def test_the_likeliest_ridge_is_near_the_noise_that_made_the_targets(ridge):
    examples = examples_of(300, 0)
    noisy = reference.covariance(examples, examples, KERNEL) + ridge * np.eye(300)
    targets = np.linalg.cholesky(noisy) @ np.random.default_rng(0).normal(size=(300, 20))
    found = regression.likeliest_ridge(examples._replace(memberships=sp.csr_array(targets)), KERNEL)
    assert ridge / 2.5 < found < 2.5 * ridge


def test_the_nearest_row_of_a_held_out_one_is_not_itself_a_copy_or_unlabelled():
    points, codes = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 3
    kinds, weights = np.repeat([LABELLED, UNLABELLED], [24, 6]), 1.0 * (np.arange(30) % 5 != 4)
    view = {"points": points, "norms": (points**2).sum(axis=1), "codes": codes, "kinds": kinds}
    view |= {"weights": weights, "centroids": np.zeros((3, 3)), "landmarks": codes[:0], "kernel": KERNEL}
    held_out, squared = np.array([0, 1, 3, 25]), cdist(points, points, "sqeuclidean") + np.diag([np.inf] * 30)
    expected = [squared[(codes == c) & (weights > 0) & (kinds == LABELLED)].min(axis=0) for c in range(3)]
    found = minima_without(view | {"coefficients": []}, held_out)
    np.testing.assert_allclose(found, np.array(expected)[:, held_out])


@pytest.mark.parametrize(("width", "low", "high"), [(1, 0, 0), (2, 0.4, 0.6), (200, 0.95, 0.99)])
def test_rows_are_drawn_to_the_sphere_as_far_as_their_dimension_allows_and_can_be_put_back(width, low, high):
    rows = 7 + 3 * np.random.default_rng(0).normal(size=(100, width))
    placement = choose_placement(rows, is_plain=True)
    assert low <= placement["power"] <= high
    np.testing.assert_allclose(unplace(placement, place(placement, rows)), rows, atol=1e-10)


def test_the_mixture_finds_the_weights_that_made_the_labels():
    random, weights = np.random.default_rng(0), np.array([2.0, 0.0, 5.0, 0.0, 1.0])
    scores = random.normal(size=(4, 3, 20_000)) * np.array([1, 1, 0.1, 0])[:, None, None]
    counts = np.array([1, 0.5, 0.1])
    chances = softmax(np.tensordot(weights[:4], scores, 1) + np.log(counts)[:, None], axis=0)
    codes = (chances.cumsum(axis=0) < random.random(20_000)).sum(axis=0)
    mixture = fit_mixture(scores, codes, np.ones(20_000), counts, False)
    np.testing.assert_allclose(mixture.weights[[0, 2, 3, 4]], weights[[0, 2, 3, 4]], rtol=0.07)
    assert mixture.weights[1] < 0.08


@pytest.mark.parametrize(("n_labelled", "expected"), [(20, 20), (900, 50)])
def test_a_sample_keeps_the_labels_first(n_labelled, expected):
    kinds = np.repeat([LABELLED, SOURCE], [n_labelled, 500])
    view = {"kinds": kinds, "codes": np.arange(len(kinds)) % 3, "weights": np.ones(len(kinds))}
    rows = sample_references(view, 100)
    assert (len(rows), np.sum(kinds[rows] == LABELLED)) == (100, expected)
    assert one_hot(view["codes"][rows], 3).sum(axis=0).min() > 25
