"""How much to trust the target's own metric, plain Euclidean distance, and each source.

With few labels the hinge is satisfied long before the metric is right, and an average with the sources
generalises better than any one optimum. The weights maximise the held-out likelihood of soft nearest
neighbours under their sum, with a log-normal prior that holds them steady when the evidence is thin.
Where the labels give no pairs at all, fixed weights stand in.
"""

from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from tml._core.maps import Metric
from tml._kernels.likelihood import blend_loss, nearest_columns
from tml._numerics import tuning as shared_tuning
from tml._numerics.cleaning.units import choose_units
from tml._numerics.labels.validation import N_CANDIDATES, held_out_distances
from tml._numerics.linalg.psd import gram_of, mean_factor, narrow_factor, without_identity
from tml._numerics.runtime.memory import Rows
from tml._numerics.runtime.threads import product, share_out
from tml._pairs import tuning
from tml._pairs.auto.holdout import Fold
from tml._pairs.loss.task import Task, WideTask
from tml._pairs.settings import Blend, Optimum, PairSettings, TargetFit, Weights
from tml._pairs.solver.batch import Solution
from tml._pairs.space.frames import has_narrow_span, make_frame
from tml._pairs.space.tasks import FramedTask, read_dense

_LEAST_IDENTITY = 1e-8  # A `Metric` holds its factor relative to plain distance.
_ROWS_FOR_SIZES = 2000
_WIDEST_WHOLE_IDENTITY = 1024


class Sources:
    """The factors of the sources, in the target's frame."""

    def __init__(self, factors: list[np.ndarray], target: FramedTask) -> None:
        self.factors, self.n_threads = list(map(target.frame.factor_in, factors)), target.options.n_threads
        if target.options.rescale:
            self.factors = [unit_factor(target.task, factor) for factor in self.factors]
        self._grams = share_out(gram_of, self.factors, self.n_threads)

    @cached_property
    def for_blend(self) -> list[np.ndarray]:
        """A blend weighs the identity itself, so its sources must not force any in."""
        sources = list(zip(self.factors, self._grams, strict=True))
        return share_out(lambda source: without_identity(*source), sources, self.n_threads)

    def relevance(self, target: np.ndarray, n_features: int) -> np.ndarray:
        """The cosine between that factor's metric and each source's, less their parts along the identity.

        All PSD matrices lean towards the identity, so plain cosines are high even between unrelated metrics.
        """

        def inner(cross: np.ndarray) -> float:
            """Of two metrics with a trace of 1, given the product of their factors."""
            return float(np.vdot(cross, cross) - 1 / n_features)

        if not (self.factors and target.any()):
            return np.zeros(len(self.factors))
        target, traces = target / np.linalg.norm(target), [np.trace(gram) or 1.0 for gram in self._grams]
        own = inner(target.T @ target)
        sizes = np.array([own * inner(G.T / trace) for G, trace in zip(self._grams, traces, strict=True)])
        products = [inner(target.T @ F / trace**0.5) for F, trace in zip(self.factors, traces, strict=True)]
        # A multiple of the identity has no direction left, and so no relevance.
        informative = (sizes > 1e-12 * abs(own) + 1e-24) & (own > 0)
        return np.where(informative, products / np.sqrt(np.where(informative, sizes, 1.0)), 0.0).clip(-1, 1)


def choose_blend(
    framed: FramedTask, folds: list[Fold], parts: list[list[np.ndarray]], trust: np.ndarray
) -> Blend:
    """The blend that does best on the folds of the task's preview.

    `parts` holds, for each fold, the factor of its own metric and then those of the sources. `trust` holds
    the sources' prior weights.
    """
    centre, precision = _prior(trust)
    weights = centre
    if folds:
        distances, same = _candidates(framed, folds, parts, np.exp(centre))
        bounds = [(low - 12, low + 12) for low in centre]
        arguments = (distances, same, centre, precision)
        weights = minimize(_loss, centre, arguments, "L-BFGS-B", jac=True, bounds=bounds, tol=1e-9).x
    shares = np.exp(weights) / np.exp(weights).sum()
    # A coarse grid keeps rounding in the data from reaching the metric.
    shares = np.round(np.sqrt(shares), 2) ** 2
    shares /= shares.sum()
    return Blend(float(shares[0]), float(shares[1]), shares[2:])


def blended_metric(framed: FramedTask, blend: Blend, target: np.ndarray, sources: list[np.ndarray]) -> Metric:
    """The blend of factors in the frame, in the units of X."""
    frame, task = framed.frame, framed.task
    shares, factors = [blend.target, *blend.sources], [target, *sources]
    parts = [np.sqrt(share) * unit_factor(task, F) for share, F in zip(shares, factors, strict=True) if share]
    if frame.basis is None:
        plain = np.sqrt(max(blend.identity, _LEAST_IDENTITY) / task.spread) / task.scale / frame.units
        return Metric(frame.factor_out(np.hstack([target[:, :0], *parts])) / task.scale, plain)
    if blend.identity:
        parts.append(np.sqrt(blend.identity / task.spread) * np.eye(len(target)))
    return framed.metric(narrow_factor(np.hstack(parts)))


def unit_factor(task: Task | WideTask, factor: np.ndarray) -> np.ndarray:
    """F scaled until the pairs' mean squared distance is about 1, or less if F barely sees those pairs."""
    factor = factor / (np.abs(factor).max(initial=0.0) or 1.0)
    isotropic = np.vdot(factor, factor) * task.spread / len(factor)
    share = tuning.ISOTROPIC_SHARE
    return factor / np.sqrt((1 - share) * task.mean_distance(factor) + share * isotropic or 1.0)


