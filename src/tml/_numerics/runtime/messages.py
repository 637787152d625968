"""What the user sees during a fit: warnings, which point at the user's own line, and the progress bar."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

# The packages whose frames can lie between the user's call and a warning.
_PASSED_THROUGH = frozenset({"tml", "sklearn", "skada", "joblib", "contextlib"})

_given: ContextVar[set[str] | None] = ContextVar("given", default=None)
_muted: ContextVar[tuple[str, ...]] = ContextVar("muted", default=())


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    if any(words in message for words in _muted.get()):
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
    """A classifier and its learner read the same labels, and should not both warn of them."""
    given = _given.get()
    token = _given.set(set() if given is None else given)
    try:
        yield
    finally:
        _given.reset(token)


@contextmanager
def muted(*phrases: str) -> Iterator[None]:
    """Drops this library's warnings, or only those with one of the phrases.

    Two threads in `catch_warnings` could leave all warnings off.
    """
    token = _muted.set(_muted.get() + (phrases or ("",)))
    try:
        yield
    finally:
        _muted.reset(token)


@contextmanager
def progress(verbose: bool, title: str, unit: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps, **figures)`. A silent bar costs nothing: tqdm would start a thread even so."""
    if not verbose:
        yield lambda steps=1, **figures: None
        return
    with tqdm(desc=title, unit=unit, total=total) as bar:

        def advance(steps: int = 1, **figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(steps)

        yield advance
