"""RTML (Ding and Fu 2017, Algorithm 1): solve for the metric, label the target in it, and repeat.

    Φ = alignment · Σ gap gapᵀ + within weight · covariance within classes

The gaps lie between the domains' means: one overall (equation 3), and one for each class under the
pseudo-labels (4). So the first sum gives the MMD of equation 5. The alignment and the second term are ours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tml._numerics.linalg.statistics import jda_scaled
from tml._rtml import safeguards, tuning
from tml._rtml.denoised_metric import MetricProblem
from tml._rtml.domains import Domains
from tml._rtml.pseudo_labels import SpreadingLabeller, nearest_labels
from tml._rtml.safeguards import View
from tml._rtml.settings import RtmlSettings


@dataclass(frozen=True)
class Adaptation:
    factor: np.ndarray
    origin: np.ndarray
    target_codes: np.ndarray
    view: View
    fell_back: bool
    normalize: bool  # Whether new rows are scaled to unit length, about `origin`.
    history: dict[str, np.ndarray]
    last_change: float
    converged: bool
    report: dict[str, Any]


def adapt(
    problem: MetricProblem, domains: Domains, settings: RtmlSettings, advance: Callable[..., None]
) -> Adaptation:
    """Run the rounds. `advance` is told of each."""
    alternation = _Alternation(problem, domains, settings)
    records: list[tuple[float, float, int]] = []
    change, converged = np.inf, False
    while len(records) < settings.max_iter and not converged:
        record, change = alternation.run_round(len(records))
        records.append(record)
        advance(objective=record[0], changed=record[2])
        converged = settings.tol is not None and change <= settings.tol
    history = dict(
        zip(("objective", "discrepancy", "n_changed"), map(np.array, zip(*records, strict=True)), strict=True)
    )
    return alternation.result(history, change, converged)


class _Alternation:
    """The state that passes from round to round."""

    def __init__(self, problem: MetricProblem, domains: Domains, settings: RtmlSettings) -> None:
        self.problem, self.domains, self.settings = problem, domains, settings
        n_threads = settings.n_threads
        self.floor = tuning.EIGENVALUE_FLOOR * settings.safeguards
        self.view = View(settings.within_weights[0], settings.normalize)
        if settings.safeguards and len(domains.halves[1]):
            self.view = safeguards.choose_view(
                problem, domains, settings.within_weights, settings.normalize, n_threads
            )
        self.alignment, self.shares = 1.0, domains.shares
        self.labeller: SpreadingLabeller | None = None
        self.report: dict[str, Any] = {"adapted": domains.n_target > 0}
        if domains.n_target and (settings.safeguards or settings.propagate):
            self._measure_shift()
        self.plain_labels: np.ndarray
        if self.labeller:
            self.plain_labels = np.r_[domains.known_target_codes, self.labeller.plain_codes]
        else:
            self.plain_labels = nearest_labels(domains, domains.rows, n_threads)
        self.labels = self.plain_labels
        self.factor = np.zeros((domains.rows.shape[1], 0))
        if settings.starts_at_identity:
            self.factor = problem.principal_axes()
        elif not settings.closed_form:
            overall = self._gaps(labelled=False)
            self.factor = problem.closed_form(settings.gap_weight * (overall.T @ overall))

    def _measure_shift(self) -> None:
        """Measure the shift in a metric that was fitted to the labelled rows alone."""
        domains, settings = self.domains, self.settings
        embedded = self.view.embed(domains.rows, self._unaligned_factor(), settings.n_threads)
        shift = safeguards.measure_shift(domains, embedded, settings.n_threads)
        self.shares = shift.shares
        self.report |= {"separation": shift.separation, "explained_by_shares": shift.explained_by_shares}
        if settings.propagate and domains.n_unknown:
            self.labeller = SpreadingLabeller(domains, shift, embedded, self.view.unit_length, settings)
        if settings.safeguards:
            self.alignment = shift.separation**tuning.SEPARATION_POWER

    def _unaligned_factor(self) -> np.ndarray:
        return self.problem.closed_form(self.view.within_weight * self.domains.known_within, self.floor)

    def _uses_labels(self, number: int) -> bool:
        """Plain nearest neighbours are too poor a start for the closed form, which would commit to them."""
        return number > 0 or not self.settings.closed_form or self.domains.n_unknown == 0

    def run_round(self, number: int) -> tuple[tuple[float, float, int], float]:
        """Returns the round's entry in the history, and the change that `tol` is held against."""
        domains, settings, before = self.domains, self.settings, self.factor
        labelled = self._uses_labels(number) and domains.n_target > 0
        gaps, within = self._gaps(labelled), domains.within(self.labels) if labelled else domains.known_within
        penalty = self.alignment * settings.gap_weight * gaps.T @ gaps + self.view.within_weight * within
        if settings.closed_form:
            self.factor = self.problem.closed_form(penalty, self.floor)
        else:
            self.factor = self.problem.gradient_step(before, penalty, settings.learning_rate)
        self.embedded = self.view.embed(
            domains.rows, self.factor[:, : settings.n_components], settings.n_threads
        )

        previous = self.labels
        if self.labeller:
            self.labels = self.labeller.labels(self.embedded, within)
        elif domains.n_unknown:
            self.labels = nearest_labels(domains, self.embedded, settings.n_threads)
        n_changed = int(np.count_nonzero(self.labels != previous))
        change = n_changed / max(domains.n_unknown, 1) if self._uses_labels(number) else 1.0  # All are new.
        if not settings.closed_form:
            change = np.abs(self.factor @ self.factor.T - before @ before.T).max()
        discrepancy = settings.gap_weight * np.sum((gaps @ self.factor) ** 2)
        return (self.problem.objective(self.factor, penalty), discrepancy, n_changed), float(change)

    def _gaps(self, labelled: bool) -> np.ndarray:
        """The gaps between the domains' means, as rows."""
        domains, settings = self.domains, self.settings
        class_gaps, sizes = np.zeros((0, domains.rows.shape[1])), np.zeros((0, 2))
        if labelled and settings.class_wise:
            class_gaps, sizes = domains.class_gaps(self.labels)
            if settings.safeguards:
                # A class that has all but vanished from the target is mostly made of mistakes.
                presence = sizes[:, 1] / sizes[:, 0] * domains.n_source / domains.n_target
                class_gaps = class_gaps * np.minimum(presence, 1)[:, None]
        gaps = np.vstack([domains.mean_gap, class_gaps])
        if settings.scales_like_jda and domains.n_target:
            return jda_scaled(
                gaps, np.vstack([[domains.n_source, domains.n_target], sizes]), domains.n_classes
            )
        return gaps

    def result(self, history: dict[str, np.ndarray], last_change: float, converged: bool) -> Adaptation:
        """The last round, unless a rule of the known rows alone labels the source back clearly better."""
        domains, settings = self.domains, self.settings
        factor, labels, view, rule = self.factor, self.labels, self.view, "adapted"
        report = self.report | {"alignment": self.alignment, "unit_length": view.unit_length}
        baselines = {"nearest": self.plain_labels}
        if self.labeller:
            report |= {
                "linear_weight": self.labeller.linear_weight,
                "balance_limit": self.labeller.balance_limit,
            }
        if settings.safeguards and domains.n_unknown:
            if self.labeller and self.labeller.linear_weight >= 1 / 2:  # It errs no more than the votes.
                baselines = {"linear": self.labeller.linear_labels()} | baselines
            rule, evidence = safeguards.reverse_validate(
                domains, self.embedded, labels, baselines, self.shares, settings.n_threads
            )
            report |= evidence | {"rule": rule, "adapted": rule != "nearest"}
            labels = baselines.get(rule, labels)
        if rule == "nearest":
            factor, view = self.problem.unadapted(settings.n_components), View(view.within_weight, False)
        elif rule == "linear":
            factor, report["alignment"] = self._unaligned_factor(), 0.0
        origin, fell_back = np.zeros(len(factor)), rule == "nearest"
        normalize = settings.normalize and not fell_back
        if normalize and not view.unit_length:
            origin = safeguards.far_origin(domains, factor)
        return Adaptation(
            factor, origin, labels, view, fell_back, normalize, history, last_change, converged, report
        )
