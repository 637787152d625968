"""Kernel ridge regression on class memberships, under a covariance between the sources and the target.

The kernel, 1 / (1 + falloff · squared distance), is a mixture of Gaussians of all widths, so there is no
width to choose. Between a source row and a target row it is multiplied by the domains' correlation. With many
rows, the function is confined to the span of some landmarks (Nyström's method).
"""

from typing import NamedTuple, TypedDict

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.special import softmax

from tml._classify import tuning
from tml._kernels.eigen import ridge_evidence
from tml._kernels.regression import kernel_matrix, solve_kernel
from tml._numerics.runtime.memory import block_slices

_HEAVIEST = 10.0  # A row of more weight would leave too little ridge for float32.
_LOG_RIDGES = np.arange(-6, 4, 0.5)  # To base 2.


class Kernel(TypedDict):
    """The constants of a view's rules. It keeps them, so that a saved model always predicts alike."""

    falloff: float
    correlation: float
    gain: float  # A class's scores are divided by this power of its share, so that a rare class can lead.
    ridges: tuple[float, ...]  # One for each kernel rule. The first never sees the unlabelled rows.
    source_rows: float  # How many target rows a source's mean counts as in a centroid. 0 counts all its rows.
    familiarity: float  # The weight of the best kernel score beside the distance to the nearest row.


class Examples(NamedTuple):
    points: np.ndarray
    memberships: sp.csr_array  # Each row's share in each class.
    weights: np.ndarray  # Near 1. A row that stands for many copies has more.
    in_source: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(*(part[rows] for part in self))

    @property
    def shares(self) -> np.ndarray:
        return self.weights @ self.memberships / self.weights.sum()


def covariance(first: Examples, second: Examples, kernel: Kernel) -> np.ndarray:
    constants = kernel["falloff"], kernel["correlation"]
    return kernel_matrix(first.points, first.in_source, second.points, second.in_source, constants)


def likeliest_ridge(examples: Examples, kernel: Kernel) -> float:
    """The posterior mean of its logarithm, if the rows' memberships were a Gaussian process with noise."""
    gram = covariance(examples, examples, kernel)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1)[:, None]
    targets, ridges = examples.memberships.toarray(), 2.0**_LOG_RIDGES
    misfits, log_sizes = ridge_evidence(gram, targets - targets.mean(axis=0), ridges)
    log_sizes -= np.log(ridges)  # One axis is the mean, which is given.
    deviances = (len(gram) - 1) * np.log(misfits + 1e-30) + log_sizes
    deviances += (np.log(ridges / tuning.USUAL_RIDGE) / tuning.RIDGE_DEVIATION) ** 2
    # A grid keeps rounding in the data from reaching the ridge.
    return float(2 ** (np.round(4 * softmax(-deviances / 2) @ _LOG_RIDGES) / 4))


def regress_exactly(
    examples: Examples,
    baseline: np.ndarray,
    kernel: Kernel,
    ridge: float,
    held_out: np.ndarray,
    dtype: type = np.float64,
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients for the memberships less `baseline`, and the `held_out` rows' leave-one-out scores."""
    last, places = np.unique(held_out, return_inverse=True)  # A row may stand for copies in several folds.
    n_rows, n_held_out = len(examples.weights), len(last)
    order = np.r_[np.delete(np.arange(n_rows), last), last]  # The last rows cost least to leave out.
    targets = examples.memberships.toarray() - baseline
    solved, diagonal, sway = solve_kernel(
        examples.points[order if n_held_out else slice(None)].astype(dtype, copy=False),
        examples.in_source[order],
        (kernel["falloff"], kernel["correlation"]),
        ridge / np.minimum(examples.weights[order], _HEAVIEST),
        targets[order],
        n_held_out,
    )
    coefficients = np.empty(targets.shape)
    coefficients[order] = solved
    # Left out, a row would lower its class's scores everywhere, which is no fault of the rule.
    sway = sway[n_rows - n_held_out + places, None] / max(np.count_nonzero(~examples.in_source) - 1, 1)
    residuals = coefficients[held_out] / diagonal[places, None]
    return coefficients, targets[held_out] - (1 - tuning.SWAY_RESTORED * sway) * residuals


def regress_on_landmarks(
    examples: Examples,
    baseline: np.ndarray,
    kernel: Kernel,
    ridge: float,
    held_out: np.ndarray,
    basis: Examples,
) -> tuple[np.ndarray, np.ndarray]:
    """The same, with a coefficient for each row of `basis`."""
    normal = ridge * covariance(basis, basis, kernel)
    sums = np.zeros((len(normal), len(baseline)))
    for part in map(examples.take, block_slices(len(examples.weights), len(normal))):
        roots = np.sqrt(part.weights)[:, None]
        features = covariance(part, basis, kernel) * roots
        normal += features.T @ features
        sums += features.T @ ((part.memberships.toarray() - baseline) * roots)
    factor = _cholesky(normal, 1e-12 * np.trace(normal))  # Landmarks that coincide would make it singular.
    coefficients = scipy.linalg.cho_solve((factor, True), sums, check_finite=False)
    asked = examples.take(held_out)
    features, targets = covariance(asked, basis, kernel), asked.memberships.toarray() - baseline
    leverages = asked.weights[:, None] * _inverse_norms(factor, features)
    return coefficients, targets - (targets - features @ coefficients) / (1 - leverages)


def _inverse_norms(factor: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A column of x A⁻¹ xᵀ for each row x, given the Cholesky factor of A."""
    solved = scipy.linalg.solve_triangular(factor, rows.T, lower=True, check_finite=False)
    return np.einsum("ij,ij->j", solved, solved)[:, None]


def _cholesky(matrix: np.ndarray, diagonal: float | np.ndarray) -> np.ndarray:
    """`matrix` is symmetric, and is overwritten."""
    matrix.flat[:: len(matrix) + 1] += diagonal
    return scipy.linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)[0]
