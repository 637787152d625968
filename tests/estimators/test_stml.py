import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.reference.tasks import blobs
from tml import STML, TML, MetricKNN


def hide(y, count):
    return np.where(np.arange(len(y)) < count, y, -1)


def test_unlabelled_rows_bring_a_gain():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order], y[order]
    alone = MetricKNN(TML()).fit(X[:50], y[:50]).score(X[1000:], y[1000:])
    assert MetricKNN(STML()).fit(X[:1000], hide(y[:1000], 50)).score(X[1000:], y[1000:]) > alone + 0.04


def test_a_part_of_the_graph_without_labels_takes_the_nearest_label():
    generator = np.random.default_rng(0)
    X = np.repeat([[0.0, 0], [50, 0], [90, 0]], 20, axis=0) + generator.normal(size=(60, 2))
    y = np.full(60, None)
    y[[0, 1, 20, 21]] = ["left", "left", "right", "right"]
    assert STML(n_neighbors=3).fit(X, y).transduction_.tolist() == ["left"] * 20 + ["right"] * 40


@pytest.mark.parametrize("solver", ["batch", "online"])
@pytest.mark.parametrize("case", ["duplicates", "all labelled", "one row in a class", "few rows"])
def test_awkward_targets_keep_their_labels(case, solver):
    X, y = blobs(0, n=60, spread=4)
    X, given = {
        "duplicates": (np.tile(X[:6], (15, 1)), hide(np.tile(y[:6], 15), 6)),
        "all labelled": (X, y),
        "one row in a class": (X, hide(y, 5)),
        "few rows": (X[:7], hide(y[:7], 5)),
    }[case]
    model = STML(solver=solver).fit(X, given)
    assert np.isfinite(model.metric_).all()
    np.testing.assert_array_equal(model.transduction_[given >= 0], given[given >= 0])
    assert np.mean(model.transduction_ == np.arange(len(X)) % 3) > 0.9


def test_rows_outside_the_sample_and_source_rows_are_labelled_too():
    X, y = blobs(0, n=600, spread=4)
    domain = np.repeat([-1, 0], [500, 100])
    given = np.where(domain < 0, hide(y, 12), y + 10)
    labels = STML(max_samples=80).fit(X, given, domain).transduction_
    assert np.mean(labels[:500] == y[:500]) > 0.95
    np.testing.assert_array_equal(labels[500:], given[500:])


def test_a_target_without_labels_points_to_rtml():
    X, y = blobs(0)
    with pytest.raises(ValueError, match="RTML"):
        STML().fit(X, hide(y, 15), np.repeat([0, -1], 15))
