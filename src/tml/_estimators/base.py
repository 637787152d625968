"""What every learner shares: the fitted metric, `transform` and distances between pairs."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tml._estimators.row_map import RowMap
from tml._estimators.transactions import reads_one_state, shallow_copy
from tml._inputs.abilities import Abilities
from tml._inputs.features import check_features, check_n_components, check_point_pairs
from tml._inputs.fields import Report, Transient, check_fields, declared_fields, is_marked
from tml._inputs.parameters import check_parameters
from tml._inputs.sources import Columns, columns_of_sources, given_metrics
from tml._inputs.supervision import Supervision, read_supervision
from tml._numerics.blocks import Rows, block_slices, read_rows
from tml._numerics.compaction import (
    N_BUCKETS,
    Compaction,
    check_compaction,
    choose_compaction,
    compact,
    compact_lazily,
    compact_width,
    moved_factor,
)
from tml._numerics.dask_tasks import is_dask
from tml._numerics.far_rows import far_in_domains, warn_of_far_rows
from tml._numerics.memory import require_memory
from tml._numerics.metric import WIDEST_SQUARE
from tml._numerics.psd import principal_components
from tml._numerics.units import unit_rows

# The parameters that can hold rows or other models, and their defaults.
_WITHOUT_DATA = {"source_metrics": None, "preprocessor": None, "prior": "identity"}


class RequestsDomain:
    """Asks metadata routing for `sample_domain` in `fit`, without a call to `set_fit_request`."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_domain": True}


