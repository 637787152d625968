"""What can be learned about the shift between two domains without a target label."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from tml._rtml import tuning
from tml._rtml.domains import Domains, with_ridge
from tml._rtml.votes import search

_RATIO_GRID = np.r_[0, 2.0 ** np.arange(-10, 20)]


@dataclass(frozen=True)
class Shift:
    separation: float  # 0 where the domains mix as two halves of one would, 1 where they never meet.
    explained_by_shares: float  # The part of the gap between the means that other class shares cause.
    shares: np.ndarray  # The estimate of the target's class shares.


def measure_shift(domains: Domains, embedded: np.ndarray, n_threads: int) -> Shift:
    if domains.n_target < 2:
        return Shift(0.0, 0.0, domains.shares)
    separation = _separation(domains, embedded, n_threads)
    explained, shares = shares_from_gap(domains)
    # The gap shows the target's shares only as far as the domains overlap. Beyond that, less is known of
    # them, and the source's lean toward even ones.
    shares = shares + separation**tuning.SEPARATION_POWER * (domains.shares - shares)
    # No class that has a known row is ruled out.
    shares = np.maximum(shares, np.minimum(domains.shares, 1 / domains.n_target))
    shares = np.divide(shares, domains.shares ** (tuning.EVENNESS * separation), out=shares, where=shares > 0)
    return Shift(separation, explained, shares / shares.sum())


def _separation(domains: Domains, embedded: np.ndarray, n_threads: int) -> float:
    """From how often a target row's nearest row is in the source, compared with chance."""
    source, target = embedded[domains.source], embedded[domains.target]
    across, within = search(target, source, 1, n_threads)[0], search(target, None, 1, n_threads)[0]
    # A tie, up to rounding, counts as chance would have it.
    chance, margin = len(source) / (len(embedded) - 1), 1e-9 * within.mean()
    crossing = np.where(np.abs(across - within) <= margin, chance, across < within).mean()
    return max(0.0, float(1 - crossing / chance))


def shares_from_gap(domains: Domains) -> tuple[float, np.ndarray]:
    """The part of the gap between the means that a change of class shares explains, and the changed shares.

    The gap is taken as the sum of two normal terms: a drift, whose covariance is a multiple of that within
    classes, and the effect of new shares, with a multiple of that between them. The two multiples are those
    of greatest likelihood, and the shares are the posterior mean.
    """
    shares, means = domains.shares, domains.known_means
    offsets, gap = means - shares @ means, domains.rows[domains.target].mean(axis=0) - shares @ means
    between, axes = scipy.linalg.eigh((offsets.T * shares) @ offsets, with_ridge(domains.known_within))
    between, gap = np.where(between > 1e-12 * max(between[-1], 0), between, 0.0), gap @ axes
    if gap @ gap <= 1e-20:
        return 0.0, shares
    variances = 1 + _RATIO_GRID[:, None] * between
    deviances = len(gap) * np.log((gap**2 / variances).sum(axis=1)) + np.log(variances).sum(axis=1)
    best = deviances.round(6).argmin()
    drift = gap / variances[best]
    changed = np.maximum(shares * (1 + _RATIO_GRID[best] * offsets @ (axes @ (drift * (between > 0)))), 0)
    return float(1 - drift @ drift / (gap @ gap)), changed / changed.sum()
