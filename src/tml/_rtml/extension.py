"""Labels for the rows that took no part in RTML's rounds, in one pass over X."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tml._numerics.blocks import Rows, row_blocks
from tml._numerics.dask_tasks import is_dask, map_row_blocks
from tml._numerics.frame import Frame
from tml._numerics.neighbors import nearest_neighbors
from tml._rtml.adaptation import Adaptation
from tml._rtml.domains import draw_rows
from tml._rtml.pseudo_labels import MOST_NEIGHBORS, neighbor_votes
from tml._rtml.safeguards import View

_QUERY_BLOCK = 4096
_VOTERS_PER_SAMPLE = 5
_APART = 0.9


@dataclass(frozen=True)
class _Embedding:
    mean: np.ndarray
    factor: np.ndarray
    view: View

    def __call__(self, block: np.ndarray) -> np.ndarray:
        return self.view.embed(block - self.mean, self.factor)


def choose_voters(
    given: np.ndarray,
    in_target: np.ndarray,
    sample: np.ndarray,
    limit: int | None,
    result: Adaptation,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that vote, and the mask of those to label. `given` holds the codes that were read."""
    asked = given < 0
    voters = sample
    if limit is not None and result.report.get("separation", 0) < _APART:
        # Where the domains overlap, more true labels help every row, the sampled ones too.
        drawn = draw_rows(given, in_target, _VOTERS_PER_SAMPLE * limit, generator)
        voters = np.union1d(sample, drawn[given[drawn] >= 0])
    if len(voters) == len(sample):
        asked[sample] = False
    return voters, asked


def vote_labels(
    X: Rows,
    codes: np.ndarray,
    voters: np.ndarray,
    asked: np.ndarray,
    frame: Frame,
    result: Adaptation,
    n_threads: int,
) -> np.ndarray:
    """`codes`, with each row of the mask `asked` labelled by its nearest `voters`, itself left out."""
    embed = _Embedding(frame.mean, frame.factor_out(result.factor), result.view)
    points = np.concatenate([embed(block) for _, block in row_blocks(X, voters)])
    is_voter = np.zeros(len(codes), dtype=bool)
    is_voter[voters] = True
    # Threads go to the search, whose tasks are short enough for Ctrl-C. A cluster has threads of its own.
    label = partial(_label_block, embed, points, codes[voters], 1 if is_dask(X) else n_threads)
    return map_row_blocks(label, X, codes, asked, is_voter)


def _label_block(
    embed: _Embedding,
    points: np.ndarray,
    point_codes: np.ndarray,
    n_threads: int,
    block: np.ndarray,
    codes: np.ndarray,
    asked: np.ndarray,
    is_voter: np.ndarray,
) -> np.ndarray:
    codes, listed = codes.copy(), np.flatnonzero(asked)
    k, n_classes = min(MOST_NEIGHBORS, len(points) - 1), int(point_codes.max()) + 1
    for start in range(0, len(listed), _QUERY_BLOCK):
        rows = listed[start : start + _QUERY_BLOCK]
        squared, nearest = nearest_neighbors(
            embed(block[rows]), points, k + 1, n_threads=n_threads, dtype=np.float32
        )
        others = np.arange(len(rows))[:, None], np.arange(k) + is_voter[rows, None]
        codes[rows] = neighbor_votes(squared[others], point_codes[nearest[others]], n_classes).argmax(axis=1)
    return codes
