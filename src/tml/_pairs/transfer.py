"""A metric for one target task: RDML; with sources, TML; with unlabelled rows, the published STML."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._numerics.blocks import Rows
from tml._numerics.choices import given_or
from tml._numerics.frame import Frame
from tml._numerics.graph import laplacian_scatter
from tml._numerics.metric import Metric
from tml._numerics.psd import mean_factor, narrow_factor, psd_factor, without_identity
from tml._numerics.sampling import why_no_pairs
from tml._numerics.threads import share_out
from tml._pairs.blend import blended_metric, choose_blend, prior_trust, unit_factor
from tml._pairs.fallback import fall_back_on_sources
from tml._pairs.holdout import choose_ridge, cross_validate, snap
from tml._pairs.loss.task import Task, make_task
from tml._pairs.loss.wide_task import WideTask
from tml._pairs.preparation import Selection, choose_frame, select_rows, task_in_frame, with_pairs
from tml._pairs.relevance import source_relevance
from tml._pairs.row_span import RowSpan, span_of
from tml._pairs.settings import Blend, FoldFit, PairSettings, TargetFit, Weights
from tml._pairs.solver.batch import improve
from tml._pairs.solver.coupling import SourceCoupling
from tml._pairs.solver.dispatch import Dispatcher
from tml._pairs.solver.problem import Problem, flat_metrics
from tml._pairs.solver.rough import first_factor
from tml._pairs.subspace import choose_basis, low_rank_fit, task_in_basis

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
    task: Task | WideTask
    preview: np.ndarray
    preview_codes: np.ndarray
    sources: list[np.ndarray]
    n_threads: int
    span: RowSpan | None = None  # Where rough fits are cheaper than on the frame.
    rough: np.ndarray | None = None  # A fold's factor on `own_preview`, to start from.
    folds: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # Held-out rows of the preview, and the factor.

    @cached_property
    def own_preview(self) -> np.ndarray:
        """The preview without the trailing axes that only sources reach. Target-only fits need no more."""
        if isinstance(self.task, WideTask):
            return self.span.task.X if self.span else self.preview
        energies = np.einsum("ij,ij->j", self.preview, self.preview)
        reached = np.flatnonzero(energies > _UNREACHED * energies.max())
        return np.ascontiguousarray(self.preview[:, : reached.max(initial=0) + 1])

    @cached_property
    def bare_sources(self) -> list[np.ndarray]:
        """The sources as parts of a blend. It weighs the identity itself, so they must not force any in."""
        return share_out(without_identity, self.sources, self.n_threads)

    def widen(self, factor: np.ndarray) -> np.ndarray:
        """A factor on `own_preview`, as one on the whole frame."""
        if self.span:
            return self.span.factor_out(factor)
        return np.pad(factor, ((0, self.preview.shape[1] - len(factor)), (0, 0)))

    def result(self, factor: np.ndarray, blend: Blend) -> Metric:
        """The blend of the target's own factor, in the units of X."""
        if blend.target < 1:
            return blended_metric(self.frame, self.task, blend, factor, self.bare_sources)
        return Metric(self.frame.factor_out(factor) / self.task.scale)


@dataclass(frozen=True)
class Choice:
    """What the held-out rows prefer."""

    ridge: float
    blend: Blend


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
    target, settings = prepare_target(X, selection, sources, settings, graph)
    target = replace(target, span=span_of(target.task, settings.pairs))
    target, choice, settings = _calibrate(target, settings)
    ridge, task, frame = float(given_or(settings.ridge, choice.ridge)), target.task, target.frame
    inner_sources, basis = target.sources, None
    if isinstance(task, WideTask):
        assert settings.pairs.rank is not None
        rough_task = target.span.task if target.span else task
        own = target.widen(low_rank_fit(rough_task, ridge, settings.pairs.rank, target.rough))
        basis = choose_basis([task], [own], target.sources, settings.pairs.rank)
        task, frame = task_in_basis(X, selection, frame, task, basis, settings.pairs), frame.within(basis)
        inner_sources = [narrow_factor(basis.T @ source) for source in inner_sources]
    else:
        own = _alone(target, task, ridge, settings) if sources else task.start()
    manifold = None
    if graph is not None:
        manifold = laplacian_scatter(frame.rows(X), graph, settings.pairs.n_threads) / target.task.scale**2
    weights = _weights(task, inner_sources, manifold, choice, settings)
    start = own if basis is None else basis.T @ own
    if sources and weights.transfer > 0 and basis is None:
        start = _with_sources(task, start, target.bare_sources)
    coupling = SourceCoupling(flat_metrics(inner_sources)) if sources else None
    optimum = Dispatcher([task], coupling, manifold, X.shape[1], settings).minimise(weights, [start])
    [factor] = optimum.solution.factors
    blend = choice.blend if settings.blend else Blend(1.0, 0.0, np.zeros(len(sources)))
    return TargetFit(
        target.result(factor if basis is None else basis @ factor, blend),
        optimum,
        source_relevance(own, target.sources, X.shape[1]) if sources else np.zeros(0),
        blend,
        tuple(FoldFit(selection.preview_rows[rows], target.result(F, blend)) for rows, F in target.folds),
    )


