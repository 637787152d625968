"""The scores that the rules give each class. Tables of scores are (classes, queries).

Three rules work in the learned metric: kernel ridge regression, the nearest centroid, and the nearest row of
each class. The fourth is the regression in plain distance, which sees what the metric drops.
"""

import numpy as np

from tml._classify.views import UNLABELLED, View
from tml._kernels.rules import minima_and_sums
from tml._numerics.runtime.tiling import choose_tiling

NAMES = ("kernel", "centroid", "nearest row", "plain kernel")


def centroid_rule(view: View) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and levels of minus the squared distances, up to a constant for each query."""
    return 2 * view["centroids"], -np.einsum("ij,ij->i", view["centroids"], view["centroids"])


class Scorer:
    """A view, ready for many blocks of queries. Each row of `mixtures` gives a kernel table, if any."""

    def __init__(self, view: View, mixtures: np.ndarray, skipped: np.ndarray | None = None) -> None:
        self.view, self.n_classes = view, len(view["centroids"])
        self.n_tables = len(mixtures) if len(view["coefficients"]) else 0
        # A class of their own keeps rows out of the minima.
        codes = np.where(view["kinds"] == UNLABELLED, self.n_classes, view["codes"]).astype(np.int64)
        if skipped is not None:
            codes[skipped] = self.n_classes
        parts, counted = (view["points"], view["norms"], codes), np.flatnonzero(codes < self.n_classes)
        self.whole = _rows_of(parts, np.arange(counted[0], counted[-1] + 1) if len(counted) else counted)
        self.is_exact = False
        if self.n_tables:
            mixed = np.tensordot(mixtures[:, : len(view["coefficients"])], view["coefficients"], 1)
            self.coefficients = np.ascontiguousarray(np.hstack(list(mixed)))
            self.basis = _rows_of(parts, view["landmarks"])
            self.is_exact = np.count_nonzero(self.basis[2] < self.n_classes) == len(counted)

    def kernels_and_minima(self, placed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel tables, and the least squared distance from each class: inf if it has no row."""
        if self.is_exact:  # One pass gives both.
            minima, sums = self._pass(placed, self.basis, self.coefficients)
            return sums.reshape(self.n_tables, self.n_classes, len(placed)), minima[:-1]
        return self.kernels(placed), self._pass(placed, self.whole, np.empty((len(self.whole[0]), 0)))[0][:-1]

    def kernels(self, placed: np.ndarray) -> np.ndarray:
        """The kernel tables alone, which need only the landmarks."""
        sums = self._pass(placed, self.basis, self.coefficients)[1] if self.n_tables else np.zeros(0)
        return sums.reshape(self.n_tables, self.n_classes, len(placed))

    def _pass(
        self, placed: np.ndarray, references: tuple[np.ndarray, ...], coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        points, norms, codes = references
        tiling = choose_tiling(*points.shape)
        return minima_and_sums(
            placed,
            points,
            norms,
            codes,
            self.n_classes + 1,
            coefficients,
            self.view["kernel"]["falloff"],
            tiling,
        )


def _rows_of(parts: tuple[np.ndarray, ...], rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Those rising rows of each part, with no copy if they are one run."""
    is_run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return tuple(part[rows[0] : rows[-1] + 1] if is_run else part[rows] for part in parts)


def minima_without(view: View, held_out: np.ndarray) -> np.ndarray:
    """The least squared distance from each class to each `held_out` reference, which is itself left out."""
    skipped, asked = view["weights"] == 0, view["points"][held_out]
    skipped[held_out] = True
    minima = Scorer(view, np.zeros((0, 0)), skipped).kernels_and_minima(asked)[1]
    has_label = view["kinds"][held_out] != UNLABELLED
    if not has_label.any():
        return minima
    among = np.add.outer(view["norms"][held_out], view["norms"][held_out]) - 2 * (asked @ asked.T)
    np.fill_diagonal(among, np.inf)
    order = np.flatnonzero(has_label)[np.argsort(view["codes"][held_out[has_label]])]
    codes, starts = np.unique(view["codes"][held_out[order]], return_index=True)
    minima[codes] = np.minimum(minima[codes], np.minimum.reduceat(among[order], starts))
    return minima
