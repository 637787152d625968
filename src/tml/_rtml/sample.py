"""The rows that take part in RTML's rounds, with copies counted once, and their coordinates."""

from dataclasses import dataclass

import numpy as np

from tml._numerics.cleaning.copies import originals
from tml._numerics.cleaning.units import choose_units
from tml._numerics.labels.sampling import why_no_pairs
from tml._numerics.linalg.frame import Frame
from tml._numerics.runtime.memory import Rows
from tml._numerics.tuning import UNEVEN_RANGES
from tml._rtml.domains import draw_rows
from tml._rtml.settings import RtmlSettings
from tml._rtml.subspace import Moments, fit_subspace

_FEW_COPIES = 0.1  # A smaller share of the rows does not repay a second eigendecomposition.


@dataclass(frozen=True)
class Sample:
    drawn: np.ndarray  # Rising rows of X.
    stand_ins: np.ndarray  # For each of them, the row of X that stands for it and its copies.
    rows: np.ndarray  # The distinct ones among those, rising.
    coordinates: np.ndarray  # Of `rows`.
    frame: Frame
    moments: Moments

    @property
    def is_repetitive(self) -> bool:
        return len(self.rows) < (1 - _FEW_COPIES) * len(self.drawn)


def draw_sample(
    X: Rows,
    given: np.ndarray,
    in_target: np.ndarray,
    usable: np.ndarray,
    settings: RtmlSettings,
    generator: np.random.Generator,
) -> Sample:
    def project(rows: np.ndarray, summed: np.ndarray) -> tuple[Frame, Moments, np.ndarray]:
        def units_of(few: np.ndarray, places: slice) -> np.ndarray:
            return _units(few, given[rows[places]], generator)

        return fit_subspace(
            X,
            rows,
            summed,
            settings.subspace_size,
            settings.rates,
            units_of=units_of if settings.rescale else None,
            n_threads=settings.n_threads,
        )

    drawn = draw_rows(given, in_target, usable, settings.max_samples, generator)
    frame, moments, coordinates = project(drawn, usable)
    if not settings.rescale:
        return Sample(drawn, drawn, drawn, coordinates, frame, moments)
    places = stand_ins(coordinates, given[drawn], in_target[drawn], settings.n_threads)
    kept = np.unique(places)
    sample = Sample(drawn, drawn[places], drawn[kept], coordinates[kept], frame, moments)
    if sample.is_repetitive:
        frame, moments, coordinates = project(sample.rows, np.isin(np.arange(len(given)), sample.rows))
        return Sample(drawn, sample.stand_ins, sample.rows, coordinates, frame, moments)
    return sample


def _units(rows: np.ndarray, codes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Columns of much the same range, such as pixels, keep their unit without a trial."""
    ranges = np.ptp(rows, axis=0)
    if not ranges.any() or ranges.max() < UNEVEN_RANGES / 2 * np.median(ranges[ranges > 0]):
        return np.ones(rows.shape[1])
    return choose_units([(rows, codes)], generator)


def stand_ins(rows: np.ndarray, codes: np.ndarray, in_target: np.ndarray, n_threads: int) -> np.ndarray:
    """For each row, the row of its own domain that stands for it."""
    places, source, target = np.arange(len(rows)), np.flatnonzero(~in_target), np.flatnonzero(in_target)
    if len(target):
        places[target] = target[originals(rows[target], codes[target], n_threads)]
    found = _outvote(rows[source], codes[source], originals(rows[source], codes[source], n_threads))
    if why_no_pairs(codes[source][np.unique(found)]) is None:
        places[source] = source[found]
    return places


def _outvote(rows: np.ndarray, codes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Where equal rows differ in class, as in a table of categories, the commoner class stands for them."""
    kept, position, counts = np.unique(places, return_inverse=True, return_counts=True)
    if len(kept) == len(rows):
        return places
    groups = np.unique(rows[kept], axis=0, return_inverse=True)[1].ravel()
    order = np.lexsort((-counts, groups))
    leaders = order[np.searchsorted(groups[order], groups)]
    wins = counts == counts[leaders]
    wins |= ~np.isin(codes[kept], codes[kept[wins]])  # No class may vanish.
    return np.where(wins, kept, kept[leaders])[position]
