"""What every learner shares: the fitted metric, `transform` and distances between pairs."""

import copy
import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tml._estimators.row_map import RowMap
from tml._inputs.abilities import Abilities
from tml._inputs.features import check_features, check_n_components, check_point_pairs
from tml._inputs.fields import Report, Transient, check_fields, declared_fields, is_marked
from tml._inputs.parameters import check_parameters
from tml._inputs.supervision import Supervision, read_supervision
from tml._numerics.blas_limit import single_threaded_blas
from tml._numerics.blocks import Rows, block_slices, read_rows
from tml._numerics.dask_tasks import is_dask
from tml._numerics.far_rows import far_in_domains, warn_of_far_rows
from tml._numerics.memory import require_memory
from tml._numerics.metric import WIDEST_SQUARE
from tml._numerics.psd import principal_components
from tml._numerics.threads import standing_helpers
from tml._numerics.units import unit_rows

Method = TypeVar("Method", bound=Callable[..., Any])


def fit_context(fit: Method) -> Method:
    """Check the parameters, start from no results, hold BLAS to one thread, and undo a fit that fails."""

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        check_parameters(self)
        before = dict(vars(self))
        try:
            for name in before:
                if name.endswith("_") and not name.startswith("_"):
                    delattr(self, name)
            with single_threaded_blas(), standing_helpers():
                return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


