"""A metric for one target task: RDML; with sources, TML; with unlabelled rows, the published STML."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from tml._numerics.blocks import Rows
from tml._numerics.choices import given_or
from tml._numerics.frame import Frame
from tml._numerics.graph import laplacian_scatter
from tml._numerics.psd import mean_factor, narrow_factor, psd_factor, without_identity
from tml._numerics.sampling import why_no_pairs
from tml._pairs.blend import blended_factor, choose_blend, prior_trust, unit_factor
from tml._pairs.fallback import fall_back_on_sources
from tml._pairs.holdout import choose_ridge, cross_validate, snap
from tml._pairs.loss.task import Task, make_task, with_pairs
from tml._pairs.preparation import Selection, select_rows, task_in_frame, units_of
from tml._pairs.principal_frame import make_frame
from tml._pairs.relevance import source_relevance
from tml._pairs.settings import Blend, FoldFit, PairSettings, TargetFit, Weights
from tml._pairs.solver.batch import improve
from tml._pairs.solver.coupling import SourceCoupling
from tml._pairs.solver.dispatch import Dispatcher
from tml._pairs.solver.problem import Problem, flat_metrics

# The paper's two terms earn under half a point beside the blend, and harm when large, so "auto" is small.
_TRANSFER_STRENGTH = 0.1  # λ2 T, if the held-out rows trust the sources alone.
_MANIFOLD_STRENGTH = 0.01  # The graph term, for a metric like the identity.
_UNREACHED = 1e-18
# The start leaves out this share of its squared norm. The solver adds back the columns that it needs.
_START_TAIL = 0.01


@dataclass(frozen=True)
class Target:
    """The target task and its sources, in the task's units."""

    frame: Frame
    task: Task
    preview: np.ndarray
    preview_codes: np.ndarray
    sources: list[np.ndarray]
    manifold: np.ndarray | None
    rough: np.ndarray | None = None  # A fold's factor on `own_preview`, to start from.
    folds: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # Held-out rows of the preview, and the factor.

    @cached_property
    def own_preview(self) -> np.ndarray:
        """The preview without the trailing axes that only sources reach. Target-only fits need no more."""
        energies = np.einsum("ij,ij->j", self.preview, self.preview)
        reached = np.flatnonzero(energies > _UNREACHED * energies.max())
        return np.ascontiguousarray(self.preview[:, : reached.max(initial=0) + 1])

    @cached_property
    def bare_sources(self) -> list[np.ndarray]:
        """The sources as parts of a blend. It weighs the identity itself, so they must not force any in."""
        return [without_identity(source) for source in self.sources]

    def widen(self, factor: np.ndarray) -> np.ndarray:
        """A factor on `own_preview`, as one on the whole frame."""
        return np.pad(factor, ((0, self.preview.shape[1] - len(factor)), (0, 0)))

    def result(self, factor: np.ndarray, blend: Blend) -> np.ndarray:
        """The blend of the target's own factor, in the units of X."""
        if blend.target < 1:
            factor = blended_factor(self.task, blend, factor, self.bare_sources)
        return self.frame.factor_out(factor) / self.task.scale


def learn_target(
    X: Rows,
    rows: np.ndarray,
    codes: np.ndarray,
    sources: list[np.ndarray],
    settings: PairSettings,
    graph: sp.csr_array | None = None,
) -> TargetFit:
    """Learn from the listed rows of X and their classes. `sources` are factors in the units of X.

    The metric should be smooth over `graph`, which joins all rows of a dense X, labelled or not.
    """
    selection = select_rows(X, rows, codes, settings)
    if why_no_pairs(selection.preview_codes):  # Its only pairs of one sign were copies or far rows.
        return fall_back_on_sources(X, rows, sources, settings)
    target = prepare_target(X, selection, sources, settings, graph)
    target, weights, blend, settings = calibrate(target, settings)
    folds = tuple(
        FoldFit(selection.preview_rows[held_out], target.result(factor, blend))
        for held_out, factor in target.folds
    )
    return replace(solve_target(target, weights, blend, settings), folds=folds)


