"""The conventions for `y` and unlabelled rows."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning

from tml._numerics.sampling import why_no_pairs
from tml._numerics.user_warnings import warn


@dataclass(frozen=True)
class Labels:
    """The user's classes, sorted, and each row's position among them, or -1 if it is unlabelled."""

    classes: np.ndarray
    codes: np.ndarray
    n_minus_ones: int  # Rows that `unlabeled="auto"` took for unlabelled.

    @property
    def labelled_rows(self) -> np.ndarray:
        return np.flatnonzero(self.codes >= 0)

    def of(self, rows: np.ndarray) -> np.ndarray:
        """The user's labels of these labelled rows."""
        return self.classes[self.codes[rows]]

    def warn_of_dropped_rows(self) -> None:
        """For supervised learners: -1 may have been meant as a class."""
        if self.n_minus_ones:
            warn(
                f"{self.n_minus_ones} rows labelled -1 are taken as unlabelled and dropped. Pass "
                "unlabeled=None if -1 is a class, or unlabeled=-1 to silence this warning.",
            )


def label_array(y: Any, n_rows: int, *, warn_on_column: bool = False) -> np.ndarray:
    """y as a 1-D array, with no label read yet."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sp.issparse(y):
        raise ValueError("y is sparse, which suggests multi-label data. Give one class label for each row.")
    values = np.asarray(y)
    if values.dtype.kind in "US" and isinstance(y, list | tuple):
        values = np.asarray(y, dtype=object)  # NumPy would turn NaN among strings into "nan".
    if values.dtype.kind == "f" and hasattr(y, "to_list") and np.isnan(values).any():
        values = np.array(y.to_list(), dtype=object)  # NumPy would turn integers beside a null into floats.
    if isinstance(y, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(y), np.array(None), values.astype(object))
    if values.ndim == 2 and values.shape[1] == 1:
        if warn_on_column:
            message = "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
            warn(message, DataConversionWarning)
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(
            f"y should be a 1d array of class labels; got shape {values.shape}. "
            "Multi-label and multi-output targets are not supported."
        )
    if len(values) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows, {len(values)} labels."
        )
    return values


def check_labels(y: Any, n_rows: int, unlabeled: Any = "auto", readable: np.ndarray | None = None) -> Labels:
    """Encode y. Rows outside the boolean mask `readable` count as unlabelled, whatever they hold."""
    values = label_array(y, n_rows)
    rows = np.arange(n_rows) if readable is None else np.flatnonzero(readable)
    rows = rows[~_is_missing(values[rows], unlabeled)]
    automatic = isinstance(unlabeled, str) and unlabeled == "auto"
    if automatic:
        marked = _equals(values[rows], -1)
        if not marked.all() and (marked | _equals(values[rows], 1)).all():
            marked[:] = False
    else:
        marked = _equals(values[rows], unlabeled)
    rows = rows[~marked]
    classes, positions = np.unique(_class_values(values[rows]), return_inverse=True)
    _refuse_continuous(classes, len(rows))
    codes = np.full(n_rows, -1, dtype=np.intp)
    codes[rows] = positions
    return Labels(classes, codes, int(marked.sum()) if automatic else 0)


def read_like_classes(y: Any, n_rows: int, classes: np.ndarray, unlabeled: Any) -> Labels:
    """Encode y for a model that was fitted to `classes`, and so has decided what -1 means."""
    if unlabeled == "auto":
        unlabeled = None if {-1, "-1"} & set(classes.tolist()) else -1
    y = label_array(y, n_rows)
    labels = check_labels(y.astype(object) if "nan" in classes.tolist() else y, n_rows, unlabeled)
    if len(labels.classes) and isinstance(labels.classes[0], str) != isinstance(classes[0], str):
        raise ValueError("y and the labels given to fit must both be strings, or both be numbers.")
    return labels


def joined_classes(old: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Both, sorted. Integers stay integers, though a NaN beside them has made floats of the new ones."""
    more = more[~np.isin(more, old)]
    if old.dtype.kind == "i" and more.dtype.kind == "f" and (more == more.round()).all():
        more = more.astype(np.int64)
    return np.union1d(old, more) if len(more) else old


def _is_missing(values: np.ndarray, unlabeled: Any) -> np.ndarray:
    if values.dtype.kind == "f":
        return np.isnan(values)
    if values.dtype.kind == "U" and unlabeled is not None:  # An array of strings stores NaN as "nan".
        if (missing := values == "nan").any() and unlabeled != "nan":
            warn(
                f"{missing.sum()} rows labelled 'nan' are taken as unlabelled. Pass unlabeled=None if 'nan' "
                "is a class, or unlabeled='nan' to silence this warning.",
            )
        return missing
    if values.dtype.kind != "O":
        return np.zeros(len(values), dtype=bool)
    # NaN differs from itself, and pandas' NA answers a comparison with itself.
    return np.array(
        [v is None or not isinstance(same := v == v, bool | np.bool_) or not same for v in values], bool
    )


def _equals(values: np.ndarray, marker: Any) -> np.ndarray:
    if marker is None:
        return np.zeros(len(values), dtype=bool)
    if values.dtype.kind in "OUT":  # An array of strings stores the marker -1 as "-1".
        return np.asarray((values.astype(object) == marker) | (values.astype(object) == str(marker)), bool)
    return np.asarray(values == marker, dtype=bool)


def _class_values(values: np.ndarray) -> np.ndarray:
    """Labels in a dtype that sorts: objects become numbers unless all are strings."""
    if values.dtype.kind == "c":
        raise ValueError("Unknown label type: y is complex. Give class labels.")
    if values.dtype.kind != "O" or all(isinstance(value, str) for value in values):
        return values
    if all(isinstance(value, Real | np.bool_) for value in values):
        return np.array(values.tolist())
    kinds = sorted({type(value).__name__ for value in values})
    raise ValueError(f"Unknown label type: y holds {' and '.join(kinds)}. Give all strings or all numbers.")


def _refuse_continuous(classes: np.ndarray, n_labelled: int) -> None:
    if classes.dtype.kind != "f":
        return
    if np.isinf(classes).any():
        raise ValueError("Input y contains infinity, which is not a class label.")
    if (classes != np.round(classes)).any() and len(classes) ** 2 > n_labelled:
        raise ValueError(
            f"Unknown label type: y is continuous ({len(classes)} different values in {n_labelled} rows). "
            "Give class labels, for instance by binning it."
        )


def require_pairs(codes: np.ndarray, where: str = "y") -> None:
    if reason := why_no_pairs(codes, where):
        raise ValueError(reason)


def check_sample_weight(sample_weight: Any, n_rows: int, rows: np.ndarray) -> np.ndarray:
    """The weights of the listed rows."""
    if np.shape(sample_weight) != (n_rows,):
        raise ValueError(f"sample_weight must hold one number for each of {n_rows} rows.")
    weights = np.asarray(sample_weight, dtype=np.float64)[rows]
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError(
            "sample_weight must be finite, not negative and not all zero. If it holds domains, pass "
            "them by name: score(X, y, sample_domain=...)."
        )
    return weights
