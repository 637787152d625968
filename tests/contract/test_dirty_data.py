"""Faults that real tables have, on real tables: a default fit keeps its gain, or at least does no harm."""

import tracemalloc
import warnings
from functools import cache

import numpy as np
import pytest
from sklearn import datasets as bundled
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from tests.contract.problems import dealt, real
from tests.contract.subjects import (
    ALL,
    FIT_ON_ROWS,
    assert_close,
    assert_same_metric,
    cases,
    each,
    fitted,
    group,
    learner_of,
)
from tml import RDML, STML, TML, MetricClassifier, MetricKNN, MultiTaskMetric, OnlineTML, datasets, draw_pairs

PAIR_LEARNERS = group(RDML, TML, STML, MultiTaskMetric)
FAULTS = {
    "row of 999999": lambda row: np.full_like(row, 999_999),
    "cell of -9999": lambda row: np.where(np.arange(len(row)) == 3, -9999, row),
    "row times 30": lambda row: 30 * row,
}


@pytest.fixture
def table(request):
    """Rows and classes by name."""

    def load(name):
        if name == "isolet":
            return isolet(request.getfixturevalue("data_home"))
        return getattr(bundled, f"load_{name}")(return_X_y=True)

    return load


@cache
def isolet(home):
    return next(iter(datasets.load_isolet(data_home=home, download=False).tasks.values()))


def by_class(y, seed):
    generator = np.random.default_rng(seed)
    return [generator.permutation(np.flatnonzero(y == c)) for c in generator.permutation(np.unique(y))]


def take(members, start, stop=None):
    return np.concatenate([rows[start:stop] for rows in members])


def with_pool(X, y, pool):
    return np.vstack([X, pool]), np.r_[y, np.full(len(pool), -1)]


def score(learner, X, y, X_new, y_new, k=1):
    return 100 * MetricKNN(learner, n_neighbors=k).fit(X, y).score(X_new, y_new)


def score_of(model, problem):
    """1-NN among the target's rows, in the fitted model's metric."""
    rows = problem.domain < 0
    frozen = FrozenEstimator(learner_of(model))
    return score(frozen, problem.X[rows], problem.truth[rows], problem.X_new, problem.y_new)


def spoilt(problem, rows, fault):
    X = problem.X.copy()
    X[rows] = [fault(X[row]) for row in rows]
    return problem.but(X=X)


@cache
def small(name):
    X, y = getattr(bundled, f"load_{name}")(return_X_y=True)
    return dealt(X[:600], y[:600])


@each(FIT_ON_ROWS)
@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("wine", "row of 999999"),
        ("wine", "cell of -9999"),
        pytest.param("digits", "row times 30", marks=pytest.mark.slow),
    ],
)
def test_wild_rows_are_named_and_change_nothing_else(subject, name, fault):
    problem, fault = small(name), FAULTS[fault]
    rows = [7, np.flatnonzero(problem.domain < 0)[2]]
    with pytest.warns(UserWarning, match=f"lie far out.*: {rows[0]}, {rows[1]}\\.") as caught:
        dirty = subject.fit(spoilt(problem, rows, fault))
    assert caught[0].filename.endswith("subjects.py")
    clean = without(subject, name, *rows)
    if subject.cls is MetricClassifier:  # It keeps them as references.
        assert np.mean(dirty.predict(problem.X_new) == clean.predict(problem.X_new)) > 0.95
        dirty, clean = dirty.learner_, clean.learner_
    assert_same_metric(dirty, clean)


@cache
def without(subject, name, *rows):
    problem = small(name)
    return subject.fit(problem.rows(np.delete(np.arange(len(problem.y)), rows)))


@cases("fault", FAULTS)
@pytest.mark.parametrize("name", ["wine", "digits"])
def test_a_stream_names_a_wild_row_and_keeps_its_accuracy(name, fault):
    problem, subject = real(name), ALL[-1]
    with pytest.warns(UserWarning, match=r"rows of preprocessor lie far out.*: 7\."):
        dirty = subject.fit(spoilt(problem, [7], fault))
    assert score_of(dirty, problem) >= score_of(fitted(subject, problem), problem) - 2


def test_a_stream_of_points_names_the_wild_pair():
    X, y = bundled.load_wine(return_X_y=True)
    pairs, signs = next(draw_pairs(y, 300))
    points = X[pairs]
    points[41, 1] = 999_999
    with pytest.warns(UserWarning, match=r"pairs of X lie far out.*: 41\."):
        OnlineTML().fit(points, signs)


def test_without_rescaling_a_wild_row_is_named_but_kept():
    problem = spoilt(real("iris"), [7], FAULTS["row times 30"])
    with pytest.warns(UserWarning, match="takes them as given"):
        kept = RDML(scale=None).fit(problem.X, problem.truth)
    dropped = RDML(scale=None).fit(np.delete(problem.X, 7, axis=0), np.delete(problem.truth, 7))
    assert not np.allclose(kept.metric_, dropped.metric_, rtol=0.01)


