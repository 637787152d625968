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
        codes = view["codes"].astype(np.int64)
        # A class of their own keeps rows out of the minima.
        self.codes = np.where(view["kinds"] == UNLABELLED, self.n_classes, codes)
        if skipped is not None:
            self.codes[skipped] = self.n_classes
        if self.n_tables:
            mixed = np.tensordot(mixtures[:, : len(view["coefficients"])], view["coefficients"], 1)
            self.coefficients = np.ascontiguousarray(np.hstack(list(mixed)))
        self.is_exact = self.n_tables > 0 and len(view["landmarks"]) == len(codes)
        self.whole = view["points"], view["norms"], self.codes
        self.basis = self.whole if self.is_exact else tuple(part[view["landmarks"]] for part in self.whole)

    def kernels_and_minima(self, placed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel tables, and the least squared distance from each class: inf if it has no row."""
        if self.is_exact:  # One pass gives both.
            minima, sums = self._pass(placed, self.whole, self.coefficients)
            return sums.reshape(self.n_tables, self.n_classes, len(placed)), minima[:-1]
        return self.kernels(placed), self._pass(placed, self.whole, np.empty((len(self.codes), 0)))[0][:-1]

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


def minima_without(view: View, held_out: np.ndarray) -> np.ndarray:
    """The least squared distance from each class to each `held_out` reference, which is itself left out."""
    skipped, asked = view["weights"] == 0, view["points"][held_out]
    skipped[held_out] = True
    minima = Scorer(view, np.zeros((0, 0)), skipped).kernels_and_minima(asked)[1]
    among = np.add.outer(view["norms"][held_out], view["norms"][held_out]) - 2 * asked @ asked.T
    np.fill_diagonal(among, np.inf)
    has_label = view["kinds"][held_out] != UNLABELLED
    np.minimum.at(minima, view["codes"][held_out[has_label]], among[has_label])
    return minima
