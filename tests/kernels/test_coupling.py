import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tml._kernels.coupling import CoupledObjective, SourceEnvelope
from tml._pairs.loss.pair_loss import ListedPairLoss
from tml._pairs.loss.pair_sets import every_pair


def sources(rng, count, size):
    """An orthonormal basis, and its overlaps."""
    return np.linalg.qr(rng.normal(size=(size, count)))[0].T.copy(), np.append(rng.dirichlet([1] * count), 0)


def pair_loss(rng, width, rank):
    pairs = every_pair(np.arange(9) % 3, balanced=True)
    return ListedPairLoss(rng.normal(size=(9, width)), pairs, 0.5).objective(rank, 0.3, 0.0)


@given(
    seed=st.integers(0, 1000),
    outside=st.sampled_from([0.0, 1e-6, 1.0, 100.0]),
    smoothing=st.sampled_from([0.0, 0.1]),
)
def test_the_envelope_is_the_least_value_over_the_share(seed, outside, smoothing):
    rng = np.random.default_rng(seed)
    overlaps, metric = sources(rng, 3, 4)[1], np.append(rng.normal(size=3), outside)

    def stiffness(t):
        return 1 / (smoothing + t + (1 - t) * overlaps + 1e-100)

    def value(t):
        return 2 * t / (1 - t) + metric**2 @ stiffness(t)

    envelope = SourceEnvelope(np.eye(3, 4), overlaps, 2.0, smoothing)
    found, half = envelope(metric)
    best = min(map(value, np.concatenate([np.logspace(-9, -1, 50), np.linspace(0, 0.999, 100)])))
    assert value(envelope.share) == pytest.approx(found, rel=1e-12)
    assert found <= best * (1 + 1e-12)
    np.testing.assert_allclose(
        [*half, envelope.stiffness], [*metric, 1] * stiffness(envelope.share)[[0, 1, 2, 3, 3]]
    )


@given(seed=st.integers(0, 1000), width=st.integers(2, 9), rank=st.integers(1, 9), is_coupled=st.booleans())
def test_the_objective_is_the_sum_of_its_terms(seed, width, rank, is_coupled):
    rng = np.random.default_rng(seed)
    loss, envelope = pair_loss(rng, width, rank), SourceEnvelope(*sources(rng, 2, width**2), 3.0, 0.1)
    factor, (linear, shift) = rng.normal(size=(width, rank)), rng.normal(size=(2, width, width))
    metric, weight = factor @ factor.T, 0.7 * is_coupled
    (value, gradient), (coupled, half) = loss(factor.ravel()), envelope((metric + shift).ravel())
    value += 0.1 * np.vdot(metric, metric) + np.vdot(linear, metric) + weight / 2 * coupled
    gradient += 2 * ((0.2 * metric + linear + weight * half.reshape(width, width)) @ factor).ravel()
    objective = CoupledObjective(loss, rank, 0.2, linear, (envelope, weight, shift) if is_coupled else None)
    for _ in range(2):  # A call leaves nothing behind.
        found = objective(factor.ravel())
        assert found[0] == pytest.approx(value, rel=1e-10)
        np.testing.assert_allclose(found[1], gradient, atol=1e-9)


def test_what_does_not_fit_is_refused():
    rng = np.random.default_rng(0)
    loss, (basis, overlaps) = pair_loss(rng, 3, 2), sources(rng, 2, 4)
    envelope = SourceEnvelope(basis, overlaps, 1.0, 0.0)
    for cause, attempt in [
        ("one more overlap", lambda: SourceEnvelope(basis, overlaps[1:], 1.0, 0.0)),
        ("4 entries", lambda: envelope(np.ones(5))),
        ("whole rows", lambda: CoupledObjective(loss, 4, 0.0, 0.0, None)),
        ("broadcast", lambda: CoupledObjective(loss, 2, 0.0, np.eye(2), None)),
        ("different widths", lambda: CoupledObjective(loss, 2, 0.0, 0.0, (envelope, 1.0, 0.0))),
        ("float64", lambda: CoupledObjective(loss, 2, 0.0, 0.0, None)(np.ones(6, np.float32))),
    ]:
        with pytest.raises(ValueError, match=cause):
            attempt()
