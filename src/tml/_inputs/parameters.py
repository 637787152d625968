"""Rules for constructor arguments, and the errors that explain them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """A test of one argument, and the words for what passes it. Join rules with `|`."""

    accepts: Callable[[Any], bool]
    description: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.description} or {other.description}",
        )

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.description}; got {value!r}.")


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) < math.inf


def number(accepts: Callable[[float], bool], description: str) -> Rule:
    return Rule(lambda value: _is_finite_number(value) and accepts(value), description)


def integer(low: int) -> Rule:
    return Rule(
        lambda value: isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= low,
        f"an integer of at least {low}",
    )


def one_of(*options: str | None) -> Rule:
    return Rule(
        lambda value: (value is None or isinstance(value, str)) and value in options,
        " or ".join(map(repr, options)),
    )


def _is_float_dtype(value: Any) -> bool:
    try:
        return value is not None and np.dtype(value) in (np.float32, np.float64)
    except (TypeError, ValueError):
        return False


NONE = one_of(None)
AUTO = one_of("auto")
BOOLEAN = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
POSITIVE = number(lambda value: value > 0, "a positive number")
NON_NEGATIVE = number(lambda value: value >= 0, "a number of at least 0")

# Arguments that mean the same in every class.
_SHARED_RULES: dict[str, Rule] = {
    "n_components": integer(1) | NONE,
    "tol": NON_NEGATIVE,
    "max_iter": integer(1),
    "margin": NON_NEGATIVE,
    "scale": one_of("auto", None),
    "normalize": BOOLEAN,
    "unlabeled": Rule(lambda value: value is None or np.isscalar(value), "'auto', None or one label"),
    "dtype": Rule(_is_float_dtype, "'float64' or 'float32'"),
    "n_threads": integer(1) | NONE,
    "verbose": BOOLEAN | integer(0),
    "random_state": integer(0)
    | NONE
    | Rule(
        lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
        "a NumPy random generator",
    ),
}


def check_arguments(**arguments: Any) -> None:
    """Check a function's arguments against the shared rules."""
    for name, value in arguments.items():
        _SHARED_RULES[name].check(name, value)


@lru_cache(maxsize=64)
def _rules_of(kind: type) -> dict[str, Rule]:
    rules = dict(_SHARED_RULES)
    for ancestor in reversed(kind.__mro__):
        rules.update(vars(ancestor).get("_parameter_rules", {}))
    return rules


def check_parameters(estimator: Any) -> None:
    """Check each argument against the `_parameter_rules` of the class and its bases, or the shared rule."""
    kind: type = type(estimator)
    rules = _rules_of(kind)
    for name, value in vars(estimator).items():
        if name in rules and not rules[name].accepts(value):
            rules[name].check(f"{kind.__name__}'s {name}", value)


def make_generator(random_state: Any) -> np.random.Generator:
    """A generator for `random_state`. None is a fixed seed, so that default fits repeat."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    return np.random.default_rng(0 if random_state is None else random_state)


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
    if unknown is not None and unknown in classes.tolist():
        raise ValueError(f"unknown={unknown!r} is also a class. Give it a label that no class has.")


def with_unknown(classes: np.ndarray, unknown: Any) -> np.ndarray:
    """The classes and then `unknown`, in a dtype that changes none of them."""
    both_text = classes.dtype.kind == "U" and isinstance(unknown, str)
    if both_text or (
        classes.dtype.kind in "if" and np.asarray(unknown).dtype.kind in ("i", classes.dtype.kind)
    ):
        return np.append(classes, unknown)
    return np.array([*classes.tolist(), unknown], dtype=object)
