"""The stream contract: input forms, cuts, interruptions and refusals."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import tml._streams.stream
from tests.reference.perceptron import table_one
from tml import OnlineTML, draw_pairs

RNG = np.random.default_rng(0)
LABELS = np.arange(200) % 4
X = np.round(8 * (RNG.normal(size=(4, 6))[LABELS] + RNG.normal(size=(200, 6))) + 100)
PAIRS, SIGNS = next(draw_pairs(LABELS, 5000))
SOURCES = [A @ A.T for A in RNG.normal(size=(2, 6, 6))]

both_rules = pytest.mark.parametrize("batch_size", ["auto", 1])


def fitted(n=None, **options):
    return OnlineTML(**{"preprocessor": X} | options).fit(PAIRS[:n], SIGNS[:n])


def assert_close(actual, expected, tolerance=1e-7):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("d", [11, 128])
def test_the_published_form_is_table_one(d):
    rng = np.random.default_rng(0)
    points, noise = rng.normal(size=(200, d)), rng.normal(size=(d, d))
    signs = np.where(rng.random(5000) < 2 / d, 1, -1)
    model = OnlineTML(batch_size=1, scale=None, margin=0, init=noise + noise.T, learning_rate=0.02)
    model.fit(points[PAIRS], signs)
    assert_close(model.metric_, table_one(noise + noise.T, points, PAIRS, signs, 0.02), 1e-9)


@pytest.mark.parametrize(("sources", "start"), [(None, np.zeros((6, 6))), (SOURCES, sum(SOURCES) / 2)])
def test_the_published_form_starts_from_the_mean_of_its_sources_or_zero(sources, start):
    model = fitted(batch_size=1, scale=None, source_metrics=sources, preprocessor=X / 20)
    assert_close(model.metric_, table_one(start, X / 20, PAIRS, SIGNS, 0.01, 0.5))


@pytest.mark.parametrize("options", [{}, {"batch_size": 1}, {"batch_size": 700}, {"dtype": "float32"}])
@settings(max_examples=6, deadline=None, derandomize=True)
@given(cuts=st.lists(st.integers(1, 4999), min_size=2, max_size=8))
def test_cuts_reads_and_pickles_change_nothing(options, cuts):
    whole = fitted(source_metrics=SOURCES, **options)
    model = clone(whole)
    for turn, part in enumerate(np.split(np.arange(5000), sorted(cuts))):
        model.partial_fit(X[PAIRS[part]] if turn % 2 else PAIRS[part], SIGNS[part])
        assert np.isfinite(model.metric_).all()
        model = pickle.loads(pickle.dumps(model))
    assert model.n_pairs_seen_ == 5000
    np.testing.assert_array_equal(model.metric_, whole.metric_)
    np.testing.assert_array_equal(model.history_["objective"], whole.history_["objective"])


@both_rules
def test_one_pair_at_a_time_from_a_reused_buffer(batch_size):
    model, points, sign = OnlineTML(batch_size=batch_size), np.empty((1, 2, 6)), np.empty(1, np.int8)
    for position in range(200):
        points[0], sign[0] = X[PAIRS[position]], SIGNS[position]
        model.partial_fit(points, sign)
    np.testing.assert_array_equal(model.metric_, fitted(200, batch_size=batch_size).metric_)


def test_threads_change_nothing():
    one, three = (
        OnlineTML(preprocessor=X, n_threads=n).fit_stream(draw_pairs(LABELS, 200_000, batch_size=size))
        for n, size in [(1, 5000), (3, 200_000)]
    )
    np.testing.assert_array_equal(one.components_, three.components_)


@both_rules
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(">f8"),
        np.asfortranarray,
        np.ndarray.tolist,
        sp.csc_array,
        lambda X: pd.DataFrame(X, index=np.arange(200)[::-1].astype(str)),
        lambda X: lambda indices: X[indices],
    ],
)
def test_every_kind_of_table_gives_the_same_metric(convert, batch_size):
    model, expected = (fitted(preprocessor=table, batch_size=batch_size) for table in (convert(X), X))
    np.testing.assert_array_equal(model.metric_, expected.metric_)
    embedded = expected.transform(X)[PAIRS]
    assert_close(model.pair_distance(PAIRS), np.linalg.norm(embedded[:, 0] - embedded[:, 1], axis=1))


def test_a_memory_map_is_read_in_place_and_shared_by_clones(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    table = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = fitted(preprocessor=table)
    np.testing.assert_array_equal(model.metric_, fitted().metric_)
    assert clone(model).preprocessor is table


def test_a_callable_may_take_keys_that_are_not_numbers():
    model = OnlineTML(preprocessor=lambda keys: X[keys.astype(int)]).fit(PAIRS.astype(str), SIGNS)
    np.testing.assert_array_equal(model.metric_, fitted().metric_)


def test_column_names_come_from_the_table():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = fitted(preprocessor=frame, n_components=2).set_output(transform="pandas")
    assert list(model.transform(frame).columns) == ["onlinetml0", "onlinetml1"]
    with pytest.raises(ValueError, match="feature names"):
        model.set_params(preprocessor=frame[list("badcef")]).partial_fit(PAIRS, SIGNS)


@pytest.mark.parametrize("labels", [SIGNS, SIGNS > 0, (SIGNS > 0).astype(np.uint8), SIGNS.astype(float)])
def test_predictions_use_the_callers_coding(labels):
    first = np.argmax(SIGNS > 0)
    model = OnlineTML(preprocessor=X).partial_fit(PAIRS[[first]], labels[[first]]).partial_fit(PAIRS, labels)
    predicted = model.predict(PAIRS)
    assert predicted.dtype == labels.dtype
    assert np.mean(predicted == labels) > 0.7
    np.testing.assert_array_equal(model.classes_, np.unique(labels))


@both_rules
@pytest.mark.parametrize(("factor", "offset"), [(1e-8, 0), (1e8, 0), (1e-90, 0), (1e90, 0), (1, 1e6)])
def test_units_offsets_and_the_size_of_a_source_change_nothing(batch_size, factor, offset):
    expected = fitted(source_metrics=SOURCES, batch_size=batch_size)
    sources = [1000 * SOURCES[0], 1e-9 * SOURCES[1]]
    model = fitted(source_metrics=sources, batch_size=batch_size, preprocessor=X * factor + offset)
    assert_close(model.metric_ * factor**2, expected.metric_, 1e-6)


@pytest.mark.parametrize("factor", [1e-30, 1, 1e30])
def test_float32_is_close_to_float64_in_any_units(factor):
    model = fitted(dtype="float32", preprocessor=(X + 1e9) * factor)
    assert_close(model.metric_ * factor**2, fitted().metric_, 1e-3)


def test_float32_is_really_used():
    single, double = (fitted(dtype=dtype, preprocessor=X / 3).metric_ for dtype in ("float32", "float64"))
    assert not np.array_equal(single, double)


@both_rules
@pytest.mark.parametrize("sources", [None, "singular"])
@pytest.mark.parametrize(
    "table",
    [
        np.ones((200, 3)),
        X[:, :1],
        np.column_stack([X, np.ones(200), X]),
        X * np.logspace(-12, 12, 6),
        np.eye(4)[LABELS],
        X[:, :2] @ RNG.normal(size=(2, 40)),
    ],
)
def test_degenerate_data_gives_a_finite_metric(table, sources, batch_size):
    sources = sources and [np.ones((table.shape[1],) * 2)]
    model = fitted(preprocessor=table, source_metrics=sources, batch_size=batch_size)
    assert np.isfinite(model.metric_).all()
    assert np.isfinite(model.decision_function(PAIRS)).all()
    assert model.score(PAIRS, SIGNS) >= 0.5


@both_rules
def test_a_stream_may_open_with_identical_points(batch_size):
    model = OnlineTML(preprocessor=X, batch_size=batch_size, source_metrics=SOURCES)
    model.partial_fit(np.zeros((5000, 2), int), SIGNS)
    assert np.isfinite(model.metric_).all()
    expected = clone(model).fit(PAIRS, SIGNS).score(PAIRS, SIGNS)
    assert model.partial_fit(PAIRS, SIGNS).score(PAIRS, SIGNS) > expected - 0.05


@both_rules
@pytest.mark.parametrize(
    "change",
    [
        {"source_metrics": SOURCES},
        {"init": SOURCES[0]},
        {"learning_rate": 0.05},
        {"margin": 0.1},
        {"scale": None},
        {"batch_size": 100},
        {"n_components": 1},
    ],
)
def test_each_parameter_has_an_effect(batch_size, change):
    options = {"batch_size": batch_size, "preprocessor": X * np.logspace(-2, 0, 6)}
    metric, changed = fitted(**options).metric_, fitted(**options | change).metric_
    assert np.abs(changed - metric).max() > 1e-5 * np.abs(metric).max()


def test_a_tiny_learning_rate_stays_at_the_start():
    metric = fitted(20, init=SOURCES[0], learning_rate=1e-9).metric_
    assert_close(metric / np.trace(metric), SOURCES[0] / np.trace(SOURCES[0]), 1e-6)


def with_value(array, position, value):
    array = array.astype(np.result_type(array, value))
    array[position] = value
    return array


@both_rules
@pytest.mark.parametrize(
    ("pairs", "labels", "cause"),
    [
        (with_value(X[PAIRS], (-1, 0, 0), np.nan), SIGNS, "NaN"),
        (with_value(X[PAIRS], (-1, 0, 0), np.inf), SIGNS, "infinity"),
        (with_value(X[PAIRS], (2000, 0, 0), 1e200), SIGNS, "above 1e100"),
        (X[PAIRS][:, :, :5], SIGNS, r"\(n_pairs, 2, 6\)"),
        (X, LABELS, "must hold pairs"),
        (with_value(PAIRS, (-1, 0), 202), SIGNS, "index 202 is out of range"),
        (with_value(PAIRS, (-1, 0), -1), SIGNS, "index -1 is out of range"),
        (with_value(PAIRS, (-1, 0), 0.5), SIGNS, "must be integers"),
        (with_value(PAIRS, (1500, 0), 200), SIGNS, "rows 200 and .* NaN"),
        (with_value(PAIRS, (-1, 1), 201), SIGNS, "and 201 .* infinity"),
        (PAIRS, with_value(SIGNS, -1, 2), "Unknown label 2"),
        (PAIRS, with_value(SIGNS, -1, np.nan), "Unknown label nan"),
        (PAIRS, np.maximum(SIGNS, 0), "marks dissimilar pairs by -1"),
        (PAIRS, SIGNS.astype(str), "Unknown label"),
        (PAIRS, SIGNS[1:], "inconsistent numbers"),
    ],
)
def test_a_refused_batch_leaves_the_model_as_it_was(batch_size, pairs, labels, cause):
    table = np.vstack([X, np.full(6, np.nan), np.full(6, np.inf)])
    model = fitted(100, preprocessor=table, batch_size=batch_size)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(pairs, labels)
    assert pickle.dumps(model) == before


def test_a_refused_fit_keeps_the_earlier_model():
    model = fitted().set_params(preprocessor=np.vstack([X, np.full(6, np.nan)]))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(with_value(PAIRS, (-1, 0), 200), SIGNS)
    np.testing.assert_array_equal(model.metric_, fitted().metric_)


def test_a_refused_first_batch_leaves_the_model_unfitted():
    model = OnlineTML(preprocessor=with_value(X, PAIRS[-1, 0], np.nan))
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(PAIRS, SIGNS)
    with pytest.raises(NotFittedError):
        model.transform(X)
    assert not hasattr(model, "n_pairs_seen_")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preprocessor": None}, "preprocessor is None"),
        ({"preprocessor": dict(enumerate(X))}, "2-D table"),
        ({"preprocessor": "rows.npy"}, "2-D table"),
        ({"preprocessor": lambda indices: X}, "returned 200 rows"),
        ({"batch_size": 1, "dtype": "float32"}, "float64"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"n_components": 7}, "n_components"),
        ({"init": np.eye(5)}, "init has shape"),
        ({"source_metrics": [np.eye(6), -np.eye(6)]}, r"source_metrics\[1\]"),
    ],
)
def test_bad_parameters_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        fitted(**options)


def test_other_misuse_is_named():
    with pytest.raises(ValueError, match="cannot change"):
        fitted().set_params(batch_size=1).partial_fit(PAIRS, SIGNS)
    with pytest.raises(ValueError, match="no pairs"):
        OnlineTML().fit_stream([])
    with pytest.raises(ValueError, match="no pairs"):
        fitted(0)
    with pytest.raises(ValueError, match="tuple"):
        OnlineTML().fit_stream([X[PAIRS]])
    with pytest.raises(MemoryError, match="200,000 features"):
        OnlineTML().fit(np.zeros((2, 2, 200_000)), [1, -1])
    with pytest.warns(UserWarning, match="one class"):
        OnlineTML().fit(X[PAIRS], np.ones(5000))


@both_rules
def test_a_failing_iterator_leaves_a_model_that_resumes(batch_size):
    def failing():
        yield from draw_pairs(LABELS, 1234, batch_size=500)
        raise OSError("The disk has gone.")

    model = OnlineTML(preprocessor=X, batch_size=batch_size)
    with pytest.raises(OSError, match="disk"):
        model.fit_stream(failing())
    assert model.n_pairs_seen_ == 1234
    model.fit_stream(draw_pairs(LABELS, 5000, start=model.n_pairs_seen_))
    np.testing.assert_array_equal(model.metric_, fitted(batch_size=batch_size).metric_)


@both_rules
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_ctrl_c_inside_a_batch_leaves_a_model_that_resumes(method, batch_size, monkeypatch):
    def interrupting(state, *args, proceed=tml._streams.stream._after_chunk):
        if state["n_learned"] > 1000:
            raise KeyboardInterrupt
        return proceed(state, *args)

    pairs, signs = next(draw_pairs(LABELS, 10_000))
    model = OnlineTML(preprocessor=X, batch_size=batch_size)
    with monkeypatch.context() as patch:
        patch.setattr(tml._streams.stream, "_after_chunk", interrupting)
        with pytest.raises(KeyboardInterrupt):
            getattr(model, method)(pairs, signs)
    done = model.n_pairs_seen_
    assert 1000 < done < 10_000
    model.partial_fit(pairs[done:], signs[done:])
    np.testing.assert_array_equal(model.metric_, clone(model).fit(pairs, signs).metric_)


def test_memory_is_flat():
    model, peaks = OnlineTML(preprocessor=X, n_threads=1), []
    tracemalloc.start()
    try:
        for stop in (300_000, 1_500_000):
            model.fit_stream(draw_pairs(LABELS, stop, start=getattr(model, "n_pairs_seen_", 0)))
            peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_the_progress_bar_shows_the_pairs_and_the_loss(capsys):
    model = OnlineTML(preprocessor=X, verbose=True).fit_stream(draw_pairs(LABELS, 3000, batch_size=700))
    shown = capsys.readouterr().err
    assert "3000pairs" in shown
    assert "loss=" in shown
    assert model.history_["n_pairs"][-1] == 3000


def test_fit_starts_afresh_and_works_in_a_grid_search():
    model = fitted(50).calibrate_threshold(PAIRS, SIGNS).fit(PAIRS, SIGNS)
    assert (model.n_pairs_seen_, model.threshold_) == (5000, 1.0)
    np.testing.assert_array_equal(model.metric_, fitted().metric_)
    search = GridSearchCV(OnlineTML(source_metrics=[model]), {"margin": [0.2, 0.5]}, cv=2)
    assert search.fit(X[PAIRS], SIGNS).best_score_ > 0.8
