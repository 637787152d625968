"""The one place where y and `sample_domain` are read: the classes, the unlabelled rows and the domains."""

import unicodedata
from collections.abc import Set
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning

from tml._core.fit import Labels, Setting, Supervision
from tml._inputs import markers
from tml._inputs.features import as_array
from tml._inputs.markers import Hints
from tml._numerics.labels.validation import are_singletons, why_no_pairs
from tml._numerics.runtime.messages import warn

_MULTI_LABEL = (
    "Give one class label for each row. For multi-label data, wrap the classifier in scikit-learn's "
    "OneVsRestClassifier, and give it a column of 0 and 1 for each label."
)
_INVISIBLE = "\ufeff\u200b"  # A byte order mark and a space of no width, which `strip` leaves.
DOMAIN_CONVENTION = (
    "sample_domain holds one integer for each row: 0 or above names a source, and a negative value "
    "marks the target."
)


def label_array(y: Any, n_rows: int | None, *, warn_on_column: bool = False) -> np.ndarray:
    """y as a 1-D array, with no label read yet. With `n_rows=None`, it may have any length."""
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None. Give class labels."
        )
    if sp.issparse(y):
        raise ValueError(f"y is sparse, which suggests multi-label data. {_MULTI_LABEL}")
    try:
        values = as_array(y, "y")
    except ValueError as error:
        raise ValueError(f"y holds lists of labels, as multi-label data does. {_MULTI_LABEL}") from error
    if isinstance(y, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(y), np.array(None), values.astype(object))
    if values.ndim == 2 and values.shape[1] == 1:
        if warn_on_column:
            message = "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
            warn(message, DataConversionWarning)
        values = values[:, 0]
    if values.ndim == 0:
        raise ValueError(f"y must hold a class label for each row; got {y!r}.")
    if values.ndim > 1:
        raise ValueError(
            f"y should be a 1d array of class labels; got shape {values.shape}. Multi-label and "
            f"multi-output targets are not supported. {_MULTI_LABEL}"
        )
    if n_rows not in (None, len(values)):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows, {len(values)} labels."
        )
    return values


def check_labels(
    y: Any,
    n_rows: int | None,
    unlabeled: Any = "auto",
    hints: Hints | None = None,
    readable: np.ndarray | None = None,
) -> Labels:
    """Encode y. Rows outside the boolean mask `readable` count as unlabelled, whatever they hold."""
    values, hints = label_array(y, n_rows), hints or Hints()
    names, places = _distinct(values, set(hints.classes))
    has_missing = bool((places < 0).any())
    if readable is not None:
        places[~readable] = -1
    automatic = isinstance(unlabeled, str) and unlabeled == "auto"
    if unlabeled is not None and not automatic:
        places[np.append(markers.equal_to(names, unlabeled), False)[places]] = -1
    if unlabeled is not None and values.dtype.kind in "OUST":
        can_hold_nulls = values.dtype.kind == "O" or hasattr(values.dtype, "na_object")
        if not (can_hold_nulls and has_missing):
            counts = np.bincount(places[places >= 0], minlength=len(names))
            markers.refuse_printed_null(names, counts, hints, can_hold_nulls=can_hold_nulls)
    is_class, n_minus_ones = None, 0
    if automatic:
        is_class, marked = _read_minus_one(names, places, has_missing, hints)
        places[marked] = -1
        n_minus_ones = int(marked.sum()) if hints.domain is None else 0
    used = np.unique(places[places >= 0])
    classes, positions = np.unique(_class_values(names[used], values.dtype), return_inverse=True)
    codes = np.full(len(names) + 1, -1, dtype=np.intp)
    codes[used] = positions
    _refuse_continuous(classes, int(np.count_nonzero(places >= 0)))
    _warn_of_lookalikes(classes, hints.classes)
    return Labels(classes, codes[places], is_class, n_minus_ones)


def read_like_classes(y: Any, n_rows: int, unlabeled: Any, hints: Hints) -> Labels:
    """Encode y for a model that was fitted to `hints.classes`."""
    labels = check_labels(y, n_rows, unlabeled, hints)
    if len(labels.classes) and isinstance(labels.classes[0], str) != isinstance(hints.classes[0], str):
        raise ValueError("y and the labels given to fit must both be strings, or both be numbers.")
    return labels


