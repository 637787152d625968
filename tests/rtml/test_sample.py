import numpy as np
from numpy.testing import assert_array_equal

from tml._rtml.sample import draw_rows, stand_ins


def test_a_draw_keeps_class_shares_and_rare_classes():
    codes = np.r_[np.repeat([0, 1, 2], [900, 97, 3]), np.full(520, -1)]
    in_target, usable = np.arange(len(codes)) >= 1020, np.arange(len(codes)) < 1300
    rows = draw_rows(codes, in_target, usable, 100, np.random.default_rng(0))
    assert_array_equal(np.bincount(codes[rows] + 1), [100, 88, 10, 2])
    assert in_target[rows[codes[rows] < 0]].all()
    assert usable[rows].all()


def test_a_copy_in_the_other_domain_is_no_copy():
    X = np.tile(np.random.default_rng(0).normal(size=(20, 8)), (4, 1))
    in_target = np.arange(80) >= 40
    places = stand_ins(X, np.where(in_target, -1, np.arange(80) % 2), in_target, 1)
    assert_array_equal(X[places], X)
    assert_array_equal(in_target[places], in_target)
    assert len(np.unique(places)) == 40


def test_equal_rows_keep_their_commoner_class_but_no_class_vanishes():
    points = np.random.default_rng(0).normal(size=(4, 8))
    X = points.repeat(5, axis=0)
    codes = np.array([[0, 0, 0, 0, 1], [1, 1, 1, 0, 0], [0, 0, 1, 1, 2], [1, 1, 1, 1, 1]]).ravel()
    places = stand_ins(X, codes, np.zeros(20, bool), 1)
    assert_array_equal(X[places], X)
    assert_array_equal(codes[places].reshape(4, 5), [[0] * 5, [1] * 5, [0, 0, 1, 1, 2], [1] * 5])