@pytest.mark.parametrize("name", ["digits", "breast_cancer"])
def test_a_wild_row_leaves_the_float32_search_exact(table, name):
    X, y = table(name)
    X = X + np.random.default_rng(0).normal(size=X.shape) / 100  # No ties.
    X[0] *= 1e12
    single, double = (
        MetricKNN(dtype=dtype).fit(X[:400], y[:400]).kneighbors(X[400:])[1]
        for dtype in ("float32", "float64")
    )
    assert np.mean(single == double) >= 0.99


@each(PAIR_LEARNERS)
@pytest.mark.parametrize(
    ("name", "share", "n_splits"), [("digits", 0.4, 3), ("isolet", 0.3, 1), ("isolet", 0.2, 1)]
)
@pytest.mark.slow
def test_wrong_labels_cost_no_more_than_under_plain_distance(subject, table, name, share, n_splits):
    X, y = table(name)
    gains = []
    for generator in map(np.random.default_rng, range(n_splits)):  # On digits, one strays by 0.7 points.
        train, new = np.split(generator.permutation(len(y)), [700])
        noisy = np.where(generator.random(700) < share, generator.choice(y, 700), y[train])
        learned, plain = (score(m, X[train], noisy, X[new], y[new], k=9) for m in (subject.make(), None))
        gains.append(learned - plain)
    assert np.mean(gains) >= -1


@each(PAIR_LEARNERS)
@pytest.mark.parametrize("name", ["wine", "digits"])
def test_copies_count_once(subject, name):
    problem = small(name)
    counts = np.random.default_rng(0).integers(5, 16, len(problem.y))
    assert_same_metric(
        subject.fit(problem.rows(np.arange(len(counts)).repeat(counts))), fitted(subject, problem)
    )


@each(PAIR_LEARNERS)
@pytest.mark.parametrize("name", ["digits", "isolet"])
@pytest.mark.slow
def test_near_copies_count_once(subject, table, name):
    X, y = table(name)
    members = by_class(y, 0)
    few, rest = take(members, 0, 5), take(members, 5, 35)
    copies = X[few].repeat(12, axis=0)
    copies += 0.01 * X.std() * np.random.default_rng(0).normal(size=copies.shape)
    pool = X[rest] if subject.cls is STML else X[:0]
    once, often = (
        score(subject.make(), *with_pool(rows, labels, pool), X[rest], y[rest])
        for rows, labels in ((X[few], y[few]), (copies, y[few].repeat(12)))
    )
    assert often >= once - 2


@each(PAIR_LEARNERS)
def test_copies_of_one_row_a_class_are_no_pairs_to_learn_from(subject, table):
    X, y = table("digits")
    few = take(by_class(y, 0), 0, 1).repeat(6)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*falls back")
        assert score(subject.make(), X[few], y[few], X, y) >= score(None, X[few], y[few], X, y) - 1


@each(PAIR_LEARNERS)
@pytest.mark.parametrize(("name", "widest"), [("wine", 10), ("breast_cancer", 45)])
@pytest.mark.slow
def test_mixed_units_of_any_ratio_do_as_well_as_standardised_ones(subject, table, name, widest):
    X, y = table(name)
    X, losses = X / np.ptp(X, axis=0), []
    for seed in range(8):
        generator = np.random.default_rng(seed)
        mixed = X * np.where(generator.permutation(X.shape[1]) < 2, widest, 1)
        few, rest = take(members := by_class(y, seed), 0, 20), take(members, 20)
        raw, standard = (
            score(subject.make(), Z[few], y[few], Z[rest], y[rest])
            for Z in (mixed, StandardScaler().fit(mixed[few]).transform(mixed))
        )
        losses.append(standard - raw)
    assert np.mean(losses) <= 1.5


@each(group(TML, STML))
@pytest.mark.parametrize("name", ["digits", "isolet"])
@pytest.mark.slow
def test_one_row_of_each_new_class_does_no_worse_than_plain_distance(subject, table, name):
    X, y = table(name)
    old = y % 2 == 0
    source, (X, y), gains = RDML().fit(X[old], y[old]), (X[~old], y[~old]), []
    for seed in range(10):
        few = take(by_class(y, seed), 0, 1)
        with pytest.warns(UserWarning, match="mixed with plain distance"):
            learned = score(subject.make(source_metrics=source), X[few], y[few], X, y)
        gains.append(learned - score(None, X[few], y[few], X, y))
    assert np.mean(gains) >= -1


def identities(count):
    """Three labelled rows and an unlabelled one of each class, and a new row of each."""
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(count, 16)) + 0.2 * generator.normal(size=(5, count, 16))
    classes = np.arange(count)
    return *with_pool(np.vstack(rows[:3]), np.tile(classes, 3), rows[3]), rows[4], classes


@each(PAIR_LEARNERS)
def test_every_class_answers_though_a_sample_could_not_hold_them_all(subject):
    assert score(subject.make(max_samples=400, unlabeled=-1), *identities(600)) >= 99


