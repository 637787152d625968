"""Stored state, declared by annotations, and the check of a model's state against them.

An array is `Annotated[np.ndarray, "kind[sizes]"]`, such as "float[*, d]". A size is a number, * for any, or a
name, which stands for one length throughout. Lists, tuples, dicts, TypedDicts and unions nest as usual.
"""

import inspect
from collections.abc import Callable
from functools import lru_cache
from numbers import Integral, Real
from types import UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import numpy as np

T = TypeVar("T")

Report = Annotated[T, "report"]  # A result that the model works without.

_KINDS = {"float": "f", "int": "i", "number": "biuf", "name": "OU", "label": "biufOUSTMm"}
_SCALARS: dict[Any, Any] = {float: Real, int: Integral, Any: object}


def _read_annotations(cls: type) -> dict[str, Any]:
    """The annotated attributes of this library's classes that `fit` sets. A mere getter stores nothing."""
    return {
        name: hint
        for ancestor in reversed(cls.__mro__)
        if ancestor.__module__.startswith("tml.")
        for name, hint in inspect.get_annotations(ancestor).items()
        if "_" in (name[0], name[-1]) and get_origin(hint) is not ClassVar
        if getattr(getattr(cls, name, None), "fset", True) is not None
    }


declared_fields: Callable[[type], dict[str, Any]] = lru_cache(_read_annotations)


def is_report(hint: Any) -> bool:
    return "report" in getattr(hint, "__metadata__", ())


def check_fields(
    state: dict[str, Any], hints: dict[str, Any], sizes: dict[str, int], within: str = ""
) -> None:
    """Raise ValueError unless `state` fits `hints`. Names of sizes are entered in `sizes` as they are met."""
    for name, hint in hints.items():
        where = f"{within}[{name!r}]" if within else name
        if state.get(name) is None and is_report(hint):
            continue
        if name not in state:
            raise ValueError(f"{where} is missing.")
        _check(state[name], hint, sizes, where)


def _check(value: Any, hint: Any, sizes: dict[str, int], where: str) -> None:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated and parts[0] is np.ndarray:
        _check_array(value, parts[1], sizes, where)
    elif origin is Annotated:
        _check(value, parts[0], sizes, where)
    elif origin in (Union, UnionType):
        _check(value, next((part for part in parts if _may_be(value, part)), parts[0]), sizes, where)
    elif not _may_be(value, hint):
        raise ValueError(f"{where} is not a {(origin or hint).__name__}, or lacks a part.")
    elif is_typeddict(hint):
        check_fields(value, get_type_hints(hint, include_extras=True), sizes, where)
    elif origin is tuple and parts[-1] is not Ellipsis:
        check_fields(dict(enumerate(value)), dict(enumerate(parts)), sizes, where)  # type: ignore[arg-type]
    elif origin in (list, tuple):
        for index, item in enumerate(value):  # Each item has sizes of its own.
            _check(item, parts[0], dict(sizes), f"{where}[{index}]")


def _may_be(value: Any, hint: Any) -> bool:
    if is_typeddict(hint):
        return isinstance(value, dict) and hint.__required_keys__ <= value.keys()
    origin = get_args(hint)[0] if get_origin(hint) is Annotated else get_origin(hint) or hint
    return isinstance(value, _SCALARS.get(origin, origin))


def _check_array(array: Any, declared: str, sizes: dict[str, int], where: str) -> None:
    kind, _, inside = declared.removesuffix("]").partition("[")
    if not isinstance(array, np.ndarray) or array.dtype.kind not in _KINDS[kind]:
        raise ValueError(f"{where} is not an array of the right type.")
    names = inside.split(", ")
    needed = [
        length if name == "*" else int(name) if name.isdecimal() else sizes.setdefault(name, length)
        for name, length in zip(names, array.shape, strict=False)
    ]
    if len(names) != array.ndim or tuple(needed) != array.shape:
        shape = ", ".join(str(sizes.get(name, name)) for name in names)
        raise ValueError(f"{where} has shape {array.shape}, where the rest of the model needs ({shape}).")
    if kind == "float" and not np.isfinite(array).all():
        raise ValueError(f"{where} contains NaN or infinity.")
