"""Measures and splits for lists of matches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.reference import ranking as twin
from tml.evaluation import MatchSplit, ranking_scores

PAIRS = np.random.default_rng(0).integers(120, size=(400, 2))
IS_MATCH = np.arange(400) < 40
POINTS = np.random.default_rng(0).normal(size=(120, 3))


@given(st.integers(0, 999), st.integers(1, 30), st.booleans(), st.booleans())
def test_scores_are_the_twins_with_ties_and_in_any_blocks(seed, k, among_queries, graded):
    rng = np.random.default_rng(seed)
    queries, gallery = rng.integers(3, size=(2, 25, 3)) + 1e6
    gallery, matches = None if among_queries else gallery, rng.integers(25, size=(60, 2))
    matches = matches[matches[:, 0] != matches[:, 1]]
    grades = rng.integers(4, size=len(matches)) if graded else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tml._ranking.measures._QUERIES", 4)
        patch.setattr("tml._numerics.runtime.memory._BLOCK_VALUES", 30)
        means, each = (
            ranking_scores(queries, matches, gallery, k=k, grades=grades, per_query=p) for p in (False, True)
        )
    expected, asked = (
        twin.ranking_scores(queries, matches, gallery, k, grades),
        np.unique(matches[grades > 0 if graded else ..., 0]),
    )
    assert_allclose(means, expected.mean(axis=0))
    assert_allclose(np.transpose(each)[asked], expected)
    assert np.isnan(np.delete(each, asked, axis=1)).all()


@pytest.mark.parametrize(
    ("matches", "gallery", "cause"),
    [
        ([[0, 5]], POINTS[:5], "5 is out of range: X_gallery"),
        ([[-1, 0]], None, "-1 is out of range"),
        ([[3, 3]], None, "3 is matched with itself"),
        ([[0, 1], [2]], None, "different lengths"),
        ([], None, "shape"),
        ([[0, 1]], POINTS[:, :2], "features"),
        ([[0, 1]], POINTS * np.nan, "NaN"),
    ],
)
def test_bad_matches_are_named(matches, gallery, cause):
    with pytest.raises(ValueError, match=cause):
        ranking_scores(POINTS, matches, gallery)


@pytest.mark.parametrize("X", [PAIRS, POINTS[PAIRS], PAIRS.astype(str)], ids=["indices", "points", "keys"])
def test_no_row_is_on_both_sides(X):
    groups, splits = twin.chain_groups(PAIRS[IS_MATCH], 120), list(MatchSplit(0.6).split(X, IS_MATCH))
    assert len({tuple(test) for _, test in splits}) == 5
    for train, test in splits:
        assert not np.isin(PAIRS[train], PAIRS[test]).any()
        assert IS_MATCH[train].sum() + IS_MATCH[test].sum() == 40
        assert len(set(groups[PAIRS[train[train < 40], 0]])) == round(0.6 * len(set(groups[PAIRS[:40, 0]])))


def test_a_triplet_goes_with_its_match():
    triplets = np.column_stack([PAIRS[:40], PAIRS[40:80, 0]])
    train, test = next(MatchSplit().split(triplets))
    assert len(train) + len(test) == 40
    assert not np.isin(triplets[train, :2], triplets[test, :2]).any()


def test_one_group_cannot_be_split():
    with pytest.raises(ValueError, match="two groups"):
        MatchSplit().split([[0, 1], [1, 2]])


@pytest.mark.parametrize("in_one_table", [False, True])
def test_many_to_many_matches_are_split_by_query(in_one_table):
    pairs = np.random.default_rng(0).integers(300, size=(4000, 2)) + np.array([0, 0 if in_one_table else 300])
    for train, test in MatchSplit().split(pairs):
        assert 0.15 < len(test) / len(pairs) < 0.25
        assert len(train) / len(pairs) > (0.6 if in_one_table else 0.75)
        assert not np.isin(pairs[train], pairs[test, 0]).any()


def test_groups_take_the_place_of_chains():
    users = np.array(list("abcde"))[np.arange(400) % 5]
    for train, test in MatchSplit().split(PAIRS, groups=users):
        assert (len(train), len(test), len(set(users[test]))) == (320, 80, 1)
    with pytest.raises(ValueError, match="groups must hold a label for each of 400 pairs"):
        MatchSplit().split(PAIRS, groups=users[1:])
