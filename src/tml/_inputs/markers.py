"""Which labels mark a row as unlabelled, and the refusal of those that could be a marker or a class."""

import re
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
_PRINTED_NULLS = frozenset({"nan", "NaN", "<NA>"})
# PyTorch's ignore_index, and the codes that surveys and instruments write for no answer.
_USUAL_CODES = (-100, -9, -99, -999, -9999, -99999)


@dataclass(frozen=True)
class Hints:
    """What is known, besides y, about the meaning of its labels."""

    domain: np.ndarray | None = None
    expects_unlabelled: bool = False  # The learner is one for unlabelled rows.
    classes: list[Any] = field(default_factory=list)  # Of an earlier fit. They stay classes.
    minus_one_is_class: bool | None = None  # As that fit decided, if it met a -1.


def text_of(label: Any) -> str | None:
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return label if isinstance(label, str) else None


def numbers_of(labels: np.ndarray) -> np.ndarray:
    """Each label as a float, or NaN if it is no number. A file may have stored the number as text."""
    if labels.dtype.kind in "biuf":
        return labels.astype(np.float64)
    is_number = [isinstance(label, Real) or _NUMBER.fullmatch(text_of(label) or "") for label in labels]
    return np.array([float(label) if ok else np.nan for label, ok in zip(labels, is_number, strict=True)])


def equal_to(labels: np.ndarray, marker: Any) -> np.ndarray:
    """A mask of the labels that are this marker, also where they hold it as text."""
    if labels.dtype.kind != "O":
        return np.asarray(labels == marker, dtype=bool)
    text = (text_of(marker) or str(marker)).strip()
    is_equal = np.array([label == marker or text_of(label) == text for label in labels], dtype=bool)
    return is_equal | (numbers_of(labels) == marker) if isinstance(marker, Real) else is_equal


def refuse_printed_null(
    labels: np.ndarray, counts: np.ndarray, hints: Hints, *, can_hold_nulls: bool
) -> None:
    """Where y could have held a real null, the text is a class, unless it abounds as unlabelled rows do."""
    for place, label in enumerate(labels):
        if (text := text_of(label)) not in _PRINTED_NULLS or counts[place] == 0 or label in hints.classes:
            continue
        if not can_hold_nulls or counts[place] > 2 * np.delete(counts, place).max(initial=0):
            raise _ambiguous(
                f"y holds the text {text!r}, which may be a missing value that was printed", text
            )


def refuse_usual_code(numbers: np.ndarray, hints: Hints) -> None:
    """Beside other negative labels, such a code is one class among them."""
    if not ((numbers < 0) & (numbers != -1)).any():  # Reading the classes is slow where they are many.
        return
    known = numbers_of(np.array(hints.classes, dtype=object))
    negative = {number for part in (numbers, known) for number in part[part < 0].tolist()} - {-1}
    if len(negative) == 1 and (code := int(min(negative))) in _USUAL_CODES and code not in known:
        raise _ambiguous(f"y holds {code}, which often stands for no label", code)


def is_minus_one_a_class(numbers: np.ndarray, has_missing: bool, hints: Hints) -> bool:
    """`numbers` has one for each row: inf if its label is no number, and NaN if it has no label."""
    known = np.nan_to_num(numbers_of(np.array(hints.classes, dtype=object)), nan=np.inf)
    if -1 in known:
        return True
    if hints.minus_one_is_class is not None:
        return hints.minus_one_is_class
    others = _others(np.concatenate([numbers, known]))
    if has_missing or min(others, default=0) < 0 or others == {1}:
        return True
    domain, marked = hints.domain, numbers == -1
    may_be_pool = hints.expects_unlabelled if domain is None else (domain[marked] < 0).all()
    if others == {0} and not may_be_pool:
        raise _ambiguous("y has only one class, 0, unless -1 is another", -1)
    if others == {0, 1} and not may_be_pool:
        raise _ambiguous("The labels are -1, 0 and 1: three classes, or two and unlabelled rows", -1)
    if domain is not None:
        _refuse_domain_of_own_coding(numbers, np.maximum(domain, -1))
    return False


def _refuse_domain_of_own_coding(numbers: np.ndarray, domain: np.ndarray) -> None:
    """Tasks need not share their classes, so one may be coded by signs while -1 marks rows in another."""
    for name in np.unique(domain[numbers == -1]).tolist():
        own = _others(numbers[domain == name])
        if own == {1} or (own == {0, 1} and name >= 0):
            where = "the target" if name < 0 else f"the source with sample_domain={name}"
            raise _ambiguous(f"The only labels of {where} are -1{', 0' if 0 in own else ''} and 1", -1)


def _others(numbers: np.ndarray) -> set[float]:
    return set(np.unique(numbers[~np.isnan(numbers)]).tolist()) - {-1}


def _ambiguous(cause: str, marker: Any) -> ValueError:
    return ValueError(
        f"{cause}. Pass unlabeled=None if {marker!r} is a class, or unlabeled={marker!r} if it marks "
        "unlabelled rows. Labels of None or NaN always mark them."
    )
