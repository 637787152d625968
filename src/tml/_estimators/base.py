"""What every learner shares: the fitted metric, `transform` and distances between pairs."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tml._estimators.checks import check_features, check_point_pairs
from tml._estimators.labels import check_labels
from tml._estimators.parameters import check_parameters
from tml._numerics.blocks import Rows, block_slices, read_rows
from tml._numerics.cluster import is_dask
from tml._numerics.memory import require_memory
from tml._numerics.psd import principal_components
from tml._numerics.threads import single_threaded_blas
from tml._numerics.units import unit_rows

Method = TypeVar("Method", bound=Callable[..., Any])

# Above this many features, `n_components=None` leaves out the components that are zero.
_WIDEST_SQUARE_COMPONENTS = 512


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
            with single_threaded_blas():
                return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


class RequestsDomain:
    """Asks metadata routing for `sample_domain` in `fit`, without a call to `set_fit_request`."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_domain": True}


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer that maps rows block by block. Subclasses give `_embed` and `_n_features_out`."""

    n_features_in_: int

    def transform(self, X: Any) -> np.ndarray:
        """Map rows into the space where Euclidean distance is the learned one. float32 stays float32."""
        check_is_fitted(self)
        return self._embed_rows(check_features(self, X, reset=False))

    def _embed(self, block: np.ndarray) -> np.ndarray:
        """Map a dense float64 block of rows, without writing to it."""
        raise NotImplementedError

    def _embed_rows(self, X: Rows, rows: np.ndarray | None = None, dtype: Any = None) -> np.ndarray:
        """Map checked rows, or only the listed ones. A whole Dask array is mapped lazily."""
        dtype = dtype or (np.float32 if X.dtype == np.float32 else np.float64)
        width = self._n_features_out
        if is_dask(X) and rows is None:
            embed = partial(self._embed_rows, dtype=dtype)
            return X.map_blocks(embed, chunks=(X.chunks[0], (width,)), meta=np.empty((0, 0), dtype))
        n_rows = X.shape[0] if rows is None else len(rows)
        require_memory(
            n_rows * width * np.dtype(dtype).itemsize / 8,
            f"An embedding of {n_rows:,} x {width:,} values",
            "Transform fewer rows at a time, or lower n_components.",
        )
        embedded = np.empty((n_rows, width), dtype)
        for where in block_slices(n_rows, X.shape[1]):
            embedded[where] = self._embed(read_rows(X, where if rows is None else rows[where]))
        return embedded

    def _reference_rows(
        self, y: Any, sample_domain: Any, n_rows: int, use_transduction: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `fit`'s X that can answer for the target, and their labels, given `fit`'s arguments."""
        labels = check_labels(y, n_rows, getattr(self, "unlabeled", "auto"))
        rows = labels.labelled_rows
        return rows, labels.classes[labels.codes[rows]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class MetricLearner(Embedder):
    """A Mahalanobis metric, held as its `components_`."""

    components_: np.ndarray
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
        if hasattr(self, "mean_"):
            block = block - self.mean_
        embedded = block @ self.components_.T
        return unit_rows(embedded) if getattr(self, "normalize", False) else embedded


def components_of(factor: np.ndarray, n_components: int | None) -> np.ndarray:
    width, rank = factor.shape
    kept = width if width <= _WIDEST_SQUARE_COMPONENTS else int(np.clip(rank, 1, width))
    return principal_components(factor, n_components or kept)
