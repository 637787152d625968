"""Default RTML on dirty data: never much worse than on clean data, or than doing nothing."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.linear_model import LogisticRegression

from bench.accuracy import rtml_cases as cases
from bench.accuracy import simulated_shifts as simulated
from bench.accuracy.rtml_cases import accuracy, halves, part, predictions, recall
from tml import RTML, MetricKNN
from tml._rtml.pseudo_labels import SpreadingLabeller


def lit_digits():
    source, (X, y) = (part(domain, slice(400)) for domain in halves("digits", 0))
    return source, (X + np.linspace(0, 20, 64), y)


TASKS = {"digits": lit_digits(), "wine": cases.moved("wine", 0)}
on_each_table = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)


def stacked(task):
    (X, y), (X_target, _) = task
    return np.vstack([X, X_target]), np.r_[y, np.full(len(X_target), -1)]


def score_after(X, y, target, **options):
    return 100 * MetricKNN(RTML(**options)).fit(X, y).score(*target)


def logistic_accuracy(tasks, **options):
    return 100 * np.mean([LogisticRegression(**options).fit(*one).score(*other) for one, other in tasks])


@on_each_table
@pytest.mark.parametrize("row", [7, -7], ids=["source", "target"])
@pytest.mark.parametrize("fault", ["row", "cell", "factor"])
def test_a_wild_row_is_named_and_left_out(task, row, fault):
    X, y = stacked(task)
    row, dirty = row % len(X), X.copy()
    dirty[row] = {"row": -9999, "cell": np.r_[X[row, :-1], 999_999], "factor": 30 * X[row]}[fault]
    with pytest.warns(UserWarning, match=f"far out.*: {row}\\."):
        model = MetricKNN(RTML()).fit(dirty, y)
    assert 100 * model.score(*task[1]) >= accuracy(RTML(), [task]) - 2
    without = RTML().fit(np.delete(X, row, axis=0), np.delete(y, row))
    assert_array_equal(np.delete(model.learner_.transduction_, row), without.transduction_)
    assert model.learner_.transduction_[row] in y[y >= 0]
    assert model.learner_.confidence_[row] == (y[row] >= 0)


@on_each_table
@pytest.mark.parametrize("max_samples", ["auto", 2000])
def test_copies_count_once(task, max_samples):
    X, y = stacked(task)
    rows = np.arange(len(X)).repeat(np.random.default_rng(0).integers(5, 16, len(X)))
    model, plain = RTML(max_samples=max_samples).fit(X[rows], y[rows]), RTML().fit(X, y)
    assert np.mean(model.transduction_ == plain.transduction_[rows]) >= (1 if max_samples == "auto" else 0.99)


@on_each_table
def test_near_copies_count_once(task):
    (X, y), target = task
    X, y = X.repeat(12, axis=0), y.repeat(12)
    X = X + 0.01 * X.std(axis=0) * np.random.default_rng(0).normal(size=X.shape)
    model, plain = (RTML().fit(*stacked((source, target))) for source in ((X, y), task[0]))
    assert np.mean(model.transduction_[len(X) :] == plain.transduction_[len(X) // 12 :]) >= 0.98
    assert model.adaptation_["linear_weight"] == pytest.approx(plain.adaptation_["linear_weight"], abs=0.15)


@pytest.mark.parametrize("name", ["digits", "breast_cancer"])
@pytest.mark.parametrize("share", [0.2, 0.4])
@pytest.mark.parametrize("k", [1, 9])
@pytest.mark.filterwarnings("ignore:These rows of X lie far out")
@pytest.mark.slow
def test_wrong_labels(name, share, k):
    tasks = [cases.wrong_labels(halves(name, seed), share) for seed in range(2)]
    assert accuracy(RTML(), tasks, k) >= accuracy(None, tasks, k) - 1


def test_each_of_thousands_of_classes_can_answer_in_little_memory():
    generator = np.random.default_rng(0)
    centres, classes = generator.normal(size=(3000, 32)), np.arange(3000)
    source, target = (
        (centres[y] + 0.3 * generator.normal(size=(len(y), 32)), y) for y in (classes.repeat(3), classes)
    )
    tracemalloc.start()
    try:
        model = RTML(max_samples=2000).fit(*stacked((source, target)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 2000 * 3000  # One array of the sampled rows by the classes.
    assert np.mean(model.transduction_[9000:] == classes) >= 0.99


@pytest.mark.parametrize(
    ("draw", "seeds"),
    [(simulated.rare_class, range(3)), (cases.rare_digit, (3, 5, 8, 9))],
    ids=["normal", "digits"],
)
@pytest.mark.parametrize("max_samples", ["auto", 700])
@pytest.mark.slow
def test_a_rare_class_is_found(draw, seeds, max_samples):
    tasks = list(map(draw, seeds))
    assert recall(RTML(max_samples=max_samples), tasks) >= 0.8 * recall(None, tasks) > 0


def test_a_class_that_is_rare_only_in_the_target_is_found():
    tasks = [(cases.rare_digit(d, 1)[0], cases.rare_digit(d)[1]) for d in (3, 5, 8, 9)]
    assert recall(RTML(), tasks) >= 0.8 * recall(None, tasks)


@pytest.mark.parametrize("by_parity", [True, False])
def test_half_of_the_classes_absent(by_parity):
    for task in cases.half_absent([halves("digits", 0), TASKS["digits"]], by_parity=by_parity):
        assert accuracy(RTML(), [task]) >= accuracy(None, [task]) - 1


@pytest.mark.parametrize("by_parity", [True, False])
def test_half_of_the_classes_absent_between_usps_and_mnist(data_home, by_parity):
    tasks = list(cases.half_absent(cases.published("digits"), by_parity=by_parity))
    for both_ways in (tasks[::2], tasks[1::2]):
        assert accuracy(RTML(), both_ways) >= accuracy(None, both_ways) - 1


@pytest.mark.parametrize(("name", "strangers"), [("digits", [7, 8, 9]), ("iris", [0])])
@pytest.mark.parametrize("sampled", [False, True])
def test_rows_of_no_known_class_do_not_answer(name, strangers, sampled):
    source, target = halves(name, 0)
    X, y = stacked((part(source, ~np.isin(source[1], strangers)), target))
    model = MetricKNN(RTML(max_samples=len(target[1]) * 3 // 4 if sampled else None)).fit(X, y)
    confidence, strange = model.learner_.confidence_, np.isin(target[1], strangers)
    assert (confidence[y >= 0] == 1).all()
    assert ((confidence >= 0) & (confidence <= 1)).all()
    assert np.mean(confidence[y < 0][strange] < 0.5) > 0.8
    assert np.mean(confidence[y < 0][~strange] < 0.5) < 0.1
    assert (confidence[model.kneighbors(X)[1]] >= 0.5).all()


@on_each_table
def test_a_shift_alone_casts_no_doubt(task):
    assert RTML().fit(*stacked(task)).confidence_.min() >= 0.5


@pytest.mark.filterwarnings("ignore:These rows of X lie far out")
def test_no_worse_than_logistic_regression_on_other_hospitals(data_home):
    tasks = cases.hospitals()
    assert accuracy(RTML(), tasks) >= logistic_accuracy(tasks, max_iter=300) - 1


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # Its successor needs scikit-learn 1.10.
def test_no_worse_than_logistic_regression_on_other_query_lengths(questions):
    for task in zip(cases.query_lengths(questions)):
        assert accuracy(RTML(), task) >= logistic_accuracy(task, max_iter=300, C=100) - 1


@pytest.mark.parametrize("prepare", [tuple, cases.standardised_apart])
@pytest.mark.filterwarnings("ignore:These rows of X lie far out")
@pytest.mark.slow
def test_drifting_sensors_with_uneven_classes(prepare):
    tasks = [prepare(simulated.sensors(seed, 0.2, 0.1)) for seed in range(16)]
    assert accuracy(RTML(), tasks) >= accuracy(None, tasks) - 1


@pytest.mark.slow
def test_faces_whose_nearest_neighbours_share_only_the_lighting():
    tasks = [simulated.faces(0)]
    assert accuracy(RTML(), tasks) >= accuracy(None, tasks) + 50


@pytest.mark.parametrize(("name", "n_more"), [("iris", 0), ("digits", 0), ("digits", 200)])
def test_no_adaptation_is_plain_distance(name, n_more, monkeypatch):
    generator = np.random.default_rng(0)
    task = [(np.c_[X, generator.random((len(X), n_more))], y) for X, y in halves(name, 0)]
    task = [(X + 1e-3 * generator.random(X.shape), y) for X, y in task]  # No ties.
    monkeypatch.setattr(SpreadingLabeller, "labels", lambda *_: generator.permutation(task[1][1]))
    monkeypatch.setattr(SpreadingLabeller, "linear_labels", lambda *_: generator.permutation(task[1][1]))
    X, y = stacked(task)
    model = MetricKNN(RTML()).fit(X, y)
    assert not model.learner_.adaptation_["adapted"]
    ratios = pdist(model.learner_.transform(X[::5])) / pdist(X[::5])
    assert_allclose(ratios, ratios[0])
    assert_array_equal(model.learner_.transduction_[y < 0], predictions(None, task))
    assert_array_equal(model.predict(X), model.learner_.transduction_)


@pytest.mark.parametrize("name", ["wine", "breast_cancer"])
@pytest.mark.parametrize("ratio", [10, 45, 55])
@pytest.mark.filterwarnings("ignore:These rows of X lie far out")
@pytest.mark.slow
def test_column_units_have_no_cliff(name, ratio):
    even, uneven = [], []
    for seed in range(4):
        task = halves(name, seed)
        X = stacked(task)[0]
        units = np.ptp(X, axis=0) / np.where(np.arange(X.shape[1]) % 9 == 4, ratio, 1)
        even.append([(rows / X.std(axis=0), y) for rows, y in task])
        uneven.append([(rows / units, y) for rows, y in task])
    assert accuracy(RTML(), uneven) >= accuracy(RTML(), even) - 1.5
