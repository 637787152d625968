import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tml
from tml import RDML, RTML, STML, TML, MetricKNN, MultiTaskMetric, OnlineTML
from tml._classify import references

X, y = load_wine(return_X_y=True)
X = StandardScaler().fit_transform(X)
TRAIN, TEST = np.arange(0, len(y), 2), np.arange(1, len(y), 2)
MASKED = np.where(np.arange(len(y)) % 2, -1, y)


@parametrize_with_checks([MetricKNN(), MetricKNN(PCA(), n_neighbors=1, dtype="float32")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_matches_scikit_learn_far_from_the_origin(dtype):
    ours = MetricKNN(n_neighbors=5, dtype=dtype).fit(X[TRAIN] + 1e6, y[TRAIN])
    peer = KNeighborsClassifier(5).fit(X[TRAIN], y[TRAIN])
    distances, indices = ours.kneighbors(X[TEST] + 1e6, 7)
    assert_allclose(distances, peer.kneighbors(X[TEST], 7)[0], rtol=1e-5)
    assert_array_equal(indices, peer.kneighbors(X[TEST], 7)[1])
    assert_allclose(ours.predict_proba(X[TEST] + 1e6), peer.predict_proba(X[TEST]))


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 1, 0], ["b", "c", "a"]])
@pytest.mark.parametrize(("k", "winner"), [(1, 0), (2, 0), (3, 0), (4, 2), (5, 1)])
def test_a_tied_vote_goes_to_the_nearest_of_the_tied_classes(labels, k, winner):
    model = MetricKNN(n_neighbors=k).fit(np.arange(5)[:, None], np.array(labels)[[0, 1, 2, 2, 1]])
    assert model.predict([[-1]])[0] == labels[winner]


def test_unlabelled_rows_never_answer_and_are_not_scored():
    model = MetricKNN(unlabeled=-1).fit(X, MASKED)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.kneighbors(X[TRAIN], return_distance=False)[:, 0], TRAIN)
    assert np.isin(model.kneighbors(X, 5)[1], TRAIN).all()
    assert model.score(X, MASKED) == 1
    with pytest.warns(UserWarning, match="taken as unlabelled"):
        MetricKNN().fit(X, MASKED)


def test_score_keeps_the_meaning_that_fit_gave_to_minus_one():
    assert MetricKNN().fit([[0], [1]], [-1, 1]).score([[0], [1]], [-1, -1]) == 0.5
    assert MetricKNN().fit([[0], [1]], [0, 2]).score([[1], [1]], [-1, 2]) == 1
    assert MetricKNN().fit([[0], [1]], [-2, 1]).score([[1], [1]], [-1, 1]) == 0.5
    masked = MetricKNN().fit([[0], [1], [2]], [0, 1, -1], sample_domain=[0, 0, -1])
    assert masked.score([[1], [1]], [-1, 1]) == 1
    with pytest.raises(ValueError, match="unlabeled=None if -1 is a class"):
        MetricKNN().fit([[0], [1]], [0, 1]).score([[1], [1]], [-1, 1])
    assert MetricKNN().fit([[0], [1]], [0, 1]).score([[0], [0]], [0, 1], sample_weight=[3, 1]) == 0.75


def test_a_plain_transformer_sees_unlabelled_rows_only_if_it_needs_no_labels():
    assert MetricKNN(PCA(2), unlabeled=-1).fit(X, MASKED).learner_.n_samples_ == len(X)
    for learner in (LinearDiscriminantAnalysis(), make_pipeline(PCA(), LinearDiscriminantAnalysis())):
        ours = MetricKNN(learner, unlabeled=-1).fit(X, MASKED)
        peer = make_pipeline(learner, KNeighborsClassifier(1)).fit(X[TRAIN], y[TRAIN])
        assert_allclose(ours.kneighbors(X[TEST])[0], peer[-1].kneighbors(peer[0].transform(X[TEST]))[0])


def test_a_frozen_transformer_is_used_as_it_is_with_its_column_names():
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1] * 3).add_prefix("x")
    fitted = PCA(2).fit(frame.iloc[:20])
    model = MetricKNN(FrozenEstimator(fitted)).fit(frame.iloc[TRAIN], y[TRAIN])
    peer = KNeighborsClassifier(1).fit(fitted.transform(frame.iloc[TRAIN]), y[TRAIN])
    assert_array_equal(model.predict(frame), peer.predict(fitted.transform(frame)))
    assert fitted.n_samples_ == 20


@pytest.mark.parametrize("convert", [np.float32, np.asfortranarray, sp.csr_array, np.ndarray.tolist])
def test_queries_are_read_in_blocks_from_any_table(convert, monkeypatch):
    expected = MetricKNN().fit(X[TRAIN], y[TRAIN]).kneighbors(X, 3)[1]
    monkeypatch.setattr(references, "_QUERY_BLOCK", 50)
    assert_array_equal(MetricKNN().fit(convert(X[TRAIN]), y[TRAIN]).kneighbors(convert(X), 3)[1], expected)


