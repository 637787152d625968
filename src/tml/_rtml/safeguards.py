"""Choices that RTML makes on the rows whose classes it knows, to keep adaptation from doing harm."""

from dataclasses import dataclass

import numpy as np

from tml._kernels.eigen import eigh
from tml._numerics.neighbors import nearest_neighbors
from tml._numerics.sampling import places_in_class
from tml._numerics.units import unit_rows
from tml._rtml.denoised_metric import MetricProblem
from tml._rtml.domains import Domains, within_covariance

# No direction is dropped outright, or unit-length rows could fall onto a few points.
EIGENVALUE_FLOOR = 1e-4
_JUDGING_NEIGHBORS = 3
_MOST_JUDGED_ROWS = 300
_FEW_DIMENSIONS = 8
_FEW_CHANGES = 0.05
_FAR = 5.0  # In root mean squared lengths of the embedded rows.


@dataclass(frozen=True)
class View:
    """How the labellers see the rows."""

    within_weight: float
    unit_length: bool

    def embed(self, rows: np.ndarray, factor: np.ndarray) -> np.ndarray:
        embedded = rows @ factor
        return unit_rows(embedded) if self.unit_length else embedded


def halves(domains: Domains) -> tuple[np.ndarray, np.ndarray]:
    """The known rows, dealt alternately within each class. The second half is never empty."""
    second = places_in_class(domains.codes) % 2 == 1
    return np.flatnonzero(~second), np.flatnonzero(second)


def choose_view(
    problem: MetricProblem, domains: Domains, within_weights: list[float], normalize: bool, n_threads: int
) -> View:
    """The first weight, unless another view is clearly better on held-out known rows."""
    fitted, judged = halves(domains)
    within = within_covariance(domains.rows[fitted], domains.codes[fitted], domains.n_classes)
    lengths = [True, False] if normalize else [False]
    candidates = []
    for weight in within_weights:
        factor = problem.closed_form(weight * within, EIGENVALUE_FLOOR)
        for view in (View(weight, unit_length) for unit_length in lengths):
            embedded = view.embed(domains.rows[domains.known], factor)
            k = min(_JUDGING_NEIGHBORS, len(fitted))
            _, nearest = nearest_neighbors(
                embedded[judged], embedded[fitted], k, n_threads=n_threads, dtype=np.float32
            )
            errors = (domains.codes[fitted][nearest] != domains.codes[judged, None]).mean(axis=1)
            candidates.append((view, errors))
    best, least = candidates[0]
    for view, errors in candidates[1:]:
        if clearly_above(least, errors, deviations=2, share=0.1):
            best, least = view, errors
    return best


def choose_origin(domains: Domains, factor: np.ndarray, n_threads: int) -> np.ndarray:
    """The point from which rows are scaled to unit length: the mean, unless that clearly mixes the classes.

    Unit length loses one direction. From the mean it is the radius, which a class in the middle needs. From
    far out along the direction of least variance, it is that one.
    """
    mean = np.zeros(len(factor))
    embedded = domains.rows @ factor
    if embedded.shape[1] < 2:
        return mean
    variances, directions = eigh(embedded.T @ embedded / len(embedded))
    weakest = directions[:, 0] * (1 if np.sum((embedded @ directions[:, 0]) ** 3) >= 0 else -1)
    far = factor @ (_FAR * np.sqrt(variances.sum()) * weakest / np.einsum("ij,ij->j", factor, factor))
    known, view = domains.rows[domains.known], View(0.0, True)
    errors = [
        neighbor_errors(domains, view.embed(known - origin, factor), n_threads) for origin in (mean, far)
    ]
    return far if clearly_above(*errors, deviations=2, share=0.5) else mean


def neighbor_errors(domains: Domains, embedded: np.ndarray, n_threads: int) -> np.ndarray:
    """For some known rows, the share of their nearest known rows that are of another class."""
    known = embedded[domains.known]
    judged = slice(None, None, max(1, len(known) // _MOST_JUDGED_ROWS))
    k = min(_JUDGING_NEIGHBORS + 1, len(known))
    _, nearest = nearest_neighbors(known[judged], known, k, n_threads=n_threads, dtype=np.float32)
    return (domains.codes[nearest[:, 1:]] != domains.codes[judged, None]).mean(axis=1)


def should_fall_back(
    problem: MetricProblem, adapted: np.ndarray, plain: np.ndarray, separation: float, changed: float
) -> bool:
    """Judge by the source rows' reverse agreement. `changed` is the share of labels that adaptation moved."""
    if problem.effective_rank < _FEW_DIMENSIONS and separation > 0.5 and changed > _FEW_CHANGES:
        # With few directions, closing a wrong gap lays whole classes on each other, and that also raises the
        # agreement. So here adaptation has to halve the disagreement.
        return bool(1 - adapted.mean() > (1 - plain.mean()) / 2)
    return clearly_above(plain, adapted, deviations=1)


def clearly_above(first: np.ndarray, second: np.ndarray, *, deviations: float, share: float = 0.0) -> bool:
    """Whether paired values differ by that many standard errors, and by that share of the second's mean."""
    excess = first - second
    return bool(excess.mean() > max(deviations * excess.std() / np.sqrt(len(excess)), share * second.mean()))
