import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tml._numerics.labels.validation import deal_folds

classes = st.lists(st.integers(0, 4), min_size=1, max_size=60).map(np.array)


@given(classes, st.integers(2, 6))
def test_folds_share_out_every_row_and_each_class_evenly(codes, n_folds):
    folds = deal_folds(codes, n_folds)
    assert len(folds) == min(n_folds, len(codes))
    assert sorted(np.concatenate(folds)) == list(range(len(codes)))
    assert np.ptp([np.bincount(codes[fold], minlength=5) for fold in folds], axis=0).max() <= 1


@given(classes, st.integers(2, 6), st.integers(1, 60))
def test_only_as_many_folds_are_dealt_as_hold_out_enough_rows(codes, n_folds, enough):
    first, every = deal_folds(codes, n_folds, enough), deal_folds(codes, n_folds)
    np.testing.assert_equal(first, every[: len(first)])
    assert sum(map(len, first)) >= min(enough, len(codes))
    assert (len(first) - 1) * len(codes) / n_folds < enough