DOMAIN = np.where(np.arange(len(y)) % 3 == 0, 0, -1)
FEW = np.where(DOMAIN == 0, y, MASKED)


@pytest.mark.parametrize(
    ("learner", "use_transduction", "answering"),
    [
        (RDML(), True, FEW >= 0),
        (TML(), True, (FEW >= 0) & (DOMAIN < 0)),
        (STML(), False, (FEW >= 0) & (DOMAIN < 0)),
        (STML(), True, DOMAIN < 0),
        (RTML(), False, DOMAIN == 0),
        (make_pipeline(StandardScaler(), TML()), True, (FEW >= 0) & (DOMAIN < 0)),
    ],
)
def test_the_learner_names_the_rows_that_answer(learner, use_transduction, answering):
    model = MetricKNN(learner, use_transduction=use_transduction).fit(X, FEW, sample_domain=DOMAIN)
    distances, indices = model.kneighbors(X[:1], answering.sum())
    assert_array_equal(np.sort(indices[0]), np.flatnonzero(answering))
    embedded = model.learner_.transform(X)
    assert_allclose(distances[0], np.linalg.norm(embedded[indices[0]] - embedded[0], axis=1), atol=1e-12)
    with pytest.raises(ValueError, match="above the limit"):
        model.kneighbors(X[:1], answering.sum() + 1)


def test_each_row_is_answered_by_its_own_task():
    tasks = np.where(DOMAIN == 0, 7, -3)
    labels = y + 10 * (tasks == 7)
    model = MetricKNN(MultiTaskMetric()).fit(X[TRAIN], labels[TRAIN], sample_domain=tasks[TRAIN])
    assert model.score(X[TEST], labels[TEST], sample_domain=tasks[TEST]) > 0.85
    assert (tasks[TRAIN][model.kneighbors(X, 4, sample_domain=tasks)[1]] == tasks[:, None]).all()
    assert not model.predict_proba(X, np.full(len(X), 7))[:, :3].any()
    with pytest.raises(ValueError, match="Pass sample_domain"):
        model.predict(X)
    with pytest.raises(ValueError, match="names task 0"):
        model.predict(X, DOMAIN.clip(0))


def test_fitted_sources_survive_and_the_marker_reaches_the_learner():
    source = RDML().fit(X, y)
    model = clone(MetricKNN(TML(source_metrics=[source]), unlabeled=9)).fit(X, np.where(MASKED < 0, 9, y))
    assert_array_equal(model.learner_.source_metrics[0].metric_, source.metric_)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert model.learner.unlabeled == "auto"
    with pytest.raises(ValueError, match="disagrees"):
        MetricKNN(RDML(unlabeled=8), unlabeled=9).fit(X, y)


def test_the_model_keeps_its_own_copy_of_the_rows():
    rows = X.copy()
    model = MetricKNN().fit(rows, y)
    rows[:] = 0
    assert model.score(X, y) == 1


def test_the_sample_of_references_keeps_class_shares_and_rare_classes_under_any_coding():
    labels = np.repeat([0, 1, 2], [750, 249, 1])
    rows = np.arange(1000)[:, None]
    kept, recoded = (
        np.sort(MetricKNN(max_references=100).fit(rows, coding).kneighbors([[0]], 100)[1][0])
        for coding in (labels, 5 - labels)
    )
    assert_allclose(np.bincount(labels[kept]), [75, 25, 1], atol=1)
    assert 999 in kept
    assert_array_equal(kept, recoded)


def test_every_row_is_a_reference_however_many_there_are():
    rows = np.random.default_rng(0).normal(size=(130_000, 3))
    model = MetricKNN().fit(rows, np.arange(len(rows)))
    assert_array_equal(model.predict(rows[::100]), np.arange(len(rows))[::100])


@pytest.mark.parametrize("make", [MetricKNN, lambda: tml.MetricClassifier(None)], ids=["knn", "classifier"])
def test_references_that_do_not_fit_in_memory_are_refused_and_not_sampled(make, monkeypatch):
    monkeypatch.setattr("tml._numerics.runtime.memory.memory_limit", lambda: 2 * X.nbytes)
    with pytest.raises(MemoryError, match=f"Keeping {len(X)} reference rows"):
        make().fit(X, y)


