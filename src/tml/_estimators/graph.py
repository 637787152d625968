"""The public neighbour graph."""

from typing import Any

import scipy.sparse as sp

from tml._inputs.features import check_features
from tml._inputs.parameters import SHARED_RULES, integer
from tml._numerics.graph import neighbor_graph
from tml._numerics.threads import resolve_threads


def local_scaling_graph(X: Any, n_neighbors: int, *, n_threads: int | None = None) -> sp.csr_array:
    """The symmetric nearest-neighbour graph, with a kernel width for each row.

    W[i, j] = exp(−‖x_i − x_j‖² / (σ_i σ_j)) where either row is among the other's `n_neighbors` nearest, and
    σ_i is the distance from row i to the last of its neighbours. Where repeated rows make σ_i zero, the least
    positive σ stands in. The search is exact, and builds no n x n array.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    n_neighbors : int
        Neighbours of each row, itself not counted. With too few rows, all the others.
    n_threads : int or None, default=None
        Threads of the search. None is all usable cores.

    Returns
    -------
    W : scipy.sparse.csr_array of shape (n_samples, n_samples)
        Weights between 0 and 1, with an empty diagonal.
    """
    integer(1).check("n_neighbors", n_neighbors)
    SHARED_RULES["n_threads"].check("n_threads", n_threads)
    X = check_features(None, X, reset=True)
    return neighbor_graph(X, int(n_neighbors), n_threads=resolve_threads(n_threads))
