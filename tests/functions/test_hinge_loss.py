import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.hinge import hinge_sums
from tests.reference.neighbors import nearest_by_class
from tml import pair_hinge_loss

RNG = np.random.default_rng(0)
X, Y, METRIC = RNG.normal(size=(60, 5)), RNG.integers(0, 4, 60), np.diag([0.1, 0.2, 0.05, 0.1, 0.1])
LISTED = RNG.integers(10, 60, (200, 2))
KINDS = ["all", "balanced", "neighbors", LISTED]


def expected(X, y, metric, margin, kind):
    pairs = np.column_stack(np.triu_indices(len(X), 1)) if isinstance(kind, str) else kind
    kind = kind if isinstance(kind, str) else "all"
    if kind == "neighbors":
        _, same, _, other = nearest_by_class(X, y, 10)
        pairs = np.array([(i, j) for i, row in enumerate(np.hstack([same, other])) for j in row if j >= 0])
    n_similar = (y[pairs[:, 0]] == y[pairs[:, 1]]).sum()
    weights = [1 / len(pairs)] * 2 if kind == "all" else [0.5 / n_similar, 0.5 / (len(pairs) - n_similar)]
    sums, gradient = hinge_sums(X, y, metric, margin, 0, *weights, pairs)
    return sums[0], gradient


def assert_close(found, wanted, tolerance=1e-11):
    assert found[0] == pytest.approx(wanted[0], rel=tolerance)
    assert_allclose(found[1], wanted[1], atol=tolerance * np.abs(wanted[1]).max())


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 999), margin=st.sampled_from([0, 0.5, 2]), definite=st.booleans())
def test_matches_explicit_pairs_for_any_symmetric_matrix(kind, seed, margin, definite):
    root = np.random.default_rng(seed).normal(size=(5, 5)) / 5
    metric = root @ root.T if definite else root + root.T
    found = pair_hinge_loss(X, Y, metric, margin=margin, pairs=kind)
    assert_close(found, expected(X, Y, metric, margin, kind))
    assert_array_equal(found[1], found[1].T)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-8), ("float32", 1e-5)])
@pytest.mark.parametrize(("unit", "offset"), [(1, 1e6), (1e-40, 0), (1e40, 0)])
def test_units_and_offsets_cost_no_precision(kind, dtype, tolerance, unit, offset):
    loss, gradient = pair_hinge_loss(
        X * unit + offset, Y, METRIC / unit**2, margin=0.5, pairs=kind, dtype=dtype
    )
    assert_close((loss, gradient / unit**2), expected(X, Y, METRIC, 0.5, kind), tolerance)


@pytest.mark.parametrize("kind", ["all", LISTED])
@pytest.mark.parametrize("convert", [np.uint8, np.bool_, sp.csr_array, np.ndarray.tolist])
def test_pairs_exactly_on_the_hinge_add_no_gradient(kind, convert):
    bits = (X > 0).astype(float)
    found = pair_hinge_loss(convert(bits), Y, np.eye(5) / 4, margin=0.5, pairs=kind)
    assert_close(found, expected(bits, Y, np.eye(5) / 4, 0.5, kind))


@pytest.mark.parametrize("kind", KINDS[:3])
def test_unlabelled_rows_are_left_out(kind):
    labels = np.array([None if row % 3 == 0 else "abcd"[label] for row, label in enumerate(Y)])
    kept = np.arange(60) % 3 > 0
    found = pair_hinge_loss(X, labels, METRIC, margin=0.5, pairs=kind)
    assert_close(found, expected(X[kept], Y[kept], METRIC, 0.5, kind))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": X * np.nan}, "NaN"),
        ({"y": Y[1:]}, "inconsistent"),
        ({"y": np.r_[0, np.full(59, np.nan)]}, "two labelled rows"),
        ({"y": np.r_[np.full(30, np.nan), Y[30:]], "pairs": LISTED}, "unlabelled"),
        ({"metric": np.eye(4)}, "shape"),
        ({"metric": np.triu(np.ones((5, 5)))}, "not symmetric"),
        ({"metric": np.eye(5) * 1e307}, "overflow"),
        ({"metric": np.eye(5) * -1e307, "pairs": LISTED}, "overflow"),
        ({"metric": np.eye(5) * 1e39, "dtype": "float32"}, "overflow float32"),
        ({"metric": np.eye(5) * 1e39, "dtype": "float32", "pairs": LISTED}, "overflow float32"),
        ({"margin": -1}, "margin"),
        ({"n_threads": 0}, "n_threads"),
        ({"pairs": "some"}, "pairs must be"),
        ({"pairs": [[0.5, 1]]}, "pairs must be"),
        ({"pairs": [[0, 60]]}, "index 60 is out of range"),
        ({"pairs": [[-1, 2]]}, "index -1 is out of range"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        pair_hinge_loss(**{"X": X, "y": Y, "metric": METRIC, "margin": 0.5, **change})
