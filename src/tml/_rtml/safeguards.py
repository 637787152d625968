"""What keeps adaptation from doing harm: a measure of the shift, and choices made on the labelled rows."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import scipy.linalg

from tml._kernels.eigen import eigh
from tml._numerics.linalg.statistics import unit_rows
from tml._numerics.runtime.threads import map_rows, product
from tml._rtml import tuning
from tml._rtml.denoised_metric import MetricProblem
from tml._rtml.domains import Domains, search, with_ridge

_FAR = 5.0  # In root mean squared lengths of the embedded rows. Any larger value ranks rows alike.
_RATIO_GRID = np.r_[0, 2.0 ** np.arange(-10, 20)]


@dataclass(frozen=True)
class View:
    """How the labellers see the rows."""

    within_weight: float
    unit_length: bool

    def embed(self, rows: np.ndarray, factor: np.ndarray, n_threads: int = 1) -> np.ndarray:
        if self.unit_length:
            return map_rows(lambda part: unit_rows(part @ factor), rows, n_threads)
        return product(rows, factor, n_threads)


def choose_view(
    problem: MetricProblem, domains: Domains, within_weights: list[float], normalize: bool, n_threads: int
) -> View:
    """The first view, or the best of those that are clearly better between the halves of the known rows."""
    candidates = []
    for weight in within_weights:
        factor = problem.closed_form(weight * domains.half_within, tuning.EIGENVALUE_FLOOR)
        for view in (View(weight, unit_length) for unit_length in ([True, False] if normalize else [False])):
            embedded = view.embed(domains.rows[domains.known], factor, n_threads)
            both_ways = [
                _errors(embedded, domains.codes, one, other, n_threads)
                for one, other in permutations(domains.halves)
            ]
            candidates.append((view, np.concatenate(both_ways)))
    better = [(view, errors) for view, errors in candidates if clearly_above(candidates[0][1], errors)]
    return min(better or candidates[:1], key=lambda candidate: candidate[1].mean())[0]


def _errors(
    embedded: np.ndarray, codes: np.ndarray, asked: np.ndarray, voters: np.ndarray, n_threads: int
) -> np.ndarray:
    """For each asked row, the share of its nearest voters that are of another class."""
    nearest = search(embedded[asked], embedded[voters], tuning.VALIDATION_NEIGHBORS, n_threads)[1]
    return (codes[voters][nearest] != codes[asked, None]).mean(axis=1)


def far_origin(domains: Domains, factor: np.ndarray) -> np.ndarray:
    """A point from which to scale rows to unit length, where doing so from the mean would mix the classes.

    Unit length loses one direction. From the mean it is the radius, which a class in the middle needs. From
    far out along the direction of least variance, it is that one.
    """
    embedded = domains.rows @ factor
    if embedded.shape[1] < 2:
        return np.zeros(len(factor))
    variances, directions = eigh(embedded.T @ embedded / len(embedded))
    weakest = directions[:, 0] * (1 if np.sum((embedded @ directions[:, 0]) ** 3) >= 0 else -1)
    reach = _FAR * np.sqrt(variances.sum())
    return factor @ (reach * weakest / np.einsum("ij,ij->j", factor, factor))


def reverse_validate(
    domains: Domains,
    embedded: np.ndarray,
    labels: np.ndarray,
    baselines: dict[str, np.ndarray],
    shares: np.ndarray,
    n_threads: int,
) -> tuple[str, dict[str, float]]:
    """The first baseline labelling of the target that is clearly better, or "adapted"; and the evidence.

    A source row counts less where `shares` says that the target holds less of its class.
    """
    codes = domains.codes[domains.source]
    weights = np.minimum(shares[codes] / domains.shares[codes], 1)
    weights /= weights.mean() or 1.0
    adapted = weights * reverse_agreement(domains, embedded, [labels], n_threads)[0]
    plain, *others = weights * reverse_agreement(
        domains, domains.rows, [labels, *baselines.values()], n_threads
    )
    found = dict(zip(baselines, others, strict=True))
    evidence = {"reverse_agreement": float(adapted.mean()), "plain_agreement": float(found["nearest"].mean())}
    # If each were scored only in its own space, a baseline could win by its space, not its labels.
    winners = [name for name in found if all(clearly_above(found[name], ours) for ours in (adapted, plain))]
    return winners[0] if winners else "adapted", evidence


def reverse_agreement(
    domains: Domains, embedded: np.ndarray, labellings: list[np.ndarray], n_threads: int
) -> np.ndarray:
    """For each labelling and source row, the share of its nearest target rows that were given its class."""
    source, target = embedded[domains.source], embedded[domains.target]
    nearest = search(source, target, tuning.VALIDATION_NEIGHBORS, n_threads)[1]
    return (np.array(labellings)[:, nearest] == domains.codes[domains.source, None]).mean(axis=2)


def clearly_above(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the mean of paired values is higher, by more than chance would make it."""
    excess = first - second
    return bool(excess.mean() > tuning.CLEAR_EVIDENCE * excess.std() / np.sqrt(len(excess)) + 1e-12)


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
