"""The evidence that RTML gathers, and its linear labeller."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.rtml import shifted_blobs
from tml._rtml.domains import Domains, draw_rows
from tml._rtml.linear_labeller import LinearLabeller
from tml._rtml.shift import measure_shift, reverse_agreement


def as_domains(X, y, domain):
    return Domains(X, y[domain >= 0], int((domain >= 0).sum()), 3)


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
    domains = as_domains(X[kept], y[kept], domain[kept])
    shift = measure_shift(domains, domains.rows, 1)
    assert shift.explained_by_shares > 0.95
    assert_allclose(shift.shares, [1, 0, 0], atol=0.05)
    assert np.linalg.norm(shift.drift) < 0.2 * np.linalg.norm(domains.mean_gap)


def test_a_common_offset_is_drift():
    domains = as_domains(*shifted_blobs(n=600, d=30, shift=1))
    shift = measure_shift(domains, domains.rows, 1)
    assert shift.explained_by_shares < 0.25
    assert np.linalg.norm(shift.drift - domains.mean_gap) < 0.3 * np.linalg.norm(domains.mean_gap)


def test_reverse_agreement_follows_the_target_labels():
    X, y, domain = shifted_blobs(shift=0, spread=0.1)
    domains, truth = as_domains(X, y, domain), y[domain < 0]
    assert reverse_agreement(domains, X, truth, 1).min() == 1
    assert reverse_agreement(domains, X, (truth + 1) % 3, 1).max() == 0


def test_a_row_does_not_hear_its_own_pseudo_label():
    X, y, domain = shifted_blobs(n=30)
    labeller, codes = LinearLabeller(as_domains(X, y, domain), np.zeros(12)), y[30:].copy()
    before = labeller.probabilities(codes)
    codes[0] = 2
    after = labeller.probabilities(codes)
    assert_allclose(after[0], before[0])
    assert np.abs(after - before).max() > 1e-3


def test_a_draw_keeps_class_shares_and_rare_classes():
    codes = np.r_[np.repeat([0, 1, 2], [900, 97, 3]), np.full(520, -1)]
    in_target = np.arange(len(codes)) >= 1020
    rows = draw_rows(codes, in_target, 100, np.random.default_rng(0))
    assert_array_equal(np.bincount(codes[rows] + 1), [100, 88, 10, 2])
    assert in_target[rows[codes[rows] < 0]].all()
