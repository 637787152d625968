"""The rows that take part in RTML's rounds, with copies counted once, and their coordinates.

Those are centred, rescaled, and cut to the leading principal directions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from tml._core.fit import Supervision
from tml._kernels.denoise import projected_expectations
from tml._numerics.cleaning.rows import originals
from tml._numerics.cleaning.units import choose_units
from tml._numerics.labels.validation import sample_by_class, why_no_pairs
from tml._numerics.linalg.frame import Frame, leading_eigenvectors
from tml._numerics.linalg.statistics import denoising_expectations, group_means
from tml._numerics.runtime.dask_tasks import is_dask, sum_row_blocks
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, require_memory
from tml._numerics.tuning import UNEVEN_RANGES
from tml._rtml.settings import LARGEST_EXACT_SIDE, RtmlSettings

_POWER_STEPS = 4
_EXTRA_DIRECTIONS = 20
_DENSE_VALUES = 2**24
_FEW_COPIES = 0.1  # A smaller share of the rows does not repay a second eigendecomposition.


@dataclass(frozen=True)
class Moments:
    """The expectations in Ding and Fu's equation 12, in a frame. Corruption comes before projection."""

    cross: np.ndarray  # U = E[XᵀX̃]
    corrupted: np.ndarray  # V = E[X̃ᵀX̃]
    energy: float  # tr(XᵀX) over all features.


