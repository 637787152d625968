"""Source metrics that are merely awkward are accepted, and broken ones are named."""

import numpy as np
import pytest
from sklearn.base import clone

from tests.contract.subjects import WITH_SOURCES, assert_same_metric, assert_sound, cases, each, fit
from tml import RDML


def with_eigenvalues(values):
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(len(values), len(values))))
    return rotation * values @ rotation.T


def with_entry(width, value):
    matrix = np.eye(width)
    matrix[0, 1] = value
    return matrix


ACCEPTED = {
    "singular": lambda width: [np.ones((width, width))],
    "tiny": lambda width: [1e-9 * with_eigenvalues(np.arange(1.0, width + 1))],
    "eigenvalue of -1e-18": lambda width: [np.diag([-1e-18, *range(1, width)])],
    "the same, rotated": lambda width: [with_eigenvalues([-1e-18, *range(1, width)])],
    "two equal": lambda width: [with_eigenvalues(np.arange(1.0, width + 1))] * 2,
}
REFUSED = {
    "wrong size": (lambda width: np.eye(width + 1), "shape"),
    "asymmetric": (lambda width: with_entry(width, 0.5), "not symmetric"),
    "indefinite": (lambda width: with_eigenvalues([-1.0, *range(1, width)]), "indefinite"),
    "negative": (lambda width: -np.eye(width), "indefinite"),
    "zero": (lambda width: np.zeros((width, width)), "zero"),
    "NaN": (lambda width: with_entry(width, np.nan), "NaN"),
    "unfitted": (lambda width: RDML(), "not fitted"),
}


@pytest.fixture(scope="module")
def target(problem):
    return problem.rows(problem.domain < 0)


@each(WITH_SOURCES)
@cases("make", ACCEPTED)
def test_awkward_sources(subject, make, target):
    assert_sound(subject.fit(target, source_metrics=make(target.width)), target.X)


@each(WITH_SOURCES)
@pytest.mark.parametrize(("make", "cause"), REFUSED.values(), ids=REFUSED.keys())
def test_broken_sources(subject, make, cause, target):
    with pytest.raises(ValueError, match=rf"source_metrics\[1\].*{cause}"):
        subject.fit(target, source_metrics=[np.eye(target.width), make(target.width)])


@each(WITH_SOURCES)
def test_fitted_sources_survive_clone(subject, problem, target):
    source = fit(RDML(), problem.rows(problem.domain >= 0))
    model = fit(clone(clone(subject.make(source_metrics=[source]))), target)
    assert_same_metric(model, subject.fit(target, source_metrics=[source]))
