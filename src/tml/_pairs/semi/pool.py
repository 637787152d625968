"""The target rows, labelled or not, that STML works on, and the way back from them to all rows."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from tml._core.maps import LinearMap
from tml._numerics.cleaning.copies import originals
from tml._numerics.cleaning.units import choose_units, rough_units
from tml._numerics.labels.sampling import sample_by_class, why_no_pairs
from tml._numerics.labels.spreading import belonging
from tml._numerics.linalg.statistics import order_by_value
from tml._numerics.neighbors.graph import neighbor_graph
from tml._numerics.neighbors.search import nearest_codes
from tml._numerics.runtime.memory import Rows, row_blocks
from tml._pairs.settings import PairSettings
from tml._pairs.space.tasks import read_dense

_MOST_LANDMARKS = 4096


@dataclass(frozen=True)
class Pool:
    X: np.ndarray  # Without copies.
    codes: np.ndarray  # -1 for unlabelled rows.
    graph: sp.csr_array  # Before any learning.
    belonging: np.ndarray
    rows: np.ndarray  # The rows of the whole table that were read, and where in X each of them stands.
    positions: np.ndarray


def make_pool(X: Rows, target_rows: np.ndarray, codes: np.ndarray, settings: PairSettings) -> Pool:
    """All target rows, or a sample that holds every class. `codes` covers all of X."""
    rows, n_threads = _sample(target_rows, codes, settings), settings.pairs.n_threads
    values, codes, positions = read_dense(X, rows), codes[rows], np.arange(len(rows))
    plain = values
    if settings.pairs.rescale:
        rough, first = values / rough_units(values), positions.copy()
        # Apart, since a few labelled rows' copies would go unnoticed in a large pool.
        for part in (np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)):
            first[part] = part[originals(rough[part], codes[part], n_threads)]
        if settings.blend or why_no_pairs(codes[np.unique(first)]) is None:
            distinct, positions = np.unique(first, return_inverse=True)
            values, codes = values[distinct], codes[distinct]
        known = np.flatnonzero(codes >= 0)
        known = known[order_by_value(values[known])]
        plain = values / choose_units([(values[known], codes[known])], settings.generator())
    graph = neighbor_graph(plain, settings.n_graph_neighbors, n_threads=n_threads)
    return Pool(values, codes, graph, belonging(plain, codes >= 0, graph, n_threads), rows, positions)


def _sample(target_rows: np.ndarray, codes: np.ndarray, settings: PairSettings) -> np.ndarray:
    labelled, unlabelled = target_rows[codes[target_rows] >= 0], target_rows[codes[target_rows] < 0]
    limit = settings.max_samples
    if limit is None or len(target_rows) <= limit:
        return target_rows
    generator, size = settings.generator(), max(limit // 2, limit - len(unlabelled))
    labelled = labelled[sample_by_class(codes[labelled], size, generator, 2, every_class=True)]
    size = min(len(unlabelled), max(limit // 2, limit - len(labelled)))
    return np.sort(np.concatenate([labelled, generator.choice(unlabelled, size, replace=False)]))


def stand_ins(
    X: Rows, rows: np.ndarray, pool: Pool, guesses: np.ndarray, linear: LinearMap, settings: PairSettings
) -> np.ndarray:
    """For each listed row of X, its position in the pool, or else that of its nearest landmark there."""
    positions = np.full(X.shape[0], -1)
    positions[pool.rows] = pool.positions
    if len(missing := rows[positions[rows] < 0]):
        landmarks = sample_by_class(guesses, _MOST_LANDMARKS, settings.generator(), 2, every_class=True)
        references = linear(pool.X[landmarks])
        for where, block in row_blocks(X, missing):
            positions[missing[where]] = nearest_codes(
                linear(block), references, landmarks, settings.pairs.n_threads
            )
    return positions[rows]
