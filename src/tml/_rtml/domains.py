"""Source and target rows side by side: the class statistics that compare them, and neighbours' votes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tml._numerics.labels.spreading import Scores, class_scores, scale_rows, unit_sums
from tml._numerics.labels.validation import places_in_class
from tml._numerics.linalg.statistics import group_means
from tml._numerics.neighbors.search import nearest_neighbors
from tml._rtml import tuning

Lists = tuple[np.ndarray, np.ndarray]  # Rising squared distances, and whose they are.


@dataclass(frozen=True)
class Domains:
    """Rows in three runs: the source, the target rows with a known class, and the other target rows."""

    rows: np.ndarray
    codes: np.ndarray  # The classes of the first two runs.
    n_source: int
    n_classes: int

    @property
    def source(self) -> slice:
        return slice(self.n_source)

    @property
    def target(self) -> slice:
        return slice(self.n_source, None)

    @property
    def known(self) -> slice:
        return slice(len(self.codes))

    @property
    def unknown(self) -> slice:
        return slice(len(self.codes), None)

    @property
    def n_target(self) -> int:
        return len(self.rows) - self.n_source

    @property
    def n_unknown(self) -> int:
        return len(self.rows) - len(self.codes)

    @property
    def known_target_codes(self) -> np.ndarray:
        return self.codes[self.n_source :]

    @cached_property
    def shares(self) -> np.ndarray:
        """Each class's share of the known rows."""
        return np.bincount(self.codes, minlength=self.n_classes) / len(self.codes)

    @cached_property
    def source_classes(self) -> tuple[np.ndarray, np.ndarray]:
        """The size and the mean of each class in the source."""
        return group_means(self.rows[self.source], self.codes[self.source], self.n_classes)

    @cached_property
    def mean_gap(self) -> np.ndarray:
        """The target's mean less the source's, or zero if there is no target."""
        if self.n_target == 0:
            return np.zeros(self.rows.shape[1])
        return self.rows[self.target].mean(axis=0) - self.rows[self.source].mean(axis=0)

    @cached_property
    def known_within(self) -> np.ndarray:
        return within_covariance(self.rows[self.known], self.codes, self.n_classes)

    @cached_property
    def known_means(self) -> np.ndarray:
        return group_means(self.rows[self.known], self.codes, self.n_classes)[1]

    @cached_property
    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Known rows to fit, and others to validate on, dealt alternately within each class.

        The second half is empty where each class has one row.
        """
        second = places_in_class(self.codes) % 2 == 1
        return np.flatnonzero(~second), np.flatnonzero(second)

    @cached_property
    def half_within(self) -> np.ndarray:
        fitted = self.halves[0]
        return within_covariance(self.rows[fitted], self.codes[fitted], self.n_classes)

    def class_gaps(self, target_codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each class in both domains: the gap between its means, and its two sizes, source first."""
        source_sizes, source_means = self.source_classes
        sizes, means = group_means(self.rows[self.target], target_codes, self.n_classes)
        both = (sizes > 0) & (source_sizes > 0)
        return (means - source_means)[both], np.column_stack([source_sizes, sizes])[both]

    def within(self, target_codes: np.ndarray) -> np.ndarray:
        """The covariance within classes, over both domains."""
        centred, scatter = self._centred
        sizes, means = group_means(centred, np.r_[self.codes[self.source], target_codes], self.n_classes)
        return (scatter - (means.T * sizes) @ means) / len(centred)

    @cached_property
    def _centred(self) -> tuple[np.ndarray, np.ndarray]:
        centred = self.rows - self.rows.mean(axis=0)
        return centred, centred.T @ centred


def within_covariance(rows: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    residuals = rows - group_means(rows, codes, n_classes)[1][codes]
    return residuals.T @ residuals / len(rows)


def with_ridge(within: np.ndarray) -> np.ndarray:
    """Positive definite. Where classes have no spread but rounding, a multiple of the identity."""
    spread = np.trace(within) / len(within)
    return within + tuning.RIDGE * spread * np.eye(len(within)) if spread > 1e-14 else np.eye(len(within))


def arrange(
    rows: np.ndarray, codes: np.ndarray, in_target: np.ndarray, n_classes: int
) -> tuple[Domains, np.ndarray]:
    """The rows as `Domains`, and their order there, which is by length, not the caller's."""
    lengths = np.einsum("ij,ij->i", rows, rows)
    order = np.lexsort((codes, lengths, codes < 0, in_target))
    known = codes[order][: np.count_nonzero(codes >= 0)]
    return Domains(rows[order], known, int(np.count_nonzero(~in_target)), n_classes), order


def search(queries: np.ndarray, references: np.ndarray | None, k: int, n_threads: int) -> Lists:
    """At most k neighbours of each query: among the references or, without any, among the other queries."""
    among_themselves, references = references is None, queries if references is None else references
    k = min(k, len(references) - among_themselves)
    return nearest_neighbors(
        queries, references, k, n_threads=n_threads, exclude_self=among_themselves, dtype=np.float32
    )


def neighborhood(n_rows: int, n_classes: int) -> int:
    """How many neighbours fit well inside a class of average size."""
    usual = n_rows // (tuning.CLASS_TO_NEIGHBORHOOD * n_classes)
    return min(max(usual, tuning.VALIDATION_NEIGHBORS), tuning.NEIGHBORS)


def neighbor_votes(squared: np.ndarray, codes: np.ndarray, n_classes: int) -> Scores:
    """Each class's share of the votes, given each row's rising squared distances and its voters' classes."""
    return unit_sums(class_scores(codes, n_classes, closeness(squared, squared[:, :1])))


def keep_rare_classes(scores: Scores, nearest_codes: np.ndarray, shares: np.ndarray) -> Scores:
    """A class too small to fill a neighbourhood loses every vote, so there the nearest row decides."""
    say = np.maximum(1 - shares[nearest_codes] * len(shares) * tuning.CLASS_TO_NEIGHBORHOOD, 0)
    return scale_rows(scores, 1 - say) + class_scores(nearest_codes[:, None], len(shares), say[:, None])


def closeness(squared: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """1 for the nearest row. Ratios of distances make it sharp near a close match, and flat far from all."""
    return np.divide(nearest, squared, out=np.ones_like(squared), where=squared > 0) ** tuning.CLOSENESS_POWER