def _prior(trust: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the precision of the log weights."""
    centre = np.log(np.r_[1, 1 / tuning.BLEND_RATIO, tuning.BLEND_RATIO * trust])
    # Each weight strays on its own, with the other sources' if it is one, and with all, which is sharpness.
    covariance = np.eye(len(centre)) + 1
    covariance[2:, 2:] += 1
    return centre, np.linalg.inv(tuning.BLEND_DEVIATION**2 * covariance)


def prior_trust(target: np.ndarray, sources: Sources) -> np.ndarray:
    """Prior weights that follow the square of relevance. They sum to 1, or less if it is near chance."""
    width = len(target)
    # Between unrelated metrics, relevance has a deviation of about √2 / d.
    evidence = np.maximum(sources.relevance(target, width), 0) * width / np.sqrt(2)
    weights = evidence**2 + tuning.TELLING_RELEVANCE**2
    return weights / weights.sum() * expit(evidence - tuning.TELLING_RELEVANCE)


def _candidates(
    framed: FramedTask, folds: list[Fold], parts: list[list[np.ndarray]], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each part's distances from held-out rows to their likely neighbours, and which of those are right."""
    task, n_threads = framed.task, framed.options.n_threads
    count = min(N_CANDIDATES, *(len(fold.train) for fold in folds))
    used = np.unique(np.concatenate([np.r_[fold.train, fold.held_out] for fold in folds]))
    rows = framed.preview[used].astype(np.float32)
    spaces = {id(factor): factor for own in parts for factor in own}  # Most folds share their sources.
    spaces = {key: product(rows, unit_factor(task, factor), n_threads) for key, factor in spaces.items()}

    def of_fold(index: int) -> tuple[np.ndarray, np.ndarray]:
        fold = folds[index]
        held_out, train = np.searchsorted(used, fold.held_out), np.searchsorted(used, fold.train)
        own, *sources = (
            held_out_distances(space[held_out], space[train], n_threads)
            for space in (spaces[id(factor)] for factor in parts[index])
        )
        each = np.array([own, fold.plain * np.float32(fold.task.scale**2 / task.spread), *sources])
        columns = nearest_columns(np.tensordot(weights.astype(np.float32), each, 1), count)
        return np.take_along_axis(each, columns[None], axis=2), np.take_along_axis(fold.same, columns, axis=1)

    distances, same = zip(*share_out(of_fold, range(len(folds)), n_threads), strict=True)
    # A column for each held-out row.
    tables = np.concatenate(distances, axis=1).transpose(0, 2, 1), np.concatenate(same).T
    return np.ascontiguousarray(tables[0], np.float64), np.ascontiguousarray(tables[1], np.float64)


def _loss(
    log_weights: np.ndarray,
    distances: np.ndarray,
    same: np.ndarray,
    centre: np.ndarray,
    precision: np.ndarray,
) -> tuple[float, np.ndarray]:
    weights, pull = np.exp(log_weights), precision @ (log_weights - centre)
    value, slopes = blend_loss(distances, weights, same, shared_tuning.LIKELIHOOD_FLOOR)
    return float(value + pull @ (log_weights - centre) / 2), pull + weights * slopes


def singleton_factor(X: Rows, rows: np.ndarray, rescale: bool = True) -> np.ndarray:
    """The metric of a source with one row of each class: it has only the directions in which they differ."""
    sample = _centred_sample(X, rows)
    units = np.ones(X.shape[1])
    if rescale:
        units = choose_units([(sample, np.arange(len(sample)))], np.random.default_rng(0))
    return narrow_factor((sample / units).T / (np.linalg.norm(sample / units) or 1.0)) / units[:, None]


def fall_back_on_sources(
    X: Rows, rows: np.ndarray, sources: list[np.ndarray], settings: PairSettings
) -> TargetFit:
    """The mean of the sources and, in a blend, the identity: a metric of other classes overfits those.

    With rescaling, each first gives the listed rows the same variance.
    """
    count = len(sources)
    sample = _centred_sample(X, rows)
    share = tuning.UNTESTED_IDENTITY * settings.blend if count else 1.0
    parts = [np.zeros((X.shape[1], 0))]
    if count:
        parts.append(np.sqrt(1 - share) * mean_factor(sources, sample if settings.pairs.rescale else None))
    plain = None
    if share:
        units = np.ones(X.shape[1])
        if settings.pairs.rescale:
            units = choose_units([(sample, np.arange(len(sample)))], settings.generator())
        size = (
            (np.linalg.norm(sample / units) / np.sqrt(len(sample)) or 1.0) if settings.pairs.rescale else 1.0
        )
        if X.shape[1] <= _WIDEST_WHOLE_IDENTITY or not has_narrow_span(sample, sources):
            plain = np.sqrt(share) / size / units
        else:
            frame = make_frame(sample, units, sources, whole_space=False)
            parts.append(np.sqrt(share) / size * frame.factor_out(np.eye(frame.width)))
    factor = narrow_factor(np.hstack(parts))
    unsolved = Solution([factor], np.inf, np.inf, 0, {"objective": np.zeros(0)}, converged=True)
    optimum = Optimum(unsolved, Weights(0.0), np.eye(count + 1) / (count + 1))
    return TargetFit(
        Metric(factor, plain),
        optimum,
        np.zeros(count),
        Blend(0.0, share, np.full(count, (1 - share) / (count or 1))),
    )


def _centred_sample(X: Rows, rows: np.ndarray) -> np.ndarray:
    sample = read_dense(X, rows[:: -(-len(rows) // _ROWS_FOR_SIZES)])
    return sample - sample.mean(axis=0)
