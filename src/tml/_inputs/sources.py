"""Source metrics given as matrices or as fitted learners."""

import copy
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from tml._core.maps import LinearMap
from tml._inputs.features import as_array
from tml._kernels.eigen import eigh
from tml._numerics.cleaning.compaction import Compaction, moved_factor
from tml._numerics.linalg.psd import graded_factor, psd_factor
from tml._numerics.runtime.memory import block_slices, require_memory
from tml._numerics.runtime.threads import share_out

# Wide enough for a matrix that was stored in float32.
_ROUNDING = 1e-5
_STEP = 2.0**10  # Long enough that a large mean does not round a step away.
_PROBES = 4


class Columns(NamedTuple):
    """The columns of the rows that a source must fit."""

    n_features: int
    names: Any = None
    compaction: Compaction | None = None


def is_learner(source: Any) -> bool:
    return hasattr(source, "fit")


def has_tasks(learner: Any) -> bool:
    """Whether it learns a metric for each task. A `FrozenEstimator` says what its learner would."""
    return hasattr(learner, "for_task")


def source_list(source_metrics: Any) -> list[Any]:
    """`source_metrics` as a list; a single matrix or learner is one source."""
    if source_metrics is None:
        return []
    if is_learner(source_metrics) or getattr(source_metrics, "ndim", None) == 2:
        return [source_metrics]
    if isinstance(source_metrics, list | tuple) or getattr(source_metrics, "ndim", None) == 3:
        return list(source_metrics)
    raise ValueError(
        f"source_metrics must be a list of matrices or fitted learners; got {type(source_metrics).__name__}."
    )


def given_metrics(parameters: dict[str, Any]) -> list[Any]:
    """The matrices and learners among an estimator's parameters that it starts from."""
    starts = [parameters.get(name) for name in ("prior", "init")]
    sources = source_list(parameters.get("source_metrics"))
    return sources + [start for start in starts if not isinstance(start, str | None)]


def inner_learner(source: Any) -> Any:
    """The learner within a FrozenEstimator or one of our classifiers. It is None for plain distance."""
    if isinstance(source, FrozenEstimator):
        return inner_learner(source.estimator)
    return inner_learner(source.learner_) if hasattr(source, "learner_") else source


def columns_of_sources(sources: list[Any], n_features: int) -> list[np.ndarray] | None:
    """The columns that each source was fitted to, or None if one of them may use any."""
    learners = list(map(inner_learner, sources))
    if all(getattr(own, "_compaction", None) and own.n_features_in_ == n_features for own in learners):
        return [own._compaction["columns"] for own in learners]
    return None


def check_source_factors(
    source_metrics: Any, target: Columns, for_blend: bool = False, n_threads: int = 1
) -> list[np.ndarray]:
    """A factor F (metric F Fᵀ) for each source, with a row for each column that the target works on.

    A blend weighs plain distance itself, so `for_blend` leaves it out of a wide learner.
    """
    sources = source_list(source_metrics)
    return share_out(
        lambda index: source_factor(sources[index], target, f"source_metrics[{index}]", for_blend),
        range(len(sources)),
        n_threads,
    )


def source_factor(source: Any, target: Columns, name: str, for_blend: bool = False) -> np.ndarray:
    if is_learner(source):
        factor = _learner_factor(source, target, name, for_blend)
    else:
        factor = _matrix_factor(check_symmetric(source, target.n_features, name), name)
    if not factor.any():
        raise ValueError(f"{name} is all zero, so it says nothing about distances.")
    return factor


def _learner_factor(learner: Any, target: Columns, name: str, for_blend: bool) -> np.ndarray:
    factor = map_of(learner, name, for_blend, target.compaction)
    if factor is None:
        factor = np.eye(target.n_features)
    if target.compaction is None and (factor.ndim != 2 or len(factor) != target.n_features):
        raise ValueError(f"{name} was fitted on {len(factor)} features, but X has {target.n_features}.")
    if not np.isfinite(factor).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    own_names = getattr(learner, "feature_names_in_", None)
    if target.names is not None and own_names is not None and list(target.names) != list(own_names):
        raise ValueError(f"{name} was fitted on other feature names than X has, or on another column order.")
    return np.ascontiguousarray(factor[:, factor.any(axis=0)])


