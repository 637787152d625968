"""From the learned map to what a user reads: shorter vectors, and distances to place a threshold by."""

from typing import Annotated, TypedDict

import numpy as np

from tml._core.maps import WIDEST_SQUARE, LinearMap
from tml._kernels.eigen import eigh
from tml._numerics.linalg.psd import principal_components
from tml._numerics.linalg.statistics import unit_rows
from tml._ranking import maps
from tml._ranking.holdout import MOST_HELD_OUT
from tml._ranking.maps import StoredMap
from tml._ranking.matches import Matches

_MOST_ROWS = 2048


class Results(TypedDict):
    map: StoredMap
    source_weights: Annotated[np.ndarray, "float[*]"]
    distances: Annotated[np.ndarray, "float[2, *]"]  # Of some matches, and of as many non-matches.


def make_results(
    linear: LinearMap,
    source_weights: np.ndarray,
    known: Matches,
    n_components: int | None,
    n_reached: int | None = None,
) -> Results:
    """`n_reached` counts the leading outputs in use, where the map began as one that was padded."""
    generator = np.random.default_rng(0)
    if n_components is not None:
        rows = known.rows[generator.permutation(len(known.rows))[: max(_MOST_ROWS, 2 * n_components)]]
        basis = _principal_basis(unit_rows(linear(rows.astype(np.float64))), n_components, n_reached)
        linear = linear.then(LinearMap(basis))
    # Turning a wide map to its own axes would undo its low rank.
    if n_components is not None or (linear.inward.size and len(linear.inward) <= WIDEST_SQUARE):
        linear = linear.on_principal_axes(linear.n_outputs)
    matches, others = (
        generator.permutation(pairs)[:MOST_HELD_OUT] for pairs in (known.matches, known.non_matches)
    )
    if len(others) == 0:
        others = np.column_stack([matches[:, 0], np.roll(matches[:, 1], 1)])
        others = others[known.groups[others[:, 0]] != known.groups[others[:, 1]]]
    distances = np.empty((2, 0))
    if len(matches) and len(others):
        count = max(len(matches), len(others))
        distances = np.array([np.resize(_distances(linear, known.rows, p), count) for p in (matches, others)])
    return Results(map=maps.stored(linear), source_weights=source_weights, distances=distances)


def _principal_basis(rows: np.ndarray, n_components: int, n_reached: int | None) -> np.ndarray:
    """The orthonormal columns that keep most of the rows' cosines. Random ones follow past their rank."""
    n_rows, width = rows.shape
    rank = min(n_components, n_rows)
    if n_rows >= width:
        leading = principal_components(eigh(rows.T @ rows)[1][:, -rank:] * np.arange(1, rank + 1), rank).T
    else:
        leading = principal_components(rows.T, rank).T
    random = np.random.default_rng(0).normal(size=(width, n_components))
    random[n_reached or width :] = 0
    random[:, :rank] = leading + 1e-9 * random[:, :rank]
    return np.linalg.qr(random)[0]


def _distances(linear: LinearMap, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    first, second = (unit_rows(linear(rows[side].astype(np.float64))) for side in pairs.T)
    return np.linalg.norm(first - second, axis=1)
