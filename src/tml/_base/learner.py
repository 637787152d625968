"""What the learners share: a map that is a view over the stored arrays, `transform`, and `fit` on rows."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, Self, TypedDict

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tml._base.model import Model, fit_context, reads_one_state
from tml._core.fit import Fit, Setting, Supervision
from tml._core.maps import LinearMap, Map, Metric
from tml._inputs.features import as_array, check_features, check_n_components, check_point_pairs
from tml._inputs.fields import Report
from tml._inputs.labels import read_supervision
from tml._numerics.cleaning.compaction import Compaction, compact, compact_lazily, moved_factor
from tml._numerics.cleaning.rows import far_in_domains, warn_of_far_rows
from tml._numerics.runtime.memory import Rows, block_slices, float_dtype, read_rows, require_memory


class StoredWideMap(TypedDict):
    """The fields of a `LinearMap` of low rank, and then those of its `Metric`."""

    diagonal: Annotated[np.ndarray, "float[d]"]
    inward: Annotated[np.ndarray, "float[d, rank]"]
    outward: Annotated[np.ndarray, "float[rank, d]"]
    factor: Annotated[np.ndarray, "float[d, *]"]
    plain: Annotated[np.ndarray, "float[d]"]


def stored_form(linear: LinearMap) -> Any:
    """A map as a learner stores it: its components or, if it has a low rank, a `StoredWideMap`."""
    if linear.metric is None:
        return linear.inward.T
    return {name: getattr(linear, name) for name in ("diagonal", "inward", "outward")} | vars(linear.metric)


def map_view(stored: Any, compaction: Compaction | None) -> LinearMap:
    """The reverse of `stored_form`. No array is copied."""
    if not isinstance(stored, dict):
        return LinearMap(stored.T, compaction=compaction)
    parts = stored["inward"], stored["outward"], stored["diagonal"]
    return LinearMap(*parts, compaction=compaction, metric=Metric(stored["factor"], stored["plain"]))


def over_all_columns(name: str, narrow: Callable[[Any], np.ndarray]) -> Any:
    """A public array whose last axis is the columns of X. `narrow` gives it for a model's `_width`."""

    def read(model: Model) -> np.ndarray:
        check_is_fitted(model)
        stored = narrow(model)
        if model._compaction is None:
            return stored
        factor = stored.reshape(-1, stored.shape[-1]).T
        whole = moved_factor(factor, model._compaction, None, model.n_features_in_)
        return whole.T.reshape(*stored.shape[:-1], -1)

    def write(model: Model, value: np.ndarray) -> None:
        model.__dict__[name] = value

    return property(read, write)


