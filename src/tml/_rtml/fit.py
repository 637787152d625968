"""The steps of one RTML fit: sample, project, run the rounds, and label the rows that were left out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from tml._core.fit import Supervision
from tml._numerics.labels.spreading import LEAST_CONFIDENCE, belonging, best_classes
from tml._numerics.linalg.frame import Frame
from tml._numerics.linalg.statistics import suits_unit_length
from tml._numerics.neighbors.graph import neighbor_graph
from tml._numerics.runtime.dask_tasks import is_dask, map_row_blocks
from tml._numerics.runtime.memory import Rows, row_blocks
from tml._rtml import tuning
from tml._rtml.adaptation import Adaptation, adapt
from tml._rtml.denoised_metric import MetricProblem
from tml._rtml.domains import Domains, arrange, draw_rows
from tml._rtml.safeguards import View
from tml._rtml.sample import Sample, draw_sample
from tml._rtml.settings import RtmlSettings
from tml._rtml.votes import closeness, keep_rare_classes, neighbor_votes, search

_QUERY_BLOCK = 4096


def learn_across_domains(
    X: Rows,
    labels: Supervision,
    usable: np.ndarray,
    settings: RtmlSettings,
    generator: np.random.Generator,
    advance: Callable[..., None],
) -> tuple[Frame, Adaptation, np.ndarray, np.ndarray]:
    """The frame, the result in it, and each row's class and confidence. Only `usable` rows shape them."""
    given, in_target = labels.codes, labels.in_target
    sample = draw_sample(X, given, in_target, usable, settings, generator)
    frame, rows = sample.frame, sample.rows
    if not suits_unit_length(sample.coordinates, settings.n_components):
        settings = replace(settings, normalize=False)
    domains, order = arrange(sample.coordinates, given[rows], in_target[rows], int(given.max()) + 1)
    problem = MetricProblem(sample.moments, settings.denoise_weight, settings.rank_weight, settings.rank)
    result = adapt(problem, domains, settings, advance)

    codes, confidence = given.copy(), np.ones(len(given))
    codes[rows[order][domains.target]] = result.target_codes
    confidence[rows[order]] = confidence_in(domains, result, settings.n_threads)
    unknown = given[sample.drawn] < 0
    for values in (codes, confidence):
        values[sample.drawn[unknown]] = values[sample.stand_ins[unknown]]

    if result.fell_back and settings.whole_when_plain:
        frame = replace(frame, basis=None)
        result = replace(result, factor=np.eye(frame.width), origin=np.zeros(frame.width))
    voters, asked = choose_voters(given, in_target, usable, sample, settings.max_samples, result, generator)
    if asked.any():
        codes, confidence = vote_labels(
            X, codes, confidence, voters, asked, frame, result, settings.n_threads
        )
    # After a fall back no guess answers a query, so that the answers are those of plain distance.
    confidence[given < 0] *= usable[given < 0] * (
        np.nextafter(LEAST_CONFIDENCE, 0) if result.fell_back else 1
    )
    return frame, result, codes, confidence


def confidence_in(domains: Domains, result: Adaptation, n_threads: int) -> np.ndarray:
    """From 0 to 1 for each row of `domains`."""
    # A shift puts every target row far from the source. So distance counts only by the margin by which the
    # rows that mix with the source outnumber those that do not.
    separation = result.report.get("separation", 0)
    weight = (1 - separation) - separation
    if domains.n_unknown == 0 or weight <= 0:
        return np.ones(len(domains.rows))
    known = np.arange(len(domains.rows)) < len(domains.codes)
    among_unknown = neighbor_graph(domains.rows[domains.unknown], tuning.NEIGHBORS, n_threads=n_threads)
    graph = sp.block_diag([sp.csr_array((len(domains.codes),) * 2), among_unknown], format="csr")
    return 1 - weight * (1 - belonging(domains.rows, known, graph, n_threads))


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
