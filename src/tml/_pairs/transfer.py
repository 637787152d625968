"""A metric for one target task: RDML; with sources, TML; with unlabelled rows, the published STML."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from tml._core.fit import FoldFit, given_or
from tml._core.maps import Metric
from tml._numerics.labels.validation import why_no_pairs
from tml._numerics.linalg.psd import mean_factor, narrow_factor, psd_factor
from tml._numerics.neighbors.graph import laplacian_scatter
from tml._numerics.runtime.memory import Rows
from tml._pairs import tuning
from tml._pairs.auto.blend import (
    Sources,
    blended_metric,
    choose_blend,
    fall_back_on_sources,
    prior_trust,
    unit_factor,
)
from tml._pairs.auto.holdout import choose_ridge, cross_validate, snap
from tml._pairs.loss.task import Task, make_task
from tml._pairs.settings import Blend, Optimum, PairSettings, TargetFit, Weights
from tml._pairs.solver.batch import improve
from tml._pairs.solver.coupling import SourceCoupling
from tml._pairs.solver.dispatch import Dispatcher
from tml._pairs.solver.problem import Problem, flat_metrics
from tml._pairs.space.frames import RoughSpace, low_rank_fit, rough_space
from tml._pairs.space.tasks import FramedTask, frame_target, select_rows, tasks_to_solve

# The start leaves out this share of its squared norm. The solver adds back the columns that it needs.
_START_TAIL = 0.01


class _Choice(NamedTuple):
    """What cross-validation chose."""

    target: FramedTask  # With the chosen kind of pairs.
    sources: Sources
    space: RoughSpace
    ridge: float
    blend: Blend
    start: np.ndarray | None = None  # A fold's factor in `space`.
    folds: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # Held-out rows of X, and a factor in the frame.


def learn_target(
    X: Rows,
    rows: np.ndarray,
    codes: np.ndarray,
    source_factors: list[np.ndarray],
    settings: PairSettings,
    graph: sp.csr_array | None = None,
) -> TargetFit:
    """Learn from the listed rows of X and their classes. The sources and the result are in the units of X.

    The metric should be smooth over `graph`, which joins all rows of a dense X, labelled or not.
    """
    selection = select_rows(X, rows, codes, settings)
    if why_no_pairs(selection.preview_codes):  # Its only pairs of one sign were copies or far rows.
        return fall_back_on_sources(X, rows, source_factors, settings)
    choice = _choose(frame_target(X, selection, source_factors, settings, graph), source_factors, settings)
    own = _fit_alone(choice, settings)
    optimum, factor = _solve(X, choice, own, graph, settings)
    blend = choice.blend if settings.blend else Blend(1.0, 0.0, np.zeros(len(source_factors)))

    def metric_of(factor: np.ndarray) -> Metric:
        if blend.target < 1:
            return blended_metric(choice.target, blend, factor, choice.sources.for_blend)
        return choice.target.metric(factor)

    relevance = choice.sources.relevance(own, X.shape[1])
    folds = [FoldFit(held_out, metric_of(rough).as_map()) for held_out, rough in choice.folds]
    return TargetFit(metric_of(factor), optimum, relevance, blend, folds)


def _choose(target: FramedTask, factors: list[np.ndarray], settings: PairSettings) -> _Choice:
    """The pairs, the ridge and the blend. They ignore given weights, so passing those back repeats a fit."""
    sources, space = Sources(factors, target), rough_space(target.task, target.preview, target.options)
    transfers = len(factors) > 0 and settings.transfer_weight != 0
    needs_blend = settings.blend or (transfers and settings.is_validated(settings.transfer_weight))
    blend = Blend(1.0, 0.0, np.zeros(len(factors)))
    if not (needs_blend or settings.choose_pairs or settings.is_validated(settings.ridge)):
        return _Choice(target, sources, space, tuning.RIDGES[1] * target.task.ridge_unit, blend)
    pairs, [folds], losses = cross_validate([(space.rows, target.codes)], target.options, settings)
    best = [fold.factors[losses.argmin()] for fold in folds]
    own = list(map(space.frame.factor_out, best))
    if pairs != target.options.pairs:
        target = target.with_pairs(pairs)
        space = rough_space(target.task, target.preview, target.options)
    if needs_blend and transfers:
        overall = narrow_factor(np.hstack(own or [target.task.start(target.options.rank)]))
        parts = [[factor, *sources.for_blend] for factor in own]
        blend = choose_blend(target, folds, parts, prior_trust(overall, sources))
    elif needs_blend:
        blend = replace(choose_blend(target, folds, [[F] for F in own], np.zeros(0)), sources=blend.sources)
    choice = _Choice(target, sources, space, choose_ridge(losses) * target.task.ridge_unit, blend)
    if not (folds and settings.blend):  # Given weights skip the folds, so those must not move the start.
        return choice
    held_out = [target.selection.preview_rows[fold.held_out] for fold in folds]
    kept = list(zip(held_out, own, strict=True)) if settings.keep_folds else []
    return choice._replace(start=best[0] / folds[0].task.scale, folds=kept)


def _fit_alone(choice: _Choice, settings: PairSettings) -> np.ndarray:
    """A rough factor of the target's metric without the sources. It is fitted in the rough space."""
    target, space, ridge = choice.target, choice.space, float(given_or(settings.ridge, choice.ridge))
    if target.options.rank is not None:
        return space.frame.factor_out(low_rank_fit(space.task, ridge, target.options.rank, choice.start))
    if not choice.sources.factors:  # The solver is about to do just this.
        return target.task.start()
    task = space.task or make_task(space.rows, target.codes, replace(target.options, rescale=False))
    problem = Problem([task], ridge)
    [factor] = improve(problem, improve(problem, [task.start()]) if choice.start is None else [choice.start])
    return space.frame.factor_out(factor)


