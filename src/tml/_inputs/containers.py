"""Any container as a NumPy array or a table of rows. Libraries are known by their methods, not imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._numerics.runtime.dask_tasks import is_dask

_SEVERAL_TABLES = (
    "X holds several tables, but must be one table of rows. Stack them and their labels, and say which rows "
    "belong to which source or to the target in sample_domain."
)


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


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """The listed rows of an array, list, sparse matrix or data frame, which keeps its column names."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sp.issparse(X):
        return X.tocsr()[rows]
    if hasattr(X, "to_pylist"):
        return X.take(rows)
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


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
