from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tml import draw_pairs

LABELS = st.lists(st.integers(0, 4), max_size=25).map(lambda y: np.array([*y, 0, 0, 1]))


def drawn(*args, **kwargs):
    pairs, signs = zip(*draw_pairs(*args, **kwargs), strict=True)
    return np.concatenate(pairs), np.concatenate(signs)


def as_sorted_tuples(pairs):
    return sorted(map(tuple, np.sort(pairs, axis=1).tolist()))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(y=LABELS, seed=st.integers(0, 99))
def test_every_pair_comes_once_with_its_sign(y, seed):
    pairs, signs = drawn(y, random_state=seed, batch_size=50)
    assert as_sorted_tuples(pairs) == list(combinations(range(len(y)), 2))
    np.testing.assert_array_equal(signs > 0, y[pairs[:, 0]] == y[pairs[:, 1]])


@settings(max_examples=50, deadline=None, derandomize=True)
@given(y=LABELS)
def test_balanced_streams_go_through_each_kind_before_repeating(y):
    pairs, signs = drawn(y, len(y) ** 2, pairs="balanced")
    np.testing.assert_array_equal(signs, np.resize([1, -1], len(signs)))
    for sign in (1, -1):
        expected = [(j, k) for j, k in combinations(range(len(y)), 2) if (y[j] == y[k]) == (sign > 0)]
        assert as_sorted_tuples(pairs[signs == sign][: len(expected)]) == expected


@pytest.mark.parametrize("kind", ["all", "balanced"])
def test_the_order_survives_cuts_resumption_and_label_coding(kind):
    y = np.arange(40) % 3
    whole, _ = drawn(y, 2000, pairs=kind)
    rest, _ = drawn(np.array(["z", "a", "m"])[y], 2000, pairs=kind, start=777, batch_size=13)
    np.testing.assert_array_equal(rest, whole[777:])
    assert (drawn(y, 2000, pairs=kind, random_state=1)[0] != whole).mean() > 0.8


def test_each_lap_has_a_new_order():
    first, second = np.split(drawn(np.arange(40) % 3, 2 * 780)[0], 2)
    assert as_sorted_tuples(first) == as_sorted_tuples(second)
    assert (first != second).mean() > 0.8


def test_a_stretch_far_into_a_huge_sorted_set_is_well_mixed():
    n = 300_000
    pairs, signs = drawn(np.arange(n) // (n // 10), 4 * 10**10 + 20_000, start=4 * 10**10)
    assert len(np.unique(np.sort(pairs, axis=1), axis=0)) == 20_000
    assert np.mean(signs > 0) == pytest.approx(0.1, abs=0.01)
    np.testing.assert_allclose(np.bincount(pairs.ravel() // (n // 10)), 4000, rtol=0.07)
    assert abs(np.corrcoef(pairs[:-1, 0], pairs[1:, 0])[0, 1]) < 0.03


def test_unlabelled_rows_are_left_out():
    pairs, _ = drawn(["a", None, "b", "a", np.nan])
    assert as_sorted_tuples(pairs) == [(0, 2), (0, 3), (2, 3)]


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        ([0, 0, 0], {}, "one class"),
        ([0, 1, 2], {}, "singleton"),
        (None, {}, "class label"),
        ([0, 0, 1], {"start": -1}, "start"),
        ([0, 0, 1], {"pairs": "some"}, "pairs"),
        ([0, 0, 1], {"batch_size": 0}, "batch_size"),
    ],
)
def test_bad_arguments_are_refused_before_the_first_batch(y, options, cause):
    with pytest.raises(ValueError, match=cause):
        draw_pairs(y, **options)
