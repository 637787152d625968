"""Maps against their dense forms, and who competes with whom."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tml._core.maps import LinearMap
from tml._ranking import fit, maps
from tml._ranking.matches import credible_groups

ranks = st.sampled_from([None, 0, 1, 3])


def random_map(rng, rank, d=14):
    if rank is None:
        return LinearMap(rng.normal(size=(d, d)))
    return LinearMap(rng.normal(size=(d, rank)), rng.normal(size=(rank, d)), rng.uniform(0.5, 2))


@given(st.integers(0, 99), ranks, ranks)
def test_maps_shrink_and_mix_as_their_matrices_do(seed, first_rank, second_rank):
    rng, eye = np.random.default_rng(seed), np.eye(14)
    first, second = random_map(rng, first_rank), random_map(rng, second_rank)
    a, b = first.matrix(), second.matrix()
    assert_allclose(maps.part_of(first, 0.3).matrix(), 0.3 * a + 0.7 * eye, atol=1e-10)
    root = maps.root_of_mixture([first, second], np.array([0.2, 0.5])).matrix()
    assert_allclose(root @ root, 0.2 * a @ a.T + 0.5 * b @ b.T, atol=1e-9)


def test_chains_join_rows_until_wrong_matches_join_nearly_all():
    rng = np.random.default_rng(0)
    chains = np.column_stack([np.arange(295), np.arange(5, 300)])
    assert np.array_equal(credible_groups(chains, 300), np.arange(300) % 5)
    first = rng.integers(300, size=3000)
    clicks = np.column_stack(
        [first, (first + 5 * rng.integers(1, 60, 3000) + (rng.random(3000) < 0.2)) % 300]
    )
    groups = credible_groups(clicks, 300)
    assert np.mean((groups[:, None] == groups) == (np.arange(300)[:, None] % 5 == np.arange(300) % 5)) > 0.98


@pytest.mark.parametrize("limit", [100, 60])
def test_every_row_is_a_candidate_up_to_the_limit_and_listed_rows_come_first(monkeypatch, limit):
    monkeypatch.setattr(fit, "MOST_CANDIDATES", limit)
    monkeypatch.setattr(fit, "_QUERIES", 16)
    matches = np.arange(80).reshape(40, 2)
    non_matches = np.column_stack([np.arange(80), 80 + np.arange(80) // 4])
    rows, batch = next(fit._batches(np.arange(100) // 2, np.arange(100), matches, non_matches))
    queries = rows[batch.queries]
    assert batch.n_candidates == len(set(rows)) == limit
    assert np.array_equal(rows[batch.matches[1]], queries ^ 1)
    assert np.array_equal(rows[batch.non_matches[1]], 80 + queries // 4)


def test_a_held_out_row_is_in_no_match_that_is_learned():
    matches = np.random.default_rng(0).integers(200, size=(600, 2))
    folds = fit._folds(matches, 200)
    assert len(folds) == 5
    for held_out, kept in folds:
        assert not np.isin(held_out, kept).all(axis=1).any()