def fit_subspace(
    X: Rows,
    rows: np.ndarray,
    summed: np.ndarray,
    size: int,
    rates: np.ndarray,
    *,
    units_of: Callable[[np.ndarray, slice], np.ndarray] | None,
    n_threads: int,
) -> tuple[Frame, Moments, np.ndarray]:
    """At most `size` directions, the moments in them, and the coordinates of the listed rows.

    Moments cover the rows of the mask `summed` or, for very wide data, the listed rows alone. `units_of` is
    given some listed rows and their places in the list, and says what to divide the columns by. Rows are then
    centred and have a mean squared length of 1, and moments are means. Without it, they are sums over X.
    """
    n_rows, width, rescale = int(np.count_nonzero(summed)), X.shape[1], units_of is not None
    mean, units = np.zeros(width), np.ones(width)
    if is_dask(X) or len(rows) < X.shape[0]:
        sample = _gather(X, rows)
        rows = np.arange(len(rows))
    else:
        sample = X
    if units_of:
        mean = group_means(X, np.where(summed, 0, -1), 1, n_threads=n_threads)[1][0]
        places = slice(None, None, -(-len(rows) * width // _DENSE_VALUES))
        few = read_rows(sample, places)
        # Rounding in the mean would turn a constant column into a varying one.
        mean = np.where(np.abs(mean - few[0]) <= 1e-13 * np.abs(mean), few[0], mean)
        units = units_of(few, places)
    if width <= size or width <= min(n_rows, LARGEST_EXACT_SIDE):
        require_memory(
            (20 if width <= size else 5) * width**2,
            f"Solving for a dense metric on {width:,} features",
            "Lower subspace_size.",
        )
        scatter = sum_row_blocks(partial(_scatter, mean), X, summed, n_threads=n_threads)[0]
        scatter = scatter / np.outer(units, units)
        basis = None if width <= size else _leading_eigenvectors(scatter, size)
        cross, corrupted = denoising_expectations(scatter, rates)
        if basis is not None:
            cross, corrupted = basis.T @ cross @ basis, basis.T @ corrupted @ basis
        energy, n_summed = float(np.trace(scatter)), n_rows
        coordinates = Frame(mean, units, basis).rows(sample, rows, n_threads)
    else:
        table = _WideTable(sample, rows, mean, units, size)
        basis = table.principal_directions(size)
        coordinates = table.times(basis)
        kept = None if (rates == rates[0]).all() else table.times(basis * (1 - rates)[:, None])
        squares = table.column_squares()
        cross, corrupted = projected_expectations(
            coordinates, kept, np.ascontiguousarray(basis), np.ascontiguousarray(rates), squares
        )
        energy, n_summed = float(squares.sum()), len(rows)
    length = np.sqrt(energy / n_summed) if rescale and energy > 0 else 1.0
    share = 1 / (n_summed * length**2) if rescale else n_rows / n_summed
    moments = Moments(cross * share, corrupted * share, energy * share)
    return Frame(mean, units * length, basis), moments, coordinates / length


def _scatter(centre: np.ndarray, block: np.ndarray, summed: np.ndarray) -> tuple[np.ndarray]:
    centred = block - centre
    centred[~summed] = 0
    return (centred.T @ centred,)


def _gather(X: Rows, rows: np.ndarray) -> Rows:
    """The listed rows, held here. They are read in rising order, which a disk or a cluster serves fastest."""
    if sp.issparse(X):
        return X[rows]
    require_memory(
        2.0 * len(rows) * X.shape[1],
        f"A sample of {len(rows):,} x {X.shape[1]:,} values",
        "Lower max_samples.",
    )
    order = np.argsort(rows)
    return np.asarray(X[rows[order]])[np.argsort(order)]


def _leading_eigenvectors(matrix: np.ndarray, count: int) -> np.ndarray:
    """Eigenvectors of a PSD matrix: at least one, and otherwise none past its rank."""
    vectors = leading_eigenvectors(matrix, count)
    return np.ascontiguousarray(vectors) if vectors.size else np.eye(len(matrix), 1)


class _WideTable:
    """Centred, rescaled rows with many columns. Large sparse ones stay sparse, with the mean kept apart."""

    def __init__(self, X: Rows, rows: np.ndarray, mean: np.ndarray, units: np.ndarray, size: int) -> None:
        self.shape = n_rows, width = len(rows), X.shape[1]
        self.sparse = sp.issparse(X) and n_rows * width > _DENSE_VALUES
        require_memory(
            (4 * min(size, n_rows) + (0 if self.sparse else n_rows)) * float(width),
            f"Finding principal directions among {width:,} features",
            "Lower subspace_size or max_samples, or give a sparse X.",
        )
        self.offset = mean / units
        if self.sparse:
            self.values = sp.csr_array(X[rows], dtype=np.float64) @ sp.diags_array(1 / units)
            return
        self.values = Frame(mean, units, None).rows(X, rows)

    def times(self, matrix: np.ndarray) -> np.ndarray:
        if self.sparse:
            return self.values @ matrix - self.offset @ matrix
        return np.concatenate([self.values[rows] @ matrix for rows in self._row_runs()])

    def transposed_times(self, matrix: np.ndarray) -> np.ndarray:
        if self.sparse:
            return self.values.T @ matrix - np.outer(self.offset, matrix.sum(axis=0))
        return np.concatenate([self.values[:, columns].T @ matrix for columns in self._column_runs()])

    def column_squares(self) -> np.ndarray:
        if not self.sparse:
            return np.einsum("ij,ij->j", self.values, self.values)
        sums, squares = self.values.sum(axis=0), self.values.power(2).sum(axis=0)
        return np.maximum(squares - 2 * self.offset * sums + self.shape[0] * self.offset**2, 0)

    def principal_directions(self, count: int) -> np.ndarray:
        """Orthonormal columns, found from the side of the rows."""
        n_rows, width = self.shape
        if n_rows <= max(LARGEST_EXACT_SIDE, count + _EXTRA_DIRECTIONS):
            directions = self.transposed_times(_leading_eigenvectors(self._gram(), count))
        else:
            # A start drawn over the features does not depend on the order of the rows.
            directions = np.random.default_rng(0).normal(size=(width, count + _EXTRA_DIRECTIONS))
            for _ in range(_POWER_STEPS):
                frame = scipy.linalg.qr(self.times(directions), mode="economic", check_finite=False)[0]
                directions = self.transposed_times(frame)
            directions = directions @ _leading_eigenvectors(directions.T @ directions, count)
        lengths = np.linalg.norm(directions, axis=0)
        return directions / np.where(lengths > 0, lengths, 1.0)

    def _gram(self) -> np.ndarray:
        if self.sparse:
            along = self.values @ self.offset
            return (
                (self.values @ self.values.T).toarray() - along - along[:, None] + self.offset @ self.offset
            )
        parts = (self.values[:, columns] for columns in self._column_runs())
        return sum((part @ part.T for part in parts), np.zeros((self.shape[0],) * 2))

    # Runs of about 2**23 values keep each product short enough for Ctrl-C.
    def _row_runs(self) -> list[slice]:
        return block_slices(self.shape[0], self.shape[1] // 8)

    def _column_runs(self) -> list[slice]:
        return block_slices(self.shape[1], self.shape[0] // 8)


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
    X: Rows, labels: Supervision, usable: np.ndarray, settings: RtmlSettings, generator: np.random.Generator
) -> Sample:
    given, in_target = labels.codes, labels.in_target

    def project(rows: np.ndarray, summed: np.ndarray) -> tuple[Frame, Moments, np.ndarray]:
        def units_of(few: np.ndarray, places: slice) -> np.ndarray:
            return _units(few, given[rows[places]], generator)

        size, units = settings.subspace_size, units_of if settings.rescale else None
        return fit_subspace(
            X, rows, summed, size, settings.rates, units_of=units, n_threads=settings.n_threads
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


def draw_rows(
    codes: np.ndarray,
    in_target: np.ndarray,
    usable: np.ndarray,
    limit: int | None,
    generator: np.random.Generator,
) -> np.ndarray:
    """About `limit` rows at most from each run of `Domains`, with two of each class where it has them."""
    masks = ~in_target & (codes >= 0), in_target & (codes >= 0), in_target & (codes < 0)
    runs = (np.flatnonzero(mask & usable) for mask in masks)
    drawn = [run[sample_by_class(codes[run], limit, generator, 2, every_class=True)] for run in runs]
    return np.sort(np.concatenate(drawn))