class Model(BaseEstimator):
    """An estimator whose annotations declare what `fit` stores. `tml.save` and `tml.load` go by them."""

    n_features_in_: int
    feature_names_in_: Report[Annotated[np.ndarray, "name[features]"]]
    _compaction: Report[Compaction | None] = None  # With one, the model works on narrower rows.

    # For columns that a fit never saw. A model that gives such columns no weight has none.
    _n_buckets: ClassVar[int] = N_BUCKETS

    @property
    def _width(self) -> int:
        """Of the rows that the stored arrays apply to."""
        return compact_width(self._compaction, self.n_features_in_)

    @property
    def _columns(self) -> Columns:
        return Columns(self.n_features_in_, vars(self).get("feature_names_in_"), self._compaction)

    def _choose_compaction(self, X: Rows) -> Compaction | None:
        """It must keep the columns that the given metrics use too."""
        used = columns_of_sources(given_metrics(self.__dict__), X.shape[1])
        if used is None:
            return None
        least_width = vars(self).get("n_components") or 1
        return choose_compaction([X], self._n_buckets, also_used=used, least_width=least_width)

    def _stored_sizes(self) -> dict[str, int]:
        """The named sizes that no array gives."""
        return {"features": self.n_features_in_, "d": self._width, "d + 1": self._width + 1}

    def _check_state(self) -> None:
        """Raise ValueError if the stored arrays do not fit each other."""
        if not isinstance(self.n_features_in_, int) or self.n_features_in_ < 1:
            raise ValueError(f"n_features_in_ is {self.n_features_in_!r}.")
        if self._compaction is not None:
            check_fields(dict(vars(self)), {"_compaction": Compaction}, {})
            check_compaction(self._compaction, self.n_features_in_)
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle lacks the parameters that were added after it was written.
        parameters = inspect.signature(type(self).__init__).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(self._upgrade_state(defaults | state))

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
        """Check the arguments of `fit`. X comes back as narrow as `_width`."""
        X = check_features(self, X, reset=True)
        check_n_components(vars(self).get("n_components"), X.shape[1])
        self._supervision = self._read_labels(y, sample_domain, X.shape[0])
        self._compaction = self._choose_compaction(X)
        return compact(X, self._compaction), self._supervision

    def _read_labels(self, y: Any, sample_domain: Any, n_rows: int) -> Supervision:
        return read_supervision(
            y,
            sample_domain,
            n_rows,
            self.unlabeled,
            self._abilities.setting,
            vars(self).get("use_target_labels", False),
            expects_unlabelled=self._abilities.expects_unlabelled,
        )

    def _usable_rows(self, X: Rows, labels: Supervision, used: np.ndarray) -> np.ndarray:
        """The mask `used`, less the rows that lie far out in their domain, of which it warns."""
        far = far_in_domains(X, labels.domain, labels.codes, used)
        fate = "learns without them" if self.scale == "auto" else "takes them as given under scale=None"
        warn_of_far_rows("rows of X", np.flatnonzero(far), f"{type(self).__name__} {fate}")
        return used & ~far if self.scale == "auto" else used

    @reads_one_state
    def transform(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Map rows into the space where Euclidean distance is the learned one. float32 stays float32.

        All domains share one map, so `sample_domain` is accepted for pipelines, and ignored.
        """
        check_is_fitted(self)
        return self._embed_rows(check_features(self, X, reset=False, lazily=True))

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit, then map the same rows."""
        return self.fit(X, y, **fit_params).transform(X)

    @reads_one_state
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
        """Map a dense float64 block of rows of `_width`, without writing to it."""
        raise NotImplementedError

    def _embed_rows(self, X: Rows, rows: np.ndarray | None = None, dtype: Any = None) -> np.ndarray:
        if is_dask(X) and rows is None:
            return self._snapshot().apply(X, rows, dtype)
        return RowMap(self._embed, self._n_features_out, self._compaction).apply(X, rows, dtype)

    def _bare(self) -> Self:
        """A copy without the sources, tables and reports that its map does not need."""
        fields = declared_fields(type(self))
        bare = shallow_copy(self, **{name: own for name, own in _WITHOUT_DATA.items() if name in vars(self)})
        for name in [name for name in fields if is_marked(fields[name], Report) and name.endswith("_")]:
            if name != "feature_names_in_":
                bare.__dict__.pop(name, None)
        return bare

    def _snapshot(self) -> RowMap:
        """Today's map, which a later fit does not change."""
        return RowMap(copy.deepcopy(self._bare())._embed, self._n_features_out, self._compaction)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def over_all_columns(name: str) -> Any:
    """A public array whose last axis is the columns of X. The model stores it for rows of `_width`.

    The getter reads the property `_name`, which a subclass may build when it is read.
    """

    def read(model: Model) -> np.ndarray:
        check_is_fitted(model)
        stored = getattr(model, f"_{name.removesuffix('_')}")
        if model._compaction is None:
            return stored
        factor = stored.reshape(-1, stored.shape[-1]).T
        whole = moved_factor(factor, model._compaction, None, model.n_features_in_)
        return whole.T.reshape(*stored.shape[:-1], -1)

    def write(model: Model, value: np.ndarray) -> None:
        model.__dict__[name] = value

    return property(read, write)


class MetricLearner(Embedder):
    """A Mahalanobis metric, held as its `components_`."""

    components_: Annotated[np.ndarray, "float[*, d]"] = over_all_columns("components_")
    n_components: int | None

    @property
    def _components(self) -> np.ndarray:
        """`components_`, for rows of `_width`."""
        return vars(self)["components_"]

    @property
    def metric_(self) -> np.ndarray:
        """The d x d positive semidefinite matrix `components_.T @ components_`, built when it is read."""
        check_is_fitted(self)
        width = self.n_features_in_
        require_memory(
            width**2, f"A dense metric on {width:,} features", "Use components_ or transform instead."
        )
        components = self.components_
        return components.T @ components

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """The same as `metric_`."""
        return self.metric_

    @reads_one_state
    def pair_distance(self, pairs: Any) -> np.ndarray:
        """The learned distance, not squared, within each of the (n_pairs, 2, n_features) `pairs`."""
        check_is_fitted(self)
        pairs = check_point_pairs(pairs, self.n_features_in_)
        distances = np.empty(len(pairs))
        sides = [compact_lazily(pairs[:, side], self._compaction) for side in (0, 1)]
        for where in block_slices(len(pairs), pairs.shape[2]):
            first, second = (self._embed(read_rows(side, where)) for side in sides)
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
        return len(self._components)

    def _embed(self, block: np.ndarray) -> np.ndarray:
        return block @ self._components.T


class CentredLearner(MetricLearner):
    """`transform` takes `mean_` off first and, with `normalize`, scales each result to unit length."""

    mean_: Annotated[np.ndarray, "float[d]"] = over_all_columns("mean_")
    normalize: bool
    _is_plain: Report[bool] = False  # The fit found that unit length would do harm.

    _n_buckets = 0

    @property
    def _mean(self) -> np.ndarray:
        return vars(self)["mean_"]

    def _embed(self, block: np.ndarray) -> np.ndarray:
        embedded = super()._embed(block - self._mean)
        return unit_rows(embedded) if self.normalize and not self._is_plain else embedded


def components_of(factor: np.ndarray, n_components: int | None) -> np.ndarray:
    """Where the rows are wide, `n_components=None` leaves out the components that are zero."""
    width, rank = factor.shape
    kept = width if width <= WIDEST_SQUARE else int(np.clip(rank, 1, width))
    return principal_components(factor, n_components or kept)
