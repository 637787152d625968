"""Five simple rules, each of which gives every class a score. Tables of scores are (classes, queries).

Four work in the learned metric: sharp and smooth kernel ridge regression, the nearest centroid, and the
nearest row of each class. The fifth is the sharp one in plain distance, which sees what the metric drops.

The kernel, 1 / (1 + falloff · squared distance), is a mixture of Gaussians of all widths, so there is no
width to choose. With many rows, the function is confined to the span of some landmarks (Nyström's method).
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, NamedTuple, TypedDict

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from tml._classify import tuning
from tml._kernels.groups import group_sums
from tml._kernels.rules import minima_and_sums
from tml._numerics.labels.validation import sample_by_class
from tml._numerics.runtime.memory import block_slices
from tml._numerics.runtime.tiling import choose_tiling

NAMES = ("sharp kernel", "smooth kernel", "centroid", "nearest row", "plain kernel")
MOST_KERNEL_CLASSES = 512  # Landmarks cannot cover more.

# Where a row's class comes from.
LABELLED, GUESSED, SOURCE = range(3)

_FARTHEST = 1e100
_EXACT_ROWS_A_LANDMARK = 2  # Up to here, using every row costs less than the normal equations.
_MOST_ROWS_A_LANDMARK = 12
_HEAVIEST = 10.0  # A row of more weight would leave too little ridge for float32.


class Examples(NamedTuple):
    points: np.ndarray
    codes: np.ndarray
    weights: np.ndarray  # Near 1. A row that stands for many copies has more.
    kinds: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        return self if len(rows) == len(self.codes) else Examples(*(part[rows] for part in self))


class Kernel(TypedDict):
    """The constants of a view's kernel rules. It keeps them, so that a saved model always predicts alike."""

    falloff: float
    ridges: tuple[float, ...]
    familiarity: float  # The weight of the best kernel score beside the distance to the nearest row.


def default_kernel(*, is_plain: bool) -> Kernel:
    ridges = tuning.RIDGES[:1] if is_plain else tuning.RIDGES
    return Kernel(falloff=tuning.FALLOFF, ridges=tuple(ridges), familiarity=tuning.KERNEL_FAMILIARITY)


class View(TypedDict):
    """The rules of one space. Points are centred, and scaled to a mean squared distance of 1."""

    centre: Annotated[np.ndarray, "float[width]"]
    scale: float
    points: Annotated[np.ndarray, "float[n, width]"]
    norms: Annotated[np.ndarray, "float[n]"]
    codes: Annotated[np.ndarray, "int[n]"]
    weights: Annotated[np.ndarray, "float[n]"]
    kinds: Annotated[np.ndarray, "int[n]"]
    centroids: Annotated[np.ndarray, "float[classes, width]"]
    kernel: Kernel
    landmarks: Annotated[np.ndarray, "int[m]"]
    coefficients: Annotated[np.ndarray, "float[*, m, classes]"]  # For each kernel rule.


def fit_view(examples: Examples, n_classes: int, kernel: Kernel, n_landmarks: int) -> View:
    """`examples.points` is overwritten."""
    points = examples.points
    centre = points.mean(axis=0)
    points -= centre
    size = np.sqrt(2 * np.vdot(points, points) / len(points))
    # Rows that all coincide differ by rounding alone.
    scale = float(size if size > 1e-14 * np.abs(centre).max() else np.abs(centre).max() or 1.0)
    points /= scale
    return fit_placed(examples, centre, scale, n_classes, kernel, n_landmarks)


def fit_placed(
    examples: Examples, centre: np.ndarray, scale: float, n_classes: int, kernel: Kernel, n_landmarks: int
) -> View:
    """The same for points that are centred and scaled already."""
    points, codes, weights, kinds = examples
    landmarks, coefficients = np.zeros(0, np.intp), np.zeros((0, 0, n_classes))
    if n_classes <= MOST_KERNEL_CLASSES:
        landmarks, coefficients = fit_kernel_ridge(
            points, codes, weights, n_classes, kernel["falloff"], kernel["ridges"], n_landmarks
        )
    shares = weights / np.bincount(codes, weights)[codes]
    centroids = sp.csr_array((shares, (codes, np.arange(len(codes)))), (n_classes, len(codes))) @ points
    return View(
        centre=centre,
        scale=scale,
        points=points,
        norms=np.einsum("ij,ij->i", points, points),
        codes=codes,
        weights=weights,
        kinds=kinds,
        centroids=centroids,
        kernel=kernel,
        landmarks=landmarks,
        coefficients=coefficients,
    )


def place(view: View, rows: np.ndarray) -> np.ndarray:
    placed = rows - view["centre"]
    placed /= view["scale"]
    return placed.clip(-_FARTHEST, _FARTHEST, out=placed)


