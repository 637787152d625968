"""Labels for the rows that took no part in RTML's rounds, in one pass over X."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tml._numerics.blocks import Rows, row_blocks
from tml._numerics.dask_tasks import is_dask, map_row_blocks
from tml._numerics.frame import Frame
from tml._numerics.spreading import best_classes
from tml._rtml import tuning
from tml._rtml.adaptation import Adaptation
from tml._rtml.domains import draw_rows
from tml._rtml.safeguards import View
from tml._rtml.sample import Sample
from tml._rtml.votes import closeness, keep_rare_classes, neighbor_votes, search

_QUERY_BLOCK = 4096


@dataclass(frozen=True)
class _Embedding:
    mean: np.ndarray
    factor: np.ndarray
    view: View

    def __call__(self, block: np.ndarray) -> np.ndarray:
        return self.view.embed(block - self.mean, self.factor)


@dataclass(frozen=True)
class _Voters:
    points: np.ndarray
    codes: np.ndarray
    confidence: np.ndarray
    count: int  # Of those that vote on one row.


def choose_voters(
    given: np.ndarray,
    in_target: np.ndarray,
    usable: np.ndarray,
    sample: Sample,
    limit: int | None,
    result: Adaptation,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that vote, and the mask of those to label. `given` holds the codes that were read."""
    asked, voters = given < 0, sample.rows
    overlap = 1 if result.fell_back else 1 - result.report.get("separation", 0)
    multiple = int(np.ceil(tuning.VOTERS_PER_SAMPLE * overlap))
    if limit is not None and multiple > 1 and not sample.is_repetitive:
        # Where the domains overlap, more true labels help every row, the sampled ones too.
        more = np.setdiff1d(draw_rows(given, in_target, usable, multiple * limit, generator), sample.drawn)
        voters = np.union1d(voters, more[given[more] >= 0])
    if result.fell_back:
        return voters[given[voters] >= 0], asked
    if len(voters) == len(sample.rows):
        asked[sample.drawn] = False
    return voters, asked


def vote_labels(
    X: Rows,
    codes: np.ndarray,
    confidence: np.ndarray,
    voters: np.ndarray,
    asked: np.ndarray,
    frame: Frame,
    result: Adaptation,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """`codes` and `confidence`, with each row of the mask `asked` judged by its nearest other `voters`."""
    embed = _Embedding(frame.mean, frame.factor_out(result.factor), result.view)
    points = np.concatenate([embed(block) for _, block in row_blocks(X, voters)])
    count = 1 if result.fell_back else min(tuning.NEIGHBORS, len(points) - 1)
    is_voter = np.zeros(len(codes), dtype=bool)
    is_voter[voters] = True
    # Threads go to the search, whose tasks are short enough for Ctrl-C. A cluster has threads of its own.
    label = partial(
        _label_block,
        embed,
        _Voters(points, codes[voters], confidence[voters], count),
        1 if is_dask(X) else n_threads,
    )
    found = map_row_blocks(label, X, asked, is_voter)
    codes, confidence = codes.copy(), confidence.copy()
    codes[asked] = found[:, 0]
    confidence[asked] = np.minimum(confidence[asked], np.where(is_voter[asked], 1, found[:, 1]))
    return codes, confidence


def _label_block(
    embed: _Embedding,
    voters: _Voters,
    n_threads: int,
    block: np.ndarray,
    asked: np.ndarray,
    is_voter: np.ndarray,
) -> np.ndarray:
    """A class and a confidence for each asked row."""
    listed, shares = np.flatnonzero(asked), np.bincount(voters.codes) / len(voters.codes)
    found = np.empty((len(listed), 2))
    for start in range(0, len(listed), _QUERY_BLOCK):
        where = slice(start, start + _QUERY_BLOCK)
        rows = listed[where]
        others = np.arange(len(rows))[:, None], np.arange(voters.count) + is_voter[rows, None]
        lists = search(embed(block[rows]), voters.points, voters.count + 1, n_threads)
        squared, nearest = (part[others] for part in lists)
        votes = neighbor_votes(squared, voters.codes[nearest], len(shares))
        found[where, 0] = best_classes(keep_rare_classes(votes, voters.codes[nearest[:, 0]], shares))[0]
        found[where, 1] = np.average(voters.confidence[nearest], 1, closeness(squared, squared[:, :1]))
    return found
