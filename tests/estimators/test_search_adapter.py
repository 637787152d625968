"""SearchAdapter on queries that see their documents through a few loud directions of noise."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ortho_group
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import ndcg_score
from sklearn.preprocessing import normalize

from tml import SearchAdapter


def task(n=900, d=24, seed=0):
    rng = np.random.default_rng(seed)
    documents, styles = rng.normal(size=(n, d)), np.linalg.qr(rng.normal(size=(d, 4)))[0].T
    noise = 0.5 * rng.normal(size=(n, d)) + 0.8 * d**0.5 * rng.normal(size=(n, 4)) @ styles
    return documents + noise, documents


QUERIES, DOCUMENTS = task()
NEW, MATCHES = np.split(np.c_[:900, :900], [500])
USELESS = np.column_stack([MATCHES[:, 0], np.roll(MATCHES[:, 1], 1)])
ROTATION = ortho_group.rvs(40, random_state=0)[:24]


def cosine_score(queries=QUERIES, documents=DOCUMENTS):
    return ndcg_score(np.eye(500, 900), normalize(queries[:500]) @ normalize(documents).T, k=10)


@cache
def fitted(reindex=False):
    return SearchAdapter(reindex=reindex).fit(QUERIES, DOCUMENTS, MATCHES)


@pytest.mark.parametrize("reindex", [False, True])
def test_matches_improve_the_search_as_the_report_says(reindex):
    adapter, before = fitted(reindex), cosine_score()
    after = cosine_score(adapter.transform(QUERIES), adapter.transform_documents(DOCUMENTS))
    assert adapter.score(QUERIES, DOCUMENTS, NEW) == pytest.approx(after)
    assert after > before + 0.3
    report = adapter.report_
    assert report["left_start"]
    assert report["gain"] == pytest.approx(report["after"] - report["before"])
    assert abs(report["gain"] - (after - before)) < 3 * report["standard_error"] < 0.1


def test_by_default_the_documents_stay_where_they_are():
    assert_array_equal(fitted().transform_documents(DOCUMENTS).round(12), normalize(DOCUMENTS).round(12))
    assert_array_equal(fitted().document_components_, np.eye(24))


@pytest.mark.parametrize("reindex", [False, True])
@pytest.mark.parametrize("matches", [MATCHES[:1], MATCHES[:8], USELESS], ids=["one", "few", "useless"])
def test_without_evidence_it_stays_cosine(reindex, matches):
    adapter = SearchAdapter(reindex=reindex).fit(QUERIES, DOCUMENTS, matches)
    assert_allclose(adapter.transform(QUERIES), normalize(QUERIES), atol=1e-12)
    assert not adapter.report_["left_start"]


def test_both_transforms_are_a_line_of_numpy():
    bridge = SearchAdapter().fit(DOCUMENTS @ ROTATION + 1, DOCUMENTS)
    adapter = SearchAdapter(reindex=True, start=bridge, n_components=10)
    adapter.fit(queries := QUERIES @ ROTATION + 1, DOCUMENTS, MATCHES)
    assert adapter.components_.shape == (10, 40)
    assert_allclose(
        adapter.transform(queries), normalize(normalize(queries) @ adapter.components_.T + adapter.intercept_)
    )
    assert_allclose(
        adapter.transform_documents(DOCUMENTS), normalize(DOCUMENTS @ adapter.document_components_.T)
    )
    assert not adapter.transform(np.zeros((1, 40))).any()


def test_the_report_counts_the_cost_of_short_vectors():
    short = SearchAdapter(reindex=True, n_components=4).fit(QUERIES, DOCUMENTS, MATCHES)
    assert short.report_["gain"] < 0
    assert short.report_["after"] == pytest.approx(short.score(QUERIES, DOCUMENTS, NEW), abs=0.06)


@pytest.mark.parametrize("turn", [ROTATION, ortho_group.rvs(24, random_state=1)], ids=["wider", "same width"])
def test_a_bridge_undoes_a_rotation(turn):
    documents = DOCUMENTS * np.linspace(0.2, 2, 24) + 0.5
    bridge = SearchAdapter().fit(documents @ turn, documents)
    assert_allclose(bridge.transform(QUERIES @ turn), normalize(QUERIES), atol=1e-3)
    assert bridge.report_["gain"] > 0.9


def test_a_bridge_mends_a_drift_too_small_to_change_any_first_hit():
    drift = np.linalg.qr(np.eye(24) + 0.03 * np.random.default_rng(0).normal(size=(24, 24)))[0]
    drift *= np.sign(drift.diagonal())
    bridge = SearchAdapter().fit(DOCUMENTS @ drift, DOCUMENTS)
    assert_allclose(bridge.transform(QUERIES @ drift), normalize(QUERIES), atol=1e-3)


def test_aligned_questions_and_answers_of_one_model_are_not_bridged_away():
    adapter = SearchAdapter().fit(QUERIES[500:530], DOCUMENTS[500:530])
    assert adapter.score(QUERIES, DOCUMENTS, NEW) >= cosine_score()


@pytest.mark.parametrize("wrap", [lambda start: start, FrozenEstimator])
def test_matches_go_on_from_a_bridge(wrap):
    bridge, queries = SearchAdapter().fit(DOCUMENTS @ ROTATION, DOCUMENTS), QUERIES @ ROTATION
    adapter = SearchAdapter(start=wrap(bridge)).fit(queries, DOCUMENTS, MATCHES)
    assert adapter.score(queries, DOCUMENTS, NEW) > bridge.score(queries, DOCUMENTS, NEW) + 0.3
    idle = SearchAdapter(start=wrap(bridge)).fit(queries, DOCUMENTS, USELESS)
    assert_array_equal(idle.transform(queries), bridge.transform(queries))


@pytest.mark.parametrize("reindex", [False, True])
def test_matches_alone_join_tables_of_different_widths(reindex):
    adapter = SearchAdapter(reindex=reindex).fit(QUERIES @ ROTATION, DOCUMENTS, MATCHES)
    assert adapter.score(QUERIES @ ROTATION, DOCUMENTS, NEW) > cosine_score() + 0.2


def test_weights_say_which_of_two_matches_to_prefer():
    """Each query is the sum of one document from either half of the columns."""
    rng = np.random.default_rng(0)
    halves = rng.normal(size=(2, 400, 16)) * np.repeat(np.eye(2), 8, axis=1)[:, None]
    queries, documents = halves.sum(axis=0), np.vstack(halves)
    matches = np.column_stack([np.tile(np.arange(400), 2), np.arange(800)])
    for weights, share in (([9, 1], 1), ([1, 9], 0)):
        adapter = SearchAdapter().fit(queries, documents, matches, sample_weight=np.repeat(weights, 400))
        first, second = (np.sum(adapter.transform(queries) * normalize(own), axis=1) for own in halves)
        assert np.mean(first > second) == pytest.approx(share, abs=0.3)


def test_clicks_count_the_same_as_repeats_or_as_weights():
    matches, counts = np.vstack([MATCHES, USELESS]), np.repeat([4, 1], 400)
    counted = SearchAdapter().fit(QUERIES, DOCUMENTS, matches, sample_weight=counts)
    repeated = SearchAdapter().fit(
        QUERIES, DOCUMENTS, matches.repeat(counts, axis=0), sample_weight=np.ones(2000)
    )
    assert_allclose(repeated.components_, counted.components_, atol=1e-6)


def test_a_group_is_held_out_whole():
    """Near copies of a query all lead to one random document, which only memorising them can find."""
    rng, group = np.random.default_rng(0), np.arange(600) // 40
    queries = rng.normal(size=(15, 64))[group] + 0.1 * rng.normal(size=(600, 64))
    data = queries, rng.normal(size=(300, 64)), np.c_[:600, group]
    apart, together = (SearchAdapter().fit(*data, groups=own).report_ for own in (np.arange(600), group))
    assert apart["gain"] > 0.8
    assert together["gain"] < 0.2


def test_a_column_in_other_units_does_no_harm_when_both_sides_move():
    queries, documents = (rows * np.where(np.arange(24) == 5, 1e4, 1) for rows in (QUERIES, DOCUMENTS))
    adapter = SearchAdapter(reindex=True).fit(queries, documents, MATCHES)
    assert adapter.score(queries, documents, NEW) > fitted(True).score(QUERIES, DOCUMENTS, NEW) - 0.03


def test_progress(capsys):
    SearchAdapter(verbose=True).fit(QUERIES, DOCUMENTS, MATCHES[:30])
    assert "loss" in capsys.readouterr().err
