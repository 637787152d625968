"""The contract at the width of embeddings, where the defaults take another path, and on hashed text."""

import pickle
import tracemalloc
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import tml
from tests.contract import problems
from tests.contract.subjects import (
    ALL,
    CLASSIFIERS,
    FIT_ON_ROWS,
    METRICS,
    WITH_SOURCES,
    Subject,
    assert_close,
    assert_mostly_equal,
    assert_sound,
    each,
    fitted,
    group,
    learner_of,
    nearest_rows,
    output,
)
from tml import RDML, RTML, STML, TML, MetricClassifier, MultiTaskMetric, OnlineTML, RankingTML

WIDE = problems.wide()
IN_A_SUBSPACE = group(RDML, TML, STML, MultiTaskMetric, *CLASSIFIERS)
# The baselines and OnlineTML have one path for all widths.
WITH_A_WIDE_PATH = [*IN_A_SUBSPACE, *group(RTML, RankingTML)]


@each(WITH_A_WIDE_PATH)
def test_a_wide_fit_is_sound_and_no_worse_than_plain_distance(subject):
    model = fitted(subject, WIDE)
    assert_sound(model, WIDE.X)
    if subject in IN_A_SUBSPACE and subject.cls is not MetricClassifier:  # That one may choose RTML.
        assert "_wide_map" in vars(learner_of(model))
    if (
        subject.cls is not RankingTML
    ):  # It takes rows that no match joins for non-matches, whatever their class.
        plain = tml.MetricKNN().fit(WIDE.X, WIDE.truth).score(WIDE.X_new, WIDE.y_new)
        assert np.mean(WIDE.truth[nearest_rows(model, WIDE)] == WIDE.y_new) >= plain - 0.01


@each(WITH_A_WIDE_PATH)
def test_a_wide_model_answers_alike_alone_in_float32_pickled_and_saved(subject, tmp_path):
    model = fitted(subject, WIDE)
    expected = output(model, WIDE.X_new)
    assert_close(output(model, WIDE.X_new[[17]]), expected[[17]], 1e-10)
    assert_close(output(model, np.float32(WIDE.X_new)), expected, 1e-5)
    tml.save(model, tmp_path / "model.tml")
    for copy in (pickle.loads(pickle.dumps(model)), tml.load(tmp_path / "model.tml")):
        assert np.array_equal(output(copy, WIDE.X_new), expected)


@each(WITH_A_WIDE_PATH)
def test_a_wide_fit_ignores_order_coding_units_container_and_threads(subject):
    """All at once, since each fit is costly. The narrow tests tell them apart."""
    changed = WIDE
    if subject in FIT_ON_ROWS:
        order = np.random.default_rng(0).permutation(len(WIDE.y))
        changed = WIDE.but(y=np.array(["d", "b", "c", "a", None])[WIDE.y]).rows(order)
    changed = changed.but(X=sp.csr_array(2.0**20 * changed.X))
    model = subject.fit(changed, n_threads=3)
    found = nearest_rows(model, WIDE.mapped(lambda X: 2.0**20 * X))
    assert_mostly_equal(found, nearest_rows(fitted(subject, WIDE), WIDE))
    if subject.cls is MetricClassifier:
        expected = np.array(["d", "b", "c", "a"])[fitted(subject, WIDE).predict(WIDE.X_new)]
        assert_mostly_equal(model.predict(2.0**20 * WIDE.X_new), expected)


N_HASHED = 2**20
NARROW = problems.blobs(width=12)
COLUMNS = np.sort(np.random.default_rng(0).choice(N_HASHED, NARROW.width, replace=False))
WITH_BUCKETS = [subject for subject in ALL if subject.cls._n_buckets and subject.cls is not tml.MetricKNN]


def spread(X, columns=COLUMNS, width=N_HASHED):
    rows = sp.csr_array(X)
    return sp.csr_array((rows.data, columns[rows.indices], rows.indptr), (len(X), width))


HASHED = NARROW.mapped(spread)


@pytest.fixture(autouse=True)
def _few_buckets(monkeypatch):
    """Some baselines take seconds on the usual thousand."""
    monkeypatch.setattr("tml._base.model.Model._n_buckets", 16)


@cache
def hashed_fit(subject):
    tracemalloc.start()
    try:
        return subject.fit(HASHED), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@each(ALL)
