"""Labels for the rows that took no part in RTML's rounds, in one pass over X."""

from functools import partial

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.cluster import map_row_blocks
from tml._numerics.domains import Domains
from tml._numerics.neighbors import nearest_neighbors
from tml._numerics.subspace import Subspace
from tml._solvers.adaptation import Adaptation
from tml._solvers.safeguards import View


def label_remaining(
    X: Rows,
    codes: np.ndarray,
    in_target: np.ndarray,
    subspace: Subspace,
    domains: Domains,
    result: Adaptation,
    n_threads: int,
) -> np.ndarray:
    """Replace each negative code by that of the nearest row of `domains` on the same side."""
    embedded = result.view.embed(domains.rows, result.factor)
    sides = (
        (embedded[domains.source], domains.codes[domains.source]),
        (embedded[domains.target], result.target_codes),
    )
    label = partial(_label_block, subspace.mean, subspace.in_features(result.factor), result.view, sides)
    return map_row_blocks(label, X, codes, in_target, n_threads=n_threads)


def _label_block(
    mean: np.ndarray,
    factor: np.ndarray,
    view: View,
    sides: tuple[tuple[np.ndarray, np.ndarray], ...],
    block: np.ndarray,
    codes: np.ndarray,
    in_target: np.ndarray,
) -> np.ndarray:
    codes = codes.copy()
    for side, (references, known) in enumerate(sides):
        rows = np.flatnonzero((codes < 0) & (in_target == side))
        if len(rows):
            queries = view.embed(block[rows] - mean, factor)
            codes[rows] = known[
                nearest_neighbors(queries, references, 1, n_threads=1, dtype=np.float32)[1][:, 0]
            ]
    return codes