def centroid_rule(view: View) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and levels of minus the squared distances, up to a constant for each query."""
    return 2 * view["centroids"], -np.einsum("ij,ij->i", view["centroids"], view["centroids"])


class Scorer:
    """A view, ready for many blocks of queries. Each row of `mixtures` gives a kernel table, if any."""

    def __init__(self, view: View, mixtures: np.ndarray, *, guesses_are_near: bool = True) -> None:
        self.view, self.n_classes = view, len(view["centroids"])
        self.n_tables = len(mixtures) if len(view["coefficients"]) else 0
        codes = view["codes"].astype(np.int64)
        # A class of their own keeps the guesses out of the minima.
        self.codes = codes if guesses_are_near else np.where(view["kinds"] == GUESSED, self.n_classes, codes)
        mixed = np.tensordot(mixtures[:, : len(view["coefficients"])], view["coefficients"], 1)
        self.coefficients = np.ascontiguousarray(np.hstack(list(mixed)))
        self.is_exact = self.n_tables > 0 and len(view["landmarks"]) == len(codes)
        self.whole = view["points"], view["norms"], self.codes
        self.basis = self.whole if self.is_exact else tuple(part[view["landmarks"]] for part in self.whole)

    def kernels_and_minima(self, placed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel tables, and the least squared distance from each class: inf if it has no row."""
        sums = np.zeros(0)
        if self.n_tables:
            minima, sums = self._pass(placed, self.basis, self.coefficients)
        if not self.is_exact:
            minima = self._pass(placed, self.whole, np.empty((len(self.codes), 0)))[0]
        return sums.reshape(self.n_tables, self.n_classes, len(placed)), minima[:-1]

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


def separate_scores(views: list[View], queries: list[np.ndarray]) -> np.ndarray:
    """Each rule's table, in the order of NAMES. A rule that does not apply scores 0, as do absent classes."""
    scorer, placed = Scorer(views[0], np.eye(2)), place(views[0], queries[0])
    tables = np.zeros((len(NAMES), scorer.n_classes, len(placed)))
    (kernels, minima), (slopes, levels) = scorer.kernels_and_minima(placed), centroid_rule(views[0])
    tables[: len(kernels)] = kernels
    tables[2], tables[3] = slopes @ placed.T + levels[:, None], np.where(np.isinf(minima), 0, -minima)
    if len(views) > 1:
        [tables[4]], _ = Scorer(views[1], np.eye(1)).kernels_and_minima(place(views[1], queries[1]))
    return tables


def fit_kernel_ridge(
    points: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    falloff: float,
    ridges: Sequence[float],
    n_landmarks: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The rising rows that serve as landmarks, and their coefficients as (ridges, landmarks, classes)."""
    if len(points) <= _EXACT_ROWS_A_LANDMARK * n_landmarks:
        gram, weights = kernel(points, points, falloff), np.minimum(weights, _HEAVIEST)
        targets = np.eye(n_classes)[codes] - _shares(codes, weights, n_classes)
        return np.arange(len(points)), np.array([_solve_refined(gram, r / weights, targets) for r in ridges])
    generator = np.random.default_rng(0)
    rows = sample_by_class(codes, _MOST_ROWS_A_LANDMARK * n_landmarks, generator)
    landmarks = rows[sample_by_class(codes[rows], n_landmarks, generator, 2)]
    basis = points[landmarks]
    normal, sums = np.zeros((n_landmarks, n_landmarks)), np.zeros((n_classes, n_landmarks))
    for part in (rows[where] for where in block_slices(len(rows), n_landmarks)):
        roots = np.sqrt(weights[part, None])
        features = kernel(points[part], basis, falloff) * roots
        normal += features.T @ features
        sums += group_sums(features * roots, codes[part], n_classes)[1]
    targets = sums.T - np.outer(sums.sum(axis=0), _shares(codes[rows], weights[rows], n_classes))
    # Landmarks that nearly coincide make the equations singular.
    gram, jitter = kernel(basis, basis, falloff), 1e-12 * np.trace(normal)
    return landmarks, np.array([_solve(normal + r * gram, jitter, targets) for r in ridges])


def kernel(first: np.ndarray, second: np.ndarray, falloff: float) -> np.ndarray:
    values = first @ second.T
    values *= -2 * falloff
    values += 1 + falloff * np.einsum("ij,ij->i", first, first)[:, None]
    values += falloff * np.einsum("ij,ij->i", second, second)
    return np.reciprocal(np.maximum(values, 1, out=values), out=values)


def _shares(codes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    return np.bincount(codes, weights, n_classes) / weights.sum()


def _solve(matrix: np.ndarray, diagonal: float, targets: np.ndarray) -> np.ndarray:
    return scipy.linalg.cho_solve(_factor(matrix, diagonal), targets, check_finite=False)


def _solve_refined(gram: np.ndarray, diagonal: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A float32 factor takes half the time, and one step of refinement wins back most of the digits."""
    solve = partial(scipy.linalg.cho_solve, _factor(gram.astype(np.float32), diagonal), check_finite=False)
    rough = solve(targets.astype(np.float32)).astype(np.float64)
    return rough + solve((targets - gram @ rough - diagonal[:, None] * rough).astype(np.float32))


def _factor(matrix: np.ndarray, diagonal: float | np.ndarray) -> tuple[np.ndarray, bool]:
    """`matrix` is symmetric, and is overwritten."""
    matrix.flat[:: len(matrix) + 1] += diagonal
    return scipy.linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