def map_of(
    learner: Any, name: str, for_blend: bool = False, compaction: Compaction | None = None
) -> np.ndarray | None:
    """The matrix that the learner multiplies rows by, or None if it leaves them alone."""
    learner = inner_learner(learner)
    if isinstance(learner, Pipeline):
        steps = [step for _, step in learner.steps if is_learner(step)]
        maps = [matrix for step in steps if (matrix := map_of(step, name)) is not None]
        return reduce(np.matmul, maps) if maps else None
    if learner is None:
        return None
    if has_tasks(learner):
        raise ValueError(f"{name} holds a metric for each task. Pass learner.for_task(t), or its metrics_.")
    is_ours, is_fitted = hasattr(learner, "_store_maps"), hasattr(learner, "n_features_in_")
    if is_ours and is_fitted and isinstance(linear := learner._map, LinearMap):
        factor = linear.source_factor() if for_blend else linear.matrix()
        return moved_factor(factor, linear.compaction, compaction, learner.n_features_in_)
    if not is_ours and is_fitted and (matrix := _linear_part(learner, learner.n_features_in_)) is not None:
        return matrix
    if (components := getattr(learner, "components_", None)) is None:
        raise ValueError(
            f"{name} holds a {type(learner).__name__} that is not fitted, or that learns no linear metric. "
            "Fit it first. A parameter grid clones its values, which unfits them: there, pass matrices "
            "(learner.metric_) or wrap each learner in sklearn.frozen.FrozenEstimator."
        )
    return np.array(components, dtype=np.float64).T


def check_symmetric(matrix: Any, n_features: int, name: str) -> np.ndarray:
    """A finite, exactly symmetric float64 copy of `matrix`, which may be indefinite."""
    try:
        matrix = matrix.toarray() if sp.issparse(matrix) else as_array(matrix, name)
        if matrix.dtype.kind == "c":
            raise TypeError("it is complex")
        matrix = matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a matrix of real numbers: {error}.") from error
    if matrix.shape != (n_features, n_features):
        raise ValueError(
            f"{name} has shape {matrix.shape}, but X has {n_features} features: "
            f"expected ({n_features}, {n_features})."
        )
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    if np.abs(matrix - matrix.T).max() > _ROUNDING * np.abs(matrix).max():
        raise ValueError(f"{name} is not symmetric. If it is a linear map L, pass L.T @ L.")
    return (matrix + matrix.T) / 2


def _matrix_factor(matrix: np.ndarray, name: str) -> np.ndarray:
    if (factor := graded_factor(matrix)) is not None:
        return factor
    values, _ = eigh(matrix)
    if values[0] < -_ROUNDING * np.abs(values).max():
        raise ValueError(
            f"{name} is indefinite, not positive semidefinite: its eigenvalues run from {values[0]:.3g} "
            f"to {values[-1]:.3g}."
        )
    return psd_factor(matrix)


def _linear_part(transformer: Any, width: int) -> np.ndarray | None:
    """The A of a fitted `transform` that gives x A + b, or None if it is not of that form."""
    nameless = copy.copy(transformer)
    vars(nameless).pop("feature_names_in_", None)

    def transform(rows: np.ndarray) -> np.ndarray:
        mapped = nameless.transform(rows)
        return np.asarray(mapped.toarray() if sp.issparse(mapped) else mapped, dtype=np.float64)

    try:
        return _fitted_matrix(transform, width, getattr(transformer, "components_", None))
    except (ValueError, TypeError, AttributeError):  # It wants counts, text or names.
        return None


def _fitted_matrix(transform: Callable[[np.ndarray], np.ndarray], width: int, components: Any) -> Any:
    origin = transform(np.zeros((1, width)))
    probes = _STEP * np.random.default_rng(0).normal(size=(_PROBES, width))
    moves = transform(probes.copy()) - origin

    def explains(matrix: np.ndarray) -> bool:
        return bool((np.abs(probes @ matrix - moves) <= _ROUNDING * np.abs(moves).max()).all())

    if np.shape(components) == (origin.shape[1], width) and explains(own := np.array(components, float).T):
        return own
    if np.abs(transform(-probes) - origin + moves).max() > _ROUNDING * np.abs(moves).max():
        return None
    require_memory(width * origin.size, f"Reading a source of {width:,} features", "Pass fewer components.")
    steps = (_STEP * np.eye(part.stop - part.start, width, part.start) for part in block_slices(width, width))
    matrix = np.vstack([(transform(block) - origin) / _STEP for block in steps])
    return matrix if explains(matrix) else None