def joined_classes(old: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Both, sorted. Integers stay integers, though a NaN beside them has made floats of the new ones."""
    more = more[~np.isin(more, old)]
    if old.dtype.kind == "i" and more.dtype.kind == "f" and (more == more.round()).all():
        more = more.astype(np.int64)
    return np.union1d(old, more) if len(more) else old


def _distinct(values: np.ndarray, kept: set[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The different labels, and each row's place among them, or -1 if its label is missing.

    Text comes as objects and, unless it is among `kept`, without the spaces around it.
    """
    if values.dtype.kind == "c":
        raise ValueError("Unknown label type: y is complex. Give class labels.")
    if values.dtype.kind not in "OUST":
        names, places = np.unique(values, return_inverse=True)
        return names, np.where(names != names, -1, np.arange(len(names)))[places]
    found: dict[Any, int] = {}
    try:
        places = np.array([found.setdefault(value, len(found)) for value in values.tolist()], np.intp)
    except TypeError as error:
        raise ValueError(
            f"y holds collections of labels, as multi-label data does. {_MULTI_LABEL}"
        ) from error
    cleaned = [label if label in kept else _cleaned(label) for label in found]
    renumbered = {label: place for place, label in enumerate(dict.fromkeys(cleaned))} | {None: -1}
    names = np.fromiter(dict.fromkeys(cleaned), object)
    return names, np.array([renumbered[label] for label in cleaned], np.intp)[places]


def _cleaned(label: Any) -> Any:
    """None for a missing label."""
    if isinstance(label, str):
        return label.strip().strip(_INVISIBLE).strip() or None
    if isinstance(label, bytes):
        return label.strip() or None
    # NaN differs from itself, and pandas' NA answers a comparison with itself.
    same = label == label
    return label if isinstance(same, bool | np.bool_) and same else None


def _read_minus_one(
    names: np.ndarray, places: np.ndarray, has_missing: bool, hints: Hints
) -> tuple[bool | None, np.ndarray]:
    """Whether -1 is a class, or None if no row has it; and a mask of the rows that it marks."""
    as_numbers = markers.numbers_of(names)
    numbers = np.append(np.nan_to_num(as_numbers, nan=np.inf), np.nan)[places]
    markers.refuse_usual_code(np.unique(numbers[numbers < 0]), hints)
    is_minus_one = numbers == -1
    if not is_minus_one.any():
        return None, is_minus_one
    marked = np.zeros(len(places), dtype=bool)
    if hints.domain is not None and not hints.classes:
        in_target = hints.domain < 0
        if (is_minus_one | (places < 0))[in_target].all():  # The target is masked, whatever the sources hold.
            marked = is_minus_one & in_target
    if names.dtype.kind == "O":
        is_text = np.array([*(markers.text_of(name) is not None for name in names), False])[places]
        if is_text.any():  # A number cannot be a class among strings.
            marked |= is_minus_one & ~is_text
    numbers[marked] = np.nan
    is_class = -1 in numbers and markers.is_minus_one_a_class(numbers, has_missing, hints)
    return is_class, marked if is_class else is_minus_one


def _class_values(labels: np.ndarray, given: np.dtype) -> np.ndarray:
    """Labels in a dtype that sorts: objects become numbers unless all are text."""
    if labels.dtype.kind != "O" or given.kind != "O":
        return labels.astype(given)
    if any(all(isinstance(label, kind) for label in labels) for kind in (str, bytes)):
        return labels
    if all(isinstance(label, Real | np.bool_) for label in labels):
        return np.array(labels.tolist())
    if any(isinstance(label, tuple | frozenset) for label in labels):
        raise ValueError(f"y holds collections of labels, as multi-label data does. {_MULTI_LABEL}")
    kinds = sorted({type(label).__name__ for label in labels})
    raise ValueError(f"Unknown label type: y holds {' and '.join(kinds)}. Give all strings or all numbers.")


def _warn_of_lookalikes(classes: np.ndarray, earlier: list[Any]) -> None:
    """They stay apart, since case can matter, as among letters. An earlier fit has named its own."""
    if classes.dtype.kind not in "OUST":
        return
    spellings: dict[str, list[Any]] = {}
    for label in dict.fromkeys([*earlier, *classes.tolist()]):
        if (text := markers.text_of(label)) is not None:
            key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
            spellings.setdefault(key, []).append(label)
    known = set(earlier)
    if alike := [group for group in spellings.values() if len(group) > 1 and not known.issuperset(group)]:
        listed = "; ".join(" and ".join(map(repr, map(markers.text_of, group))) for group in alike[:10])
        more = f"; and {len(alike) - 10:,} more" if len(alike) > 10 else ""
        warn(
            "These labels differ only in case, spacing or encoding, and are separate classes: "
            f"{listed}{more}. If they mean the same, spell them alike."
        )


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


def require_classes(codes: np.ndarray, where: str = "y") -> None:
    """Like `require_pairs`, but every class may be a singleton."""
    if not are_singletons(codes):
        require_pairs(codes, where)


def check_sample_weight(sample_weight: Any, n_rows: int, rows: np.ndarray) -> np.ndarray:
    """The weights of the listed rows."""
    sample_weight = as_array(sample_weight, "sample_weight")
    if sample_weight.shape != (n_rows,):
        raise ValueError(f"sample_weight must hold one number for each of {n_rows} rows.")
    weights = sample_weight[rows].astype(np.float64)
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError(
            "sample_weight must be finite, not negative and not all zero. If it holds domains, pass "
            "them by name: score(X, y, sample_domain=...)."
        )
    return weights


def check_groups(groups: Any, length: int, of_what: str) -> np.ndarray:
    """A number for each row's group. Groups are named as classes are."""
    values = as_array(groups, "groups")
    if values.shape != (length,):
        raise ValueError(
            f"groups must hold a label for each of {length} {of_what}; got shape {values.shape}."
        )
    codes = _distinct(values, set())[1]
    if (codes < 0).any():
        raise ValueError(f"groups has no label at position {codes.argmin()}.")
    return codes


def read_supervision(
    y: Any,
    sample_domain: Any,
    n_rows: int,
    unlabeled: Any,
    setting: Setting,
    use_target_labels: bool = False,
    expects_unlabelled: bool = False,
) -> Supervision:
    """Without `sample_domain`, the target is every row ("transfer") or each unlabelled one ("adaptation")."""
    if sample_domain is None:
        hints = Hints(expects_unlabelled=expects_unlabelled or setting == "adaptation")
        labels = check_labels(y, n_rows, unlabeled, hints)
        in_target = labels.codes < 0 if setting == "adaptation" else np.full(n_rows, setting == "transfer")
        return Supervision(
            **vars(labels), domain=-in_target.astype(np.int64), setting=setting, has_domains=False
        )
    domain, readable = check_domain(sample_domain, n_rows), None
    if setting != "pooled":
        require_target(domain)
    if setting == "adaptation":
        if (domain < 0).all():
            raise ValueError(
                f"sample_domain has no source row (all values are negative). {DOMAIN_CONVENTION}"
            )
        readable = None if use_target_labels else domain >= 0
    labels = check_labels(y, n_rows, unlabeled, Hints(domain), readable)
    return Supervision(**vars(labels), domain=domain, setting=setting)


def require_source(labels: Supervision, usable: np.ndarray, where: str) -> None:
    """Adapting to a target needs no similar pair, so there one row of each class will do."""
    require = require_classes if labels.in_target.any() else require_pairs
    require(labels.codes[usable & ~labels.in_target], where)


def require_target(domain: np.ndarray) -> None:
    if (domain >= 0).all():
        raise ValueError(f"sample_domain has no target row (no negative value). {DOMAIN_CONVENTION}")


def refuse_sources(domain: np.ndarray) -> None:
    if (domain >= 0).any():
        raise ValueError(
            f"partial_fit adds only target rows, but sample_domain={domain.max()} names a source. Pass all "
            f"rows to fit. {DOMAIN_CONVENTION}"
        )


def check_row_mask(name: str, rows: Any, n_rows: int) -> np.ndarray:
    """A mask of the rows that are given as positions or as a mask. None is no row."""
    values = as_array([] if rows is None else sorted(rows) if isinstance(rows, Set) else rows, name)
    if values.dtype.kind == "O":
        values = np.array(values.tolist())
    if values.ndim != 1 or (values.size and values.dtype.kind not in "biu"):
        raise ValueError(
            f"{name} must list the positions of rows as integers, or be a mask of True and False; got "
            f"{values.dtype} values of shape {values.shape}. NaN is neither."
        )
    if values.dtype.kind == "b":
        if len(values) != n_rows:
            raise ValueError(f"{name} is a mask of {len(values)} rows, but X has {n_rows}.")
        return values
    if len(values) == n_rows > 2 and np.isin(values, (0, 1)).all():
        raise ValueError(f"{name} holds a 0 or 1 for each row. If it is a mask, pass {name}.astype(bool).")
    if len(strays := values[(values < 0) | (values >= n_rows)]):
        raise ValueError(f"{name} names row {strays[0]}, but the rows of X are 0 to {n_rows - 1}.")
    return np.isin(np.arange(n_rows), values)


def check_domain(sample_domain: Any, n_rows: int) -> np.ndarray:
    """`sample_domain` as int64."""
    domain = as_array(sample_domain, "sample_domain")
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
