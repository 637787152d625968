"""The pair loss and its gradient at any symmetric matrix, for rows in any units."""

from functools import partial

import numpy as np

from tml._kernels import pair_list
from tml._kernels.eigen import eigh
from tml._numerics.linalg.statistics import column_medians
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, require_memory
from tml._numerics.runtime.threads import ordered_map
from tml._pairs.loss.all_pairs import AllPairs
from tml._pairs.loss.pair_loss import ListedPairLoss
from tml._pairs.loss.pair_sets import PairSet, weights_of_all_pairs
from tml._pairs.loss.task import PairOptions

_SAMPLED_ROWS = 63


def loss_of_all_pairs(
    X: Rows, rows: np.ndarray, codes: np.ndarray, metric: np.ndarray, options: PairOptions
) -> tuple[float, np.ndarray]:
    """The loss over all pairs of the listed rows, whose classes are `codes`."""
    centre, units = _centre_and_units(X, rows)
    similar, dissimilar = weights_of_all_pairs(codes, options.pairs == "balanced")
    result = AllPairs(
        X,
        codes,
        similar_weight=similar,
        dissimilar_weight=dissimilar,
        margin=options.margin,
        n_threads=options.n_threads,
        dtype=options.dtype,
        rows=rows,
        standardize=partial(_standardize, centre, units, options.dtype),
    ).at_metric(metric * np.outer(units, units), 0.0)
    return result.loss, result.gradient * np.outer(units, units)


def loss_of_listed_pairs(
    X: Rows, rows: np.ndarray, pair_set: PairSet, metric: np.ndarray, options: PairOptions
) -> tuple[float, np.ndarray]:
    """The loss over pairs that index the listed rows."""
    pairs, width = pair_set.pairs, X.shape[1]
    margin, dtype, n_threads = options.margin, options.dtype, options.n_threads
    require_memory(4 * len(rows) * width, f"Reading {len(rows):,} rows", "Pass fewer pairs at a time.")
    centre, units = _centre_and_units(X, rows)
    points = _standardize(centre, units, dtype, read_rows(X, rows))
    metric = metric * np.outer(units, units)
    if not np.isfinite(metric).all():
        return np.inf, metric
    values, vectors = eigh(metric)
    factor = (vectors * np.sqrt(np.abs(values))).astype(dtype)
    attracting, repelling = points @ factor[:, values > 0], points @ factor[:, values < 0]
    distances, excess, anchors, slopes, strengths = np.zeros((5, len(pairs)))

    def measure(part: slice) -> None:
        pair_list.squared_distances(attracting, pairs[part], distances[part])
        pair_list.squared_distances(repelling, pairs[part], excess[part])

    for _ in ordered_map(measure, block_slices(len(pairs), width), n_threads):
        pass
    distances -= excess
    if not np.isfinite(distances).all():
        return np.inf, metric
    loss, *_ = pair_list.hinge(distances, pair_set.signed_weights, anchors, margin, 0.0, slopes, strengths)
    gradient = ListedPairLoss(points, pair_set, margin, n_threads, dtype).scatter(strengths)
    return loss, gradient * np.outer(units, units)


def _centre_and_units(X: Rows, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a unit for each column. Medians and powers of two leave whole numbers exact."""
    every = slice(None, None, -(-len(rows) // _SAMPLED_ROWS))
    sample = read_rows(X, every if len(rows) == X.shape[0] else rows[every])  # Dask slices far faster.
    centre = column_medians(sample)
    spreads = np.abs(sample - centre).max(axis=0)
    return centre, np.ldexp(1.0, np.frexp(np.where(spreads > 0, spreads, spreads.max()))[1])


def _standardize(centre: np.ndarray, units: np.ndarray, dtype: np.dtype, block: np.ndarray) -> np.ndarray:
    """Overwrites `block`, which is a copy because it was read by a list of rows."""
    block -= centre
    block *= 1 / units
    return block.astype(dtype, copy=False)