def prepare_target(
    X: Rows,
    selection: Selection,
    sources: list[np.ndarray],
    settings: PairSettings,
    graph: sp.csr_array | None = None,
) -> tuple[Target, PairSettings]:
    spanned = selection.preview if graph is None else np.vstack([selection.preview, X])
    frame, settings = choose_frame(spanned, [selection], sources, settings)
    task, preview = task_in_frame(X, selection, frame, settings)
    sources = [frame.factor_in(source) for source in sources]
    if settings.pairs.rescale:
        sources = [unit_factor(task, source) for source in sources]
    return Target(frame, task, preview, selection.preview_codes, sources, settings.pairs.n_threads), settings


def _calibrate(target: Target, settings: PairSettings) -> tuple[Target, Choice, PairSettings]:
    """The target and the settings with the chosen pairs, and the other choices.

    They do not depend on the weights that are given, so that passing those back repeats a fit.
    """
    task, codes = target.task, target.preview_codes
    sources = target.sources if settings.transfer_weight != 0 else []
    weighs = settings.blend or (sources and isinstance(settings.transfer_weight, str))
    blend = unblended = Blend(1.0, 0.0, np.zeros(len(target.sources)))
    if not (weighs or settings.choose_pairs or isinstance(settings.ridge, str)):
        return target, Choice(0.0, blend), settings
    pairs, [folds], losses = cross_validate([(target.own_preview, codes)], settings)
    changes: dict[str, Any] = {}
    if pairs != settings.pairs.pairs:
        settings = replace(settings, pairs=replace(settings.pairs, pairs=pairs))
        task = changes["task"] = with_pairs(task, target.preview, settings.pairs)
        changes["span"] = span_of(task, settings.pairs)
    best = [fold.factors[losses.argmin()] for fold in folds]
    if folds and settings.blend:  # Otherwise giving the weights, which skips the folds, would move it.
        changes["rough"] = best[0] / folds[0].task.scale
    own = [target.widen(factor) for factor in best]
    if settings.keep_folds and settings.blend:
        changes["folds"] = tuple(zip([fold.held_out for fold in folds], own, strict=True))
    target = replace(target, **changes)
    if weighs:
        trust = np.zeros(0)
        if sources:
            trust = prior_trust(
                narrow_factor(np.hstack(own or [first_factor(task, settings.pairs.rank)])), sources
            )
        parts = [[F, *target.bare_sources[: len(sources)]] for F in own]
        blend = choose_blend(task, target.preview, folds, parts, trust, settings.pairs.n_threads)
        blend = replace(blend, sources=blend.sources if sources else unblended.sources)
    return target, Choice(choose_ridge(losses) * task.ridge_unit, blend), settings


def _weights(
    task: Task, sources: list[np.ndarray], manifold: np.ndarray | None, choice: Choice, settings: PairSettings
) -> Weights:
    transfer, smoothness = 0.0, 0.0
    if sources:
        total = float(np.square([np.linalg.norm(source.T @ source) for source in sources]).sum())
        transfer = snap(_TRANSFER_STRENGTH * max(choice.blend.sources.sum(), 1e-3)) / total
    if manifold is not None:
        smoothness = _MANIFOLD_STRENGTH * float(np.trace(task.pair_scatter) / (np.trace(manifold) or 1.0))
    return Weights(
        float(given_or(settings.ridge, choice.ridge)),
        float(given_or(settings.transfer_weight, transfer)),
        float(given_or(settings.manifold_weight, smoothness)),
    )


def _alone(target: Target, task: Task, ridge: float, settings: PairSettings) -> np.ndarray:
    """A rough factor of the target's metric without the sources."""
    X = target.own_preview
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
