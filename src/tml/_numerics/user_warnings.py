"""Warnings that point at the user's line, however deep in a fit they arise."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The packages whose frames can lie between the user's call and a warning.
_PASSED_THROUGH = frozenset({"tml", "sklearn", "skada", "joblib", "contextlib"})

_given: ContextVar[set[str] | None] = ContextVar("given", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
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
