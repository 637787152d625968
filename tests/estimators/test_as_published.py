"""`as_published` against plain transcriptions of the two papers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator

import tml
from tests.reference import published as reference
from tests.reference.rtml import shifted_blobs
from tests.reference.tasks import blobs, random_metric
from tml import RDML, RTML, STML, TML, MetricClassifier, MetricKNN, MultiTaskMetric
from tml._numerics.linalg.statistics import order_by_value
from tml._pairs.solver import online

PAIR_LEARNERS = [RDML, TML, STML, MultiTaskMetric]
STEPS = 300
SOURCES = [0.1 * random_metric(0), 0.1 * random_metric(1)]


def task(seed, n=30):
    """In the solver's own order of rows, so that its pairs name the same rows."""
    X, y = blobs(seed, n=n)
    return X[order := order_by_value(X)], y[order]


@pytest.fixture
def drawn(monkeypatch):
    """The pairs of each run of Table I."""
    runs, run = [], online.run_perceptron

    def record(start, X, pairs, *rest):
        runs.append(pairs)
        return run(start, X, pairs, *rest)

    monkeypatch.setattr(online, "run_perceptron", record)
    return runs


@pytest.mark.parametrize("n", [30, 600])  # Pairs from a list, and from the rows.
def test_rdml_is_table_one_from_zero(drawn, n):
    X, y = task(0, n)
    model = RDML.as_published().fit(X, y)
    [pairs] = drawn
    assert pairs.shape == (20_000, 2)
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert np.bincount(pairs.ravel(), minlength=n).std() < 1.5 * np.sqrt(40_000 / n)  # As even as chance.
    assert_allclose(model.metric_, reference.rdml(X, y, pairs), atol=1e-8)


def test_without_a_number_of_steps_each_pair_comes_once(drawn):
    RDML.as_published(n_steps=None).fit(*task(0))
    assert sorted(map(tuple, np.sort(drawn[0]))) == list(zip(*np.triu_indices(30, 1), strict=True))


@pytest.mark.parametrize(("prior_count", "count"), [("corrected", 16), ("printed", 4)])
@pytest.mark.parametrize("seed", range(3))
def test_tml_is_the_papers_alternation(drawn, seed, prior_count, count):
    X, y = task(seed)
    model = TML.as_published(source_metrics=SOURCES, n_steps=STEPS, prior_count=prior_count).fit(X, y)
    metric, covariance, weights = reference.tml(X, y, drawn[0], SOURCES, model.n_iter_, count=count)
    assert model.n_iter_ > 1
    assert_allclose(model.metric_, metric, atol=1e-9)
    assert_allclose(model.task_covariance_, covariance, atol=1e-9)
    assert_allclose([model.ridge_, model.transfer_weight_], weights[:2])


@pytest.mark.parametrize("seed", range(3))
def test_stml_takes_the_graph_term_off_the_start(drawn, seed):
    (X, y), unlabelled = task(seed), blobs(seed, n=70)[0] + 0.1
    pool = np.vstack([X, unlabelled])
    model = STML.as_published(source_metrics=SOURCES, n_steps=STEPS).fit(pool, np.r_[y, [-1] * 70])
    metric, _, weights = reference.tml(X, y, drawn[0], SOURCES, model.n_iter_, pool)
    assert_allclose(model.metric_, metric, atol=1e-9)
    assert_allclose([model.ridge_, model.transfer_weight_, model.manifold_weight_], weights)
    assert np.abs(metric - reference.tml(X, y, drawn[0], SOURCES, model.n_iter_)[0]).max() > 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_the_multitask_learner_is_the_appendix(drawn, seed):
    tasks = [task(seed + index, n) for index, n in enumerate([20, 30, 25])]
    X, y = (np.concatenate(part) for part in zip(*tasks, strict=True))
    model = MultiTaskMetric.as_published(n_steps=STEPS).fit(X, y, np.repeat(range(3), [20, 30, 25]))
    metrics, covariance = reference.multitask(tasks, drawn, model.n_iter_)
    assert model.n_iter_ > 1
    assert_allclose(model.metrics_, metrics, atol=1e-8)
    assert_allclose(model.task_covariance_, covariance, atol=1e-8)


def test_source_rows_are_learned_by_online_rdml():
    (X, y), (X_source, y_source) = task(0), task(1, 80)
    source = RDML.as_published(n_steps=STEPS).fit(X_source, y_source)
    expected = TML.as_published(n_steps=STEPS, source_metrics=[source]).fit(X, y)
    model = TML.as_published(n_steps=STEPS).fit(np.r_[X, X_source], np.r_[y, y_source], [-1] * 30 + [0] * 80)
    assert_allclose(model.metric_, expected.metric_, atol=1e-9)


def test_rounds_that_are_cut_short_warn():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        TML.as_published(source_metrics=SOURCES, n_steps=STEPS, max_iter=1).fit(*task(0))


