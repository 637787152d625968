"""Data that is awkward, but valid, gives a finite positive semidefinite metric."""

import numpy as np
import pytest

from tests.contract.problems import blobs, real
from tests.contract.subjects import (
    ALL,
    FIT_ON_ROWS,
    METRICS,
    assert_close,
    assert_sound,
    cases,
    each,
    fitted,
    learner_of,
    predict,
)
from tml import MetricKNN, OnlineTML, RankingTML, local_scaling_graph
from tml._pairs.loss.pair_sets import neighbor_pairs
from tml.baselines import GFK


def with_zero_row(problem):
    X = problem.X.copy()
    X[[0, -1, len(X) // 2]] = 0
    return problem.but(X=X)


def low_rank(_=None):
    mixing = np.random.default_rng(0).normal(size=(5, 50))
    return blobs(width=5).mapped(lambda X: X @ mixing)


def identical_across_classes(problem):
    """Each point stands four times: in pairs that are similar, and in pairs that are not."""
    return problem.but(X=problem.X[np.arange(len(problem.X)) // 4 * 4])


AWKWARD = {
    "constant columns": lambda _: real("digits").rows(slice(None, None, 10)),
    "duplicate rows": lambda problem: problem.rows(np.arange(len(problem.y)).repeat(2)),
    "identical points": identical_across_classes,
    "zero row": with_zero_row,
    "rank 5 in 50 columns": low_rank,
    "60 x 2,000": pytest.param(lambda _: blobs(n_rows=60, width=2000), marks=pytest.mark.slow),
    "one column": lambda problem: problem.mapped(lambda X: X[:, [2]]),
}


@each(ALL)
@cases("make", AWKWARD)
def test_awkward_rows(subject, make, problem):
    awkward = make(problem)
    if subject.name in ("LDML", "CDML", "ITML", "MSDA", "OnlineTML"):  # Their time grows as the width cubed.
        awkward = awkward.mapped(lambda X: X[:, :600])
    model = subject.fit(awkward)
    assert_sound(model, awkward.X)
    assert np.ptp(learner_of(model).transform(awkward.X), axis=0).any()


NARROW = {
    "one column": (lambda x: x[:, :1], None),
    "two columns": (lambda x: x[:, :2], None),
    "two columns twice, and a constant": (lambda x: np.c_[x[:, :2], x[:, :2], np.ones(len(x))], None),
    "one component": (np.asarray, 1),
    "two components": (np.asarray, 2),
}


@each([subject for subject in ALL if subject.takes("normalize")])
@pytest.mark.parametrize(("columns", "n_components"), NARROW.values(), ids=NARROW)
def test_classes_on_one_ray_stay_apart_in_one_or_two_dimensions(subject, columns, n_components):
    y, domain = np.arange(160) % 4, np.repeat([0, -1], 80)
    X = columns(
        1 + y[:, None] + 0.1 * np.random.default_rng(0).normal(size=(160, 5)) - 0.05 * domain[:, None]
    )
    Z = subject.make(n_components=n_components).fit(X, y, domain).transform(X)
    assert MetricKNN().fit(Z[:80], y[:80]).score(Z[80:], y[80:]) > 0.95


@pytest.mark.parametrize("batch_size", [1, "auto"])
@pytest.mark.parametrize("share", [0.5, 1.0])
def test_pairs_of_identical_points(batch_size, share):
    points = np.random.default_rng(0).normal(size=(400, 2, 4))
    points[: int(400 * share), 1] = points[: int(400 * share), 0]
    model = OnlineTML(batch_size=batch_size).fit(points, np.arange(400) % 2)
    assert_sound(model, points[:, 0])


def new_class(size, domains):
    def relabel(problem):
        y = problem.truth.copy()
        for domain in domains:
            y[np.flatnonzero(problem.domain == domain)[:size]] = 99
        return problem.but(y=y)

    return relabel


UNEVEN = {
    "one member": new_class(1, [0, -1]),
    "exactly k members": new_class(10, [0, -1]),
    "absent from the target": lambda problem: problem.rows((problem.domain >= 0) | (problem.truth != 0)),
    "absent from the source": lambda problem: problem.rows((problem.domain < 0) | (problem.truth != 0)),
}


@each(FIT_ON_ROWS)
@cases("make", UNEVEN)
def test_uneven_classes(subject, make, problem):
    uneven = make(problem)
    model = subject.classifier(uneven)
    assert_sound(model, uneven.X)
    assert set(predict(model, uneven.X_new)) <= set(uneven.y) - {-1}


@cases("make", {name: UNEVEN[name] for name in ("one member", "exactly k members")})
def test_no_row_is_its_own_neighbor(make, problem):
    uneven = identical_across_classes(make(problem))
    assert not local_scaling_graph(uneven.X, 10).diagonal().any()
    pairs = neighbor_pairs(uneven.X, np.unique(uneven.y, return_inverse=True)[1], 10, 1)
    assert (pairs.pairs[:, 0] != pairs.pairs[:, 1]).all()


@each(METRICS)
def test_more_components_than_the_rank(subject):
    problem = low_rank()
    learner = learner_of(subject.fit(problem, n_components=20))
    assert learner.transform(problem.X).shape == (len(problem.X), 20)
    assert_sound(learner, problem.X)


@each(METRICS)
def test_more_components_than_features(subject, problem):
    with pytest.raises(ValueError, match=rf"n_components.*limit.*{problem.width}"):
        subject.fit(problem, n_components=problem.width + 1)


def test_gfk_subspace_above_half_the_features():
    problem = blobs(width=6)
    assert_sound(GFK(subspace_size=5).fit(problem.X, problem.y, problem.domain), problem.X)
    with pytest.raises(ValueError, match="limit, 6"):
        GFK(subspace_size=7).fit(problem.X, problem.y, problem.domain)


@each(METRICS)
def test_components_factor_the_metric(subject, problem):
    learner = learner_of(fitted(subject, problem))
    components = learner.components_
    assert_close(components.T @ components, learner.get_mahalanobis_matrix(), 1e-12)
    eigenvalues = np.linalg.eigvalsh(learner.metric_)[::-1]
    assert_close(components @ components.T, np.diag(eigenvalues[: len(components)]), 1e-9)
    if not getattr(learner, "normalize", subject.cls is RankingTML):
        pairs = problem.X_new[:40].reshape(20, 2, -1)
        steps = pairs[:, 0] - pairs[:, 1]
        assert_close(learner.pair_distance(pairs) ** 2, np.sum(steps @ learner.metric_ * steps, axis=1))