def prepare_target(
    X: Rows,
    selection: Selection,
    sources: list[np.ndarray],
    settings: PairSettings,
    graph: sp.csr_array | None = None,
) -> Target:
    units = units_of([selection], settings)
    spanned = selection.preview if graph is None else np.vstack([selection.preview, X])
    frame = make_frame(spanned, units, sources, whole_space=not selection.is_whole)
    task, preview = task_in_frame(X, selection, frame, settings)
    sources = [frame.factor_in(source) for source in sources]
    if settings.pairs.rescale:
        sources = [unit_factor(task, source) for source in sources]
    manifold = None
    if graph is not None:
        manifold = laplacian_scatter(frame.rows(X), graph, settings.pairs.n_threads) / task.scale**2
    return Target(frame, task, preview, selection.preview_codes, sources, manifold)


def calibrate(target: Target, settings: PairSettings) -> tuple[Target, Weights, Blend, PairSettings]:
    """The target and the settings with the chosen pairs, numbers for all weights, and the blend.

    The choices do not depend on the weights that are given, so that passing them back repeats a fit.
    """
    task, n_sources = target.task, len(target.sources)
    sources = target.sources if settings.transfer_weight != 0 else []
    weighs = settings.blend or (sources and isinstance(settings.transfer_weight, str))
    ridge, transfer, manifold = 0.0, 0.0, 0.0
    blend = unblended = Blend(1.0, 0.0, np.zeros(n_sources))
    if weighs or settings.choose_pairs or isinstance(settings.ridge, str):
        codes = target.preview_codes
        pairs, [folds], losses = cross_validate([(target.own_preview, codes)], settings)
        if pairs != settings.pairs.pairs:
            settings = replace(settings, pairs=replace(settings.pairs, pairs=pairs))
            task = with_pairs(task, settings.pairs)
            target = replace(target, task=task)
        ridge = choose_ridge(losses) * task.ridge_unit
        if folds and settings.blend:  # Otherwise giving the weights, which skips the folds, would move it.
            target = replace(target, rough=folds[0].factors[losses.argmin()] / folds[0].task.scale)
        if weighs:
            own = [target.widen(fold.factors[losses.argmin()]) for fold in folds]
            trust = (
                prior_trust(narrow_factor(np.hstack(own or [task.start()])), sources)
                if sources
                else np.zeros(0)
            )
            blend = choose_blend(
                task,
                target.preview,
                codes,
                folds,
                [[F, *target.bare_sources[: len(sources)]] for F in own],
                trust,
            )
            blend = replace(blend, sources=blend.sources if sources else unblended.sources)
            if settings.keep_folds and settings.blend:
                target = replace(target, folds=tuple(zip([f.held_out for f in folds], own, strict=True)))
        if weighs and sources:
            total = float(np.square([np.linalg.norm(source.T @ source) for source in sources]).sum())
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
    return target, weights, blend if settings.blend else unblended, settings


def solve_target(target: Target, weights: Weights, blend: Blend, settings: PairSettings) -> TargetFit:
    task, n_features = target.task, len(target.frame.mean)
    coupling, relevance = None, np.zeros(0)
    if target.sources:
        start = _alone(target, weights.ridge, settings)
        relevance = source_relevance(start, target.sources, n_features)
        coupling = SourceCoupling(flat_metrics(target.sources))
        if weights.transfer > 0:
            start = _with_sources(task, start, target.bare_sources)
    else:
        start = task.start()
    optimum = Dispatcher([task], coupling, target.manifold, n_features, settings).minimise(weights, [start])
    [factor] = optimum.solution.factors
    return TargetFit(target.result(factor, blend), optimum, relevance, blend)


def _alone(target: Target, ridge: float, settings: PairSettings) -> np.ndarray:
    """A rough factor of the target's metric without the sources."""
    task, X = target.task, target.own_preview
    if X.shape != task.X.shape:
        task = make_task(X, target.preview_codes, replace(settings.pairs, rescale=False))
    problem = Problem([task], ridge)
    [factor] = improve(problem, improve(problem, [task.start()]) if target.rough is None else [target.rough])
    return target.widen(factor)


def _with_sources(task: Task, own: np.ndarray, sources: list[np.ndarray]) -> np.ndarray:
    """A start between the target's own metric and the mean of the sources, less its faintest directions."""
    mean = mean_factor([unit_factor(task, source) for source in sources])
    factor = psd_factor(0.7 * (own @ own.T) + 0.3 * (mean @ mean.T))
    energies = np.cumsum(np.square(factor).sum(axis=0) ** 2)
    return (
        factor[:, : np.searchsorted(energies, (1 - _START_TAIL) * energies[-1]) + 1] if len(energies) else own
    )
