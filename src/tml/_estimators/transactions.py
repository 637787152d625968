"""Calls that see one state of a model, or change it in one step, whatever other threads do meanwhile."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from tml._inputs.parameters import check_parameters
from tml._numerics.blas_limit import single_threaded_blas
from tml._numerics.threads import standing_helpers
from tml._numerics.user_warnings import each_warning_once

Method = TypeVar("Method", bound=Callable[..., Any])
T = TypeVar("T")

# By the model's id, and not on the model, since a lock can be neither copied nor pickled.
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_locks_guard = threading.Lock()


def shallow_copy(model: T, **changes: Any) -> T:
    """Unlike `copy.copy`, it does not prepare the model for a pickle."""
    twin = object.__new__(type(model))
    twin.__dict__ = model.__dict__ | changes
    return twin


def reads_one_state(method: Method) -> Method:
    """The method answers as the model stood when it was called."""

    @wraps(method)
    def answer(self: Any, *args: Any, **kwargs: Any) -> Any:
        return method(shallow_copy(self), *args, **kwargs)

    return cast(Method, answer)


def one_at_a_time(method: Method) -> Method:
    """Two threads that teach one model take turns. Otherwise the later would undo the earlier's rows."""

    @wraps(method)
    def in_turn(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _locks_guard:
            lock = _locks.setdefault(id(self), threading.RLock())
        with lock:
            return method(self, *args, **kwargs)

    return cast(Method, in_turn)


def fit_context(fit: Method) -> Method:
    """Check the parameters, and fit a copy that has no results, with BLAS held to one thread.

    The model takes the copy's state only once the fit has succeeded.
    """

    @one_at_a_time
    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        check_parameters(self)
        twin = shallow_copy(self)
        for name in [name for name in vars(twin) if name.endswith("_") and not name.startswith("_")]:
            del vars(twin)[name]
        with single_threaded_blas(), standing_helpers(), each_warning_once():
            fit(twin, *args, **kwargs)
        self.__dict__ = vars(twin)
        return self

    return cast(Method, guarded)
