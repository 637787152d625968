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

MOST_ROWS = 2048  # To find the principal directions of.


class Results(TypedDict):
    map: StoredMap
    source_weights: Annotated[np.ndarray, "float[*]"]
    distances: Annotated[np.ndarray, "float[2, *]"]  # Of some matches, and of as many non-matches.


def final_map(
    linear: LinearMap, rows: np.ndarray, n_components: int | None, n_reached: int | None = None
) -> LinearMap:
    """`n_reached` counts the leading outputs in use, where the map began as one that was padded."""
    if n_components is not None:
        linear = linear.then(shortening(unit_rows(linear(rows.astype(np.float64))), n_components, n_reached))
    # Turning a wide map to its own axes would undo its low rank.
    if n_components is not None or (not maps.is_identity(linear) and len(linear.inward) <= WIDEST_SQUARE):
        linear = linear.on_principal_axes(linear.n_outputs)
    return linear


def shortening(rows: np.ndarray, n_components: int, n_reached: int | None = None) -> LinearMap:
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
    return LinearMap(np.linalg.qr(random)[0])


def sample_distances(linear: LinearMap, known: Matches) -> np.ndarray:
    """Of some matches, and of known non-matches or else of random pairs."""
    generator = np.random.default_rng(0)
    matches, others = (
        known.pairs[generator.permutation(np.flatnonzero(kind))[:MOST_HELD_OUT]]
        for kind in (known.grades > 0, known.grades == 0)
    )
    if len(others) == 0:
        others = np.column_stack([matches[:, 0], np.roll(matches[:, 1], 1)])
        keys = [len(known.documents), 1]
        others = others[~np.isin(others @ keys, known.pairs @ keys)]
    ends = [
        (known.queries.read(pairs[:, 0]), known.documents.read(pairs[:, 1])) for pairs in (matches, others)
    ]
    return pair_distances(linear, ends)


def pair_distances(linear: LinearMap, ends: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """`ends` holds the rows of matches and of non-matches. The fewer distances are repeated."""
    counts = [len(first) for first, _ in ends]
    if min(counts) == 0:
        return np.empty((2, 0))
    mapped = [[unit_rows(linear(rows.astype(np.float64))) for rows in pair] for pair in ends]
    return np.array([np.resize(np.linalg.norm(a - b, axis=1), max(counts)) for a, b in mapped])
