"""Checks of a batch of pairs or triplets: points, or indices into a preprocessor, and their labels."""

from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from tml._classify.thresholds import require_both_kinds
from tml._inputs import features
from tml._inputs.keys import RowsById, ids_of, positions_of, refuse_labels_as_third_column
from tml._inputs.labels import label_array
from tml._inputs.parameters import NON_NEGATIVE, number, one_of
from tml._numerics.runtime.memory import Rows, block_slices, float_dtype, read_rows, sparse_rows
from tml._ranking.matches import ABSENT, Records
from tml._streams.rule import PairBatch

_SHAPES = "X must hold pairs: (n_pairs, 2, n_features) points, or (n_pairs, 2) indices into preprocessor."
_CURES = (
    "Pass a column of labels as y. Reshape your data to X[None] if it is one pair. For labelled rows, see "
    "tml.draw_pairs."
)
_NOT_SAVED = "A loaded model has none until you call set_params(preprocessor=...)."
_CODINGS = "y must mark similar pairs by 1 or True, and dissimilar ones by -1, 0 or False."


def check_pairs(X: Any, preprocessor: Any, n_features: int | None) -> PairBatch:
    """X as a batch whose signs are all +1. The rows of a table are checked later, as they are read."""
    table, pairs = check_tuples(tuple_array(X, triplets=False), preprocessor, n_features)
    return PairBatch(table, pairs, np.ones(len(pairs), np.int8))


def tuple_array(X: Any, *, triplets: bool) -> np.ndarray:
    """X as an array of pairs, or also of triplets, with no value read yet."""
    shapes = _shapes(triplets)
    features.refuse_masked(X)
    try:
        X = features.as_array(X)
    except ValueError as error:
        raise ValueError(f"{shapes} {error}") from error
    size = X.shape[1] if X.ndim in (2, 3) else None
    if size != 2 and not (size == 3 and triplets):
        hint = " Only tml.RankingTML takes triplets, to fit, predict or score." if size == 3 else ""
        raise ValueError(f"{shapes} Got shape {X.shape}.{hint} {_CURES}")
    if X.ndim == 2 and size == 3:
        refuse_labels_as_third_column(X)
    return X


def holds_triplets(X: Any) -> bool:
    """By its shape alone. Whatever is wrong with X is left for `tuple_array` to name."""
    with suppress(ValueError):
        return features.as_array(X).shape[1:2] == (3,)
    return False


