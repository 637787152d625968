"""Where the classifier puts rows: centred, at a mean squared distance of 1, and drawn toward that sphere.

In many dimensions a row's distance from the centre is mostly noise, and a row near it is everyone's
neighbour. In few, a class may lie in the middle. So the rows are drawn in as far as their dimension allows.
"""

from typing import Annotated, TypedDict

import numpy as np

from tml._classify import tuning
from tml._numerics import tuning as shared_tuning
from tml._numerics.cleaning.units import rough_units
from tml._numerics.linalg.statistics import column_medians, unit_rows

_FARTHEST_QUERY, _FARTHEST_REFERENCE = 1e100, 1e4  # Past the second, a kernel would be lost in rounding.
_SAMPLED_ROWS = 255


class Placement(TypedDict):
    centre: Annotated[np.ndarray, "float[width]"]
    scale: Annotated[np.ndarray, "float[width]"]
    power: float  # Each point is divided by this power of its length, relative to the usual one.


def sampled(rows: np.ndarray) -> np.ndarray:
    """Enough of the listed rows for `choose_placement`."""
    return rows[:: -(-len(rows) // _SAMPLED_ROWS)]


def choose_placement(sample: np.ndarray, *, is_plain: bool) -> Placement:
    lengths = np.linalg.norm(sample - column_medians(sample), axis=1)
    sample = sample[lengths <= shared_tuning.FAR_ROW * (np.quantile(lengths, 0.75) or np.inf)]
    centre, units = sample.mean(axis=0), rough_units(sample) if is_plain else np.ones(sample.shape[1])
    sample = (sample - centre) / units
    size, level = np.sqrt(2 * sample.var(axis=0).sum()), np.abs(centre / units).max()
    directions = unit_rows(sample)
    cosines, n_pairs = directions @ directions.T, len(sample) * (len(sample) - 1)
    np.fill_diagonal(cosines, 0)
    roundness = round(1 - np.vdot(cosines, cosines) / n_pairs, 2) if n_pairs else 0.0  # 1 - 1 / dimension.
    return Placement(
        centre=centre,
        scale=units
        * (size if size > 1e-14 * level else level or 1.0),  # Equal rows differ by rounding alone.
        power=float(roundness * (tuning.PLAIN_FLATTENING if is_plain else tuning.LEARNED_FLATTENING)),
    )


def place(placement: Placement, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    placed = np.subtract(rows, placement["centre"], out=out)
    placed /= placement["scale"]
    return _stretched(placed.clip(-_FARTHEST_QUERY, _FARTHEST_QUERY, out=placed), -placement["power"])


def as_references(placement: Placement, rows: np.ndarray) -> np.ndarray:
    """`place`, for rows that will be compared with each other. They are overwritten."""
    return place(placement, rows, rows).clip(-_FARTHEST_REFERENCE, _FARTHEST_REFERENCE, out=rows)


def unplace(placement: Placement, points: np.ndarray) -> np.ndarray:
    """The rows that gave these points, which are overwritten."""
    power = placement["power"]
    return _stretched(points, power / (1 - power)) * placement["scale"] + placement["centre"]


def drawn_in(placement: Placement, points: np.ndarray) -> np.ndarray:
    """The squared length that each point has lost by being drawn toward the sphere."""
    norms = np.einsum("ij,ij->i", points, points)
    return (2 * norms) ** (1 / (1 - placement["power"])) / 2 - norms


def _stretched(points: np.ndarray, power: float) -> np.ndarray:
    if power:
        points *= np.maximum(2 * np.einsum("ij,ij->i", points, points), 1e-300)[:, None] ** (power / 2)
    return points
