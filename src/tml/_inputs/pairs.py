"""Checks of a batch of pairs: points, or indices into a preprocessor, and their two labels."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from tml._inputs.features import check_point_pairs
from tml._inputs.labels import label_array
from tml._inputs.parameters import NON_NEGATIVE, number, one_of
from tml._streams.pair_batch import PairBatch, consecutive_pairs

_SHAPES = "X must hold pairs: (n_pairs, 2, n_features) points, or (n_pairs, 2) indices into preprocessor."
_CODINGS = "y must mark similar pairs by 1 or True, and dissimilar ones by -1, 0 or False."


def check_pairs(X: Any, preprocessor: Any, n_features: int | None) -> PairBatch:
    """X as a batch whose signs are all +1. The rows of a table are checked later, as they are read."""
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError("X has masked entries. Fill or drop the missing values first.")
    try:
        X = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{_SHAPES} Got rows of different lengths.") from error
    if X.ndim == 3:
        points = check_point_pairs(X, n_features)
        table, pairs = points.reshape(2 * len(points), points.shape[2]), consecutive_pairs(len(points))
    elif X.ndim != 2 or X.shape[1] != 2:
        raise ValueError(f"{_SHAPES} Got shape {X.shape}. For labelled rows, see tml.draw_pairs.")
    elif preprocessor is None:
        raise ValueError(f"{_SHAPES} Got shape {X.shape}, but preprocessor is None.")
    elif callable(preprocessor):
        table, pairs = _call(preprocessor, X, n_features), consecutive_pairs(len(X))
    else:
        table = _table(preprocessor)
        pairs = _check_indices(X, table.shape[0])
    if table.shape[1] == 0:
        raise ValueError("The points have 0 features, but at least 1 is required.")
    if n_features not in (None, table.shape[1]):
        raise ValueError(f"preprocessor has {table.shape[1]} features, but the model has {n_features}.")
    return PairBatch(table, pairs, np.ones(len(pairs), np.int8))


def _table(preprocessor: Any) -> Any:
    table = preprocessor.tocsr() if sp.issparse(preprocessor) else np.asarray(preprocessor)
    if table.dtype.kind == "O" and table.ndim == 2:
        table = check_array(table, dtype=np.float64, ensure_all_finite=False, input_name="preprocessor")
    if table.ndim != 2 or table.dtype.kind not in "biuf":
        raise ValueError(
            "preprocessor must be a 2-D table of real numbers, or a callable; "
            f"got shape {table.shape} and dtype {table.dtype}."
        )
    return table


def _call(preprocessor: Any, keys: np.ndarray, n_features: int | None) -> Any:
    if len(keys) == 0:
        return np.empty((0, n_features or 1))
    rows = check_array(preprocessor(keys.flatten()), accept_sparse="csr", input_name="preprocessor's result")
    if rows.shape[0] != keys.size:
        raise ValueError(f"preprocessor returned {rows.shape[0]} rows for {keys.size} indices.")
    return _table(rows)


def _check_indices(indices: np.ndarray, n_rows: int) -> np.ndarray:
    if indices.dtype.kind == "O":
        indices = np.array(indices.tolist()).reshape(indices.shape)
    whole = indices.dtype.kind == "f" and bool((indices == np.round(indices)).all())
    if indices.dtype.kind not in "iu" and not whole:
        raise ValueError(f"Pair indices must be integers, without NaN; got dtype {indices.dtype}.")
    # The kernel trusts these values, so it gets a copy that the caller cannot change.
    indices = np.array(indices, order="C")
    for extreme in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= extreme < n_rows:
            raise ValueError(f"The pair index {extreme} is out of range: preprocessor has {n_rows} rows.")
    return indices.astype(np.int64, copy=False)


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
