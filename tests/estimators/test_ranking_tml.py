"""RankingTML on products whose two records differ mostly in a few directions."""

import pickle
import tracemalloc
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

import tml
from tml import TML, MetricKNN, OnlineTML, RankingTML
from tml._ranking import descent, stream
from tml.evaluation import MatchSplit, ranking_scores, retrieval_scores


def records(n_products, d):
    rng = np.random.default_rng(0)
    styles = np.linalg.qr(rng.normal(size=(d, 4)))[0].T
    products = rng.normal(size=(n_products, d)).repeat(2, axis=0)
    return (
        products
        + 0.4 * rng.normal(size=products.shape)
        + 0.6 * d**0.5 * rng.normal(size=(len(products), 4)) @ styles
    )


X = records(1500, 24)
NEW, MATCHES = np.split(np.arange(3000).reshape(-1, 2), [200])
TRIPLETS = np.column_stack([MATCHES, np.roll(MATCHES[:, 1], 1)])
PAIRS = np.stack([TRIPLETS[:, :2], TRIPLETS[:, ::2]], axis=1).reshape(-1, 2)
LABELS = np.tile([1, 0], len(MATCHES))
STREAMS = {"matches": (MATCHES, None), "triplets": (TRIPLETS, None), "labelled": (PAIRS, LABELS)}


def hits(rows):
    return ranking_scores(normalize(rows[:400]), NEW, k=1).hit_rate


def model(**parameters):
    return RankingTML(preprocessor=X, **parameters)


@cache
def fitted():
    return model().fit(MATCHES[:200])


def cut(pairs, y, ends):
    return [
        pairs[a:b] if y is None else (pairs[a:b], y[a:b])
        for a, b in zip([0, *ends], [*ends, None], strict=True)
    ]


def test_matches_alone_improve_the_search():
    rows = fitted().transform(X)
    assert hits(X) < 0.5 < 0.9 < hits(rows)
    assert_allclose(rows, normalize(X @ fitted().components_.T), atol=1e-12)
    assert np.mean(fitted().predict(PAIRS[400:]) == 2 * LABELS[400:] - 1) > 0.95


def test_fit_ignores_order_form_repeats_and_pairs_that_say_nothing():
    points = X[np.concatenate([MATCHES[199::-1], MATCHES[:50], [[7, 7], [8, 9]]])]
    points[-1, 0] = 0
    assert_array_equal(RankingTML().fit(points).components_, fitted().components_)
    assert not fitted().transform(np.zeros((1, 24))).any()


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "pairs", [MATCHES[:1], MATCHES[:8], TRIPLETS[:400, ::2]], ids=["one", "few", "useless"]
)
def test_without_evidence_it_stays_cosine(method, pairs):
    assert_allclose(getattr(model(), method)(pairs).transform(X), normalize(X), atol=1e-12)