def point_distance(mapping: Map, n_features: int, u: Any, v: Any, squared: bool = False) -> float:
    """What `get_metric` returns, with two arguments bound. Pickles name it, so it does not move."""
    u, v = as_array(u), as_array(v)
    if not np.size(u) == np.size(v) == n_features:
        raise ValueError(f"Each point must have {n_features} features; got {np.size(u)} and {np.size(v)}.")
    points = np.array([np.ravel(u), np.ravel(v)], dtype=np.float64)
    if not np.isfinite(points).all():
        raise ValueError("The points contain NaN or infinity.")
    first, second = mapping(read_rows(compact_lazily(points, mapping.compaction)))
    return float(np.linalg.norm(first - second) ** (2 if squared else 1))


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Model):
    """A transformer whose subclasses give `_map` or, if they have one for each task, `_maps`."""

    @property
    def _map(self) -> Map:
        raise NotImplementedError

    @property
    def _maps(self) -> list[Any]:
        return [self._map]

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self)
        return self._maps[0].n_outputs

    def _store_maps(self, maps: list[Any]) -> None:
        """Store the arrays of which `_maps` is a view."""
        raise NotImplementedError

    @reads_one_state
    def transform(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Map rows into the space where Euclidean distance is the learned one. float32 stays float32.

        All domains share one map, so `sample_domain` is accepted for pipelines, and ignored.
        """
        check_is_fitted(self)
        X = check_features(self, X, reset=False, lazily=True)
        return self._map.transform(X, dtype=float_dtype(X))

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit, then map the same rows."""
        return self.fit(X, y, **fit_params).transform(X)

    @reads_one_state
    def get_metric(self) -> Callable[..., float]:
        """A function `distance(u, v, squared=False)` of two points, which a later fit does not change.

        It suits scikit-learn's `metric=`. Searching the rows that `transform` gives is far faster.
        """
        check_is_fitted(self)
        return partial(point_distance, copy.deepcopy(self._map), self.n_features_in_)

    def get_metadata_routing(self) -> Any:
        routing = copy.deepcopy(super().get_metadata_routing())
        # `fit_transform` is refused unless its two halves ask alike.
        if routing.transform.requests.get("sample_domain") is None:
            alias = routing.fit.requests.get("sample_domain", True)
            routing.transform.add_request(param="sample_domain", alias=alias)
        return routing

    def _embed(self, block: np.ndarray) -> np.ndarray:
        """Release 0.2 pickled `get_metric()` with a reference to this method."""
        return self._map(block)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class RowLearner(Embedder):
    """A learner of labelled rows. A subclass gives `_learn`, which computes the `Fit` that `fit` stores."""

    _setting: ClassVar[Setting] = "pooled"
    _expects_unlabelled: ClassVar[bool] = False  # Whether unlabelled rows are what the method is for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_domain": True}

    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Learn from rows and their labels. `sample_domain` names each row's source, or marks the target."""
        self._fit(X, y, sample_domain)
        return self

    @fit_context
    def _fit(self, X: Any, y: Any, sample_domain: Any, keep_folds: bool = False) -> Fit:
        X = check_features(self, X, reset=True)
        check_n_components(vars(self).get("n_components"), X.shape[1])
        labels = self._read_labels(y, sample_domain, X.shape[0])
        compaction = self._compaction = self._choose_compaction(X)
        fit = self._learn(compact(X, compaction), labels, keep_folds)
        self._store_maps(fit.maps)
        if fit.guesses is not None:
            self.transduction_, self.confidence_ = labels.classes[fit.guesses], fit.confidence
        # `_learn` saw compact rows, and the caller has whole ones.
        return replace(fit, maps=self._maps).with_fold_maps(partial(replace, compaction=compaction))

    def _learn(self, X: Rows, labels: Supervision, keep_folds: bool) -> Fit:
        """It also sets the learner's reports, such as `n_iter_`. X is as narrow as `_width`."""
        raise NotImplementedError

    def _read_labels(self, y: Any, sample_domain: Any, n_rows: int) -> Supervision:
        options = self._setting, vars(self).get("use_target_labels", False), self._expects_unlabelled
        return read_supervision(y, sample_domain, n_rows, self.unlabeled, *options)

    def _usable_rows(self, X: Rows, labels: Supervision, used: np.ndarray) -> np.ndarray:
        """The mask `used`, less the rows that lie far out in their domain, of which it warns."""
        far = far_in_domains(X, labels.domain, labels.codes, used)
        fate = (
            "learns without them" if self.scale == "auto" else f"takes them as given under scale={self.scale}"
        )
        warn_of_far_rows("rows of X", np.flatnonzero(far), f"{type(self).__name__} {fate}")
        return used & ~far if self.scale == "auto" else used


class MetricLearner(Embedder):
    """A Mahalanobis metric. It is stored as `components_` or, on wide rows, as a map of low rank."""

    components_: Annotated[np.ndarray, "float[*, d]"] = over_all_columns(
        "components_", lambda model: model._map.matrix().T
    )
    _wide_map: StoredWideMap

    @property
    def _map(self) -> LinearMap:
        return map_view(
            vars(self)["components_" if "components_" in vars(self) else "_wide_map"], self._compaction
        )

    def _store_maps(self, maps: list[Any]) -> None:
        [stored] = map(stored_form, maps)
        self.__dict__["_wide_map" if isinstance(stored, dict) else "components_"] = stored

    def _absent_fields(self) -> set[str]:
        return {"components_" if "_wide_map" in vars(self) else "_wide_map"}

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
        distances, linear = np.empty(len(pairs)), self._map
        sides = [compact_lazily(pairs[:, side], self._compaction) for side in (0, 1)]
        for where in block_slices(len(pairs), pairs.shape[2]):
            first, second = (linear(read_rows(side, where)) for side in sides)
            distances[where] = np.linalg.norm(first - second, axis=1)
        return distances

    def pair_score(self, pairs: Any) -> np.ndarray:
        """Minus `pair_distance`: the higher, the more alike."""
        return -self.pair_distance(pairs)


class CentredLearner(MetricLearner):
    """`transform` takes `mean_` off first and, with `normalize`, scales each result to unit length."""

    mean_: Annotated[np.ndarray, "float[d]"] = over_all_columns("mean_", lambda model: model._map.centre)
    _is_plain: Report[bool] = False  # The fit found that unit length would do harm.

    _n_buckets = 0

    @property
    def _map(self) -> LinearMap:
        unit_length = bool(self.normalize and not self._is_plain)
        return replace(super()._map, centre=vars(self)["mean_"], unit_length=unit_length)

    def _store_maps(self, maps: list[Any]) -> None:
        super()._store_maps(maps)
        self.mean_ = maps[0].centre
