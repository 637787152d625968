import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from tests.reference.rtml import moments
from tml._rtml import sample as module
from tml._rtml.sample import fit_subspace


def project(X, rows, size, rates, rescale, summed=None):
    summed = np.ones(X.shape[0], bool) if summed is None else summed
    units_of = (lambda few, _: np.ones(few.shape[1])) if rescale else None
    return fit_subspace(X, rows, summed, size, rates, units_of=units_of, n_threads=1)


@pytest.mark.parametrize("rescale", [True, False])
@pytest.mark.parametrize("one_rate", [True, False])
@pytest.mark.parametrize("route", ["scatter", "gram", "sparse gram", "iteration", "sparse iteration"])
def test_every_route_projects_the_moments_of_the_features(route, one_rate, rescale, monkeypatch):
    rng = np.random.default_rng(0)
    n, d, size = (60, 40, 5) if route == "scatter" else (40, 60, 5)
    X = rng.normal(size=(n, size)) @ rng.normal(size=(size, d)) + 0.1 * rng.normal(size=(n, d)) + 0.5
    rates = np.full(d, 0.3) if one_rate else rng.uniform(0, 0.8, d)
    if "iteration" in route:
        monkeypatch.setattr(module, "LARGEST_EXACT_SIDE", 10)
    if "sparse" in route:
        monkeypatch.setattr(module, "_DENSE_VALUES", 1000)
    table = sp.csr_array(X) if "sparse" in route else X
    space, found, coordinates = project(table, np.arange(n), size, rates, rescale)

    Z = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum()) if rescale else X
    S, U, V = np.divide(moments(Z, rates), n if rescale else 1)
    leading, P = np.linalg.eigh(S)[1][:, -size:], space.basis
    assert_allclose(P @ P.T, leading @ leading.T, atol=1e-8)
    assert_allclose(coordinates, Z @ P, atol=1e-9)
    assert_allclose(coordinates, (X - space.mean) @ space.factor_out(np.eye(size)), atol=1e-9)
    assert_allclose(found.cross, P.T @ U @ P, atol=1e-8)
    assert_allclose(found.corrupted, P.T @ V @ P, atol=1e-8)
    assert found.energy == pytest.approx(np.trace(S))


def test_moments_cover_rows_outside_the_sample():
    X = np.random.default_rng(0).normal(size=(50, 4))
    _, found, coordinates = project(X, np.array([7, 3]), 4, np.zeros(4), False)
    assert_allclose(found.cross, X.T @ X)
    assert_allclose(coordinates, X[[7, 3]])


def test_rows_that_are_not_summed_leave_no_trace():
    X = np.random.default_rng(0).normal(size=(50, 4))
    X[0] = 1e200
    frame, found, _ = project(X, np.array([7, 3]), 4, np.zeros(4), True, np.arange(50) > 0)
    expected = project(X[1:], np.array([6, 2]), 4, np.zeros(4), True)
    assert_allclose(frame.mean, expected[0].mean)
    assert_allclose(found.cross, expected[1].cross)


def test_directions_stop_at_the_rank():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 50))
    assert project(X, np.arange(30), 10, np.zeros(50), True)[0].basis.shape == (50, 3)
