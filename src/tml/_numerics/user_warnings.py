"""Warnings that point at the user's line, however deep in a fit they arise."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The packages whose frames can lie between the user's call and a warning.
_PASSED_THROUGH = frozenset({"tml", "sklearn", "skada", "joblib", "contextlib"})

_given: ContextVar[set[str] | None] = ContextVar("given", default=None)
_muted: ContextVar[bool] = ContextVar("muted", default=False)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    if _muted.get():
        return
    if (given := _given.get()) is not None:
        if message in given:
            return
        given.add(message)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSED_THROUGH:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def each_warning_once() -> Iterator[None]:
    """A classifier reads the same labels for each learner that it tries, and should not repeat itself."""
    given = _given.get()
    token = _given.set(set() if given is None else given)
    try:
        yield
    finally:
        _given.reset(token)


@contextmanager
def muted() -> Iterator[None]:
    """Drops this library's warnings. Two threads in `catch_warnings` could leave all warnings off."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)
