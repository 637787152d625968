"""Class probabilities from the angles to the known classes' means, after whitening within classes."""

import numpy as np
import scipy.linalg
from scipy.special import softmax

from tml._numerics.neighbors import nearest_neighbors
from tml._numerics.row_work import map_rows
from tml._numerics.spreading import MOST_DENSE_CLASSES, Scores, class_scores
from tml._numerics.statistics import group_means
from tml._numerics.tuning import LIKELIHOOD_FLOOR
from tml._numerics.units import unit_rows
from tml._rtml import tuning
from tml._rtml.domains import Domains, with_ridge

_SHARPNESS_GRID = 2.0 ** np.arange(0, 7, 0.5)


class LinearLabeller:
    """Its sharpness is fitted, and its errors counted, on the known rows that `domains.halves` holds out.

    Angles, unlike distances, survive a change of gain or contrast. Without `unit_length` they are seen from
    a point above the rows' centre, so that a class that lies at the centre has a direction too.
    """

    def __init__(self, domains: Domains, unit_length: bool, n_threads: int) -> None:
        self.domains, self.unit_length, self.n_threads = domains, unit_length, n_threads
        self.centre = domains.rows[domains.known].mean(axis=0)
        fitted, judged = domains.halves
        means = self._means(fitted)
        cosines, classes = self._cosines(domains.rows[judged], means, domains.half_within)
        right, log_shares = classes == domains.codes[judged, None], _log(domains.shares)[classes]

        def likelihood(sharpness: float) -> float:
            chances = softmax(sharpness * cosines + log_shares, axis=1)
            return np.log((chances * right).sum(axis=1) + LIKELIHOOD_FLOOR).sum().round(6)

        self.sharpness = max(_SHARPNESS_GRID, key=likelihood)
        best = (self.sharpness * cosines + log_shares).argmax(axis=1)
        self.n_errors = np.count_nonzero(~right[np.arange(len(best)), best])
        self.means = self._means(domains.known)

    def probabilities(self, within: np.ndarray, shares: np.ndarray) -> Scores:
        """For the rows of unknown class, given a covariance within classes and the classes' prior weights."""
        domains = self.domains
        cosines, classes = self._cosines(domains.rows[domains.unknown], self.means, within)
        chances = softmax(self.sharpness * cosines + _log(shares)[classes], axis=1)
        return chances if classes.shape[1] == len(shares) else class_scores(classes, len(shares), chances)

    def _means(self, rows: np.ndarray | slice) -> np.ndarray:
        domains = self.domains
        return group_means(domains.rows[rows] - self.centre, domains.codes[rows], domains.n_classes)[1]

    def _cosines(self, rows: np.ndarray, means: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's cosines to the means, and their classes. Among many classes, only the nearest."""
        root = scipy.linalg.cholesky(with_ridge(within), lower=True, check_finite=False)
        whitening = scipy.linalg.solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False).T
        means = means @ whitening
        height = np.linalg.norm(means, axis=1).max()

        def directions(white: np.ndarray) -> np.ndarray:
            return unit_rows(white if self.unit_length else np.c_[white, np.full(len(white), height)])

        rows = map_rows(lambda part: directions((part - self.centre) @ whitening), rows, self.n_threads)
        means = directions(means)
        if len(means) <= MOST_DENSE_CLASSES:
            return rows @ means.T, np.broadcast_to(np.arange(len(means)), (len(rows), len(means)))
        present = np.flatnonzero(self.domains.shares)
        k = min(tuning.NEIGHBORS, len(present))
        squared, nearest = nearest_neighbors(
            rows, means[present], k, n_threads=self.n_threads, dtype=np.float32
        )
        return 1 - squared / 2, present[nearest]


def _log(shares: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(shares, 1e-100))
