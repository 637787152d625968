import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reference.pair_problems import largest_multiple, least_trace
from tests.reference.socp import cone_program
from tests.reference.tasks import random_metric
from tml._pairs.solver.coupling import JointCoupling, SourceCoupling


def metrics(seed, count):
    return np.array([random_metric(seed + index).ravel() for index in range(count)])


@pytest.mark.parametrize("n_sources", [1, 2, 6])
def test_the_exact_covariance_attains_the_least_trace(n_sources):
    pytest.importorskip("cvxpy")
    flat = metrics(0, n_sources + 1)
    coupling = SourceCoupling(flat[:-1])
    value, covariance = (
        coupling.constant + coupling.envelope(flat[-1:], 0.0).value,
        coupling.covariance(flat[-1:]),
    )
    assert value == pytest.approx(least_trace(flat[:-1], flat[-1]), rel=1e-6)
    assert value == pytest.approx(np.trace(np.linalg.solve(covariance, flat @ flat.T)))
    assert np.trace(covariance) == pytest.approx(1)


@settings(max_examples=40)
@given(seed=st.integers(0, 1000), smoothing=st.sampled_from([1e-3, 0.1, 2.0]), joint=st.booleans())
def test_the_envelope_has_its_gradient_and_its_tangent_lies_below(seed, smoothing, joint):
    coupling = JointCoupling() if joint else SourceCoupling(metrics(seed, 3)[[0, 1, 2, 2]])
    point, other = metrics(seed + 7, 3 if joint else 1), metrics(seed + 11, 3 if joint else 1)
    envelope = coupling.envelope(point, smoothing)
    ahead, behind = (coupling.envelope(point + step * other, smoothing).value for step in (1e-6, -1e-6))
    half = envelope.half_gradient
    assert (ahead - behind) / 2e-6 == pytest.approx(2 * np.vdot(half, other), rel=1e-5, abs=1e-6)
    proximal = point - smoothing * half
    at_proximal = envelope.value - smoothing * np.vdot(half, half)
    assert coupling.envelope(proximal, 0.0).value == pytest.approx(at_proximal, rel=1e-6)
    assert coupling.envelope(other, 0.0).value >= at_proximal + 2 * np.vdot(half, other - proximal) - 1e-9


@pytest.mark.parametrize("n_sources", [1, 2, 6])
def test_the_closed_form_solves_the_cone_program_and_its_semidefinite_form(n_sources):
    pytest.importorskip("cvxpy")
    sources = metrics(0, n_sources)
    for target in metrics(20, 2):
        flat = np.vstack([sources, target])
        covariance = SourceCoupling(sources).cone_covariance(target[None])
        np.testing.assert_allclose(covariance, cone_program(flat @ flat.T), atol=1e-4)
        largest = np.linalg.eigvals(np.linalg.solve(covariance, flat @ flat.T)).real.max()
        assert 1 / largest == pytest.approx(largest_multiple(flat @ flat.T), rel=1e-4)
