"""The conventions for `y`, unlabelled rows and `sample_domain`."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning

DOMAIN_CONVENTION = (
    "sample_domain holds one integer for each row: 0 or above names a source, and a negative value "
    "marks the target."
)


@dataclass(frozen=True)
class Labels:
    """The user's classes, sorted, and each row's position among them, or -1 if it is unlabelled."""

    classes: np.ndarray
    codes: np.ndarray
    n_minus_ones: int = 0  # Rows that `unlabeled="auto"` took for unlabelled.

    @property
    def labelled_rows(self) -> np.ndarray:
        return np.flatnonzero(self.codes >= 0)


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
            warnings.warn(message, DataConversionWarning, stacklevel=4)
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
    rows = rows[~_is_missing(values[rows])]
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


def _is_missing(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return np.isnan(values)
    if values.dtype.kind == "U":  # An array of strings stores NaN as "nan".
        return values == "nan"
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


def why_no_pairs(codes: np.ndarray, where: str = "y") -> str | None:
    """Why these rows lack a similar or a dissimilar pair, or None if they have both."""
    sizes = np.bincount(codes[codes >= 0])
    sizes = sizes[sizes > 0]
    if len(sizes) == 0:
        return f"{where} has no labelled row."
    if len(sizes) == 1:
        return f"{where} has only one class; a metric needs at least two classes to tell apart."
    if sizes.max() == 1:
        return f"Every class in {where} is a singleton; at least one class needs two labelled rows."
    return None


def require_pairs(codes: np.ndarray, where: str = "y") -> None:
    if reason := why_no_pairs(codes, where):
        raise ValueError(reason)


def warn_of_dropped_rows(labels: Labels, sample_domain: Any) -> None:
    """For supervised learners: -1 may have been meant as a class."""
    if labels.n_minus_ones and sample_domain is None:
        warnings.warn(
            f"{labels.n_minus_ones} rows labelled -1 are taken as unlabelled and dropped. Pass "
            "unlabeled=None if -1 is a class, or unlabeled=-1 to silence this warning.",
            stacklevel=4,
        )


def check_domain(sample_domain: Any, n_rows: int) -> np.ndarray:
    """`sample_domain` as int64."""
    domain = np.asarray(sample_domain)
    if domain.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"sample_domain has shape {domain.shape}, but X has {n_rows} rows. {DOMAIN_CONVENTION}"
        )
    domain = domain.ravel()
    if domain.dtype.kind == "O" and all(isinstance(value, Real) for value in domain):
        domain = np.array(domain.tolist())
    whole = domain.dtype.kind == "f" and bool(((np.abs(domain) < 2**53) & (domain == np.round(domain))).all())
    if domain.dtype.kind not in "iu" and not whole:
        raise ValueError(
            f"sample_domain holds values such as {domain[:1].tolist()[0]!r}. {DOMAIN_CONVENTION}"
        )
    return domain.astype(np.int64)


def check_query_domain(sample_domain: Any, n_rows: int) -> np.ndarray:
    """Like `check_domain`, but one integer may stand for all rows."""
    return check_domain(
        np.full(n_rows, sample_domain) if np.isscalar(sample_domain) else sample_domain, n_rows
    )


def require_target(domain: np.ndarray) -> None:
    if (domain >= 0).all():
        raise ValueError(f"sample_domain has no target row (no negative value). {DOMAIN_CONVENTION}")


def check_adaptation_labels(
    y: Any, sample_domain: Any, n_rows: int, unlabeled: Any, *, use_target_labels: bool = False
) -> tuple[Labels, np.ndarray]:
    """Labels and domains for a learner that adapts to an unlabelled target.

    Without `sample_domain`, the unlabelled rows are the target, which may then be empty.
    """
    if sample_domain is None:
        labels = check_labels(y, n_rows, unlabeled)
        return labels, np.where(labels.codes >= 0, 0, -1)
    domain = check_domain(sample_domain, n_rows)
    require_target(domain)
    if (domain < 0).all():
        raise ValueError(f"sample_domain has no source row (all values are negative). {DOMAIN_CONVENTION}")
    return check_labels(y, n_rows, unlabeled, None if use_target_labels else domain >= 0), domain


def warn_if_no_target(estimator: Any, domain: np.ndarray) -> None:
    if (domain >= 0).all():
        warnings.warn(
            f"{type(estimator).__name__} found no target rows, so it fits without adapting. Mark them by a "
            "negative sample_domain, or leave them unlabelled in y.",
            stacklevel=4,
        )