def check_tuples(
    X: np.ndarray, preprocessor: Any, n_features: int | None, *, triplets: bool = False
) -> tuple[Rows, np.ndarray]:
    """A table, and the int64 indices of X's pairs or triplets into it. X comes from `tuple_array`."""
    size = X.shape[1]
    if X.ndim == 3:
        table = features.check_point_pairs(X, n_features, size).reshape(size * len(X), X.shape[2])
    elif preprocessor is None:
        raise ValueError(f"{_shapes(triplets)} Got shape {X.shape}, but preprocessor is None. {_NOT_SAVED}")
    else:
        table = _call(preprocessor, X, n_features) if callable(preprocessor) else lazy_table(preprocessor)
    if X.ndim == 3 or callable(preprocessor):
        indices = np.arange(size * len(X), dtype=np.int64).reshape(-1, size)
    else:
        indices = positions_of(X, preprocessor, table.shape[0])
    if table.shape[1] == 0:
        raise ValueError(
            f"The rows have 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    if n_features not in (None, table.shape[1]):
        widths = features.wrong_width(table.shape[1], n_features)
        raise ValueError(f"preprocessor has other features than the model. {widths}")
    return table, indices


def _shapes(triplets: bool) -> str:
    return f"{_SHAPES} Triplets have 3 in place of 2." if triplets else _SHAPES


def lazy_table(given: Any, name: str = "preprocessor") -> Rows:
    """A table as an array or a CSR matrix. Its values are checked as they are read."""
    try:
        table = features.as_table(given)
        features.refuse_masked(table)
    except ValueError as error:
        raise ValueError(f"{name} must be a 2-D table, as X of a fit on rows is. {error}") from error
    table = table.tocsr() if sp.issparse(table) else features.as_array(table, stack=False)
    if table.dtype.kind in "Oc" and table.ndim == 2:
        table = check_array(table, dtype=np.float64, ensure_all_finite=False, input_name=name)
    if table.ndim != 2 or table.dtype.kind not in "biuf":
        allowed = "a 2-D table of real numbers" + (", or a callable" if name == "preprocessor" else "")
        raise ValueError(f"{name} must be {allowed}; got shape {table.shape} and dtype {table.dtype}.")
    return table


def stored_table(preprocessor: Any) -> Rows | RowsById:
    """A preprocessor of any container as a file holds it."""
    table, ids = lazy_table(preprocessor), ids_of(preprocessor)
    return table if ids is None else RowsById(np.asarray(ids), table)


def _call(preprocessor: Any, keys: np.ndarray, n_features: int | None) -> Any:
    if len(keys) == 0:
        return np.empty((0, n_features or 1))
    rows = features.as_table(preprocessor(keys.flatten()))
    rows = check_array(rows, accept_sparse="csr", input_name="preprocessor's result")
    if rows.shape[0] != keys.size:
        raise ValueError(f"preprocessor returned {rows.shape[0]} rows for {keys.size} indices.")
    return lazy_table(rows)


def check_pair_labels(y: Any, n_pairs: int, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Signs, and the labels met so far in the user's coding: [similar], or [dissimilar, similar]."""
    labels = label_array(y, n_pairs)
    if labels.dtype.kind == "O":
        labels = np.array(labels.tolist())
    if labels.dtype.kind not in "biuf" or labels.ndim != 1:
        raise ValueError(f"Unknown label among {labels[:3].tolist()}: {_CODINGS}")
    similar = labels == 1
    if classes is None or len(classes) == 1:
        classes = np.array([*labels[~similar][:1], 1], labels.dtype)
    unknown = ~similar & ((labels != classes[0]) | (classes[0] not in (0, -1)))
    if unknown.any():
        label = labels[np.argmax(unknown)].item()
        if label in (0, -1):
            raise ValueError(f"Unknown label {label}: this stream marks dissimilar pairs by {classes[0]}.")
        raise ValueError(f"Unknown label {label}: {_CODINGS}")
    return similar.view(np.int8) * np.int8(2) - np.int8(1), classes


def both_classes(classes: np.ndarray) -> np.ndarray:
    """[dissimilar, similar], with the likeliest dissimilar label if none has been met."""
    if len(classes) == 2:
        return classes
    return np.array([0 if classes.dtype.kind in "bu" else -1, 1], classes.dtype)


def check_criterion(strategy: str, min_rate: float | None, beta: float) -> None:
    one_of("accuracy", "f_beta", "max_tpr", "max_tnr").check("strategy", strategy)
    NON_NEGATIVE.check("beta", beta)
    if strategy.startswith("max_"):
        number(lambda value: 0 <= value <= 1, "a number from 0 to 1 for this strategy").check(
            "min_rate", min_rate
        )
    elif min_rate is not None:
        raise ValueError("min_rate applies only to the strategies 'max_tpr' and 'max_tnr'.")


def check_calibration(options: Any, y: Any) -> None:
    """Refuse, before anything is learned, the `calibration_params` that would fail after it."""
    if options is None:
        return
    defaults: dict[str, Any] = {"strategy": "accuracy", "min_rate": None, "beta": 1.0}
    if not isinstance(options, dict) or not options.keys() <= defaults.keys():
        raise ValueError(
            f"calibration_params must be a dict with keys among {list(defaults)}; got {options!r}."
        )
    check_criterion(**defaults | options)
    is_similar = np.ones(1, dtype=bool) if y is None else label_array(y, None) == 1
    require_both_kinds(is_similar, "calibration_params")


def check_matches(
    X: Any, y: Any, preprocessor: Any, n_features: int | None, labels: np.ndarray
) -> tuple[Records, np.ndarray]:
    """The records, with every row that they name checked, and the labels met so far."""
    X = tuple_array(X, triplets=True)
    table, indices = check_tuples(X, preprocessor, n_features, triplets=True)
    triplets, labels = as_triplets(indices, y, labels)
    is_whole_table = X.ndim == 2 and not callable(preprocessor)
    check_named_rows(table, indices, "preprocessor" if is_whole_table else None)
    return Records(table, triplets, is_whole_table), labels


def as_triplets(indices: np.ndarray, y: Any, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A similar pair lacks its non-match, and a dissimilar one its match."""
    if indices.shape[1] == 3:
        if y is not None:
            raise ValueError("Triplets (query, match, non-match) take no y. Give y only with pairs.")
        return indices, labels
    triplets = np.column_stack([indices, np.full(len(indices), ABSENT)])
    if y is not None:
        signs, labels = check_pair_labels(y, len(indices), labels)
        triplets[signs < 0] = triplets[signs < 0][:, [0, 2, 1]]
    return triplets, labels


def check_named_rows(table: Rows, indices: np.ndarray, name: str | None) -> None:
    """Only the rows that are named: a table may be too large to check whole. That of points has no name."""
    dense = table.shape[0] <= indices.size
    named = np.flatnonzero(np.bincount(indices.ravel())) if dense else np.sort(indices.ravel())
    for where in block_slices(len(named), 8 * (1 if sp.issparse(table) else table.shape[1])):
        block = _values_of(table, named[where])
        squares = np.einsum("ij,ij->i", block, block)
        suspect = ~((squares > 1e-30) & (squares < 1e30))  # One product clears nearly every row.
        sizes = np.abs(block[suspect], dtype=np.float64).max(axis=1)
        is_bad = ~(sizes <= features.LARGEST_VALUE) | ((sizes > 0) & (sizes < 1 / features.LARGEST_VALUE))
        for row in named[where][suspect][is_bad]:
            place = f"Row {row} of {name}" if name else f"A point of X[{row // indices.shape[1]}]"
            raise ValueError(
                f"{place} holds NaN or infinity, or its largest value is outside 1e-100 to 1e100."
            )


def _values_of(table: Rows, rows: np.ndarray) -> np.ndarray:
    """The listed rows. Of a sparse one, which may be very wide, only the size of its largest value."""
    if not sp.issparse(table):
        return read_rows(table, rows, float_dtype(table))
    return abs(sparse_rows(table, rows)).max(axis=1).toarray().reshape(-1, 1)


def split_batch(batch: Any) -> tuple[Any, Any]:
    """X and y from either X or (X, y). Two pairs in a list are told from (X, y) by their equal shapes."""
    if isinstance(batch, tuple | list) and len(batch) == 2:
        first, second = map(features.as_array, batch)
        if first.shape != second.shape:
            return first, batch[1]
    return batch, None
