"""The neighbour search through scipy's k-d tree, for few columns.

The tree only proposes candidates, which are measured and ordered as in any other search. So the choice of a
tree changes the time, and never the result.
"""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from tml._kernels.neighbors import Block, offer_listed, sort_lists
from tml._numerics.linalg.statistics import fingerprints
from tml._numerics.neighbors.lists import Lists, Table, fill_lists
from tml._numerics.runtime.memory import Rows, read_rows
from tml._numerics.runtime.threads import ordered_map

_MOST_COLUMNS = 16
_FEWEST_REFERENCES = 300
_QUERIES_A_BUILD = 1000  # Building takes as long as so many queries without a tree.
_N_PROBES = 8
_TREE_COST = 250  # A row near a query costs the tree as much as this many rows cost the gemm.
_LONGEST_LIST = 1 / 40  # Of the references.
_LARGEST = 1e150


@dataclass(frozen=True)
class Tree:
    """Only the first copy of a row is in `distinct`, since copies tie and would all have to be found."""

    points: np.ndarray
    firsts: np.ndarray
    next_copy: np.ndarray  # -1 after the last.
    distinct: KDTree


_trees: dict[int, Tree] = {}


def useful_tree(queries: Rows, references: Rows, k: int, *, lasting: bool) -> Tree | None:
    """A tree of the references, if it would be faster. That of `lasting` references lives as long as they."""
    (m, d), n = queries.shape, references.shape[0]
    if d > _MOST_COLUMNS or n < _FEWEST_REFERENCES or k > _LONGEST_LIST * n:
        return None
    if not lasting and m < _QUERIES_A_BUILD:
        return None
    tree = _trees.get(id(references))
    if tree is None:
        points = read_rows(references).copy()
        if not np.abs(points).max() < _LARGEST:
            return None
        tree = _build(points)
        if lasting:
            _trees[id(references)] = tree
            weakref.finalize(references, _trees.pop, id(references), None)
    if m <= _N_PROBES:
        return tree
    # A query opens the leaves that touch the cube around its last neighbour.
    probes = read_rows(queries, slice(None, None, -(-m // _N_PROBES))).clip(-_LARGEST, _LARGEST)
    radii = tree.distinct.query(probes, [min(k + 1, len(tree.firsts))])[0][:, 0]
    near = tree.distinct.query_ball_point(probes, radii, p=np.inf, return_length=True)
    return tree if _TREE_COST * (near.mean() - k) < n else None


def _build(points: np.ndarray) -> Tree:
    prints = fingerprints(points)
    next_copy, is_first = np.full(len(points), -1, np.int64), np.ones(len(points), bool)
    if not np.diff(np.sort(prints)).all():
        order = np.argsort(prints, kind="stable")
        suspects = np.flatnonzero(np.diff(prints[order]) == 0)
        copies = suspects[(points[order[suspects]] == points[order[suspects + 1]]).all(axis=1)]
        next_copy[order[copies]], is_first[order[copies + 1]] = order[copies + 1], False
    firsts = np.flatnonzero(is_first).astype(np.int64)
    distinct = points if len(firsts) == len(points) else points[firsts]
    return Tree(points, firsts, next_copy, KDTree(distinct, leafsize=24, compact_nodes=False))


def tree_lists(queries: Rows, tree: Tree, k: int, exclude_self: bool, n_threads: int) -> Lists:
    distances, indices = Table(queries, None).empty_lists(k)
    step = 1024 if queries.shape[1] <= 4 else 128  # So that a task is short enough for Ctrl-C.

    def fill(first: int) -> None:
        rows = slice(first, first + step)
        block = read_rows(queries, rows)
        lists = Block(block, first, None, distances[rows], indices[rows])
        for where, found in _candidates(block, tree.distinct, k + exclude_self):
            offer_listed(lists, where, tree.firsts[found], tree.points, tree.next_copy, exclude_self)
        sort_lists(distances[rows], indices[rows])

    for _ in ordered_map(fill, range(0, len(distances), step), n_threads):
        pass
    return distances, indices


def _candidates(queries: np.ndarray, tree: KDTree, k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Groups of queries, each with rows that include its k nearest, however their ties are broken."""
    left, count = np.arange(len(queries), dtype=np.int64), k + 1
    while len(left) and count <= 4 * _LONGEST_LIST * tree.n:
        distances, found = tree.query(queries[left], count)
        last, kth = distances[:, -1], distances[:, k - 1]
        is_clear = (last > kth * (1 + 1e-9) + 1 / _LARGEST) & (last < _LARGEST)
        yield left[is_clear], found[is_clear]
        left, count = left[~is_clear], 3 * count
    if len(left):
        tables = Table(queries[left], None), Table(tree.data, None)
        [(_, found)] = fill_lists(*tables, min(k, tree.n), False, False, 1, False)
        yield left, found[:, 0]
