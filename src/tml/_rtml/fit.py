"""The steps of one RTML fit: sample, project, run the rounds, and label the rows that were left out."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from tml._core.fit import Supervision
from tml._core.maps import LinearMap
from tml._numerics.labels.spreading import LEAST_CONFIDENCE, best_classes, in_distribution
from tml._numerics.linalg.frame import Frame
from tml._numerics.linalg.statistics import suits_unit_length
from tml._numerics.neighbors.graph import neighbor_graph
from tml._numerics.runtime.dask_tasks import is_dask, map_row_blocks
from tml._numerics.runtime.memory import Rows
from tml._rtml import tuning
from tml._rtml.adaptation import Adaptation, adapt
from tml._rtml.denoised_metric import MetricProblem
from tml._rtml.domains import Domains, arrange, closeness, keep_rare_classes, neighbor_votes, search
from tml._rtml.sample import Sample, draw_rows, draw_sample
from tml._rtml.settings import RtmlSettings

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
    sample = draw_sample(X, labels, usable, settings, generator)
    frame, rows = sample.frame, sample.rows
    if not suits_unit_length(sample.coordinates, settings.n_components):
        settings.normalize = False
    domains, order = arrange(sample.coordinates, given[rows], in_target[rows], int(given.max()) + 1)
    problem = MetricProblem(sample.moments, settings.denoise_weight, settings.rank_weight, settings.rank)
    result = adapt(problem, domains, settings, advance)

    codes, confidence = given.copy(), np.ones(len(given))
    codes[rows[order][domains.target]] = result.target_codes
    confidence[rows[order]] = _confidence(domains, result, settings.n_threads)
    unknown = given[sample.drawn] < 0
    for values in (codes, confidence):
        values[sample.drawn[unknown]] = values[sample.stand_ins[unknown]]

    if result.fell_back and settings.whole_when_plain:
        frame = replace(frame, basis=None)
        result = replace(result, factor=np.eye(frame.width), origin=np.zeros(frame.width))
    voters, asked = _choose_voters(labels, usable, sample, settings.max_samples, result, generator)
    if asked.any():
        factor, n_threads = frame.factor_out(result.factor), settings.n_threads
        linear = LinearMap(factor, centre=frame.mean, unit_length=result.view.unit_length)
        count = 1 if result.fell_back else min(tuning.NEIGHBORS, len(voters) - 1)
        known = linear.transform(X, voters), codes[voters], confidence[voters]
        # Threads go to the search, whose tasks are short enough for Ctrl-C. A cluster has threads of its own.
        vote = _Vote(linear, *known, count, 1 if is_dask(X) else n_threads)
        is_voter = np.isin(np.arange(len(codes)), voters)
        codes[asked], support = map_row_blocks(vote.label, X, asked, is_voter).T
        confidence[asked] = np.minimum(confidence[asked], np.where(is_voter[asked], 1, support))
    confidence[(given < 0) & ~usable] = 0
    if result.fell_back:  # No guess then becomes a reference, so predictions are those of plain distance.
        confidence[given < 0] *= np.nextafter(LEAST_CONFIDENCE, 0)
    return frame, result, codes, confidence


def _confidence(domains: Domains, result: Adaptation, n_threads: int) -> np.ndarray:
    """From 0 to 1 for each row of `domains`: how far it can be trusted to belong to a known class."""
    # A shift puts every target row far from the source. So distance counts only by the margin by which the
    # rows that mix with the source outnumber those that do not. Unmeasured, the shift may be complete.
    separation = result.report.get("separation", 1)
    weight = (1 - separation) - separation
    if domains.n_unknown == 0 or weight <= 0:
        return np.ones(len(domains.rows))
    known = np.arange(len(domains.rows)) < len(domains.codes)
    among_unknown = neighbor_graph(domains.rows[domains.unknown], tuning.NEIGHBORS, n_threads=n_threads)
    graph = sp.block_diag([sp.csr_array((len(domains.codes),) * 2), among_unknown], format="csr")
    return 1 - weight * (1 - in_distribution(domains.rows, known, graph, n_threads))


def _choose_voters(
    labels: Supervision,
    usable: np.ndarray,
    sample: Sample,
    limit: int | None,
    result: Adaptation,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that vote on those that took no part in the rounds, and the mask of the rows to label."""
    given, asked, voters = labels.codes, labels.codes < 0, sample.rows
    overlap = 1 if result.fell_back else 1 - result.report.get("separation", 0)
    multiple = int(np.ceil(tuning.VOTERS_PER_SAMPLE * overlap))
    if limit is not None and multiple > 1 and not sample.is_repetitive:
        # Where the domains overlap, more true labels help every row, the sampled ones too.
        more = draw_rows(given, labels.in_target, usable, multiple * limit, generator)
        more = np.setdiff1d(more, sample.drawn)
        voters = np.union1d(voters, more[given[more] >= 0])
    if result.fell_back:
        return voters[given[voters] >= 0], asked
    if len(voters) == len(sample.rows):
        asked[sample.drawn] = False
    return voters, asked


class _Vote(NamedTuple):
    """The embedded voters, of which the `n_voters` nearest vote on each row."""

    linear: LinearMap
    points: np.ndarray
    codes: np.ndarray
    confidence: np.ndarray
    n_voters: int
    n_threads: int

    def label(self, block: np.ndarray, asked: np.ndarray, is_voter: np.ndarray) -> np.ndarray:
        """A class and a confidence for each asked row of a block. No voter votes on itself."""
        listed, shares = np.flatnonzero(asked), np.bincount(self.codes) / len(self.codes)
        found = np.empty((len(listed), 2))
        for start in range(0, len(listed), _QUERY_BLOCK):
            rows = listed[where := slice(start, start + _QUERY_BLOCK)]
            others = np.arange(len(rows))[:, None], np.arange(self.n_voters) + is_voter[rows, None]
            lists = search(self.linear(block[rows]), self.points, self.n_voters + 1, self.n_threads)
            squared, nearest = (part[others] for part in lists)
            votes = neighbor_votes(squared, self.codes[nearest], len(shares))
            found[where, 0] = best_classes(keep_rare_classes(votes, self.codes[nearest[:, 0]], shares))[0]
            found[where, 1] = np.average(self.confidence[nearest], 1, closeness(squared, squared[:, :1]))
        return found
