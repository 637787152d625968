"""X in any container, as checked rows or pairs of points. A library is known by its methods alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from tml._numerics.cleaning.compaction import choose_compaction, compact
from tml._numerics.runtime.dask_tasks import is_dask
from tml._numerics.runtime.memory import Rows, require_memory

# Sums of squares of larger or smaller values leave the range of float64.
LARGEST_VALUE = 1e100
_SEVERAL_TABLES = (
    "X holds several tables, but must be one table of rows. Stack them and their labels, and say which rows "
    "belong to which source or to the target in sample_domain."
)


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


def as_table(X: Any) -> Any:
    """X as rows: a data frame of numbers keeps its names, and sparse, mapped or Dask rows stay as they are.

    No value is checked yet.
    """
    X = _fetched(X)
    if sp.issparse(X) or is_dask(X) or (isinstance(X, np.ndarray) and X.dtype.kind not in "OV"):
        return X
    if isinstance(X, Mapping) or (isinstance(X, list | tuple) and X and _is_table(X[0])):
        raise ValueError(_SEVERAL_TABLES)
    if not is_frame(X):
        refuse_masked(X)
        return as_array(X)
    first_row = as_array(take_rows(X, np.arange(min(X.shape[0], 1))), stack=False)
    if X.shape[1] == 1 and first_row.dtype.kind == "O":
        rows = as_array(_first_column(X))
        return rows if rows.ndim > 1 else X
    if first_row.dtype.kind == "O" and any(holds_vector := list(map(_is_vector, first_row.ravel()))):
        name = column_names(X)[holds_vector.index(True)]
        raise ValueError(
            f"The column {name!r} of X holds vectors, beside other columns. Pass it alone, as X[{name!r}], "
            "or join the columns into one array of numbers."
        )
    return X


def as_array(values: Any, name: str = "X", *, stack: bool = True) -> np.ndarray:
    """The values as NumPy holds them. Cells that hold vectors become one more dimension, if `stack`.

    Floats that NumPy lacks, such as bfloat16, become float32.
    """
    values = _fetched(values)
    if isinstance(values, list | tuple):
        return _from_list(values, name)
    if is_frame(values) and values.shape[1] == 1 and stack:
        return as_array(_first_column(values), name)[:, None]
    if hasattr(values, "num_columns") and any(column.null_count for column in values.columns):
        values = np.column_stack([as_array(column, name, stack=False) for column in values.columns])
    array = np.asarray(values)
    # NumPy gives a null of an Arrow category column some category, and makes floats of integers beside one.
    if hasattr(values, "to_pylist") and getattr(values, "null_count", None):
        array = np.fromiter(values.to_pylist(), object, len(values))
    elif hasattr(values, "to_list") and array.ndim == 1 and array.dtype.kind == "f" and np.isnan(array).any():
        array = np.array(values.to_list(), dtype=object)
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32)
    if stack and array.dtype.kind == "O" and array.ndim:
        first = next((cell for cell in array.flat if cell is not None and cell is not np.nan), None)
        if _is_vector(first):
            vectors = _from_list(array.ravel().tolist(), name)
            return vectors.reshape(*array.shape, *vectors.shape[1:])
    return array


def is_frame(X: Any) -> bool:
    """Whether X is a table of pandas, polars or Arrow."""
    return hasattr(X, "columns")


def column_names(X: Any) -> list[Any]:
    """Those of a data frame. Anything else has none."""
    return list(getattr(X, "column_names" if hasattr(X, "num_columns") else "columns", ()))


def feature_names(X: Any) -> np.ndarray | None:
    """The column names, if all are strings. That of a single column may name a column of vectors."""
    columns = column_names(X)
    named = len(columns) > 1 and all(isinstance(column, str) for column in columns)
    return np.array(columns, dtype=object) if named else None


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """The listed rows of an array, list, sparse matrix or data frame, which keeps its column names."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sp.issparse(X):
        return X.tocsr()[rows]
    if hasattr(X, "to_pylist"):
        return X.take(rows)
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def like_frame(frame: Any, X: np.ndarray, names: np.ndarray) -> Any:
    """X as a data frame of the same library as `frame`, with these column names."""
    if frame is None:
        raise ValueError("X must be a data frame with the columns that fit was given.")
    return getattr(type(frame), "from_pydict", type(frame))(dict(zip(names, X.T, strict=True)))


def with_known_size(X: Any) -> Any:
    """X, such that its rows can be counted and taken. They may still be text, for a pipeline to embed."""
    return X.copy().compute_chunk_sizes() if is_dask(X) and np.isnan(X.shape).any() else _fetched(X)


def refuse_masked(X: Any) -> None:
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError("X has masked entries. Fill or drop the missing values first.")


def _fetched(values: Any) -> Any:
    """A PyTorch tensor, a Dask frame or series, or a table or column of `datasets`, as plain data."""
    if hasattr(type(values), "detach"):
        values = values.detach().cpu().to_dense()
        is_narrow_float = values.is_floating_point() and values.element_size() < 4
        return (values.float() if is_narrow_float else values).numpy()
    if hasattr(type(values), "npartitions") and not is_dask(values):
        return values.compute()
    if hasattr(type(values), "with_format"):
        return values.with_format("arrow", values.format["columns"])[:]
    if hasattr(type(values), "__getitem__") and "column_name" in getattr(values, "__dict__", ()):
        is_plain = hasattr(values.source, "format") and values.source.format["type"] is None
        return values.source.with_format("arrow")[values.column_name] if is_plain else values[:]
    return values


def _first_column(frame: Any) -> Any:
    return frame.iloc[:, 0] if hasattr(frame, "iloc") else frame[column_names(frame)[0]]


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _is_table(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return len(item) > 0 and _is_vector(item[0])
    return len(getattr(item, "shape", ())) == 2


def _from_list(items: list[Any] | tuple[Any, ...], name: str) -> np.ndarray:
    first = items
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if hasattr(first, "detach"):
        items = [as_array(item, name) for item in items]
    try:
        array = np.asarray(items)
    except ValueError as error:
        sizes = [len(item) if _is_vector(item) else 0 for item in items]
        usual = int(np.bincount(sizes).argmax())
        where = next(
            (f": number {i} has {n} values, not {usual}" for i, n in enumerate(sizes) if n != usual), ""
        )
        raise ValueError(f"{name} has rows that are missing or of different lengths{where}.") from error
    # NumPy would turn the numbers and NaN among strings into strings.
    return np.array(items, dtype=object) if array.dtype.kind in "US" else as_array(array, name, stack=False)
