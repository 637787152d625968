"""A metric for one target task: RDML; with sources, TML; with unlabelled rows, the published STML."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.choices import given_or
from tml._numerics.frame import Frame
from tml._numerics.graph import laplacian_scatter, neighbor_graph
from tml._numerics.psd import mean_factor, narrow_factor, psd_factor
from tml._pairs.blend import Blend, blended_factor, choose_blend, prior_trust, unit_factor
from tml._pairs.holdout import choose_ridge, fit_folds, ridge_losses, snap
from tml._pairs.loss.task import Task, make_task
from tml._pairs.preparation import select_rows, task_in_frame, units_of
from tml._pairs.principal_frame import make_frame
from tml._pairs.relevance import source_relevance
from tml._pairs.settings import Optimum, PairSettings, Weights
from tml._pairs.solver.batch import improve
from tml._pairs.solver.coupling import SourceCoupling
from tml._pairs.solver.dispatch import Dispatcher
from tml._pairs.solver.problem import Problem, flat_metrics

# Automatic weights, small against the loss: larger ones cost accuracy, and the blend does the leaning.
_TRANSFER_STRENGTH = 0.1  # λ2 T, if the held-out rows trust the sources alone.
_MANIFOLD_STRENGTH = 0.01  # The graph term, for a metric like the identity.
_UNREACHED = 1e-18
# The start leaves out this share of its squared norm. The solver adds back the columns that it needs.
_START_TAIL = 0.01


@dataclass(frozen=True)
class TargetFit:
    factor: np.ndarray  # In the units of X.
    optimum: Optimum
    relevance: np.ndarray
    blend: Blend


@dataclass(frozen=True)
class Target:
    """The target task and its sources, in the task's units."""

    frame: Frame
    task: Task
    preview: np.ndarray
    preview_codes: np.ndarray
    sources: list[np.ndarray]
    manifold: np.ndarray | None

    @cached_property
    def own_preview(self) -> np.ndarray:
        """The preview without the trailing axes that only sources reach. Target-only fits need no more."""
        energies = np.einsum("ij,ij->j", self.preview, self.preview)
        reached = np.flatnonzero(energies > _UNREACHED * energies.max())
        return np.ascontiguousarray(self.preview[:, : reached.max(initial=0) + 1])

    def widen(self, factor: np.ndarray) -> np.ndarray:
        """A factor on `own_preview`, as one on the whole frame."""
        return np.pad(factor, ((0, self.preview.shape[1] - len(factor)), (0, 0)))


def learn_target(
    X: Rows,
    rows: np.ndarray,
    codes: np.ndarray,
    sources: list[np.ndarray],
    settings: PairSettings,
    graph_rows: np.ndarray | None = None,
) -> TargetFit:
    """Learn from the listed rows of X and their classes. `sources` are factors in the units of X.

    `graph_rows` are the dense target rows, labelled or not, over whose graph the metric should be smooth.
    """
    target = prepare_target(X, rows, codes, sources, settings, graph_rows)
    return solve_target(target, *calibrate(target, settings), settings)


def prepare_target(
    X: Rows,
    rows: np.ndarray,
    codes: np.ndarray,
    sources: list[np.ndarray],
    settings: PairSettings,
    graph_rows: np.ndarray | None = None,
) -> Target:
    selection = select_rows(X, rows, codes, settings)
    units = units_of(selection.preview, settings)
    spanned = selection.preview if graph_rows is None else np.vstack([selection.preview, graph_rows])
    frame = make_frame(spanned, units, sources, whole_space=not selection.is_whole)
    task, preview = task_in_frame(X, selection, frame, settings)
    sources = [frame.factor_in(source) for source in sources]
    if settings.pairs.rescale:
        sources = [unit_factor(task, source) for source in sources]
    manifold = None
    if graph_rows is not None:
        n_threads = settings.pairs.n_threads
        graph = neighbor_graph(graph_rows / units, settings.n_graph_neighbors, n_threads=n_threads)
        manifold = laplacian_scatter(frame.rows(graph_rows), graph, n_threads) / task.scale**2
    return Target(frame, task, preview, selection.preview_codes, sources, manifold)


