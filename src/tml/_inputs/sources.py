"""Source metrics given as matrices or as fitted learners."""

from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from tml._inputs.abilities import abilities_of
from tml._inputs.linear_maps import linear_part
from tml._kernels.eigen import eigh
from tml._numerics.psd import graded_factor, psd_factor
from tml._numerics.threads import share_out

# Wide enough for a matrix that was stored in float32.
_ROUNDING = 1e-5


def is_learner(source: Any) -> bool:
    return hasattr(source, "fit")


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


def check_source_factors(
    source_metrics: Any, n_features: int, names: Any = None, *, for_blend: bool = False, n_threads: int = 1
) -> list[np.ndarray]:
    """A factor F (n_features x rank, metric F Fᵀ) for each source. `names` are the target's columns.

    A blend weighs plain distance itself, so `for_blend` leaves it out of a wide learner.
    """
    sources = source_list(source_metrics)
    return share_out(
        lambda index: source_factor(sources[index], n_features, names, f"source_metrics[{index}]", for_blend),
        range(len(sources)),
        n_threads,
    )


def source_factor(source: Any, n_features: int, names: Any, name: str, for_blend: bool = False) -> np.ndarray:
    if is_learner(source):
        factor = _learner_factor(source, n_features, names, name, for_blend)
    else:
        factor = _matrix_factor(check_symmetric(source, n_features, name), name)
    if not factor.any():
        raise ValueError(f"{name} is all zero, so it says nothing about distances.")
    return factor


def _learner_factor(learner: Any, n_features: int, names: Any, name: str, for_blend: bool) -> np.ndarray:
    factor = _map_of(learner, name, for_blend)
    if factor is None:
        factor = np.eye(n_features)
    if factor.ndim != 2 or len(factor) != n_features:
        raise ValueError(f"{name} was fitted on {len(factor)} features, but X has {n_features}.")
    if not np.isfinite(factor).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    own_names = getattr(learner, "feature_names_in_", None)
    if names is not None and own_names is not None and list(names) != list(own_names):
        raise ValueError(f"{name} was fitted on other feature names than X has, or on another column order.")
    return np.ascontiguousarray(factor[:, factor.any(axis=0)])


def _map_of(learner: Any, name: str, for_blend: bool = False) -> np.ndarray | None:
    """The matrix that the learner multiplies rows by, or None if it leaves them alone."""
    if isinstance(learner, FrozenEstimator):
        return _map_of(learner.estimator, name, for_blend)
    if hasattr(learner, "learner_"):
        return _map_of(learner.learner_, name, for_blend)
    if isinstance(learner, Pipeline):
        steps = [step for _, step in learner.steps if is_learner(step)]
        maps = [matrix for step in steps if (matrix := _map_of(step, name)) is not None]
        return reduce(np.matmul, maps) if maps else None
    if learner is None:
        return None
    if abilities_of(learner).per_task:
        raise ValueError(f"{name} holds a metric for each task. Pass learner.for_task(t), or its metrics_.")
    if for_blend and (wide := getattr(learner, "_wide_map", None)) and wide["factor"].any():
        return wide["factor"]
    is_foreign = not hasattr(learner, "_abilities") and hasattr(learner, "n_features_in_")
    if is_foreign and (matrix := linear_part(learner, learner.n_features_in_)) is not None:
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
        matrix = np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix)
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
