"""Settings and faults on which a classifier is easily wrong, or wrongly sure."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_wine
from sklearn.frozen import FrozenEstimator
from sklearn.utils import shuffle

from tml import RDML, MetricClassifier, MetricKNN, MultiTaskMetric
from tml._numerics.labels.validation import places_in_class

X, Y = shuffle(*load_digits(return_X_y=True), random_state=0)
NEW = X[1000:], Y[1000:]
FIRST = np.unique(Y, return_index=True)[1]


def overconfidence(model, rows, y):
    return model.predict_proba(rows).max(axis=1).mean() - model.score(rows, y)


def test_one_label_a_class_gains_from_a_pool():
    alone = MetricClassifier().fit(X[FIRST], Y[FIRST])
    helped = MetricClassifier().fit(X[:600], np.where(np.isin(np.arange(600), FIRST), Y[:600], -1))
    assert helped.score(*NEW) > alone.score(*NEW) + 0.05
    assert abs(overconfidence(alone, *NEW)) < 0.15


@pytest.mark.parametrize("n_unlabelled", [0, 200])
def test_one_label_a_class_gains_from_a_source_with_no_warning(n_unlabelled):
    rows = np.r_[200:500, FIRST, 500 : 500 + n_unlabelled]
    labels, domain = np.where(rows < 500, Y[rows], -1), np.where((rows >= 200) & (rows < 500), 0, -1)
    model = MetricClassifier(reject_rate=0.05, unknown=-2).fit(X[rows], labels, domain)
    assert model.set_params(reject_rate=0).score(*NEW) > 0.92


def test_one_label_for_each_of_two_classes():
    rows = np.flatnonzero(Y < 2)
    model = MetricClassifier().fit(X[FIRST[:2]], Y[FIRST[:2]])
    assert model.score(X[rows], Y[rows]) > 0.9
    assert 0.6 < model.predict_proba(X[rows]).max(axis=1).mean() < 0.99


def test_one_label_a_class_copes_with_mixed_units():
    rows, y = load_wine(return_X_y=True)
    pool, few = np.full(len(y), -1), [5, 100, 160]
    pool[few] = y[few]
    assert MetricClassifier().fit(rows, pool, np.full(len(y), -1)).score(rows, y) > 0.85


@pytest.mark.parametrize("n_labels", [0, 10, 30])
def test_a_source_of_one_row_a_class_serves_as_class_names(n_labels):
    names = np.array([X[800:1000][Y[800:1000] == digit].mean(axis=0) for digit in range(10)])
    labels = np.where(places_in_class(Y[:400]) < n_labels / 10, Y[:400], -1)
    model = MetricClassifier().fit(np.r_[names, X[:400]], np.r_[:10, labels], np.repeat([0, -1], [10, 400]))
    assert "source rows" in model.choice_["answering"]
    assert model.score(*NEW) > MetricKNN().fit(names, np.arange(10)).score(*NEW)


@pytest.mark.parametrize("noise", [0, 10])
def test_confidence_follows_accuracy_with_no_target_label(noise):
    target = X[400:800] + np.random.default_rng(0).normal(scale=noise, size=(400, 64))
    model = MetricClassifier().fit(
        np.r_[X[:400], target], np.r_[Y[:400], [-1] * 400], np.repeat([0, -1], 400)
    )
    assert abs(overconfidence(model, target, Y[400:800])) < (0.15 if noise else 0.05)


def test_a_misleading_source_is_dropped_and_a_good_one_beside_it_is_kept():
    labels, domain = np.r_[(Y[:200] + 1) % 10, Y[200:430]], np.repeat([0, 1, -1], [200, 200, 30])
    model = MetricClassifier().fit(X[:430], labels, domain)
    assert set(domain[model.kneighbors(NEW[0], 20)[1]].ravel()) == {1, -1}
    assert model.score(*NEW) > 0.92


def test_a_frozen_learner_that_reads_labels_gives_no_held_out_figure():
    model = MetricClassifier(FrozenEstimator(RDML().fit(X[:50], Y[:50]))).fit(X[:50], Y[:50])
    assert not {"accuracy", "log_loss"} & set(model.choice_)
    assert model.choice_["tried"] == {}


@pytest.mark.filterwarnings("ignore:These rows of X lie far out")
@pytest.mark.parametrize("learner", ["auto", None])
class TestFarRows:
    def test_huge_amounts_keep_their_class(self, learner):
        random = np.random.default_rng(3)
        rows, y = random.normal(size=(2000, 6)), (np.arange(2000) % 20 == 0).astype(int)
        rows[::60, 0], rows[y == 1, 1] = random.uniform(50, 5000, 34), rows[y == 1, 1] + 2
        assert MetricClassifier(learner).fit(rows[:1020], y[:1020]).predict(rows[1020::60]).mean() > 0.9

    def test_a_code_for_missing_values_costs_only_its_column(self, learner):
        rows = X.copy()
        rows[::7, 20] = -9999
        model = MetricClassifier(learner).fit(rows[:300], Y[:300])
        assert model.score(rows[301::7], Y[301::7]) > 0.9

    def test_a_class_of_one_far_row_is_predicted(self, learner):
        model = MetricClassifier(learner).fit(np.r_[X[:100], X[:1] + 1e6], np.r_[Y[:100], 10])
        assert model.predict(X[1:3] + 1e6).tolist() == [10, 10]
        assert model.score(*NEW) > 0.88


def test_balanced_weights_find_a_very_rare_class_and_flag_few_others():
    y = np.repeat([1, 0], [4, 4000])
    rows, new = np.random.default_rng(1).normal(size=(2, len(y), 10)) + 2.5 * y[:, None]
    flagged = MetricClassifier(class_weight="balanced").fit(rows, y).predict(new)
    assert flagged[:4].all()
    assert flagged[4:].mean() < 0.03


def test_tight_rare_classes_are_found_among_common_rows():
    random, y = np.random.default_rng(0), np.r_[np.arange(3000) % 3, 3 + np.arange(40) % 8]
    noise = np.where(y < 3, 1, 0.15)[:, None] * random.normal(size=(2, len(y), 8))
    rows, new = 1.3 * random.normal(size=(11, 8))[y] + noise
    assert MetricClassifier().fit(rows, y).score(new[3000:], y[3000:]) > 0.85


def test_rows_that_recur_get_their_label_and_new_ones_no_false_confidence():
    random = np.random.default_rng(0)
    rows, y = random.normal(size=(600, 5)), random.integers(3, size=600)
    drawn = random.integers(300, size=500)
    model = MetricClassifier().fit(rows[drawn], y[drawn])
    assert model.score(rows[drawn].astype(np.float32), y[drawn]) > 0.98
    assert model.predict_proba(rows[300:]).max(axis=1).mean() < 0.5


@pytest.mark.slow
def test_very_many_classes_do_as_well_as_their_centroids():
    random, y = np.random.default_rng(0), np.arange(60_000) % 15_000
    rows, new = random.normal(size=(15_000, 12))[y] + 0.45 * random.normal(size=(2, len(y), 12))
    rival = MetricKNN().fit(rows.reshape(4, -1, 12).mean(axis=0), y[:15_000]).score(new[:1000], y[:1000])
    assert MetricClassifier(None).fit(rows, y).score(new[:1000], y[:1000]) > rival - 0.08


class TestNeighbors:
    @pytest.mark.parametrize("learner", ["auto", None])
    def test_they_are_the_nearest_labelled_rows_copies_and_later_rows_included(self, learner):
        rows = np.r_[:120, :10, 120:130]
        labels = np.where((rows < 60) | (rows >= 120), Y[rows], np.nan)
        model = MetricClassifier(learner).fit(X[rows[:130]], labels[:130]).partial_fit(X[120:130], Y[120:130])
        transform = np.asarray if learner is None else model.learner_.transform
        expected = cdist(transform(NEW[0]), transform(X[rows]))
        expected[:, np.isnan(labels)] = np.inf
        distances, positions = model.kneighbors(NEW[0], 4)
        np.testing.assert_allclose(distances, np.sort(expected)[:, :4], rtol=1e-6)
        np.testing.assert_allclose(distances, np.take_along_axis(expected, positions, 1), rtol=1e-6)

    def test_each_task_has_its_own(self):
        model = MetricClassifier(MultiTaskMetric()).fit(X[:100], Y[:100], Y[:100] // 5)
        assert (Y[model.kneighbors(NEW[0], sample_domain=1)[1]] >= 5).all()

    @pytest.mark.parametrize(
        ("count", "cause"), [(11, "above the limit"), (0, "n_neighbors must"), (1.5, "must")]
    )
    def test_refusals(self, count, cause):
        with pytest.raises(ValueError, match=cause):
            MetricClassifier().fit(X[FIRST], Y[FIRST]).kneighbors(X, count)
