"""A file holds what answering needs, and a loaded stream goes on from its map."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.random_projection import GaussianRandomProjection

import tml
from tml._persistence.container import read_file
from tml.baselines import ITML, LDML

WIDTH = 11
RANDOM = np.random.default_rng(0)
Y = np.arange(400) % 40
X = RANDOM.normal(size=(40, WIDTH))[Y] + RANDOM.normal(size=(400, WIDTH)) * np.repeat(
    [3, 0.3], [3, WIDTH - 3]
)
PAIRS, SIGNS = next(tml.draw_pairs(Y, 6000, pairs="balanced"))
STREAMS = {
    "RankingTML": tml.RankingTML(preprocessor=X),
    "RankingTML, shortened": tml.RankingTML(preprocessor=X, n_components=6),
    "OnlineTML": tml.OnlineTML(preprocessor=X),
    "OnlineTML, shortened": tml.OnlineTML(preprocessor=X, n_components=6),
    "OnlineTML, exact": tml.OnlineTML(preprocessor=X, batch_size=1),
}


@cache
def stream(name):
    """With pairs waiting for their chunk, and others held out."""
    return clone(STREAMS[name]).fit(PAIRS[:300], SIGNS[:300]).partial_fit(PAIRS[300:3001], SIGNS[300:3001])


def n_rows_in(path):
    """How many rows of X, or differences within pairs, the file's arrays hold, at any length."""
    secrets = normalize(np.vstack([X, X[PAIRS[:3001, 0]] - X[PAIRS[:3001, 1]]]))
    arrays = [array for array in read_file(path)[1] if array.dtype.kind == "f" and array.size]
    rows = [
        own.reshape(-1, WIDTH) for array in arrays for own in (array, array.T) if own.shape[-1:] == (WIDTH,)
    ]
    cosines = normalize(np.float64(np.vstack(rows))) @ secrets.T
    return np.count_nonzero(np.abs(cosines).max(axis=1) > 1 - 1e-6)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tml"


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_is_saved_with_rows_only_on_request(name, path):
    model = stream(name)
    tml.save(model, path, resumable=True)
    assert n_rows_in(path) > len(X)
    tml.save(model, path)
    assert n_rows_in(path) == 0
    assert model.preprocessor is X
    loaded = tml.load(path)
    assert loaded.preprocessor is None
    assert_array_equal(loaded.decision_function(X[PAIRS]), model.decision_function(PAIRS))
    for attribute in ("components_", "n_pairs_seen_", "source_weights_", "classes_"):
        assert_array_equal(getattr(loaded, attribute), getattr(model, attribute))


@pytest.mark.parametrize("name", STREAMS)
def test_a_loaded_stream_goes_on_from_its_map(name, path):
    model = stream(name)
    tml.save(model, path)
    loaded = tml.load(path).partial_fit(X[PAIRS[3001:3003]], SIGNS[3001:3003])
    assert loaded.n_pairs_seen_ == 3003
    assert np.mean(loaded.predict(X[PAIRS]) == model.predict(PAIRS)) > 0.9
    assert loaded.score(X[PAIRS], SIGNS) > model.score(PAIRS, SIGNS) - 0.005
    for resumable in (True, False):
        tml.save(loaded, path, resumable=resumable)
        assert_array_equal(tml.load(path).components_, loaded.components_)


@pytest.mark.parametrize("name", STREAMS)
def test_a_loaded_stream_still_learns(name, path):
    tml.save(early := clone(STREAMS[name]).partial_fit(PAIRS[:20], SIGNS[:20]), path)
    loaded = tml.load(path).set_params(preprocessor=X).partial_fit(PAIRS[20:3001], SIGNS[20:3001])
    assert 1 - loaded.score(PAIRS, SIGNS) < 0.6 * (1 - early.score(PAIRS, SIGNS))


SOURCES = {
    "ranking": lambda: stream("RankingTML"),
    "frozen stream": lambda: FrozenEstimator(stream("OnlineTML")),
    "pairs": lambda: ITML(preprocessor=X).fit(PAIRS[:200], SIGNS[:200]),
    "search": lambda: tml.MetricKNN(FrozenEstimator(stream("RankingTML"))).fit(X, Y),
    "plain search": lambda: tml.MetricKNN().fit(X, Y),
    "classifier": lambda: tml.MetricClassifier(PCA(8)).fit(X, Y),
    "pipeline": lambda: make_pipeline(PCA(8), tml.MetricKNN()).fit(X, Y),
    "foreign": lambda: GaussianRandomProjection(8, random_state=0).fit(X),
    "a source's source": lambda: tml.OnlineTML(source_metrics=stream("RankingTML")).fit(X[PAIRS], SIGNS),
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_a_source_is_saved_as_its_map(make, path):
    source, few = make(), Y < 3
    tml.save(model := LDML(source_metrics=[source]).fit(X[few], Y[few]), path, resumable=True)
    assert n_rows_in(path) == 0
    assert path.stat().st_size < X.nbytes / 2
    assert_allclose(clone(tml.load(path)).fit(X[few], Y[few]).metric_, model.metric_)
    assert model.source_metrics[0] is source


def test_a_stream_is_saved_without_rows_wherever_it_sits(path):
    frozen, others = FrozenEstimator(stream("RankingTML")), RANDOM.normal(size=(12, WIDTH))
    for model in (
        tml.MetricKNN(frozen),
        tml.MetricKNN(tml.TML(source_metrics=frozen)),
        make_pipeline(frozen, tml.MetricKNN()),
        ITML(prior=frozen),
    ):
        tml.save(model.fit(others, np.arange(12) % 2), path)
        assert n_rows_in(path) == 0


def test_a_source_keeps_no_labels_of_its_own_rows(path):
    source = tml.STML().fit(X[Y < 3], ["secret", "b", "c"] * 5 + [None] * 15)
    tml.save(tml.TML(source_metrics=source).fit(X[Y < 3], Y[Y < 3]), path)
    assert b"secret" not in path.read_bytes()


@pytest.mark.parametrize("name", ["RankingTML", "OnlineTML"])
def test_a_pickle_is_a_whole_copy(name):
    copied, model = pickle.loads(pickle.dumps(stream(name))), pickle.loads(pickle.dumps(stream(name)))
    assert_array_equal(copied.preprocessor, X)
    whole = clone(model).fit(PAIRS[:300], SIGNS[:300]).partial_fit(PAIRS[300:], SIGNS[300:])
    assert_array_equal(copied.partial_fit(PAIRS[3001:], SIGNS[3001:]).components_, whole.components_)


def test_files_and_pickles_hold_the_constants_that_their_answers_depend_on(path, request):
    def answers(classifier, ranking):
        grown = pickle.loads(pickle.dumps(classifier)).partial_fit(X[-3:], [99] * 3)
        return (
            classifier.predict_proba(X),
            classifier.score_samples(X),
            grown.predict_proba(X),
            ranking.transform(X),
        )

    models = (
        tml.MetricClassifier().fit(X[Y < 5], Y[Y < 5]),
        clone(STREAMS["RankingTML"]).partial_fit(PAIRS, SIGNS),
    )
    pickled = pickle.dumps(models)
    tml.save(models[0], path)
    expected = answers(*models)
    request.getfixturevalue("other_constants")
    np.testing.assert_equal(answers(*pickle.loads(pickled)), expected)
    np.testing.assert_equal(answers(tml.load(path), models[1]), expected)