@pytest.mark.parametrize("form", [np.asarray, lambda rows: sp.csr_array(np.pad(rows, ((0, 0), (0, 2000))))])
def test_with_no_query_each_reference_finds_the_others(form):
    rows = np.vstack([X[:40], X[:1]])  # A copy is a neighbour, though the row itself is not.
    distances, found = MetricKNN(n_neighbors=3).fit(form(rows)).kneighbors()
    expected = KNeighborsClassifier(3).fit(rows, np.zeros(41)).kneighbors()
    assert_allclose(distances, expected[0], atol=1e-6)
    assert_allclose(rows[found], rows[expected[1]])
    assert found[[0, 40], 0].tolist() == [40, 0]
    with pytest.raises(ValueError, match="only n_samples=40"):
        MetricKNN().fit(form(rows)).kneighbors(n_neighbors=41)


def test_with_no_query_the_references_keep_their_order_and_their_tasks():
    tasks, labels = np.arange(90) % 2, np.where(np.arange(90) % 9 == 0, np.nan, y[:: len(y) // 90][:90])
    rows, kept = X[:: len(y) // 90][:90], ~np.isnan(labels)
    model = MetricKNN(tml.MultiTaskMetric()).fit(rows, labels, tasks)
    assert_array_equal(
        model.kneighbors()[1], model.kneighbors(rows[kept], 2, sample_domain=tasks[kept])[1][:, 1:]
    )


def test_routing_delivers_skada_arguments_without_a_request():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), MetricKNN())
        pipeline.fit(X, MASKED, sample_domain=np.where(MASKED < 0, -1, 0))
        arguments = {"sample_domain": np.full(len(X), -1), "allow_source": True}
        assert_array_equal(pipeline.predict(X, **arguments), pipeline.predict_proba(X, **arguments).argmax(1))
        assert pipeline.score(X, y, **arguments) > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MetricKNN(PCA).fit(X, y), "fit and transform"),
        (lambda: MetricKNN(n_neighbors=0).fit(X, y), "n_neighbors"),
        (lambda: MetricKNN(n_neighbors=200).fit(X, y), "only n_samples=178"),
        (lambda: MetricKNN().fit(X, y).kneighbors(X, 179), "only n_samples=178"),
        (lambda: MetricKNN().fit(X, y).kneighbors(X, 1.5), "n_neighbors must be an integer"),
        (lambda: MetricKNN(PCA()).fit(X, y * np.nan), "no labelled row"),
        (lambda: MetricKNN().fit(X, y).score(X, y * np.nan), "no labelled row"),
        (lambda: MetricKNN().fit(X, y).score(X, y.astype(str)), "strings"),
        (lambda: MetricKNN().fit(X, y).score(X, y, [1]), "sample_weight"),
        (lambda: MetricKNN().fit(X, y).score(X, y, DOMAIN), "by name"),
        (lambda: MetricKNN().fit(X, y).score(X, y, y * np.nan), "finite"),
        (lambda: MetricKNN().fit(X, y).score(X, y, y * 0), "all zero"),
        (lambda: MetricKNN(OnlineTML()).fit(X, y), "FrozenEstimator"),
        (lambda: MetricKNN().fit(X, y).predict(X, [1]), "sample_domain"),
        (lambda: MetricKNN(dtype="float32").fit(X * 1e50, y), "range of float32"),
        (lambda: MetricKNN(FunctionTransformer(lambda X: X * np.nan)).fit(X, y), "finite"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("n_classes", [3, 200])
def test_distance_weights_are_those_of_scikit_learn(n_classes):
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(600, 3)), np.arange(600) % n_classes
    queries = np.vstack([rows[:5], random.normal(size=(100, 3))])
    ours, peer = (
        cls(n_neighbors=7, weights="distance").fit(rows, labels) for cls in (MetricKNN, KNeighborsClassifier)
    )
    np.testing.assert_allclose(ours.predict_proba(queries), peer.predict_proba(queries), atol=1e-12)
    np.testing.assert_array_equal(ours.predict(queries), peer.predict(queries))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_sparse_rows_stay_sparse_and_answer_like_dense_ones(dtype, tmp_path):
    da = pytest.importorskip("dask.array")
    X, y = sp.random(90, 2000, 0.01, "csr", random_state=0), np.arange(90) % 3
    model = MetricKNN(n_neighbors=3, dtype=dtype).fit(X[:60], y[:60])
    expected = MetricKNN(n_neighbors=3, dtype=dtype).fit(X[:60].toarray(), y[:60]).kneighbors(X[60:])
    assert len(pickle.dumps(model)) < 60 * 2000
    tml.save(model, tmp_path / "model")
    for each in (model, pickle.loads(pickle.dumps(model)), tml.load(tmp_path / "model")):
        for queries in (X[60:], X[60:].toarray(), X[60:].tocoo(), da.from_array(X[60:].toarray(), (9, -1))):
            np.testing.assert_allclose(np.array(each.kneighbors(queries)), expected, rtol=1e-6)
