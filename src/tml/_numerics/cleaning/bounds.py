"""Far values, such as huge amounts and codes like −9999, pulled in so that they cost only their column."""

from typing import Annotated, TypedDict

import numpy as np

from tml._numerics import tuning
from tml._numerics.runtime.memory import Rows, read_rows, row_blocks


class Bounds(TypedDict):
    """Values beyond a bound keep their order, but stay within `reach` of it."""

    columns: Annotated[np.ndarray, "int[bounded]"]
    low: Annotated[np.ndarray, "float[bounded]"]
    high: Annotated[np.ndarray, "float[bounded]"]
    reach: Annotated[np.ndarray, "float[bounded]"]


def find_bounds(X: Rows, usual: np.ndarray, far: np.ndarray) -> Bounds | None:
    """The range of the `usual` rows, in each column where a `far` row lies more than that range beyond it."""
    if len(far) == 0 or len(usual) == 0:
        return None
    (low, high), (lowest, highest) = _ranges(X, usual), _ranges(X, far)
    units = np.where(high > low, high - low, np.max(high - low) or 1.0)
    columns = np.flatnonzero(np.maximum(low - lowest, highest - high) > units)
    reach = tuning.FAR_VALUE_REACH * units[columns]
    return (
        Bounds(columns=columns, low=low[columns], high=high[columns], reach=reach) if len(columns) else None
    )


def check_bounds(bounds: Bounds, width: int) -> None:
    if not (np.isin(bounds["columns"], np.arange(width)).all() and (bounds["reach"] > 0).all()):
        raise ValueError("the bounds of far values do not fit the columns.")


def pulled_in(X: Rows, bounds: Bounds, rows: np.ndarray) -> np.ndarray:
    """The listed rows of X."""
    block = read_rows(X, rows)
    values = block[:, bounds["columns"]]
    inside = values.clip(bounds["low"], bounds["high"])
    block[:, bounds["columns"]] = inside + (values - inside) / (1 + np.abs(values - inside) / bounds["reach"])
    return block


def _ranges(X: Rows, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lows, highs = zip(
        *((block.min(axis=0), block.max(axis=0)) for _, block in row_blocks(X, rows)), strict=True
    )
    return np.min(lows, axis=0), np.max(highs, axis=0)
