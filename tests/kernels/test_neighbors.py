from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.neighbors import nearest, nearest_by_class
from tml._numerics.neighbors import lists as neighbor_lists
from tml._numerics.neighbors import search
from tml._numerics.neighbors import tree as tree_search
from tml._numerics.neighbors.search import class_neighbors, nearest_neighbors

DTYPES = [np.float64, np.float32]
cases = given(
    seed=st.integers(0, 999),
    n=st.integers(1, 150),
    d=st.integers(1, 40) | st.integers(64, 70),
    k=st.integers(1, 12),
    tile=st.tuples(st.integers(1, 70), st.integers(1, 70), st.integers(0, 9), st.just(1), st.booleans()),
    n_threads=st.integers(1, 3),
    tied=st.booleans(),
)


def draw(rng, n, d, tied):
    return rng.integers(0, 2, (n, d)).astype(float) if tied else rng.normal(size=(n, d))


def small_tiles(tile):
    return patch.multiple(
        neighbor_lists, choose_tiling=lambda *_: tile, _BLOCK_UNIT=40, _LARGEST_BLOCK=80, _THREADED_PRODUCTS=0
    )


def always_a_tree():
    return patch.multiple(
        tree_search, _FEWEST_REFERENCES=0, _QUERIES_A_BUILD=0, _TREE_COST=0, _LONGEST_LIST=1
    )


def assert_same_lists(found, expected):
    for ours, theirs in zip(found[1::2], expected[1::2], strict=True):
        assert_array_equal(ours, theirs)
    for ours, theirs in zip(found[::2], expected[::2], strict=True):
        assert_allclose(ours, theirs, rtol=1e-13)


@pytest.mark.parametrize("dtype", DTYPES)
@cases
def test_queries_match_a_full_sort(dtype, seed, n, d, k, tile, n_threads, tied):
    rng = np.random.default_rng(seed)
    queries, references = draw(rng, rng.integers(1, 90), d, tied), draw(rng, n, d, tied)
    with small_tiles(tile):
        found = nearest_neighbors(queries, references, k, n_threads=n_threads, dtype=dtype)
    assert_same_lists(found, nearest(queries, references, k))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("exclude_self", [False, True])
@cases
def test_one_table_matches_a_full_sort(dtype, exclude_self, seed, n, d, k, tile, n_threads, tied):
    X = draw(np.random.default_rng(seed), n, d, tied)
    expected = nearest(X, X, k, ~np.eye(n, dtype=bool) if exclude_self else True)
    for references in (X, X.copy()):
        with small_tiles(tile):
            found = nearest_neighbors(
                X, references, k, n_threads=n_threads, exclude_self=exclude_self, dtype=dtype
            )
        assert_same_lists(found, expected)


@pytest.mark.parametrize("dtype", DTYPES)
@cases
def test_class_lists_match_a_full_sort(dtype, seed, n, d, k, tile, n_threads, tied):
    rng = np.random.default_rng(seed)
    X, codes = draw(rng, n, d, tied), rng.integers(0, rng.integers(1, 20), n) + seed % 2 * 2**40
    with small_tiles(tile):
        found = class_neighbors(X, codes, k, n_threads=n_threads, dtype=dtype)
    assert_same_lists(found, nearest_by_class(X, codes, k))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "distort",
    [
        lambda X: X + 1e9,
        lambda X: X * 1e-100,
        lambda X: X * 1e100,
        lambda X: X * 1e145,
        lambda X: X + 1e8 * (np.arange(len(X)) % 2)[:, None],
        lambda X: X * np.where(np.arange(len(X)) % 50 == 1, 1e30, 1)[:, None],
        lambda X: X * np.where(np.arange(len(X)) % 5 == 1, 1e-25, 1)[:, None],
        lambda X: X * np.logspace(-8, 8, X.shape[1]),
        lambda X: X * 0,
    ],
    ids=[
        "offset",
        "tiny",
        "huge",
        "near overflow",
        "far clusters",
        "outliers",
        "speck",
        "units",
        "one point",
    ],
)
@pytest.mark.parametrize(("d", "tree"), [(6, False), (70, False), (3, True)])
def test_the_screen_loses_no_neighbour(distort, dtype, d, tree):
    X = distort(np.random.default_rng(0).normal(size=(300, d)))
    with always_a_tree() if tree else nullcontext():
        assert_same_lists(nearest_neighbors(X, X, 5, n_threads=1, dtype=dtype), nearest(X, X, 5))


