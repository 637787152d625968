"""The neighbour search among sparse rows, which are never made dense."""

import numpy as np
import scipy.sparse as sp

from tml._kernels.neighbors import sort_lists
from tml._kernels.sparse_neighbors import SparseRows, search
from tml._numerics.blocks import Rows
from tml._numerics.neighbor_lists import Lists, Table
from tml._numerics.threads import ordered_map

_GEMM_ADVANTAGE = 80  # Dense products in the time of one sparse product.
_TASK_PRODUCTS = 2**23


def is_worth_keeping_sparse(X: Rows) -> bool:
    return sp.issparse(X) and _GEMM_ADVANTAGE * _products_a_pair(X) < X.shape[1]


def _products_a_pair(X: Rows) -> float:
    fill = np.bincount(X.indices) / X.shape[0]
    return 1 + float(fill @ fill)


def sparse_lists(queries: Rows, references: Rows, k: int, exclude_self: bool, n_threads: int) -> Lists:
    """The queries' rising lists among references in CSR form."""
    distances, indices = Table(queries, None).empty_lists(k)
    asked, known = SparseRows(sp.csr_array(queries)), SparseRows(references)
    transposed = SparseRows(references.T)
    step = 1 + int(_TASK_PRODUCTS / (references.shape[0] * _products_a_pair(references) + 1000 * k))

    def fill(first: int) -> None:
        lists = distances[first : first + step], indices[first : first + step]
        search(asked, first, known, transposed, exclude_self, *lists)
        sort_lists(*lists)

    for _ in ordered_map(fill, range(0, len(distances), step), n_threads):
        pass
    return distances, indices
