"""The base of every estimator: its declared state, and calls that see or change that state in one step."""

import copy
import inspect
import threading
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np
from sklearn.base import BaseEstimator, clone

from tml._inputs.fields import Report, check_fields, declared_fields
from tml._inputs.parameters import check_parameters, make_generator
from tml._inputs.sources import Columns, columns_of_sources, given_metrics, is_learner
from tml._numerics.cleaning import compaction
from tml._numerics.cleaning.compaction import Compaction
from tml._numerics.runtime.memory import Rows
from tml._numerics.runtime.messages import each_warning_once
from tml._numerics.runtime.threads import resolve_threads, single_threaded_blas, standing_helpers

Method = TypeVar("Method", bound=Callable[..., Any])
T = TypeVar("T")

_NOT_CLONED = ("source_metrics", "start", "preprocessor")

# By the model's id, and not on the model, since a lock can be neither copied nor pickled.
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_locks_guard = threading.Lock()


def shallow_copy(model: T, **changes: Any) -> T:
    """Unlike `copy.copy`, it does not prepare the model for a pickle."""
    twin = object.__new__(type(model))
    twin.__dict__ = model.__dict__ | changes
    return twin


def reads_one_state(method: Method) -> Method:
    """The method sees the model as it stood when it was called, whatever other threads do meanwhile."""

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
        twin = self._unfitted()
        with single_threaded_blas(), standing_helpers(), each_warning_once():
            result = fit(twin, *args, **kwargs)
        self.__dict__ = vars(twin)
        return self if result is twin else result

    return cast(Method, guarded)


class Model(BaseEstimator):
    """An estimator whose annotations declare what `fit` stores. `tml.save` and `tml.load` go by them."""

    n_features_in_: int
    feature_names_in_: Report[Annotated[np.ndarray, "name[features]"]]
    _compaction: Report[Compaction | None] = None  # With one, the model works on narrower rows.

    # For columns that a fit never saw. A model that gives such columns no weight has none.
    _n_buckets: ClassVar[int] = compaction.N_BUCKETS

    @property
    def _width(self) -> int:
        """Of the rows that the stored arrays apply to."""
        return compaction.compact_width(self._compaction, self.n_features_in_)

    @property
    def _n_threads(self) -> int:
        return resolve_threads(self.n_threads)

    def _generator(self) -> np.random.Generator:
        return make_generator(self.random_state)

    @property
    def _columns(self) -> Columns:
        return Columns(self.n_features_in_, vars(self).get("feature_names_in_"), self._compaction)

    def _choose_compaction(self, X: Rows) -> Compaction | None:
        """It must keep the columns that the given metrics use too."""
        used = columns_of_sources(given_metrics(self.__dict__), X.shape[1])
        if used is None:
            return None
        least_width = vars(self).get("n_components") or 1
        return compaction.choose_compaction([X], self._n_buckets, also_used=used, least_width=least_width)

    def _unfitted(self) -> Self:
        """A copy with the same parameters and settings, and no results."""
        twin, fields = shallow_copy(self), declared_fields(type(self))
        for name in list(vars(twin)):
            if name in fields or (name.endswith("_") and not name.startswith("_")):
                del twin.__dict__[name]
        return twin

    def _stored_sizes(self) -> dict[str, int]:
        """The named sizes that no array gives."""
        return {"features": self.n_features_in_, "d": self._width, "d + 1": self._width + 1}

    def _check_state(self) -> None:
        """Raise ValueError if the stored arrays do not fit each other."""
        if not isinstance(self.n_features_in_, int) or self.n_features_in_ < 1:
            raise ValueError(f"n_features_in_ is {self.n_features_in_!r}.")
        if self._compaction is not None:
            check_fields(dict(vars(self)), {"_compaction": Compaction}, {})
            compaction.check_compaction(self._compaction, self.n_features_in_)
        fields = {
            name: hint
            for name, hint in declared_fields(type(self)).items()
            if name not in self._absent_fields()
        }
        check_fields(dict(vars(self)), fields, self._stored_sizes())

    def _check_parameters_fit(self) -> None:
        """Raise ValueError if a parameter would keep the fitted model from being used."""
        check_parameters(self)

    def _absent_fields(self) -> set[str]:
        """Declared fields that others stand for in this model."""
        return set()

    def _upgrade_state(self, state: dict[str, Any]) -> dict[str, Any]:
        """The parameters and fields of a file or a pickle of any release, as this one keeps them."""
        return state

    def _to_save(self, resumable: bool) -> Self:
        """The model as a file holds it."""
        return self

    def _get_fitted_attr_html(self, *arguments: Any) -> Any:
        """A notebook shows what is stored. scikit-learn would read every property, and so build `metric_`."""
        stored = type(type(self).__name__, (), {"__doc__": self.__doc__})()
        vars(stored).update(vars(self))
        return BaseEstimator._get_fitted_attr_html(stored, *arguments)

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_clone__(self) -> Any:
        """`clone` would unfit the sources, and would pull a memory-mapped `preprocessor` into memory."""
        kept = {name: vars(self)[name] for name in _NOT_CLONED if name in vars(self)}
        twin = BaseEstimator.__sklearn_clone__(shallow_copy(self, **dict.fromkeys(kept)))
        for name in kept.keys() - {"preprocessor"}:
            kept[name] = _clone_sources(kept[name])
        return shallow_copy(twin, **kept)

    def __getstate__(self) -> dict[str, Any]:
        return dict(super().__getstate__())  # It would be the live `__dict__`, which a stream updates.

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle lacks the parameters that were added after it was written.
        parameters = inspect.signature(type(self).__init__).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(self._upgrade_state(defaults | state))


def _clone_sources(sources: Any) -> Any:
    if isinstance(sources, list | tuple):
        return type(sources)(map(_clone_sources, sources))
    return copy.deepcopy(sources) if is_learner(sources) else clone(sources, safe=False)
