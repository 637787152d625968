"""The local-scaling neighbour graph (Zelnik-Manor and Perona 2004) and its Laplacian."""

import numpy as np
import scipy.sparse as sp

from tml._kernels.graph import symmetric_graph
from tml._kernels.laplacian import laplacian_rows
from tml._numerics.neighbors.search import nearest_neighbors
from tml._numerics.runtime.memory import Rows, block_slices, read_rows
from tml._numerics.runtime.threads import ordered_map, single_threaded_blas


def neighbor_graph(X: Rows, n_neighbors: int, *, n_threads: int, sharpness: float = 1.0) -> sp.csr_array:
    """The graph of each row's nearest other rows, or of all of them where there are too few."""
    k = min(n_neighbors, X.shape[0] - 1)
    squared, indices = nearest_neighbors(X, X, k, n_threads=n_threads, exclude_self=True, dtype=np.float32)
    return graph_of_lists(squared, indices, sharpness)


def graph_of_lists(squared: np.ndarray, indices: np.ndarray, sharpness: float = 1.0) -> sp.csr_array:
    """W_ij = exp(−sharpness ‖x_i − x_j‖² / (σ_i σ_j)) where either row lists the other.

    σ_i is the distance to the last row that i lists. Where copies make it 0, the least positive σ stands in.
    """
    n_rows, k = indices.shape
    if k == 0:
        return sp.csr_array((n_rows, n_rows))
    weights, columns, starts = symmetric_graph(squared, indices, sharpness)
    # scikit-learn's graph routines take only 32-bit indices.
    index_type = np.int32 if 2 * indices.size < 2**31 else np.int64
    return sp.csr_array((weights, columns.astype(index_type), starts.astype(index_type)), (n_rows, n_rows))


def laplacian_scatter(X: Rows, W: sp.csr_array, n_threads: int = 1) -> np.ndarray:
    """XᵀLX = ½ Σ W_ij (x_i − x_j)(x_i − x_j)ᵀ, for a symmetric W."""
    n_rows, width = X.shape
    if W.shape != (n_rows, n_rows):
        raise ValueError(f"A graph of shape {W.shape} does not match {n_rows} rows.")
    if not (isinstance(X, np.ndarray) and X.flags.c_contiguous and X.dtype in (np.float32, np.float64)):
        X = read_rows(X)
    W = sp.csr_array(W, dtype=np.float64)
    graph = W.indptr.astype(np.int64), W.indices.astype(np.int64), np.ascontiguousarray(W.data)
    # The columns of L sum to zero, so any centre gives the same result, and a near one loses no digits.
    centre = X.mean(axis=0, dtype=np.float64)

    def part(rows: slice) -> np.ndarray:
        product = np.empty((rows.stop - rows.start, width))
        laplacian_rows(*graph, X, rows.start, product)
        return (X[rows] - centre).T @ product

    total = np.zeros((width, width))
    with single_threaded_blas():
        for scatter in ordered_map(part, block_slices(n_rows, width), n_threads):
            total += scatter
    return (total + total.T) / 2
