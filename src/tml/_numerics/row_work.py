"""Work on the rows of an array, shared among threads.

It is cut by its shape alone, so that the thread count cannot change a result.
"""

from collections.abc import Callable

import numpy as np

from tml._numerics.threads import share_out

_FEWEST_ROWS_A_TASK = 240
_PRODUCTS_FOR_TWO, _PRODUCTS_A_TASK = 2**24, 2**26


def even_slices(length: int, products: int, shortest: int = 0) -> list[slice]:
    """Equal parts for work of so many multiplications. A power of two of them suits most machines."""
    worth = max(products // _PRODUCTS_A_TASK, 2 * (products >= _PRODUCTS_FOR_TWO))
    most = min(worth, length // max(shortest, _FEWEST_ROWS_A_TASK))
    n_parts = 1 << max(most.bit_length() - 1, 0)
    return [slice(length * part // n_parts, length * (part + 1) // n_parts) for part in range(n_parts)]


def product(X: np.ndarray, factor: np.ndarray, n_threads: int) -> np.ndarray:
    """`X @ factor`, in the precision of X."""
    factor = factor.astype(X.dtype, copy=False)
    result = np.empty((len(X), factor.shape[1]), X.dtype)
    tasks = even_slices(len(X), len(X) * factor.size)
    share_out(lambda rows: np.dot(X[rows], factor, out=result[rows]), tasks, n_threads)
    return result


def map_rows(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray, n_threads: int) -> np.ndarray:
    """`function(X)`, where it treats each row alone and costs about a product with a square matrix."""
    parts = share_out(lambda rows: function(X[rows]), even_slices(len(X), X.size * X.shape[1]), n_threads)
    return np.concatenate(parts) if len(parts) > 1 else parts[0]
