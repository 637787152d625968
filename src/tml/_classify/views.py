"""A task's reference rows in one space, learned or plain, and the rules that are fitted to them there."""

from typing import Annotated, Any

import numpy as np
import scipy.sparse as sp

from tml._classify.placement import Placement, as_references, choose_placement
from tml._classify.regression import Examples, Kernel, regress_exactly, regress_on_landmarks
from tml._numerics.labels.spreading import scale_rows
from tml._numerics.labels.validation import ROWS_FOR_PAIRS, sample_by_class

MOST_KERNEL_CLASSES = 512  # Landmarks cannot cover more.
MOST_LANDMARKS = 1536

# Where a row's class comes from. Only models of format 2 have GUESSED rows, which the nearest-row rule sees.
LABELLED, GUESSED, SOURCE, UNLABELLED = range(4)

_EXACT_ROWS_A_LANDMARK = 2  # Up to here, using every row costs less than the normal equations.
_MOST_ROWS_A_LANDMARK = 12
_FAR_SQUARED = 50.0  # Ten times the usual distance from the centre.


class View(Placement):
    points: Annotated[np.ndarray, "float[n, width]"]
    norms: Annotated[np.ndarray, "float[n]"]
    codes: Annotated[np.ndarray, "int[n]"]
    memberships: sp.csr_array  # As in `Examples`. That of `codes` is 1, unless the row is unlabelled.
    weights: Annotated[np.ndarray, "float[n]"]  # 0 for a copy, which another row stands for.
    kinds: Annotated[np.ndarray, "int[n]"]
    centroids: Annotated[np.ndarray, "float[classes, width]"]
    kernel: Kernel
    landmarks: Annotated[np.ndarray, "int[m]"]
    coefficients: Annotated[np.ndarray, "float[*, m, classes]"]  # For each kernel rule.


def changed(fields: Any, **changes: Any) -> Any:
    """A view or a model with some other values."""
    return fields | changes


def one_hot(codes: np.ndarray, n_classes: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), n_classes))


def new_view(points: np.ndarray, sample: np.ndarray, is_plain: bool, **fields: Any) -> View:
    """A view of embedded rows, without its rules. `sample` chooses its placement. `points` is overwritten."""
    placement = choose_placement(sample, is_plain=is_plain)
    return changed(placement, points=as_references(placement, points), **fields)


def examples_of(view: View, rows: np.ndarray) -> Examples:
    """Of those rising rows."""
    every = Examples(view["points"], view["memberships"], view["weights"], view["kinds"] == SOURCE)
    return every if len(rows) == len(every.weights) else every.take(rows)


def sample_references(
    view: View, size: int, also: np.ndarray | None = None, least: int = ROWS_FOR_PAIRS
) -> np.ndarray:
    """About `size` rising rows that have weight, with every class. The target's labels get at least half."""
    generator, rows = np.random.default_rng(0), np.flatnonzero(view["weights"])
    own, others = rows[view["kinds"][rows] == LABELLED], rows[view["kinds"][rows] != LABELLED]
    own = own[sample_by_class(view["codes"][own], max(size // 2, size - len(others)), generator, least)]
    others = others[sample_by_class(view["codes"][others], size - len(own), generator, least)]
    return np.unique(np.concatenate([own, others, own[:0] if also is None else also]))


def fit_view(
    view: View, held_out: np.ndarray, *, is_first: bool, n_kept: int = 0, is_rough: bool = False
) -> tuple[View, np.ndarray]:
    """The view with its rules, and leave-one-out tables of its last kernel rule and of its centroids.

    The view that `is_first` gets the most landmarks. The first `n_kept` kernel rules are fitted already. A
    rough view only tests its rules, for which float32 will do.
    """
    view = changed(view, norms=np.einsum("ij,ij->i", view["points"], view["points"]))
    n_classes = view["memberships"].shape[1]
    fits = [(view["landmarks"], view["coefficients"][index], None) for index in range(n_kept)]
    is_given = view["kinds"] != UNLABELLED
    given = changed(view, weights=view["weights"] * is_given)
    baseline = given["weights"] @ view["memberships"] / given["weights"].sum()
    for ridge in view["kernel"]["ridges"][n_kept:] if n_classes <= MOST_KERNEL_CLASSES else ():
        fits.append(_regress(view if fits else given, baseline, ridge, held_out, is_first, is_rough))
    landmarks = np.unique(np.concatenate([held_out[:0], *(own for own, *_ in fits)]))
    coefficients = np.zeros((len(fits), len(landmarks), n_classes))
    for table, (own, values, _) in zip(coefficients, fits, strict=True):
        table[np.searchsorted(landmarks, own)] = values
    view |= {"landmarks": landmarks, "coefficients": coefficients}
    view, on_centroids = _with_centroids(view, held_out)
    return view, np.array([fits[-1][2] if fits else np.zeros_like(on_centroids), on_centroids])


def _regress(
    view: View, baseline: np.ndarray, ridge: float, held_out: np.ndarray, is_first: bool, is_rough: bool
) -> tuple[Any, ...]:
    """The landmarks, their coefficients, and the leave-one-out table."""
    is_large = is_first and np.count_nonzero(view["weights"][view["kinds"] == LABELLED]) > MOST_LANDMARKS
    n_landmarks = MOST_LANDMARKS if is_large else MOST_LANDMARKS // 2
    landmarks = rows = sample_references(view, _MOST_ROWS_A_LANDMARK * n_landmarks, held_out)
    problem = examples_of(view, rows), baseline, view["kernel"], ridge, np.searchsorted(rows, held_out)
    if len(rows) <= _EXACT_ROWS_A_LANDMARK * n_landmarks:
        is_single = is_rough and view["norms"].max() < _FAR_SQUARED  # Far rows would swamp float32.
        coefficients, scores = regress_exactly(*problem, np.float32 if is_single else np.float64)
    else:
        landmarks = sample_references(view, n_landmarks, least=2)
        coefficients, scores = regress_on_landmarks(*problem, examples_of(view, landmarks))
    # Queries are the target's, so the correlation can go into the coefficients.
    coefficients[view["kinds"][landmarks] == SOURCE] *= view["kernel"]["correlation"]
    gains = (len(baseline) * baseline) ** -view["kernel"]["gain"]
    return landmarks, coefficients * gains, (scores * gains).T


def _with_centroids(view: View, held_out: np.ndarray) -> tuple[View, np.ndarray]:
    # A far row would carry its class's mean away.
    weights = view["weights"] / np.maximum(view["norms"] / _FAR_SQUARED, 1)
    if n_rows := view["kernel"]["source_rows"]:
        codes = view["codes"][in_source := view["kinds"] == SOURCE]
        weights[in_source] *= n_rows / np.bincount(codes, view["weights"][in_source])[codes]
    parts = scale_rows(view["memberships"], weights)
    sizes = parts.sum(axis=0)
    centroids = (parts.T @ view["points"]) / sizes[:, None]
    asked = view["points"][held_out]
    squared = np.einsum("ij,ij->i", centroids, centroids)[:, None] - 2 * (centroids @ asked.T)
    squared += view["norms"][held_out]
    # Without the row, its centroid lies 1 / (1 - share) times as far. A mean of fewer rows also strays more.
    shares = parts[held_out].toarray().T / sizes[:, None]
    squared *= (1 + shares) / np.maximum(1 - shares, 1e-9)
    return changed(view, centroids=centroids), np.where(shares < 1 - 1e-9, -squared, -np.inf)