class RequestsDomain:
    """Asks metadata routing for `sample_domain` in `fit`, without a call to `set_fit_request`."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_domain": True}


class Model(BaseEstimator):
    """An estimator whose annotations declare what `fit` stores. `tml.save` and `tml.load` go by them."""

    n_features_in_: int
    feature_names_in_: Report[Annotated[np.ndarray, "name[d]"]]

    def _stored_sizes(self) -> dict[str, int]:
        """The named sizes that no array gives."""
        return {"d": self.n_features_in_, "d + 1": self.n_features_in_ + 1}

    def _check_state(self) -> None:
        """Raise ValueError if the stored arrays do not fit each other."""
        if not isinstance(self.n_features_in_, int) or self.n_features_in_ < 1:
            raise ValueError(f"n_features_in_ is {self.n_features_in_!r}.")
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

    def _upgrade_state(self, state: dict[str, Any], format_version: int) -> dict[str, Any]:
        """The state of a file of that format, as this release keeps it."""
        return state

    def _state_to_save(self) -> dict[str, Any]:
        """The parameters, the declared fields, and whatever the user has attached."""
        return self.__getstate__()

    def _get_fitted_attr_html(self, *arguments: Any) -> Any:
        """A notebook shows what is stored. scikit-learn would read every property, and so build `metric_`."""
        stored = type(type(self).__name__, (), {"__doc__": self.__doc__})()
        vars(stored).update(vars(self))
        return BaseEstimator._get_fitted_attr_html(stored, *arguments)

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle lacks the parameters that were added after it was written.
        parameters = inspect.signature(type(self).__init__).parameters.values()
        super().__setstate__({p.name: p.default for p in parameters if p.default is not p.empty} | state)

    def __getstate__(self) -> dict[str, Any]:
        transient = [name for name, hint in declared_fields(type(self)).items() if is_marked(hint, Transient)]
        return {name: value for name, value in super().__getstate__().items() if name not in transient}


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Model):
    """A transformer that maps rows block by block. Subclasses give `_embed` and `_n_features_out`."""

    _abilities: ClassVar[Abilities] = Abilities()
    _supervision: Transient[Supervision]
    unlabeled: Any
    scale: str | None

    def _read(self, X: Any, y: Any, sample_domain: Any) -> tuple[Rows, Supervision]:
        """Check the arguments of `fit`."""
        X = check_features(self, X, reset=True)
        check_n_components(vars(self).get("n_components"), X.shape[1])
        self._supervision = self._read_labels(y, sample_domain, X.shape[0])
        return X, self._supervision

    def _read_labels(self, y: Any, sample_domain: Any, n_rows: int) -> Supervision:
        setting, use_target_labels = self._abilities.setting, vars(self).get("use_target_labels", False)
        return read_supervision(y, sample_domain, n_rows, self.unlabeled, setting, use_target_labels)

    def _usable_rows(self, X: Rows, labels: Supervision, used: np.ndarray) -> np.ndarray:
        """The mask `used`, less the rows that lie far out in their domain, of which it warns."""
        far = far_in_domains(X, labels.domain, labels.codes, used)
        fate = "learns without them" if self.scale == "auto" else "takes them as given under scale=None"
        warn_of_far_rows("rows of X", np.flatnonzero(far), f"{type(self).__name__} {fate}")
        return used & ~far if self.scale == "auto" else used

    def transform(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Map rows into the space where Euclidean distance is the learned one. float32 stays float32.

        All domains share one map, so `sample_domain` is accepted for pipelines, and ignored.
        """
        check_is_fitted(self)
        return self._embed_rows(check_features(self, X, reset=False, lazily=True))

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit, then map the same rows."""
        return self.fit(X, y, **fit_params).transform(X)

    def get_metric(self) -> Callable[..., float]:
        """A function `distance(u, v, squared=False)` of two points, which a later fit does not change.

        It suits scikit-learn's `metric=`. Searching the rows that `transform` gives is far faster.
        """
        check_is_fitted(self)
        return partial(self._snapshot().distance, self.n_features_in_)

    def get_metadata_routing(self) -> Any:
        routing = copy.deepcopy(super().get_metadata_routing())
        # `fit_transform` is refused unless its two halves ask alike.
        if routing.transform.requests.get("sample_domain") is None:
            alias = routing.fit.requests.get("sample_domain", True)
            routing.transform.add_request(param="sample_domain", alias=alias)
        return routing

    def _embed(self, block: np.ndarray) -> np.ndarray:
        """Map a dense float64 block of rows, without writing to it."""
        raise NotImplementedError

    def _embed_rows(self, X: Rows, rows: np.ndarray | None = None, dtype: Any = None) -> np.ndarray:
        is_lazy = is_dask(X) and rows is None
        row_map = self._snapshot() if is_lazy else RowMap(self._embed, self._n_features_out)
        return row_map.apply(X, rows, dtype)

    def _snapshot(self) -> RowMap:
        """Today's map, without the sources, tables and reports that it does not need."""
        reports = [name for name, hint in declared_fields(type(self)).items() if is_marked(hint, Report)]
        unneeded = {"source_metrics", "preprocessor", "prior", *(n for n in reports if n.endswith("_"))}
        bare: Any = object.__new__(type(self))
        bare.__dict__ = {name: value for name, value in vars(self).items() if name not in unneeded}
        return RowMap(copy.deepcopy(bare)._embed, self._n_features_out)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class MetricLearner(Embedder):
    """A Mahalanobis metric, held as its `components_`."""

    components_: Annotated[np.ndarray, "float[*, d]"]
    n_components: int | None

    @property
    def metric_(self) -> np.ndarray:
        """The d x d positive semidefinite matrix `components_.T @ components_`, built when it is read."""
        check_is_fitted(self)
        components = self.components_
        width = components.shape[1]
        require_memory(
            width**2, f"A dense metric on {width:,} features", "Use components_ or transform instead."
        )
        return components.T @ components

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """The same as `metric_`."""
        return self.metric_

    def pair_distance(self, pairs: Any) -> np.ndarray:
        """The learned distance, not squared, within each of the (n_pairs, 2, n_features) `pairs`."""
        check_is_fitted(self)
        pairs = check_point_pairs(pairs, self.n_features_in_)
        distances = np.empty(len(pairs))
        for where in block_slices(len(pairs), pairs.shape[2]):
            first, second = (self._embed(read_rows(pairs[:, side], where)) for side in (0, 1))
            distances[where] = np.linalg.norm(first - second, axis=1)
        return distances

    def pair_score(self, pairs: Any) -> np.ndarray:
        """Minus `pair_distance`: the higher, the more alike."""
        return -self.pair_distance(pairs)

    def _store_factor(self, factor: np.ndarray) -> None:
        """Set `components_` from a factor F (d x r) of the metric F Fᵀ, in the units of X."""
        self.components_ = components_of(factor, self.n_components)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _embed(self, block: np.ndarray) -> np.ndarray:
        return block @ self.components_.T


class CentredLearner(MetricLearner):
    """`transform` takes `mean_` off first and, with `normalize`, scales each result to unit length."""

    mean_: Annotated[np.ndarray, "float[d]"]
    normalize: bool

    def _embed(self, block: np.ndarray) -> np.ndarray:
        embedded = super()._embed(block - self.mean_)
        return unit_rows(embedded) if self.normalize else embedded


def components_of(factor: np.ndarray, n_components: int | None) -> np.ndarray:
    """Where the rows are wide, `n_components=None` leaves out the components that are zero."""
    width, rank = factor.shape
    kept = width if width <= WIDEST_SQUARE else int(np.clip(rank, 1, width))
    return principal_components(factor, n_components or kept)
