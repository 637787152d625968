"""What can be learned about the shift between two domains without a target label."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from tml._kernels.eigen import eigh
from tml._numerics.neighbors import nearest_neighbors
from tml._rtml.domains import Domains

_WHITENING_RIDGE = 0.3
_REVERSE_NEIGHBORS = 5


@dataclass(frozen=True)
class Shift:
    separation: float  # 0 where the domains mix as two halves of one would, 1 where they never meet.
    explained_by_shares: float  # The part of the gap between the means that other class shares could cause.
    drift: np.ndarray  # That gap, less what class shares do cause.
    shares: np.ndarray  # The target's class shares, as far as the gap shows them.


def measure_shift(domains: Domains, embedded: np.ndarray, n_threads: int) -> Shift:
    if domains.n_target < 2:
        return Shift(0.0, 0.0, domains.mean_gap, domains.shares)
    return Shift(_separation(domains, embedded, n_threads), *_split_mean_gap(domains))


def _separation(domains: Domains, embedded: np.ndarray, n_threads: int) -> float:
    """From how often a target row's nearest row is in the source, compared with chance."""
    source, target = embedded[domains.source], embedded[domains.target]
    across, _ = nearest_neighbors(target, source, 1, n_threads=n_threads, dtype=np.float32)
    within, _ = nearest_neighbors(target, target, 1, n_threads=n_threads, exclude_self=True, dtype=np.float32)
    # A tie, up to rounding, counts as chance would have it.
    chance, margin = len(source) / (len(embedded) - 1), 1e-9 * within.mean()
    crossing = np.where(np.abs(across - within) <= margin, chance, across < within).mean()
    return max(0.0, float(1 - crossing / chance))


def _split_mean_gap(domains: Domains) -> tuple[float, np.ndarray, np.ndarray]:
    """Fit the target's mean by a mixture of the source's class means, after whitening within classes.

    Removing the fitted part of the gap would remove the directions that tell classes apart. Any drift has
    some such part by chance, so the fit is shrunk by its F statistic, as James and Stein would.
    """
    sizes, means = domains.source_classes
    offsets = (means - sizes @ means / sizes.sum())[sizes > 0]
    values, vectors = eigh(domains.known_within)
    if values[-1] <= 0:
        values = np.ones(len(values))
    whiten = vectors / np.sqrt(values + _WHITENING_RIDGE * values.mean())
    classes, gap = offsets @ whiten, domains.mean_gap @ whiten
    size = float(np.abs(classes).max())
    if size == 0 or gap @ gap <= 1e-20 * size**2:
        return 0.0, domains.mean_gap, domains.shares
    # A heavy last equation makes the mixture sum to 1.
    heavy = 1e3 * max(size, float(np.abs(gap).max()))
    system = np.vstack([classes.T, np.full(len(classes), heavy)])
    mixture = nnls(system / heavy, np.r_[gap / heavy, 1.0], maxiter=50 * len(classes))[0]
    residual = gap - mixture @ classes
    explained = float(np.clip(1 - residual @ residual / (gap @ gap), 0, 1))
    n_fitted = len(classes) - 1
    n_left = max(int(np.count_nonzero(values > 1e-10 * values[-1])) - n_fitted, 1)
    by_chance = (1 - explained) * n_fitted / n_left
    kept = 1 - by_chance / explained if explained > by_chance else 0.0
    shares = domains.shares.copy()
    shares[sizes > 0] += kept * (mixture * shares[sizes > 0].sum() - shares[sizes > 0])
    return explained, domains.mean_gap - kept * mixture @ offsets, shares


def reverse_agreement(
    domains: Domains, embedded: np.ndarray, target_codes: np.ndarray, n_threads: int
) -> np.ndarray:
    """For each source row, the share of its nearest target rows that were given its class."""
    k = min(_REVERSE_NEIGHBORS, domains.n_target)
    source, target = embedded[domains.source], embedded[domains.target]
    _, nearest = nearest_neighbors(source, target, k, n_threads=n_threads, dtype=np.float32)
    return (target_codes[nearest] == domains.codes[domains.source, None]).mean(axis=1)
