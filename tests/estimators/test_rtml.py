import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.reference.rtml import shifted_blobs
from tml import RTML, MetricKNN
from tml._rtml import adaptation, tuning
from tml.datasets import load_coil, load_msrc_voc, load_usps_mnist

X, Y, DOMAIN = shifted_blobs(d=20, spread=1.3)
TARGET = DOMAIN < 0


@pytest.fixture(scope="module")
def fitted():
    return RTML().fit(X, Y, DOMAIN)


def accuracy(learner, X, y, domain):
    hidden = np.where(domain < 0, -1, y)
    model = MetricKNN(learner, unlabeled=-1).fit(X, hidden, domain)
    return model.score(X[domain < 0], y[domain < 0])


def assert_same(first, second):
    assert_allclose(first.metric_, second.metric_, atol=1e-6 * np.abs(second.metric_).max())


@pytest.mark.filterwarnings("ignore:RTML found no target rows")
@parametrize_with_checks([RTML()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_adaptation_repairs_a_shift():
    data = shifted_blobs(d=30, shift=3)
    assert accuracy(RTML(), *data) > max(0.97, accuracy(None, *data) + 0.1)


def test_new_target_rows_need_no_refit():
    X, y, domain = shifted_blobs(d=30, shift=3)
    model = MetricKNN(RTML()).fit(X[:180], y[:180], domain[:180])
    assert model.score(X[180:], y[180:]) > 0.95
    assert_allclose(np.linalg.norm(model.learner_.transform(X[180:]), axis=1), 1)


def test_results_describe_the_fit(fitted):
    assert_array_equal(fitted.transduction_[~TARGET], Y[~TARGET])
    assert_allclose(fitted.mean_, X.mean(axis=0))
    assert {len(column) for column in fitted.history_.values()} == {fitted.n_iter_}
    assert fitted.adaptation_["adapted"]
    assert fitted.adaptation_["separation"] > 0.8
    assert_array_equal(MetricKNN(RTML()).fit(X, Y, DOMAIN).predict(X), fitted.transduction_)


def test_plain_rule_searches_only_the_source():
    assert not TARGET[MetricKNN(RTML(), use_transduction=False).fit(X, Y, DOMAIN).kneighbors(X)[1]].any()


@pytest.mark.parametrize("hidden", [-1, 7, np.nan, 0.123])
def test_target_labels_are_not_read(fitted, hidden):
    assert_array_equal(RTML().fit(X, np.where(TARGET, hidden, Y), DOMAIN).components_, fitted.components_)


def test_unlabelled_rows_are_the_default_target(fitted):
    assert_array_equal(RTML().fit(X, np.where(TARGET, -1, Y)).components_, fitted.components_)


@given(seed=st.integers(0, 99))
def test_row_order_and_label_coding_do_not_matter(fitted, seed):
    rng = np.random.default_rng(seed)
    order, names = rng.permutation(len(X)), rng.permutation(["a", "b", "c"])
    model = RTML().fit(X[order], names[Y[order]], DOMAIN[order])
    assert_same(model, fitted)
    assert_array_equal(model.transduction_, names[fitted.transduction_[order]])


@pytest.mark.parametrize("changed", [X * 1e-8, X * 1e8, X + 1e6, sp.csr_matrix(X), np.asfortranarray(X)])
def test_units_and_layout_do_not_matter(fitted, changed):
    model = RTML().fit(changed, Y, DOMAIN)
    assert_array_equal(model.transduction_, fitted.transduction_)
    assert_allclose(model.transform(changed), fitted.transform(X), atol=1e-6)


def test_threads_do_not_matter():
    data = shifted_blobs(n=900, d=40)
    one, three = (RTML(n_threads=count, max_samples=800).fit(*data) for count in (1, 3))
    assert_array_equal(one.components_, three.components_)
    assert_array_equal(one.transduction_, three.transduction_)


def test_columns_in_mixed_units_are_standardised():
    X, y = load_wine(return_X_y=True)
    domain = -(np.arange(len(y)) % 2)
    standardised = RTML().fit(X / X.std(axis=0), y, domain)
    assert_array_equal(RTML().fit(X, y, domain).transduction_, standardised.transduction_)


@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
def test_no_shift_does_no_harm(load):
    X, y = load(return_X_y=True)
    domain = -(np.random.default_rng(0).permutation(len(y)) % 2)
    assert accuracy(RTML(), X, y, domain) >= accuracy(None, X, y, domain) - 0.015


def test_unit_length_keeps_a_class_that_lies_at_the_mean():
    X, y = load_iris(return_X_y=True)
    scores = []
    for seed in range(5):
        fitted_rows, new = np.split(np.random.default_rng(seed).permutation(150), [100])
        model = MetricKNN(RTML()).fit(X[fitted_rows], y[fitted_rows], np.repeat([0, -1], 50))
        scores.append(model.score(X[new], y[new]))
        if model.learner_.adaptation_["adapted"]:
            assert_allclose(np.linalg.norm(model.learner_.transform(X), axis=1), 1)
    assert np.mean(scores) > 0.93


def test_absent_classes_are_not_forced_on_the_target():
    X, y, domain = shifted_blobs(n=300, d=30, n_classes=6, shift=0.5, spread=1.4)
    kept = (domain >= 0) | (y < 3)
    data = X[kept], y[kept], domain[kept]
    assert accuracy(RTML(), *data) > accuracy(None, *data) > accuracy(RTML(class_balance=True), *data)


def test_poor_pseudo_labels_fall_back_on_euclidean_distance(monkeypatch):
    X, y, domain = shifted_blobs(shift=0.3)
    noise = np.random.default_rng(0).integers(3, size=120)
    monkeypatch.setattr(adaptation.SpreadingLabeller, "labels", lambda *_: noise)
    model = RTML().fit(X, y, domain)
    assert not model.adaptation_["adapted"]
    assert_allclose(model.metric_ / model.metric_[0, 0], np.eye(12), atol=1e-12)
    assert_array_equal(model.transduction_, MetricKNN().fit(X[:120], y[:120]).predict(X))


def test_a_linear_rule_that_is_clearly_better_gives_the_labels(monkeypatch):
    X, y, domain = shifted_blobs(n=300, d=6, shift=0, spread=1.8)
    noise = np.random.default_rng(0).integers(3, size=300)
    monkeypatch.setattr(adaptation.SpreadingLabeller, "labels", lambda *_: noise)
    model = MetricKNN(RTML()).fit(X, y, domain)
    assert model.learner_.adaptation_["rule"] == "linear"
    assert model.learner_.adaptation_["alignment"] == 0
    assert model.score(X[300:], y[300:]) > accuracy(None, X, y, domain) + 0.05


@pytest.mark.parametrize(
    ("suite", "goal"), [(load_coil, 0.97), (load_usps_mnist, 0.75), (load_msrc_voc, 0.41)]
)
def test_published_tasks(data_home, suite, goal):
    data = suite(download=False)
    assert np.mean([accuracy(RTML(), *data.transfer(target=name)) for name in data.task_names]) >= goal


def test_target_labels_are_kept_and_may_bring_a_new_class():
    X, y, domain = shifted_blobs(n=200, d=20, n_classes=4, spread=0.6)
    kept = (domain < 0) | (y < 3)
    X, y, domain = X[kept], y[kept], domain[kept]
    given_labels = np.where(np.arange(len(y)) < len(y) - 160, y, -1)
    given_labels[-161] = (y[-161] + 1) % 4
    model = RTML(use_target_labels=True).fit(X, given_labels, domain)
    assert_array_equal(model.transduction_[:-160], given_labels[:-160])
    assert np.mean(model.transduction_[-160:] == y[-160:]) > 0.95


def test_sources_are_pooled_and_may_hold_unlabelled_rows(fitted):
    assert_same(RTML().fit(X, Y, np.where(TARGET, -1, 5) * (1 + np.arange(240) % 2)), fitted)
    X_easy, y, domain = shifted_blobs(spread=0.3)
    assert_array_equal(RTML().fit(X_easy, np.r_[[-1] * 9, y[9:]], domain).transduction_[:9], y[:9])


def test_no_target_warns_and_learns_from_the_source():
    with pytest.warns(UserWarning, match="without adapting"):
        model = RTML().fit(X, Y)
    assert not model.adaptation_["adapted"]
    assert_array_equal(model.transduction_, Y)


def test_a_memory_map_is_sampled_and_every_row_labelled(tmp_path):
    X, y, domain = shifted_blobs(n=3000, d=30, shift=3)
    np.save(tmp_path / "rows.npy", X.astype(np.float32))
    model = RTML(max_samples=200).fit(np.load(tmp_path / "rows.npy", mmap_mode="r"), y, domain)
    assert np.mean(model.transduction_[domain < 0] == y[domain < 0]) > 0.95


def test_sampling_still_uses_a_large_source_where_there_is_no_shift(monkeypatch):
    X, y = load_digits(return_X_y=True)
    domain = -(np.random.default_rng(0).permutation(len(y)) % 2)
    with_more_voters = accuracy(RTML(max_samples=100), X, y, domain)
    monkeypatch.setattr(tuning, "VOTERS_PER_SAMPLE", 1)
    assert with_more_voters > accuracy(RTML(max_samples=100), X, y, domain) + 0.02


@pytest.mark.parametrize("max_samples", [60, None])
def test_a_dask_array_gives_the_local_result(max_samples):
    da = pytest.importorskip("dask.array")
    local = RTML(max_samples=max_samples).fit(X, Y, DOMAIN)
    spread = RTML(max_samples=max_samples).fit(da.from_array(X, chunks=(70, 7)), Y, DOMAIN)
    assert_same(spread, local)
    assert_array_equal(spread.transduction_, local.transduction_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options", [{}, {"corruption": 0}, {"scale": None}, {"solver": "projected_gradient", "max_iter": 3}]
)
@given(
    n_source=st.integers(3, 12),
    n_target=st.integers(1, 8),
    d=st.sampled_from([1, 2, 5, 230]),
    levels=st.sampled_from([1, 2, 1000]),
    seed=st.integers(0, 99),
    use_target_labels=st.booleans(),
)
def test_degenerate_data_gives_a_finite_metric(
    options, n_source, n_target, d, levels, seed, use_target_labels
):
    rng = np.random.default_rng(seed)
    X = 0.1 * rng.integers(levels, size=(n_source + n_target, d)) + 0.1 * (seed % 2)
    y = np.r_[0, 0, 2, rng.integers(-1, 5, len(X) - 3)]
    model = RTML(**options, use_target_labels=use_target_labels).fit(
        X, y, np.repeat([0, -1], [n_source, n_target])
    )
    assert np.isfinite(model.transform(X)).all()
    assert (model.transduction_ >= 0).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "change",
    [
        {"n_components": 4},
        {"denoise_weight": 1.0},
        {"corruption": 0},
        {"class_wise": False},
        {"within_class_weight": 0},
        {"pseudo_labels": "nearest"},
        {"class_balance": True},
        {"class_balance": False},
        {"safeguards": False},
        {"normalize": False},
        {"scale": None},
        {"use_target_labels": True},
        {"solver": "projected_gradient"},
        {"subspace_size": 6},
        {"max_samples": 50},
        {"max_iter": 1},
        {"tol": 0.5},
    ],
    ids=str,
)
def test_each_parameter_has_an_effect(change):
    data = shifted_blobs(d=20, n_classes=5, spread=2.2)
    first, second = (RTML(**options).fit(*data).transform(data[0]) for options in ({}, change))
    assert first.shape != second.shape or np.abs(first - second).max() > 1e-4


def test_zero_rank_weight_keeps_full_rank():
    data = shifted_blobs(d=110)
    assert [np.linalg.matrix_rank(RTML(rank_weight=w).fit(*data).components_) for w in ("auto", 0)] == [
        100,
        110,
    ]


def test_a_chosen_limit_on_rounds_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1 with a gap of 1 "):
        RTML(max_iter=1).fit(X, Y, DOMAIN)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"denoise_weight": 0}, "denoise_weight"),
        ({"corruption": 1}, "corruption"),
        ({"corruption": "some"}, "corruption"),
        ({"corruption": [0.1, 0.2]}, "2 rates, but X has 20"),
        ({"rank_weight": 0.1}, "needs solver='projected_gradient'"),
        ({"safeguards": True, "solver": "projected_gradient"}, "needs solver='closed_form'"),
        ({"class_balance": True, "pseudo_labels": "nearest"}, "needs pseudo_labels"),
        ({"n_components": 21}, "n_features=20"),
        ({"n_components": 5, "subspace_size": 4}, "subspace_size=4"),
    ],
)
def test_bad_parameters_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        RTML(**options).fit(X, Y, DOMAIN)


@pytest.mark.parametrize("domain", [DOMAIN + 1, DOMAIN - 1, DOMAIN[1:], np.where(TARGET, "target", "source")])
def test_bad_domains_get_the_convention(domain):
    with pytest.raises(ValueError, match="a negative value marks the target"):
        RTML().fit(X, Y, domain)


def test_a_source_of_one_class_is_refused():
    with pytest.raises(ValueError, match="source has only one class"):
        RTML().fit(X, np.where(TARGET, Y, 0), DOMAIN)


def test_a_dense_metric_that_cannot_fit_is_refused():
    wide = sp.random_array((12, 200_000), density=0.1, random_state=0, format="csr")
    y, domain = np.arange(12) % 2, np.repeat([0, -1], 6)
    with pytest.raises(MemoryError, match="Lower subspace_size"):
        RTML(subspace_size=None).fit(wide, y, domain)
    assert RTML().fit(wide, y, domain).components_.shape[0] <= 12