@pytest.mark.slow
def test_memory_is_linear_in_rows_and_classes():
    X, y, *_ = identities(2000)
    tracemalloc.start()
    try:
        STML(n_threads=1).fit(X, y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(X) * 2000 / 2  # Half of one rows x classes array.


def long_tail(y, seed):
    members = by_class(y, seed)
    tail = [rows[3 : 3 + max(2, int(50 / rank))] for rank, rows in enumerate(members, 1)]
    return take(members, 0, 3), np.concatenate(tail)


def pool_accuracy(model, X, y, few, pool):
    return 100 * np.mean(model.fit(*with_pool(X[few], y[few], X[pool])).transduction_[len(few) :] == y[pool])


@pytest.mark.parametrize("name", ["digits", "isolet"])
@pytest.mark.slow
def test_a_long_tailed_pool_still_helps(table, name):
    X, y = table(name)
    X, scores = X / np.sqrt(X.var(axis=0).mean()), []
    for few, pool in (long_tail(y, seed) for seed in range(8)):
        linear = 100 * LogisticRegression(max_iter=1000).fit(X[few], y[few]).score(X[pool], y[pool])
        ours = [pool_accuracy(STML(class_balance=balance), X, y, few, pool) for balance in ("auto", True)]
        scores.append([*ours, linear])
    automatic, forced, linear = np.mean(scores, axis=0)
    assert automatic > max(forced, linear + 1)


@pytest.mark.slow
def test_class_balance_helps_an_even_pool(table):
    X, y = table("digits")
    draws = [(take(members, 0, 2), take(members, 2, 50)) for members in (by_class(y, s) for s in range(5))]
    automatic, off = (
        np.mean([pool_accuracy(STML(class_balance=balance), X, y, *rows) for rows in draws])
        for balance in ("auto", False)
    )
    assert automatic > off + 0.5


def rejected(classifier, own, strangers):
    """The percentage of strangers that lie farther from every reference than 95% of the other rows."""
    near, far = (classifier.kneighbors(rows, 1)[0] for rows in (own, strangers))
    return 100 * np.mean(far > np.quantile(near, 0.95))


@pytest.mark.parametrize("name", ["digits", "isolet"])
def test_rows_of_no_known_class_do_not_answer(table, name):
    X, y = table(name)
    members, generator = by_class(y, 0), np.random.default_rng(0)
    few, pool, new = take(members, 0, 5), take(members, 5, 35), take(members, 35)
    strangers = X[generator.choice(len(X), 300, replace=False)][:, generator.permutation(X.shape[1])]
    rows, labels = with_pool(X[few], y[few], np.vstack([X[pool], strangers[:100]]))
    classifier = MetricKNN(STML()).fit(rows, labels)
    model = classifier.learner_
    assert np.isin(model.transduction_, y).all()
    assert (model.confidence_[: len(few)] == 1).all()
    assert np.mean(model.confidence_[len(few) : -100] >= 0.5) >= 0.9
    assert np.mean(model.confidence_[-100:] < 0.5) >= 0.8
    alone = MetricKNN(FrozenEstimator(model)).fit(X[few], y[few])
    assert rejected(classifier, X[new], strangers[100:]) >= rejected(alone, X[new], strangers[100:]) - 5


def test_confidence_ranks_the_guesses(table):
    X, y = table("digits")
    few, pool = take(members := by_class(y, 0), 0, 2), take(members, 2, 60)
    model = STML().fit(*with_pool(X[few], y[few], X[pool]))
    right = (model.transduction_[len(few) :] == y[pool])[np.argsort(model.confidence_[len(few) :])]
    assert np.mean(~right[: len(pool) // 4]) > 5 * np.mean(~right[len(pool) // 2 :])


@pytest.mark.parametrize("by", ["class", "sign"])
@pytest.mark.parametrize("name", ["digits", "isolet"])
def test_a_sorted_list_of_pairs_teaches_as_much_as_a_shuffled_one(table, name, by):
    X, y = table(name)
    train, new = np.split(np.random.default_rng(0).permutation(len(y)), [400])
    pairs = train[np.argsort(y[train])][np.column_stack(np.triu_indices(400, 1))]
    same = y[pairs[:, 0]] == y[pairs[:, 1]]
    unseen, signs = next(draw_pairs(y[new], 4000, pairs="balanced"))
    orders = np.arange(len(same)) if by == "class" else np.argsort(same, kind="stable")
    in_order, at_random = (
        OnlineTML(preprocessor=X).fit(pairs[order], same[order]).score(new[unseen], signs > 0)
        for order in (orders, np.random.default_rng(0).permutation(len(same)))
    )
    assert in_order >= at_random - 0.005


@pytest.mark.parametrize("batch_size", [1, "auto"])
def test_a_sorted_list_gives_one_metric_by_any_method(table, batch_size):
    X, y = table("iris")
    pairs = np.column_stack(np.triu_indices(len(y), 1))[::5]
    same = y[pairs[:, 0]] == y[pairs[:, 1]]
    whole, going_on, stream = (OnlineTML(preprocessor=X, batch_size=batch_size) for _ in range(3))
    assert_close(stream.fit_stream([(pairs, same)]).metric_, going_on.partial_fit(pairs, same).metric_, 0)
    assert_close(whole.fit(pairs, same).metric_, going_on.metric_, 0)
    assert whole.n_pairs_seen_ == len(pairs)