def calibrate(target: Target, settings: PairSettings) -> tuple[Weights, Blend]:
    """Numbers for the weights that are not numbers, and the blend.

    The choices do not depend on the weights that are given, so that passing them back repeats a fit.
    """
    task, n_sources = target.task, len(target.sources)
    transfers = n_sources > 0 and settings.transfer_weight != 0
    weighs_sources = transfers and (settings.blend or isinstance(settings.transfer_weight, str))
    ridge, transfer, manifold = 0.0, 0.0, 0.0
    blend = unblended = Blend(1.0, 0.0, np.zeros(n_sources))
    if weighs_sources or isinstance(settings.ridge, str):
        X, codes = target.own_preview, target.preview_codes
        folds = fit_folds(X, codes, replace(settings.pairs, rescale=True), settings.generator())
        losses = ridge_losses(X, codes, folds)
        ridge = choose_ridge(losses) * task.ridge_unit
        if weighs_sources:
            own = [target.widen(fold.factors[losses.argmin()]) for fold in folds]
            trust = prior_trust(narrow_factor(np.hstack(own or [task.start()])), target.sources)
            blend = choose_blend(
                task, target.preview, codes, folds, [[factor, *target.sources] for factor in own], trust
            )
            total = float(np.square([np.linalg.norm(source.T @ source) for source in target.sources]).sum())
            transfer = snap(_TRANSFER_STRENGTH * max(blend.sources.sum(), 1e-3)) / total
    if target.manifold is not None:
        manifold = _MANIFOLD_STRENGTH * float(
            np.trace(task.pair_scatter) / (np.trace(target.manifold) or 1.0)
        )
    weights = Weights(
        float(given_or(settings.ridge, ridge)),
        float(given_or(settings.transfer_weight, transfer)),
        float(given_or(settings.manifold_weight, manifold)),
    )
    return weights, blend if transfers and settings.blend else unblended


def solve_target(target: Target, weights: Weights, blend: Blend, settings: PairSettings) -> TargetFit:
    task, frame, n_features = target.task, target.frame, len(target.frame.mean)
    coupling, relevance = None, np.zeros(0)
    if target.sources:
        start = _alone(target, weights.ridge, settings)
        relevance = source_relevance(start, target.sources, n_features)
        coupling = SourceCoupling(flat_metrics(target.sources))
        if weights.transfer > 0:
            start = _with_sources(task, start, target.sources)
    else:
        start = task.start()
    optimum = Dispatcher([task], coupling, target.manifold, n_features, settings).minimise(weights, [start])
    [factor] = optimum.solution.factors
    if blend.target < 1:
        factor = blended_factor(task, blend, factor, target.sources)
    return TargetFit(frame.factor_out(factor) / task.scale, optimum, relevance, blend)


def _alone(target: Target, ridge: float, settings: PairSettings) -> np.ndarray:
    """A rough factor of the target's metric without the sources."""
    task, X = target.task, target.own_preview
    if X.shape != task.X.shape:
        task = make_task(X, target.preview_codes, replace(settings.pairs, rescale=False))
    problem = Problem([task], ridge)
    [factor] = improve(problem, improve(problem, [task.start()]))
    return target.widen(factor)


def _with_sources(task: Task, own: np.ndarray, sources: list[np.ndarray]) -> np.ndarray:
    """A start between the target's own metric and the mean of the sources, less its faintest directions."""
    mean = mean_factor([unit_factor(task, source) for source in sources])
    factor = psd_factor(0.7 * (own @ own.T) + 0.3 * (mean @ mean.T))
    energies = np.cumsum(np.square(factor).sum(axis=0) ** 2)
    return (
        factor[:, : np.searchsorted(energies, (1 - _START_TAIL) * energies[-1]) + 1] if len(energies) else own
    )
