"""The arguments that shape a classifier's answers: the weights of classes, and the label for none of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tml._inputs.parameters import NON_NEGATIVE, NONE, Rule, one_of


def _is_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(map(NON_NEGATIVE.accepts, value.values()))


CLASS_WEIGHT = Rule(_is_weights, "a dict from classes to numbers of at least 0,") | one_of("balanced") | NONE


def class_weights(class_weight: Mapping[Any, float] | None, classes: np.ndarray) -> np.ndarray:
    """A weight for each class. A dict that has them all may also name classes that are yet to come."""
    given, names = class_weight or {}, classes.tolist()
    if (strays := set(given) - set(names)) and not set(names) <= set(given):
        raise ValueError(f"class_weight names {min(strays, key=repr)!r}, which is not among classes_.")
    weights = np.array([given.get(name, 1.0) for name in names], dtype=np.float64)
    if not weights.any():
        raise ValueError("class_weight is 0 for every class.")
    return weights


def check_unknown(unknown: Any, classes: np.ndarray) -> None:
    if unknown in classes.tolist():
        raise ValueError(f"unknown={unknown!r} is also a class. Give it a label that no class has.")


def with_unknown(classes: np.ndarray, unknown: Any) -> np.ndarray:
    """The classes and then `unknown`, in a dtype that changes none of them."""
    both_text = classes.dtype.kind == "U" and isinstance(unknown, str)
    if both_text or (
        classes.dtype.kind in "if" and np.asarray(unknown).dtype.kind in ("i", classes.dtype.kind)
    ):
        return np.append(classes, unknown)
    return np.array([*classes.tolist(), unknown], dtype=object)