def test_the_cost_of_hashed_rows_follows_the_columns_in_use(subject, tmp_path):
    model, peak = hashed_fit(subject)
    assert peak < 8 * N_HASHED  # One dense row.
    found = output(model, HASHED.X_new)
    if subject not in WITH_BUCKETS or subject.cls is MetricClassifier:
        assert_close(found, output(fitted(subject, NARROW), NARROW.X_new), 1e-3)
    tml.save(model, tmp_path / "model.tml")
    assert (tmp_path / "model.tml").stat().st_size < 100_000
    assert np.array_equal(output(tml.load(tmp_path / "model.tml"), HASHED.X_new), found)


@each(METRICS)
def test_the_public_arrays_of_a_hashed_fit_have_every_column(subject):
    width, random = 5000, np.random.default_rng(0)
    learner = learner_of(
        subject.fit(NARROW.mapped(lambda X: spread(X, COLUMNS % width, width)), n_components=14)
    )
    rows = random.normal(size=(4, width))
    expected = (rows - getattr(learner, "mean_", 0)) @ learner.components_.T
    if getattr(learner, "normalize", subject.cls is RankingTML):
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert expected.shape == (4, 14)
    assert_close(learner.transform(rows), expected, 1e-10)
    distance = np.linalg.norm(expected[0] - expected[1])
    assert [learner.get_metric()(*rows[:2]), *learner.pair_distance(rows[None, :2])] == pytest.approx(
        [distance] * 2
    )


@each(group(RDML, RTML))
def test_dense_rows_with_empty_columns_give_the_result_of_sparse_ones(subject):
    sparse = NARROW.mapped(lambda X: spread(X, COLUMNS % 5000, 5000))
    dense = sparse.mapped(lambda X: X.toarray())
    assert_close(output(subject.fit(dense), dense.X_new), output(subject.fit(sparse), sparse.X_new))


@each(WITH_SOURCES)
def test_a_hashed_source_keeps_the_columns_that_only_it_has_seen(subject):
    source = hashed_fit(Subject(RDML))[0]
    model = subject.fit(NARROW.mapped(lambda X: spread(X[:, :6], COLUMNS[:6])), source_metrics=source)
    assert model._compaction["columns"].tolist() == COLUMNS.tolist()
    assert np.ptp(model.transform(spread(NARROW.X[:, 6:], COLUMNS[6:])), axis=0).any()


def test_words_that_a_fit_never_saw_still_count_in_plain_distance():
    unseen = spread(np.eye(3), np.array([5, 6, 7]))
    ranking = hashed_fit(Subject(RankingTML))[0].transform(unseen)
    assert np.allclose(ranking @ ranking.T, np.eye(3), atol=0.1)
    assert hashed_fit(Subject(OnlineTML))[0].transform(unseen).any(axis=1).all()
    model = MetricClassifier().fit(HASHED.X[:3], [0, 1, 2]).partial_fit(10 * unseen, [7, 8, 9])
    assert model.predict(10 * unseen).tolist() == [7, 8, 9]


def test_a_pipeline_that_takes_sparse_rows_is_not_given_dense_ones(monkeypatch):
    transform, given = Normalizer.transform, []
    monkeypatch.setattr(
        Normalizer, "transform", lambda self, X: given.append(sp.issparse(X)) or transform(self, X)
    )
    found, expected = (
        tml.MetricKNN(make_pipeline(Normalizer(), RDML())).fit(rows.X, rows.truth).kneighbors(rows.X_new)[0]
        for rows in (NARROW.mapped(sp.csr_array), HASHED)
    )
    assert all(given)
    assert_close(found, expected)


def test_the_measures_take_hashed_rows():
    matches = np.arange(20).reshape(10, 2)
    for measure, arguments in {
        tml.evaluation.retrieval_scores: (NARROW.truth,),
        tml.evaluation.ranking_scores: (matches,),
    }.items():
        assert measure(HASHED.X, *arguments) == pytest.approx(measure(NARROW.X, *arguments))


@each(group(RDML, MultiTaskMetric, MetricClassifier))
@pytest.mark.slow
def test_a_fit_that_would_run_out_of_memory_is_refused(subject, monkeypatch):
    problem = problems.blobs(n_rows=48, width=4200)
    tracemalloc.start()
    subject.fit(problem, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr("tml._numerics.runtime.memory.memory_limit", lambda: 0.75 * peak)
    with pytest.raises(MemoryError):
        subject.fit(problem)
