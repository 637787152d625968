"""Checks of feature tables and of pairs of points."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from tml._numerics.blocks import Rows
from tml._numerics.dask_tasks import is_dask
from tml._numerics.memory import require_memory

# Sums of squares of larger or smaller values leave the range of float64.
LARGEST_VALUE = 1e100


def check_features(estimator: Any, X: Any, *, reset: bool, lazily: bool = False) -> Rows:
    """Check X and, with `reset`, record its width and column names; without, compare them.

    Arrays keep their dtype and memory, and sparse input becomes CSR: read the result through `blocks`.
    `estimator` is None in plain functions. With `lazily`, a Dask array is checked only as it is computed.
    """
    X = fetch_frame(X)
    if is_dask(X):
        X = _check_dask(X, lazily)
        return X if estimator is None else validate_data(estimator, X, reset=reset, skip_check_array=True)
    refuse_masked(X)
    if estimator is None:
        X = check_array(X, accept_sparse="csr", dtype="numeric", input_name="X")
    else:
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype="numeric")
    if X.dtype.kind == "O":  # A list that holds None.
        X = check_array(X, dtype=np.float64, input_name="X")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers; got dtype {X.dtype}.")
    values = X.data if sp.issparse(X) else X
    if values.size and values.dtype.kind == "f" and values.dtype.itemsize >= 8:
        _check_magnitude(float(max(values.max(), -values.min())), fitting=reset)
    return X


def refuse_masked(X: Any) -> None:
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError("X has masked entries. Fill or drop the missing values first.")


def fetch_frame(X: Any) -> Any:
    """A Dask frame as a local one, whose columns can be checked and chosen by name. Anything else stays."""
    return X.compute() if hasattr(X, "npartitions") and hasattr(X, "columns") else X


def with_known_size(X: Any) -> Any:
    """X, such that its rows can be counted and taken."""
    return X.copy().compute_chunk_sizes() if is_dask(X) and np.isnan(X.shape).any() else fetch_frame(X)


def _check_magnitude(largest: float, *, fitting: bool) -> None:
    if largest > LARGEST_VALUE or (fitting and 0 < largest < 1 / LARGEST_VALUE):
        raise ValueError(
            f"The largest value in X has size {largest:.3g}, outside 1e-100 to 1e100, so squared "
            "distances cannot be represented. Multiply X by a constant."
        )


def _check_dask(X: Any, lazily: bool) -> Any:
    """The result has whole rows in plain, dense chunks."""
    if X.ndim != 2:
        raise ValueError(f"X must be a 2-D array of rows; got {X.ndim} dimensions.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers; got dtype {X.dtype}.")
    if not lazily or np.isnan(X.shape[1]):
        X = with_known_size(X)
    if 0 in X.shape:
        raise ValueError(f"X needs at least 1 sample and 1 feature; got shape {X.shape}.")
    if (
        lazily
        or not X.map_blocks(_is_plain_chunk, chunks=(1, 1), meta=np.empty((0, 0), bool)).compute().all()
    ):
        X = X.map_blocks(_checked_chunk, meta=np.empty((0, 0), X.dtype))
    return X.rechunk({1: -1})


def _checked_chunk(chunk: Any) -> np.ndarray:
    refuse_masked(chunk)
    if hasattr(chunk, "todense"):
        require_memory(
            np.prod(chunk.shape, dtype=float), "A sparse chunk, made dense,", "Use smaller chunks."
        )
        chunk = chunk.todense()
    chunk = np.asarray(chunk)
    largest = max(float(chunk.max(initial=0)), -float(chunk.min(initial=0)))
    if not np.isfinite(largest):
        raise ValueError("Input X contains NaN or infinity.")
    _check_magnitude(largest, fitting=False)
    return chunk


def _is_plain_chunk(chunk: Any) -> np.ndarray:
    return np.array([[_checked_chunk(chunk) is chunk]])


def check_point_pairs(pairs: Any, n_features: int | None, size: int = 2) -> np.ndarray:
    """Check an (n, size, d) array of pairs or triplets of points. It keeps its dtype."""
    pairs = check_array(
        pairs, dtype="numeric", allow_nd=True, ensure_2d=False, ensure_min_samples=0, input_name="pairs"
    )
    if pairs.dtype.kind == "O":
        pairs = check_array(pairs, dtype=np.float64, allow_nd=True, input_name="pairs")
    if pairs.ndim != 3 or pairs.shape[1] != size or n_features not in (None, pairs.shape[2]):
        raise ValueError(
            f"Pairs must have shape (n_pairs, {size}, {n_features or 'n_features'}); got {pairs.shape}."
        )
    return pairs


def check_n_components(n_components: int | None, n_features: int) -> None:
    if n_components is not None and n_components > n_features:
        raise ValueError(f"n_components={n_components} is above the limit, n_features={n_features}.")


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """The listed rows of an array, list, sparse matrix or data frame, which keeps its column names."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sp.issparse(X):
        return X.tocsr()[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]
