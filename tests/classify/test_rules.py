import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from tests.reference import rules as reference
from tml._classify import tuning
from tml._classify.mixture import Evidence, fit_mixture
from tml._classify.rules import GUESSED, LABELLED, SOURCE, fit_kernel_ridge
from tml._classify.task_model import sample_examples


@given(st.integers(6, 72), st.sampled_from([6, 20, 100]), st.integers(0, 1000))
def test_kernel_ridge_solves_its_problem_with_and_without_landmarks(n_rows, n_landmarks, seed):
    random = np.random.default_rng(seed)
    points, codes, weights = (
        random.normal(size=(n_rows, 4)),
        np.arange(n_rows) % 3,
        random.uniform(0.2, 3, n_rows),
    )
    landmarks, found = fit_kernel_ridge(points, codes, weights, 3, 2.0, (0.1, 3), n_landmarks)
    assert len(landmarks) == (n_rows if n_rows <= 2 * n_landmarks else n_landmarks)
    for ridge, coefficients in zip((0.1, 3), found, strict=True):
        expected = reference.ridge_coefficients(points, codes, weights, landmarks, ridge, tuning.FALLOFF)
        np.testing.assert_allclose(coefficients, expected, atol=1e-6)


def test_the_mixture_finds_the_weights_that_made_the_labels():
    random, weights = np.random.default_rng(0), np.array([2.0, 0.0, 0.01, 1.0, 0.0, 1.0])
    scores = random.normal(size=(5, 3, 20_000)) * np.array([1, 1, 100, 1, 0])[:, None, None]
    shares = np.log([1, 0.5, 0.1])
    chances = softmax(np.tensordot(weights[:5], scores, 1) + shares[:, None], axis=0)
    codes = (chances.cumsum(axis=0) < random.random(20_000)).sum(axis=0)
    mixture = fit_mixture(Evidence(scores, np.ones((3, 20_000), bool), codes, np.ones(20_000)), shares)
    np.testing.assert_allclose(mixture.weights[[0, 2, 3, 4, 5]], weights[[0, 2, 3, 4, 5]], rtol=0.07)
    assert mixture.weights[1] < 0.05


@pytest.mark.parametrize(("n_labelled", "expected"), [(20, 20), (900, 50)])
def test_a_sample_keeps_the_labels_first_and_every_class_of_every_kind(n_labelled, expected):
    kinds = np.repeat([LABELLED, GUESSED, SOURCE], [n_labelled, 500, 3])
    codes = np.arange(len(kinds)) % 3
    rows = sample_examples(codes, kinds, 100)
    assert (len(rows), np.sum(kinds[rows] == LABELLED)) == (100, expected)
    assert len(set(zip(codes[rows], kinds[rows], strict=True))) == 9
