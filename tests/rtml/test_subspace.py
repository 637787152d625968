import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from tests.reference.rtml import moments
from tml._rtml import subspace as module
from tml._rtml.subspace import fit_subspace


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
    space, found, coordinates = fit_subspace(table, np.arange(n), size, rates, rescale=rescale, n_threads=1)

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
    _, found, coordinates = fit_subspace(X, np.array([7, 3]), 4, np.zeros(4), rescale=False, n_threads=1)
    assert_allclose(found.cross, X.T @ X)
    assert_allclose(coordinates, X[[7, 3]])


def test_directions_stop_at_the_rank():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 50))
    assert fit_subspace(X, np.arange(30), 10, np.zeros(50), rescale=True, n_threads=1)[0].basis.shape == (
        50,
        3,
    )
