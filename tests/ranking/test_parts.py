"""Maps against their dense forms, who competes with whom, and who is held out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from tests.reference import ranking as twin
from tml._core.maps import LinearMap
from tml._ranking import maps, sample, tuning
from tml._ranking.batches import draw_documents
from tml._ranking.folds import find_topics, make_folds
from tml._ranking.holdout import Scores, choose, standard_error, validation_set
from tml._ranking.maps import SearchMap
from tml._ranking.matches import ABSENT, Records, between_tables, within_table
from tml._ranking.whitening import main_directions, whitening

ranks = st.sampled_from([None, 0, 1, 3])


def random_map(rng, rank, d=14):
    if rank is None:
        return LinearMap(rng.normal(size=(d, d)))
    return LinearMap(rng.normal(size=(d, rank)), rng.normal(size=(rank, d)), rng.uniform(0.5, 2))


@given(st.integers(0, 99), ranks, ranks)
def test_maps_mix_as_their_matrices_do(seed, first_rank, second_rank):
    rng = np.random.default_rng(seed)
    first, second = random_map(rng, first_rank), random_map(rng, second_rank)
    a, b = first.matrix(), second.matrix()
    root = maps.root_of_mixture([first, second], np.array([0.2, 0.5])).matrix()
    assert_allclose(root @ root, 0.2 * a @ a.T + 0.5 * b @ b.T, atol=1e-9)


def records(X, pairs):
    return Records(X, np.column_stack([pairs, np.full(len(pairs), ABSENT)]))


@given(st.integers(0, 99), st.integers(3, 60), st.integers(2, 30))
def test_whitening_is_its_formula(seed, n, d):
    rng = np.random.default_rng(seed)
    queries, documents = (normalize(rng.normal(size=(n, d)) + rng.normal(size=d)) for _ in range(2))
    known = between_tables(queries, documents, np.c_[:n, :n], None)
    assert_allclose(whitening(known, d).matrix(), twin.whitening(queries, documents, tuning.RIDGE), atol=1e-4)


@given(st.integers(0, 99), st.integers(1, 50))
def test_each_query_gets_a_match_and_a_non_match_before_any_gets_more(seed, n_documents):
    rng = np.random.default_rng(seed)
    pairs = np.column_stack([np.arange(200) % 10, rng.integers(80, size=200)])
    known = between_tables(*rng.normal(size=(2, 80, 3)), pairs, 1.0 * rng.integers(3, size=200))
    queries = rng.permutation(known.asked)[:6]
    documents, drawn, grades = draw_documents(known, queries, n_documents, rng)
    whole = np.full((10, len(known.documents)), -1.0)
    whole[tuple(known.pairs.T)] = known.grades
    found = np.full((6, len(documents)), -1.0)
    found[tuple(drawn.T)] = grades
    assert n_documents <= len(set(documents)) == len(documents) <= max(n_documents, 12)
    assert np.array_equal(found, whole[queries][:, documents])
    assert (found > 0).any(axis=1).all()
    assert np.array_equal((found == 0).any(axis=1), (whole[queries] == 0).any(axis=1))


@given(st.integers(0, 99))
def test_the_held_out_top_ten_is_the_twins_ndcg(seed):
    rng = np.random.default_rng(seed)
    X, pairs = normalize(rng.normal(size=(40, 5))), rng.integers(40, size=(400, 2))
    pairs = np.vstack([pairs[pairs[:, 0] != pairs[:, 1]], np.c_[:40, np.roll(np.arange(40), 1)]])
    grades = 1.0 + rng.integers(3, size=len(pairs))
    known = between_tables(X, X, pairs, grades)
    found = validation_set(known, known.asked).scores(SearchMap.shared(LinearMap.identity(5))).top
    assert_allclose(found, twin.ranking_scores(X, pairs, None, 10, grades)[known.queries.places, 2])


def test_queries_that_are_alike_are_held_out_together_and_are_in_no_training_pair():
    rng, topic = np.random.default_rng(0), np.arange(400) // 80
    X = 3 * np.eye(16)[topic] + rng.normal(size=(400, 16)) / 4
    first = rng.integers(400, size=1500)
    known = within_table(records(X, np.c_[first, first // 80 * 80 + rng.integers(80, size=1500)]))
    found = find_topics(known)
    assert all(np.ptp(topic[known.queries.places[found == own]]) == 0 for own in set(found))
    folds = make_folds(known, found)
    assert sum(len(fold.topics) for fold in folds) == len(known.asked)
    assert sum(len(set(fold.topics)) for fold in folds) == len(set(found))
    for fold in folds:
        trained = np.vstack([fold.training.queries.read(), fold.training.documents.read()])
        assert (fold.validation.queries @ trained.T).max() < 0.9999


def test_only_a_clear_gain_above_chance_that_spares_the_top_ten_is_chosen():
    noise = np.resize([0.1, -0.1], 100)

    def scores(top, merit, lead=1.0):
        return Scores(np.full(100, top), merit + noise * (merit > 0), lead + noise)

    start = scores(0.5, 0)
    assert choose([start, scores(0.6, 0.05), scores(0.6, 0.1)]) == 2
    assert choose([start, scores(0.6, 0.05), scores(0.4, 0.1)]) == 1
    # A top ten that is a little worse cannot undo a gain thirty times as large.
    assert choose([start, scores(0.495, 0.15)]) == 1
    assert choose([start, scores(0.495, 0.04)]) == 0
    assert choose([start, scores(0.6, 0.005)]) == 0
    assert choose([start, scores(0.6, 0.005)], default=1) == 1
    assert choose([start, scores(0.6, 0.1, lead=0.0)], default=1) == 0


def test_queries_of_one_topic_count_as_one():
    gains = np.random.default_rng(0).normal(size=10)
    expected = gains.std(ddof=1) / 10**0.5
    assert standard_error(gains) == pytest.approx(expected)
    assert standard_error(gains.repeat(7), np.arange(70) // 7) == pytest.approx(expected)


def test_a_streams_sample_ignores_order_and_repeats():
    rng = np.random.default_rng(0)
    X, pairs = rng.normal(size=(900, 4)), rng.integers(900, size=(2000, 2))
    first, second = (
        sample.thinned(within_table(records(X, own)), 0.1, 300)
        for own in (pairs, np.tile(pairs[::-1], (3, 1)))
    )
    np.testing.assert_equal(first, second)
    assert len(sample.matches_of(first)) == 300


def test_the_directions_of_few_rows_span_them_but_are_none_of_them():
    """They begin a map of low rank, which a file holds."""
    rows = normalize(np.random.default_rng(0).normal(size=(30, 200)))
    cosines = rows @ main_directions(rows, 128)
    assert_allclose(np.linalg.norm(cosines, axis=1), 1)
    assert np.abs(cosines).max() < 0.8
