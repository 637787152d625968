import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tml._pairs.loss.pair_sets import random_pairs
from tml._pairs.semi.self_training import pool_shares


@given(st.lists(st.integers(1, 12), min_size=2, max_size=6).filter(lambda sizes: max(sizes) > 1))
def test_random_pairs_are_signed_by_class_and_balanced(sizes):
    codes = np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))
    pairs = random_pairs(codes, 10)
    (first, second), weights = pairs.pairs.T, pairs.signed_weights
    assert (first != second).all()
    np.testing.assert_array_equal(weights > 0, codes[first] == codes[second])
    np.testing.assert_allclose([weights[weights > 0].sum(), weights[weights < 0].sum()], [0.5, -0.5])


def test_shares_move_only_as_far_as_mistakes_cannot_explain():
    even, guesses = np.full(2, 0.5), np.repeat([0, 1], [90, 10])

    def shares(n_disputed):
        return pool_shares(even, guesses, np.where(np.arange(100) < n_disputed, 1, guesses))

    np.testing.assert_allclose([shares(0), shares(20), shares(50)], [[0.9, 0.1], [0.8, 0.2], even])
