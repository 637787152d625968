"""Checks of feature tables and of pairs of points."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from tml._inputs.containers import as_array, as_table, is_frame, refuse_masked, with_known_size
from tml._numerics.cleaning.compaction import choose_compaction, compact
from tml._numerics.runtime.dask_tasks import is_dask
from tml._numerics.runtime.memory import Rows, require_memory

# Sums of squares of larger or smaller values leave the range of float64.
LARGEST_VALUE = 1e100


def check_features(estimator: Any, X: Any, *, reset: bool, lazily: bool = False) -> Rows:
    """Check X and, with `reset`, record its width and column names; without, compare them.

    Arrays keep their dtype and memory, and sparse input becomes CSR: read the result through `blocks`.
    `estimator` is None in plain functions. With `lazily`, a Dask array is checked only as it is computed.
    """
    return _check_table(estimator, as_table(X), reset, lazily)


def check_frame(estimator: Any, X: Any, *, reset: bool) -> tuple[Rows, Any]:
    """The result of `check_features`, and X itself if it is a data frame."""
    X = as_table(X)
    return _check_table(estimator, X, reset, False), X if is_frame(X) else None


def _check_table(estimator: Any, X: Any, reset: bool, lazily: bool) -> Rows:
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


def check_queries_and_gallery(X: Any, X_gallery: Any) -> tuple[Rows, Rows]:
    """Both, less the columns that neither uses, where most are empty. With no gallery, X is its own."""
    tables = [
        check_features(None, table, reset=False) for table in ([X] if X_gallery is None else [X, X_gallery])
    ]
    if tables[0].shape[1] != tables[-1].shape[1]:
        raise ValueError(f"X has {tables[0].shape[1]} features, but X_gallery has {tables[-1].shape[1]}.")
    compaction = choose_compaction(tables, n_buckets=0)
    tables = [compact(table, compaction) for table in tables]
    return tables[0], tables[-1]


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
    options = {"allow_nd": True, "ensure_2d": False, "ensure_min_samples": 0, "input_name": "pairs"}
    pairs = check_array(as_array(pairs, "pairs"), dtype="numeric", **options)
    if pairs.dtype.kind == "O":
        pairs = check_array(pairs, dtype=np.float64, allow_nd=True, input_name="pairs")
    shape = f"Pairs must have shape (n_pairs, {size}, {n_features or 'n_features'}); got {pairs.shape}."
    if pairs.ndim != 3 or pairs.shape[1] != size:
        raise ValueError(shape)
    if n_features not in (None, width := pairs.shape[2]):
        raise ValueError(f"{shape} {wrong_width(width, n_features)}")
    return pairs


def wrong_width(width: int, n_features: int | None) -> str:
    """In scikit-learn's words."""
    return f"X has {width} features, but tml is expecting {n_features} features as input."


def check_n_components(n_components: int | None, n_features: int) -> None:
    if n_components is not None and n_components > n_features:
        raise ValueError(f"n_components={n_components} is above the limit, n_features={n_features}.")
