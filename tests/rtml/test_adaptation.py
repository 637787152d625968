"""RTML's two solvers against plain transcriptions and cvxpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from tests.reference import rtml as reference
from tests.reference.rtml import shifted_blobs
from tml import RTML

PUBLISHED = {"solver": "projected_gradient", "scale": None, "pseudo_labels": "nearest", "normalize": False}


def test_projected_gradient_is_algorithm_1():
    X, y, domain = shifted_blobs(n=40, d=6)
    model = RTML(**PUBLISHED, denoise_weight=0.02, rank_weight=0.5, n_components=3, max_iter=25, tol=0)
    with pytest.warns(ConvergenceWarning, match="largest change in the metric"):
        model.fit(X, y, domain)
    metric, labels = reference.algorithm_1(X, y, domain, 0.02, 0.5, 3, 0.3, 25)
    assert_allclose(model.metric_, metric, atol=1e-9)
    assert_array_equal(model.transduction_, labels)
    assert model.history_["n_changed"][1:].any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(seed=st.integers(0, 99), rank=st.integers(1, 5), lam=st.sampled_from([0, 0.1, 50]))
def test_objective_never_rises_under_fixed_labels(seed, rank, lam):
    X, y, domain = shifted_blobs(seed, n=15, d=5)
    model = RTML(**PUBLISHED, denoise_weight=0.05, rank_weight=lam, n_components=rank, use_target_labels=True)
    values = model.set_params(max_iter=20, tol=0).fit(X, y, domain).history_["objective"]
    assert (np.diff(values) <= 1e-12 * values[0]).all()
    assert values[-1] < values[0]


@pytest.mark.parametrize("rates", [0.0, 0.3, np.linspace(0.1, 0.7, 5)])
def test_projected_gradient_reaches_the_convex_optimum(rates):
    cp = pytest.importorskip("cvxpy")
    X, y, domain = shifted_blobs(n=30, d=5)
    alpha, Phi, (S, U, V) = 0.02, reference.gap_matrix(X, y, domain), reference.moments(X, rates)
    M = cp.Variable((5, 5), PSD=True)
    denoising = np.trace(S) - 2 * cp.trace(U @ M) + cp.sum_squares(np.linalg.cholesky(V).T @ M)
    optimum = cp.Problem(cp.Minimize(cp.trace(Phi @ M) + alpha * denoising)).solve(cp.CLARABEL)
    shared = PUBLISHED | {
        "denoise_weight": alpha,
        "rank_weight": 0,
        "corruption": rates,
        "use_target_labels": True,
    }
    model = RTML(**shared, tol=1e-9, max_iter=5000).fit(X, y, domain)
    assert reference.objective(model.metric_, Phi, S, U, V, alpha) == pytest.approx(optimum, rel=1e-6)
    assert model.history_["objective"][-1] == pytest.approx(optimum, rel=1e-6)
    # The constraint binds here, so the closed form is only near.
    assert (
        RTML(**shared | {"solver": "closed_form"}).fit(X, y, domain).history_["objective"][-1]
        > optimum * 1.0001
    )


@given(
    seed=st.integers(0, 99),
    rank=st.integers(1, 6),
    class_wise=st.booleans(),
    within=st.sampled_from([0, 0.1]),
)
def test_closed_form_solves_the_rescaled_equation(seed, rank, class_wise, within):
    X, y, domain = shifted_blobs(seed, n=20, d=6)
    rates = np.random.default_rng(seed).uniform(0, 0.6, 6)
    model = RTML(
        n_components=rank,
        denoise_weight=0.2,
        corruption=rates,
        class_wise=class_wise,
        within_class_weight=within,
        safeguards=False,
        use_target_labels=True,
    ).fit(X, y, domain)
    squared_length = X.var(axis=0).sum()
    Z = (X - X.mean(axis=0)) / np.sqrt(squared_length)
    S, U, V = np.divide(reference.moments(Z, rates), len(Z))
    gaps = reference.gap_matrix(Z, y, domain, class_wise) / 3
    Phi = gaps + within * reference.within_matrix(Z, y)
    expected = reference.closed_form(Phi, U, V, 0.2, rank)
    assert_allclose(model.metric_ * squared_length, expected, atol=1e-9)
    assert model.history_["objective"][-1] == pytest.approx(reference.objective(expected, Phi, S, U, V, 0.2))
    assert model.history_["discrepancy"][-1] == pytest.approx(np.trace(gaps @ expected))
