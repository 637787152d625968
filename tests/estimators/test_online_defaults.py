"""The default rule learns from many kinds of stream without tuning."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import tml
from tml import OnlineTML, draw_pairs


def task(d=20, n_classes=10, seed=0):
    """Classes differ in a quarter of the directions; louder noise fills the rest."""
    rng = np.random.default_rng(seed)
    y, useful = np.arange(2000) % n_classes, max(d // 4, 1)
    X = rng.normal(size=(2000, d)) * np.where(np.arange(d) < useful, 0.4, 2.0)
    X[:, :useful] += rng.normal(size=(n_classes, useful))[y]
    rotation = np.linalg.qr(rng.normal(size=(d, d)))[0]
    return X @ rotation, y, rotation[:useful].T @ rotation[:useful]


def stream(y, n_pairs, pairs="all"):
    return next(draw_pairs(y[:1000], n_pairs, pairs=pairs, batch_size=n_pairs))


def auc(metric, X, y):
    pairs, signs = stream(y[1000:], 2000, "balanced")
    differences = X[1000:][pairs[:, 0]] - X[1000:][pairs[:, 1]]
    return roc_auc_score(signs, -np.einsum("ij,ij->i", differences @ metric, differences))


def assert_nearly_ideal(model, X, y, ideal):
    plain, best = auc(np.eye(len(ideal)), X, y), auc(ideal, X, y)
    assert auc(model.metric_, X, y) > plain + 0.8 * (best - plain)


@pytest.mark.parametrize("d", [2, 20, 100])
@pytest.mark.parametrize(("n_classes", "pairs"), [(100, "all"), (10, "balanced")])
def test_any_width_and_share_of_similar_pairs(d, n_classes, pairs):
    X, y, ideal = task(d, n_classes)
    assert_nearly_ideal(OnlineTML(preprocessor=X).fit(*stream(y, 100_000, pairs)), X, y, ideal)


def test_a_fifth_of_the_labels_wrong():
    X, y, ideal = task()
    pairs, signs = stream(y, 30_000, "balanced")
    signs[np.random.default_rng(0).random(len(signs)) < 0.2] *= -1
    assert_nearly_ideal(OnlineTML(preprocessor=X).fit(pairs, signs), X, y, ideal)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("order", ["similar first", "similar last", "by class"])
def test_sorted_streams(order, method):
    X, y, ideal = task()
    pairs, signs = stream(y, 30_000)
    keys = {"similar first": -signs, "similar last": signs, "by class": y[pairs[:, 0]]}[order]
    positions = np.argsort(keys, kind="stable")
    model = getattr(OnlineTML(preprocessor=X), method)(pairs[positions], signs[positions])
    assert_nearly_ideal(model, X, y, ideal)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_buffer_does_not_depend_on_cuts_readings_or_saving(is_sorted, monkeypatch, tmp_path):
    monkeypatch.setattr("tml._streams.buffer._MOST_PAIRS", 2000)
    X, y, _ = task()
    pairs, signs = stream(y, 5000)
    order = np.argsort(pairs[:, 0], kind="stable") if is_sorted else np.arange(5000)
    pairs, signs = pairs[order], signs[order]
    whole, model = OnlineTML(preprocessor=X).partial_fit(pairs, signs), OnlineTML(preprocessor=X)
    for part in np.split(np.arange(5000), [1, 2, 700, 2000, 2001, 4500]):
        tml.save(model.partial_fit(X[pairs[part]], signs[part]), tmp_path / "model.tml", resumable=True)
        model = tml.load(tmp_path / "model.tml")
    assert (model.n_pairs_seen_, model._stream["buffer"] is not None) == (5000, is_sorted)
    np.testing.assert_array_equal(model.metric_, whole.metric_)


def test_a_change_of_task_is_followed():
    (old, y, _), (new, _, ideal) = task(seed=1), task()
    model = OnlineTML(preprocessor=old).fit(*stream(y, 20_000))
    model.set_params(preprocessor=new).partial_fit(*stream(y, 100_000))
    assert_nearly_ideal(model, new, y, ideal)


def test_a_few_wild_rows_do_little_harm():
    X, y, ideal = task()
    X[:3] *= 1000
    with pytest.warns(UserWarning, match="far out.*: 0, 1, 2"):
        model = OnlineTML(preprocessor=X).fit(*stream(y, 30_000))
    assert_nearly_ideal(model, X, y, ideal)


def test_a_related_source_helps_early_and_an_unrelated_one_is_dropped():
    X, y, ideal = task(60)
    unrelated = task(60, seed=1)[2]
    alone, helped, misled = (
        OnlineTML(preprocessor=X, source_metrics=sources).fit(*stream(y, 500))
        for sources in (None, [unrelated, ideal], [unrelated])
    )
    assert auc(helped.metric_, X, y) > auc(alone.metric_, X, y) + 0.1
    assert helped.source_weights_[1] > 2 * helped.source_weights_[0]
    for model in (alone, misled):
        model.fit(*stream(y, 30_000))
    assert auc(misled.metric_, X, y) > auc(alone.metric_, X, y) - 0.01


@pytest.mark.parametrize("n_components", [None, 2])
def test_the_default_threshold_needs_no_calibration(n_components):
    X, y, _ = task()
    model = OnlineTML(preprocessor=X, n_components=n_components).fit(*stream(y, 30_000))
    pairs, signs = stream(y[1000:], 4000, "balanced")
    plain = balanced_accuracy_score(signs, model.predict(pairs + 1000))
    model.calibrate_threshold(pairs + 1000, signs)
    assert plain > balanced_accuracy_score(signs, model.predict(pairs + 1000)) - 0.03


def nearest_neighbour_accuracy(X, y):
    model = OnlineTML(preprocessor=X[::2]).fit_stream(draw_pairs(y[::2], 30_000))
    return (
        KNeighborsClassifier(1).fit(model.transform(X[::2]), y[::2]).score(model.transform(X[1::2]), y[1::2])
    )


def test_raw_columns_do_as_well_as_standardised_ones():
    X, y = load_wine(return_X_y=True)
    assert nearest_neighbour_accuracy(X, y) >= nearest_neighbour_accuracy(X / X.std(axis=0), y) - 0.01


def test_little_harm_where_euclidean_distance_is_already_good():
    X, y = load_digits(return_X_y=True)
    plain = KNeighborsClassifier(1).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    assert nearest_neighbour_accuracy(X, y) > plain - 0.015
