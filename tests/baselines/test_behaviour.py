import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from tml import MetricKNN, datasets
from tml.baselines import CDML, GFK, ITML, JDA, LDML, MSDA, TCA
from tml.evaluation import AdaptationSplit, evaluate

ADAPTERS = [CDML, GFK, JDA, MSDA, TCA]
ALL = [*ADAPTERS, ITML, LDML]
X, Y = load_wine(return_X_y=True)


def halves(n):
    return -(np.arange(n) % 2)


def shape_of(model, X):
    """Distances between embedded rows, up to a common factor."""
    distances = pdist(model.transform(X))
    return distances / distances.mean()


@pytest.mark.parametrize("method", ADAPTERS)
def test_target_labels_are_never_read(method):
    domain = halves(len(Y))
    fitted = MetricKNN(method()).fit(X, np.where(domain < 0, 7, Y), domain)
    masked = MetricKNN(method()).fit(X, np.where(domain < 0, -1, Y))
    np.testing.assert_array_equal(fitted.learner_.transform(X), masked.learner_.transform(X))
    assert (domain[fitted.kneighbors(X)[1]] == 0).all()


@pytest.mark.parametrize("method", ADAPTERS)
def test_without_a_target_there_is_a_warning(method):
    with pytest.warns(UserWarning, match="without adapting"):
        assert MetricKNN(method()).fit(X[::2], Y[::2]).score(X[1::2], Y[1::2]) > 0.85


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize("change", ["tiny", "huge", "raw", "shuffled"])
def test_units_and_row_order_do_not_matter(method, change):
    domain, order = halves(len(Y)), np.arange(len(Y))
    rows = np.random.default_rng(0).normal(size=(len(Y), 5)) + Y[:, None]
    changed = rows * {"tiny": 1e-90, "huge": 1e90}.get(change, 1)
    if change == "raw":  # LDML takes the units from the target alone.
        rows, changed = (X - X[1::2].mean(0)) / X[1::2].std(0) if method is LDML else scale(X), X
    elif change == "shuffled":
        order = np.random.default_rng(1).permutation(len(Y))
    model = method().fit(changed[order], Y[order], domain[order])
    expected = shape_of(method().fit(rows, Y, domain), rows)
    if method is ITML and change == "raw":
        assert np.corrcoef(shape_of(model, changed), expected)[0, 1] > 0.99
    else:
        np.testing.assert_allclose(shape_of(model, changed), expected, atol=1e-6)


def awkward_tables():
    random = np.random.default_rng(0)
    plain = random.normal(size=(60, 6))
    yield pytest.param(np.column_stack([plain, np.full(60, 0.1)]), id="constant-column")
    yield pytest.param(np.tile(plain[:5], (12, 1)), id="duplicates")
    yield pytest.param(np.vstack([np.zeros(6), plain[1:]]), id="zero-row")
    yield pytest.param(plain[:, :5] @ random.normal(size=(5, 50)), id="low-rank")
    yield pytest.param(random.normal(size=(60, 200)), id="wide")
    yield pytest.param(plain[:, :1], id="one-column")
    yield pytest.param(plain + 1e6, id="offset")


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize("table", list(awkward_tables()))
def test_awkward_tables_give_finite_embeddings(method, table):
    embedded = method().fit(table, np.arange(60) % 3, halves(60)).transform(table)
    assert np.isfinite(embedded).all()
    assert np.ptp(embedded, axis=0).any()


@pytest.mark.parametrize("method", [ITML, LDML])
@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
def test_defaults_converge_and_help(method, load):
    rows, labels = load(return_X_y=True)
    plain, learned = (
        MetricKNN(learner).fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2])
        for learner in (None, method())
    )
    assert learned > plain - 0.03


def test_itml_needs_few_sweeps():
    rows, labels = load_digits(return_X_y=True)
    assert ITML(slack_weight=1.0).fit(rows, labels).n_iter_ <= 15


@pytest.mark.parametrize(
    "model", [ITML(max_iter=1), LDML(source_metrics=np.diag(np.arange(1, 14)), max_iter=1)]
)
def test_max_iter_warns(model):
    with pytest.warns(ConvergenceWarning, match="gap"):
        model.fit(scale(X), Y, halves(len(Y)))


def test_ldml_prefers_the_related_source_at_any_size():
    rows = scale(X)
    related = ITML().fit(rows[::2], Y[::2]).metric_
    first, second = (
        LDML(source_metrics=[size * related, related[::-1, ::-1]]).fit(rows[1::2], Y[1::2])
        for size in (1, 1e-9)
    )
    assert first.source_weights_[0] > 0.6
    np.testing.assert_allclose(first.metric_, second.metric_, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LDML(dissimilar_weight=1e3), "unbounded.*below"),
        (LDML(source_metrics=[np.ones((13, 13))], source_ridge=0), r"source_metrics\[0\] is singular"),
        (GFK(subspace_size=14), "above the limit, 13"),
        (JDA(n_components=14), "above the limit"),
        (ITML(bounds=(0, 1)), "two positive numbers"),
    ],
)
def test_impossible_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, halves(len(Y)))


@pytest.mark.parametrize("method", [CDML, ITML, LDML, MSDA])
def test_a_dense_metric_too_large_for_memory_is_refused(method):
    with pytest.raises(MemoryError, match="Reduce the features"):
        method().fit(np.tile(np.eye(8), 25_000), np.arange(8) // 4, halves(8))


@pytest.mark.parametrize("model", [*(method() for method in ALL), JDA(kernel="linear")], ids=repr)
def test_nothing_is_n_by_n(model):
    n = 4000
    labels = np.arange(n) % 3
    rows = np.random.default_rng(0).normal(size=(n, 4)) + labels[:, None]
    tracemalloc.start()
    try:
        model.fit(rows, labels, halves(n))
        assert tracemalloc.get_traced_memory()[1] < 8 * (n // 2) ** 2 / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("load", "source", "target", "settings", "published"),
    [
        (datasets.load_office_caltech, "webcam", "dslr", {"kernel": "linear", "ridge": 1}, 89.17),
        (datasets.load_usps_mnist, "usps", "mnist", {"ridge": 0.1}, 59.65),
    ],
)
def test_jda_gives_the_figures_of_long_et_al(data_home, load, source, target, settings, published):
    task = load(data_home=data_home, download=False).transfer(source=source, target=target)
    scores = evaluate(MetricKNN(JDA(n_components=100, **settings)), *task, cv=AdaptationSplit())
    assert 100 * scores.mean == pytest.approx(published, abs=0.5)


def test_tied_eigenvalues():
    for d in range(6, 66, 3):
        assert np.isfinite(LDML().fit(np.tile(np.eye(d), (2, 1)), np.tile(np.arange(d), 2)).metric_).all()