@pytest.mark.parametrize(("pairs", "y"), [([[3, 3]] * 9, None), (MATCHES, [0] * len(MATCHES))])
def test_a_fit_with_no_usable_match_says_so(pairs, y):
    with pytest.warns(UserWarning, match="no match"):
        assert_array_equal(model(source_metrics=np.eye(24)).fit(pairs, y).metric_.round(9), np.eye(24))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_known_non_matches_teach_what_matches_cannot(method):
    """Each product has a variant that differs only in the last column, in which matches agree."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(320 if method == "fit" else 3000, 1, 32)).repeat(3, axis=1)
    points += 0.2 * rng.normal(size=points.shape)
    points[:, :, -1] = 0.2 * rng.choice([-1, 1], (len(points), 1)) * [1, 1, -1]

    def ordered(learner):
        return np.mean(learner.pair_distance(points[:200, :2]) < learner.pair_distance(points[:200, ::2]))

    rest = points[200:]
    labelled = np.stack([rest[:, :2], rest[:, ::2]], axis=1).reshape(-1, 2, 32), np.tile([1, -1], len(rest))
    alone, *told = (
        ordered(getattr(RankingTML(), method)(*given)) for given in ([rest[:, :2]], [rest], labelled)
    )
    assert min(told) > alone + 0.1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_sources_are_weighed_by_the_matches(method):
    useless = np.diag(np.arange(24) < 3) * 1e6
    learner = getattr(model(source_metrics=[useless, fitted()]), method)(MATCHES[-10:])
    assert learner.source_weights_[0] < 0.1 < 0.5 < learner.source_weights_[1]
    assert hits(learner.transform(X)) > hits(X) + 0.3


def test_it_serves_as_a_source_and_in_a_classifier():
    products = np.arange(400) // 2
    knn = MetricKNN(FrozenEstimator(fitted())).fit(X[:400:2], products[::2])
    assert knn.score(X[1:400:2], products[::2]) > 0.9
    assert hits(TML(source_metrics=[fitted()]).fit(X[-12:], products[:12]).transform(X)) > hits(X) + 0.2


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_short_vectors_beat_pca(method):
    rows = getattr(model(n_components=12), method)(MATCHES[: 200 if method == "fit" else None]).transform(X)
    assert rows.shape == (3000, 12)
    assert hits(rows) > hits(PCA(12).fit_transform(X)) + 0.2


def test_wide_rows_need_no_square_matrix():
    wide = np.float32(records(216, 3000))
    tracemalloc.start()
    source = RankingTML(preprocessor=wide).fit(np.arange(400, 432).reshape(-1, 2))
    rows = (
        RankingTML(source_metrics=source).partial_fit(wide[400:420].reshape(10, 2, -1)).transform(wide[:400])
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert hits(rows) > hits(wide) + 0.2
    assert peak < 8 * 3000**2


@pytest.mark.usefixtures("short_buffer")
@pytest.mark.parametrize(("pairs", "y"), STREAMS.values(), ids=STREAMS.keys())
def test_a_stream_does_not_depend_on_cuts_readings_threads_or_saving(pairs, y, tmp_path):
    whole = model(source_metrics=np.diag(np.arange(1.0, 25)), n_threads=1).partial_fit(pairs, y)
    learner = model(source_metrics=whole.source_metrics, n_threads=2)
    for turn, batch in enumerate(cut(pairs, y, [1, 2, 2, 256, 257, 512, 700, 701])):
        learner.set_params(preprocessor=sp.csr_array(X) if turn % 2 else X).fit_stream([batch])
        tml.save(learner, tmp_path / "model.tml", resumable=True)
        learner = pickle.loads(pickle.dumps(tml.load(tmp_path / "model.tml")))
    assert learner.n_pairs_seen_ == len(pairs)
    assert_array_equal(learner.components_, whole.components_)
    assert learner.threshold_ == whole.threshold_
    assert hits(whole.transform(X)) > 0.8


def test_a_stream_goes_on_from_a_fit():
    learner = pickle.loads(pickle.dumps(fitted())).partial_fit(MATCHES[200:203].tolist())
    assert learner.n_pairs_seen_ == 203
    assert_allclose(learner.metric_, fitted().metric_)


@pytest.fixture
def short_buffer(monkeypatch):
    """It is looked at after every 256 records, and is full at 512."""
    monkeypatch.setattr(stream, "_LARGEST_SAMPLE", 256)
    monkeypatch.setattr(stream, "_MOST_RECORDS", 512)


@pytest.mark.usefixtures("short_buffer")
def test_the_state_of_a_stream_does_not_grow():
    learner, sizes = model(), []
    for _ in range(2):
        learner.fit_stream([MATCHES[:1024]] * 8)
        sizes.append(len(pickle.dumps(learner._stream)))
    assert sizes[1] < 1.1 * sizes[0] < 200_000


@pytest.mark.usefixtures("short_buffer")
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_interrupted_stream_resumes(monkeypatch, error):
    learner, step = model().partial_fit(MATCHES[:5]), descent.step

    def fragile(state, *arguments, **options):
        if state["n_steps"] == 4:
            raise error
        return step(state, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(error):  # noqa: PT012
        patch.setattr(descent, "step", fragile)
        learner.fit_stream([MATCHES[5:]])
    assert learner.n_pairs_seen_ == (768 if error is KeyboardInterrupt else 5)
    learner.partial_fit(MATCHES[learner.n_pairs_seen_ :])
    assert_array_equal(learner.components_, model().partial_fit(MATCHES).components_)


def same_digit_pairs():
    digits, y = load_digits(return_X_y=True)
    pairs = np.random.default_rng(0).integers(1000, size=(100_000, 2))
    pairs = pairs[y[pairs[:, 0]] == y[pairs[:, 1]]]

    def precision(learner):
        return retrieval_scores(learner.transform(digits[1000:]), y[1000:]).mean_average_precision

    return RankingTML(preprocessor=digits), pairs, pairs[np.argsort(y[pairs[:, 0]], kind="stable")], precision


def test_a_sorted_list_teaches_a_stream_the_same():
    learner, pairs, in_order, precision = same_digit_pairs()
    mixed, ordered = (clone(learner).partial_fit(own) for own in (pairs, in_order))
    assert_array_equal(ordered.components_, mixed.components_)
    assert precision(mixed) > 0.8


def test_a_list_that_is_sorted_past_the_buffer_still_teaches(monkeypatch):
    monkeypatch.setattr(stream, "_LARGEST_SAMPLE", 2048)
    monkeypatch.setattr(stream, "_MOST_RECORDS", 2048)
    learner, pairs, in_order, precision = same_digit_pairs()
    mixed, ordered = (precision(clone(learner).partial_fit(own)) for own in (pairs, in_order))
    assert ordered > mixed - 0.1 > 0.72


@pytest.mark.usefixtures("short_buffer")
def test_useless_clicks_that_repeat_are_not_believed():
    clicks = TRIPLETS[np.random.default_rng(0).integers(200, size=20_000), ::2]
    assert_allclose(model().partial_fit(clicks).transform(X), normalize(X), atol=1e-12)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_relevance_need_not_be_transitive(method):
    """Each point on a circle matches its neighbours, so one chain joins them all."""
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 900, endpoint=False)[:, None]
    rows = np.hstack([np.sin(angles * [1, 3, 9]), np.cos(angles * [1, 3, 9]), rng.normal(size=(900, 10))])
    pairs = np.column_stack(
        [first := np.arange(900).repeat(6), (first + np.tile([-3, -2, -1, 1, 2, 3], 900)) % 900]
    )
    is_new = pairs[:, 0] % 3 == 0
    learner = getattr(RankingTML(preprocessor=rows), method)(pairs[~is_new])
    before, after = (
        ranking_scores(own, pairs[is_new]).ndcg for own in (normalize(rows), learner.transform(rows))
    )
    assert after > before + 0.15


UNITS = {
    "one loud": np.where(np.arange(24) == 5, 1e9, 1),
    "half faint": np.where(np.arange(24) % 3, 1, 1e-4),
    "all different": 10.0 ** np.linspace(-3, 3, 24),
}


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("units", UNITS.values(), ids=UNITS)
def test_columns_in_other_units_do_no_harm(method, units):
    plain, scaled = (
        hits(getattr(RankingTML(preprocessor=rows), method)(MATCHES[:600]).transform(rows))
        for rows in (X, X * units)
    )
    assert scaled > plain - 0.05 > hits(X) + 0.2


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_short_vectors_use_the_rows_that_no_match_names(method):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(1000, 20)) @ rng.normal(size=(20, 60))).repeat(2, axis=0) + rng.normal(
        size=(2000, 60)
    )
    table = np.vstack([rows, np.full((50, 60), np.nan)])
    learner = getattr(RankingTML(preprocessor=table, n_components=20), method)(MATCHES[:3])
    assert_allclose(
        learner.transform(rows[:9]) @ learner.transform(rows[:9]).T, cosine_similarity(rows[:9]), atol=0.06
    )


def test_matches_alone_have_a_score_that_a_search_can_tune_by():
    expected = ranking_scores(
        fitted().transform(X[:400:2]), np.c_[:200, :200], fitted().transform(X[1:400:2])
    )
    assert fitted().score(NEW) == fitted().score(X[NEW], np.ones(200)) == pytest.approx(expected.ndcg)
    search = GridSearchCV(model(), {"n_components": [1, 24]}, cv=MatchSplit(n_splits=2)).fit(MATCHES[:100])
    assert search.best_params_ == {"n_components": 24}


def test_triplets_are_judged_as_in_metric_learn():
    triplets = TRIPLETS[-100:]
    margins = fitted().pair_distance(triplets[:, ::2]) - fitted().pair_distance(triplets[:, :2])
    assert_allclose(fitted().decision_function(X[triplets]), margins)
    assert (fitted().predict(triplets) == 1).all()
    assert (fitted().predict(triplets[:, [0, 2, 1]]) == -1).all()
    assert fitted().score(np.vstack([triplets, triplets[:25, [0, 2, 1]]])) == 0.8


SPOILT = np.vstack([X, np.full(24, np.nan), np.full(24, 1e-200)])
BAD = {
    "Row 3000 of preprocessor holds NaN": (np.vstack([MATCHES, [0, 3000]]),),
    "Row 3001 .* 1e-100": ([[0, 3001]],),
    r"A point of X\[1\]": (SPOILT[np.array([[0, 1], [2, 3001]])],),
    "infinity": (X[MATCHES] + np.inf,),
    "3002 is out of range": ([[0, 1, 3002]],),
    "integers": ([[0.5, 1]],),
    r"Got shape \(3000, 24\)": (X,),
    r"\(n_pairs, 3, 24\)": (X[TRIPLETS][..., 1:],),
    "take no y": (TRIPLETS, np.ones(len(TRIPLETS))),
    "Unknown label": (MATCHES[:2], [1, 2]),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_refused_batch_changes_nothing(cause):
    learner = RankingTML(preprocessor=SPOILT).partial_fit(MATCHES[:5])
    before = pickle.dumps(learner)
    with pytest.raises(ValueError, match=cause):
        learner.partial_fit(*BAD[cause])
    assert pickle.dumps(learner) == before


def test_no_pairs():
    for method in (model().fit, model().partial_fit):
        with pytest.raises(ValueError, match="no pairs"):
            method(MATCHES[:0])
    with pytest.raises(ValueError, match="no pairs"):
        model().fit_stream([MATCHES[:0]])


def test_a_stored_stream_that_names_no_row_is_refused(tmp_path):
    learner = model().partial_fit(MATCHES[:5])
    learner._stream["waiting"][0]["pairs"][0, 0] = 99
    with pytest.raises(ValueError, match="not there"):
        tml.save(learner, tmp_path / "model.tml")


def test_progress(capsys):
    model(verbose=True).fit_stream([MATCHES[:300].tolist(), MATCHES[:2].tolist(), (MATCHES[:2], None)])
    assert "304pairs" in capsys.readouterr().err


def test_online_tml_points_here():
    online = OnlineTML(preprocessor=X)
    for call in (
        lambda: online.fit(MATCHES, None),
        lambda: online.fit(TRIPLETS, LABELS),
        lambda: online.fit_stream([MATCHES]),
    ):
        with pytest.raises(ValueError, match="RankingTML"):
            call()
    with pytest.warns(UserWarning, match="RankingTML"):
        online.fit(MATCHES[:50], np.ones(50))


@pytest.mark.parametrize("cls", [RankingTML, OnlineTML])
def test_writing_to_the_components_leaves_a_stream_as_it_was(cls):
    learner = cls(preprocessor=X).fit(PAIRS[:400], LABELS[:400])
    expected = learner.transform(X)
    learner.components_[:] = 0
    assert_array_equal(learner.transform(X), expected)