def _solve(
    X: Rows, choice: _Choice, own: np.ndarray, graph: sp.csr_array | None, settings: PairSettings
) -> tuple[Optimum, np.ndarray]:
    """The optimum of the convex problem, which is solved in the subspace, and its factor in the frame."""
    target, sources = choice.target, choice.sources
    subspace, [task] = tasks_to_solve(X, [target], [own], sources.factors, settings.stop.tol)
    factors, start, manifold = sources.factors, subspace.factor_in(own), None
    if subspace.basis is not None:
        factors = [narrow_factor(subspace.factor_in(factor)) for factor in factors]
    if graph is not None:
        frame = target.frame.within(subspace.basis)
        manifold = laplacian_scatter(frame.rows(X), graph, target.options.n_threads) / target.task.scale**2
    weights = _weights(task, factors, manifold, choice, settings)
    if factors and weights.transfer > 0 and subspace.basis is None:
        start = _with_sources(task, start, sources.for_blend)
    coupling = SourceCoupling(flat_metrics(factors)) if factors else None
    optimum = Dispatcher([task], coupling, manifold, X.shape[1], settings).minimise(weights, [start])
    return optimum, subspace.factor_out(optimum.solution.factors[0])


def _weights(
    task: Task, sources: list[np.ndarray], manifold: Any, choice: _Choice, settings: PairSettings
) -> Weights:
    transfer, smoothness = 0.0, 0.0
    if sources:
        total = float(np.square([np.linalg.norm(source.T @ source) for source in sources]).sum())
        if total < np.finfo(float).tiny:
            raise ValueError(
                "The source metrics are so small that their squares vanish. Multiply them by a constant, "
                "or keep scale='auto'."
            )
        transfer = snap(tuning.TRANSFER_STRENGTH * max(choice.blend.sources.sum(), 1e-3)) / total
    if manifold is not None:
        smoothness = tuning.MANIFOLD_STRENGTH * float(
            np.trace(task.pair_scatter) / (np.trace(manifold) or 1.0)
        )
    return Weights(
        float(given_or(settings.ridge, choice.ridge)),
        float(given_or(settings.transfer_weight, transfer)),
        float(given_or(settings.manifold_weight, smoothness)),
    )


def _with_sources(task: Task, own: np.ndarray, sources: list[np.ndarray]) -> np.ndarray:
    """A start between the target's own metric and the mean of the sources, less its faintest directions."""
    mean = mean_factor([unit_factor(task, source) for source in sources])
    factor = psd_factor(0.7 * (own @ own.T) + 0.3 * (mean @ mean.T))
    energies = np.cumsum(np.square(factor).sum(axis=0) ** 2)
    return factor[:, : energies.searchsorted((1 - _START_TAIL) * energies[-1]) + 1] if len(energies) else own