@settings(max_examples=15, deadline=None)
@given(
    seed=st.integers(0, 99),
    shape=st.sampled_from([(40, 12, 200), (40, 12, 8), (15, 40, 8)]),  # Whole, projected, and wide.
    alpha=st.sampled_from([1, 10, 100]),
    lam=st.sampled_from([0.1, 10]),
    rate=st.sampled_from([0.3, 0.8]),
    class_wise=st.booleans(),
)
def test_rtml_is_algorithm_1(seed, shape, alpha, lam, rate, class_wise):
    n, d, size = shape
    X, y, domain = shifted_blobs(seed, n, d, shift=0.5)
    changes = {"denoise_weight": alpha, "rank_weight": lam, "corruption": rate, "class_wise": class_wise}
    model = RTML.as_published(n_components=5, subspace_size=size, **changes).fit(X, y, domain)
    metric, labels = reference.rtml(X, y, domain, alpha, lam, 5, rate, class_wise, size)
    assert_allclose(model.metric_, metric, atol=1e-9)
    assert_array_equal(model.transduction_, labels)


@pytest.mark.parametrize("use_transduction", [True, False])
def test_rtml_with_no_change_labels_the_target_as_algorithm_1_does(use_transduction):
    X, y, domain = shifted_blobs(0, 150, 220, n_classes=6, shift=3, spread=4)
    knn = MetricKNN(RTML.as_published(), use_transduction=use_transduction).fit(X, y, domain)
    metric, labels = reference.rtml(X, y, domain)
    assert_allclose(knn.learner_.metric_, metric, atol=1e-10)
    assert_array_equal(knn.predict(X), labels)
    assert (knn.learner_.confidence_ == 1).all()  # A shift is no sign of an unknown class.


@pytest.mark.parametrize("class_wise", [True, False])
def test_new_classes_are_told_apart_from_one_reference_each(class_wise):
    """The protocol of the BUAA faces. The noise fills all columns, and the classes differ in a few."""
    rng = np.random.default_rng(0)
    y = np.repeat(range(40), 9)
    domain = np.where(y < 20, 0, -1)
    X = rng.normal(size=(40, 12))[y] @ rng.normal(size=(12, 300)) + 7 * rng.normal(size=(360, 300))
    X[domain < 0] += rng.normal(size=300)
    learner = RTML.as_published(class_wise=class_wise).fit(
        X, np.where(domain < 0, -1, y), sample_domain=domain
    )
    is_reference = (domain < 0) & (np.arange(360) % 9 == 0)
    is_query = (domain < 0) & ~is_reference
    plain, learned = (
        MetricKNN(own).fit(X[is_reference], y[is_reference]) for own in (None, FrozenEstimator(learner))
    )
    assert learned.classes_.tolist() == list(range(20, 40))
    assert learned.score(X[is_query], y[is_query]) > plain.score(X[is_query], y[is_query]) + 0.1


def small(learner, **changes):
    return learner.as_published(**({"n_components": 5} if learner is RTML else {"n_steps": STEPS}) | changes)


def embedded(model, X, domain):
    return model.transform(X, sample_domain=domain)


@pytest.mark.parametrize("learner", [*PAIR_LEARNERS, RTML])
@pytest.mark.parametrize("unit", [1e-6, 255.0])
def test_the_units_of_x_and_the_order_of_its_rows_do_not_matter(learner, unit):
    X, y, domain = shifted_blobs(n=30)
    order = np.random.default_rng(0).permutation(len(y))
    first, second = (
        small(learner).fit(X, y, domain),
        small(learner).fit(unit * X[order], y[order], domain[order]),
    )
    assert_allclose(embedded(second, unit * X, domain), embedded(first, X, domain), atol=1e-6)


@pytest.mark.parametrize("learner", [*PAIR_LEARNERS, RTML])
def test_it_is_cloned_saved_and_classified_with(learner, tmp_path):
    X, y, domain = shifted_blobs(n=30)
    model = clone(small(learner)).fit(X, y, domain)
    tml.save(model, tmp_path / "model.tml")
    loaded = tml.load(tmp_path / "model.tml")
    assert loaded.get_params() == small(learner).get_params()
    assert_array_equal(embedded(loaded, X, domain), embedded(model, X, domain))
    classifier = MetricClassifier(small(learner)).fit(X, y, domain)
    assert classifier.score(X[30:], y[30:], sample_domain=domain[30:]) > 0.8


@pytest.mark.parametrize(
    ("learner", "changes"),
    [
        *((learner, {"solver": "batch"}) for learner in PAIR_LEARNERS),
        (TML, {"ridge": 0.1, "transfer_weight": 0.1}),
        (RTML, {"solver": "closed_form", "n_components": 5}),
    ],
)
def test_a_change_takes_the_settings_that_it_leaves_idle_with_it(learner, changes):
    model = learner.as_published(**changes).fit(*shifted_blobs(n=20))
    assert model.get_params().items() >= changes.items()


@pytest.mark.parametrize(
    ("learner", "changes", "cause"),
    [
        (RDML, {"solver": "batch", "n_steps": 5}, "n_steps has no effect"),
        (RDML, {"scale": 0}, "scale must be"),
        (RDML, {"max_directions": 2}, "no effect with scale=4"),
        (RTML, {"n_components": 2, "solver": "closed_form", "init": "identity"}, "init='identity' needs"),
        (RTML, {"n_components": 2, "scale": 4.0}, "scale must be"),
        (RTML, {}, "n_components"),
    ],
)
def test_a_change_that_cannot_hold_is_named(learner, changes, cause):
    with pytest.raises(ValueError, match=cause):
        learner.as_published(**changes).fit(*shifted_blobs(n=20))


@pytest.mark.parametrize("learner", [*PAIR_LEARNERS, RTML])
def test_an_unknown_name_is_refused(learner):
    with pytest.raises(TypeError, match="alpha"):
        learner.as_published(alpha=1)
