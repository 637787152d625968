"""The matrix by which a foreign transformer, or a Pipeline, multiplies rows."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._numerics.blocks import block_slices
from tml._numerics.memory import require_memory

_STEP = 2.0**10  # Long enough that a large mean does not round a step away.
_PROBES = 4
_ROUNDING = 1e-5


def linear_part(transformer: Any, width: int) -> np.ndarray | None:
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
