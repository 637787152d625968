"""The evidence that RTML gathers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from tests.reference.rtml import shifted_blobs
from tml._rtml import safeguards as module
from tml._rtml.domains import Domains, with_ridge
from tml._rtml.safeguards import measure_shift, reverse_agreement, reverse_validate, shares_from_gap


def as_domains(X, y, domain):
    return Domains(X, y[domain >= 0], int((domain >= 0).sum()), y.max() + 1)


@pytest.mark.parametrize(("shift", "low", "high"), [(0, 0, 0.15), (3, 0.99, 1)])
def test_separation_tells_a_shift_from_none(shift, low, high):
    X, y, domain = shifted_blobs(n=300, shift=shift)
    assert low <= measure_shift(as_domains(X, y, domain), X, 1).separation <= high


def test_a_copy_of_the_source_is_not_separated():
    X, y, domain = shifted_blobs()
    X[domain < 0] = X[domain >= 0]
    assert measure_shift(as_domains(X, y, domain), X, 1).separation == 0


def test_a_change_of_shares_is_not_drift():
    X, y, domain = shifted_blobs(n=600, d=30, shift=0)
    kept = (domain >= 0) | (y == 0)
    explained, shares = shares_from_gap(as_domains(X[kept], y[kept], domain[kept]))
    assert explained > 0.95
    assert_allclose(shares, [1, 0, 0], atol=0.05)


def test_a_common_offset_is_drift():
    X, y, domain = shifted_blobs(n=600, d=30, shift=1)
    shift = measure_shift(as_domains(X, y, domain), X, 1)
    assert shift.explained_by_shares < 0.25
    assert_allclose(shift.shares, 1 / 3, atol=0.05)


@pytest.mark.parametrize("n_classes", [3, 12])
def test_shares_are_the_posterior_mean_under_the_likeliest_prior(n_classes):
    X, y, domain = shifted_blobs(n=240, d=30, n_classes=n_classes, shift=0.02, spread=0.5)
    kept = (domain >= 0) | (y > 0) | (np.arange(480) % 5 < 2)
    domains = as_domains(X[kept], y[kept], domain[kept])
    s, means, gap = domains.shares, domains.known_means, domains.mean_gap
    prior, drift = np.diag(s) - np.outer(s, s), with_ridge(domains.known_within)

    def covariance(ratio):
        return drift + ratio * means.T @ prior @ means

    def likelihood(ratio):
        size = gap @ np.linalg.solve(covariance(ratio), gap) / len(gap)
        return multivariate_normal(cov=size * covariance(ratio)).logpdf(gap)

    ratio = max(module._RATIO_GRID, key=likelihood)
    assert ratio > 0
    expected = s + ratio * prior @ means @ np.linalg.solve(covariance(ratio), gap)
    assert_allclose(shares_from_gap(domains)[1], expected, atol=1e-9)


def test_reverse_agreement_follows_the_target_labels():
    X, y, domain = shifted_blobs(shift=0, spread=0.1)
    truth = y[domain < 0]
    right, wrong = reverse_agreement(as_domains(X, y, domain), X, [truth, (truth + 1) % 3], 1)
    assert (right.min(), wrong.max()) == (1, 0)


def test_a_rival_gains_nothing_by_naming_an_absent_class():
    X, y, domain = shifted_blobs(n=300, shift=0, spread=0.5)
    kept = (domain >= 0) | (y > 0)
    domains, truth = as_domains(X[kept], y[kept], domain[kept]), y[kept][300:]
    nearest_to_absent = np.linalg.norm(domains.rows[300:] - domains.known_means[0], axis=1).argsort()[:5]
    wrong = truth.copy()
    wrong[nearest_to_absent] = 0
    rules = [
        reverse_validate(domains, domains.rows, truth, {"nearest": wrong}, shares, 1)[0]
        for shares in (domains.shares, np.array([0, 0.5, 0.5]))
    ]
    assert rules == ["nearest", "adapted"]
