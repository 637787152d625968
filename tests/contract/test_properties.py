"""The contract on random small problems. `--hypothesis-profile thorough` draws many more."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.contract.problems import blobs
from tests.contract.subjects import (
    ALL,
    EUCLIDEAN,
    FIT_ON_ROWS,
    assert_close,
    assert_mostly_equal,
    assert_sound,
    each,
    nearest_rows,
    output,
    predict,
)
from tml.baselines import JDA, TCA

seeds = st.integers(0, 2**32 - 1)
problems = st.builds(
    blobs, n_rows=st.integers(30, 70), width=st.integers(2, 12), n_classes=st.integers(3, 5), seed=seeds
)
# Each example is a whole fit or two, for each estimator.
few = settings(max_examples=max(3, settings().max_examples // 8))


@each(ALL)
@few
@given(problems, seeds)
@pytest.mark.filterwarnings("ignore:.*dominate every cosine")
def test_metric_is_psd(subject, problem, seed):
    random = np.random.default_rng(seed)
    X = np.round(problem.X, random.integers(3)) * 10 ** random.uniform(-4, 4, problem.width)
    X[:, 1:] *= random.random(problem.width - 1) < 0.8
    X[random.integers(len(X), size=5)] = X[0]
    assert_sound(subject.fit(problem.but(X=X)), X)


@each(FIT_ON_ROWS)
@few
@given(problems, seeds)
@pytest.mark.slow
def test_row_order_and_label_coding(subject, problem, seed):
    random = np.random.default_rng(seed)
    names = np.append(random.permutation(100)[: problem.truth.max() + 1], -1)
    shuffled = problem.but(y=names[problem.y]).rows(random.permutation(len(problem.y)))
    found, expected = (predict(subject.classifier(rows), problem.X_new) for rows in (shuffled, problem))
    assert_mostly_equal(found, names[expected])


@each(EUCLIDEAN)
@few
@given(problems, st.floats(-8, 8), st.floats(-1e4, 1e4), st.integers(2, 4))
@pytest.mark.slow
def test_units_and_threads(subject, problem, exponent, offset, n_threads):
    changed = problem.mapped(lambda X: (X + offset * (subject.cls not in (JDA, TCA))) * 10**exponent)
    model, reference = subject.fit(changed), subject.fit(problem)
    assert_mostly_equal(nearest_rows(model, changed), nearest_rows(reference, problem))
    if subject.takes("n_threads"):
        threaded = subject.fit(problem, n_threads=n_threads)
        assert_close(output(threaded, problem.X), output(reference, problem.X), 1e-10)