@pytest.mark.parametrize("exclude_self", [False, True])
@given(
    seed=st.integers(0, 999),
    n=st.integers(1, 400),
    d=st.integers(1, 8),
    k=st.integers(1, 12),
    n_threads=st.integers(1, 2),
    tied=st.booleans(),
)
def test_a_tree_changes_no_bit(exclude_self, seed, n, d, k, n_threads, tied):
    X = draw(np.random.default_rng(seed), n, d, tied)
    find = partial(nearest_neighbors, X, X, min(k, n), n_threads=n_threads, exclude_self=exclude_self)
    with always_a_tree(), patch.object(search, "tree_lists", wraps=search.tree_lists) as tree:
        found = find()
    assert tree.called
    assert_array_equal(found, find())


def test_a_tree_serves_few_columns_and_lives_as_long_as_its_rows():
    rng = np.random.default_rng(0)
    flat, full = rng.normal(size=(5000, 2)), rng.normal(size=(5000, 16))
    assert tree_search.useful_tree(full, full, 1, lasting=False) is None
    assert tree_search.useful_tree(flat[:9], flat, 1, lasting=False) is None
    tree, key = tree_search.useful_tree(flat[:9], flat, 1, lasting=True), id(flat)
    assert tree is tree_search.useful_tree(flat[:9], flat, 1, lasting=True) is not None
    del flat
    assert key not in tree_search._trees


@pytest.mark.parametrize("exclude_self", [False, True])
@given(
    seed=st.integers(0, 999),
    n=st.integers(1, 80),
    k=st.integers(1, 12),
    n_threads=st.integers(1, 2),
    tied=st.booleans(),
    dtype=st.sampled_from(DTYPES),
    query_form=st.sampled_from([np.asarray, sp.csr_array, sp.csr_matrix]),
)
def test_sparse_rows_match_a_full_sort(exclude_self, seed, n, k, n_threads, tied, dtype, query_form):
    rng = np.random.default_rng(seed)
    X = (draw(rng, n, 40, tied) * (rng.random((n, 40)) < 0.15)).astype(dtype)
    with patch.multiple(search, _GEMM_ADVANTAGE=0, _SPARSE_TASK_PRODUCTS=20_000):
        found = nearest_neighbors(
            query_form(X), sp.csr_array(X), k, n_threads=n_threads, exclude_self=exclude_self
        )
    X = X.astype(float)
    assert_same_lists(found, nearest(X, X, k, ~np.eye(n, dtype=bool) if exclude_self else True))


def test_sparse_rows_far_from_the_origin_lose_no_neighbour():
    X = np.hstack([np.random.default_rng(0).normal(size=(60, 2)) + 1e9, np.zeros((60, 400))])
    rows = sp.csr_array(X)
    assert search.is_worth_keeping_sparse(rows)
    assert_same_lists(nearest_neighbors(rows, rows, 3, n_threads=1), nearest(X, X, 3))


def test_duplicates_are_at_exactly_zero():
    X = np.random.default_rng(0).normal(size=(50, 33)) + 1e3
    distances, indices = nearest_neighbors(X, np.vstack([X, X]), 2, n_threads=1)
    assert not distances.any()
    assert_array_equal(indices, np.arange(50)[:, None] + [0, 50])


@pytest.mark.parametrize("convert", [np.uint8, np.float32, np.asfortranarray, sp.csr_array])
def test_any_table_gives_the_result_of_its_float64_copy(convert):
    X = np.random.default_rng(0).integers(0, 256, (70, 5)).astype(float)
    assert_same_lists(nearest_neighbors(convert(X), convert(X), 3, n_threads=1), nearest(X, X, 3))


def test_empty_tables():
    X = np.ones((3, 2))
    assert nearest_neighbors(X[:0], X, 2, n_threads=1)[1].shape == (0, 2)
    assert_array_equal(nearest_neighbors(X, X[:0], 1, n_threads=1)[1], [[-1]] * 3)
    assert_array_equal(nearest_neighbors(X[:, :0], X[:, :0], 2, n_threads=1)[1], [[0, 1]] * 3)


def test_mismatched_tables_are_refused():
    with pytest.raises(ValueError, match="columns"):
        nearest_neighbors(np.ones((3, 2)), np.ones((3, 4)), 1, n_threads=1)


def test_lists_too_large_for_memory_are_refused():
    X = np.broadcast_to(0.0, (10**7, 1))
    with pytest.raises(MemoryError, match="fewer neighbours"):
        nearest_neighbors(X, X, 10**7, n_threads=1)
