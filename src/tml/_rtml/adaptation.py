"""RTML (Ding and Fu 2017): solve for the metric, label the target in it, and repeat.

    Φ = alignment · Σ gap gapᵀ + within weight · covariance within classes

The gaps lie between the domains' means: one overall, and one for each class under the pseudo-labels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tml._rtml.denoised_metric import MetricProblem
from tml._rtml.domains import Domains
from tml._rtml.pseudo_labels import SpreadingLabeller, nearest_labels
from tml._rtml.safeguards import (
    EIGENVALUE_FLOOR,
    View,
    choose_origin,
    choose_view,
    clearly_above,
    halves,
    neighbor_errors,
    should_fall_back,
)
from tml._rtml.settings import RtmlSettings
from tml._rtml.shift import measure_shift, reverse_agreement

_GUARDED_ROUNDS = 2  # The first round with the overall gap, and the first with the classes' gaps.
_LEAST_ALIGNMENT = 0.01
_TOLERATED_ERROR = 0.01


@dataclass(frozen=True)
class Adaptation:
    factor: np.ndarray
    origin: np.ndarray
    target_codes: np.ndarray
    view: View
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
        converged = change <= settings.tol
    history = dict(
        zip(("objective", "discrepancy", "n_changed"), map(np.array, zip(*records, strict=True)), strict=True)
    )
    return alternation.result(history, change, converged)


class _Alternation:
    """The state that passes from round to round."""

    def __init__(self, problem: MetricProblem, domains: Domains, settings: RtmlSettings) -> None:
        self.problem, self.domains, self.settings = problem, domains, settings
        n_threads = settings.n_threads
        self.floor = EIGENVALUE_FLOOR * settings.safeguards
        self.view = View(settings.within_weights[0], settings.normalize)
        if settings.safeguards:
            self.view = choose_view(problem, domains, settings.within_weights, settings.normalize, n_threads)
        self.plain_labels = nearest_labels(domains, domains.rows, n_threads)
        self.labels = self.plain_labels
        self.alignment, self.mean_gap = 1.0, domains.mean_gap
        self.labeller: SpreadingLabeller | None = None
        self.report: dict[str, Any] = {"adapted": domains.n_target > 0}
        if domains.n_target and (settings.safeguards or settings.propagate):
            self._survey()
        self.factor = np.zeros((domains.rows.shape[1], 0))
        if not settings.closed_form:
            overall = np.outer(self.mean_gap, self.mean_gap)
            self.factor = problem.closed_form(settings.gap_weight * overall)

    def _survey(self) -> None:
        """Look at both domains in a metric that the known rows alone have shaped."""
        domains, settings = self.domains, self.settings
        factor = self.problem.closed_form(self.view.within_weight * domains.known_within, self.floor)
        embedded = self.view.embed(domains.rows, factor)
        shift = measure_shift(domains, embedded, settings.n_threads)
        self.report |= {"separation": shift.separation, "explained_by_shares": shift.explained_by_shares}
        if settings.propagate and domains.n_unknown:
            self.labeller = SpreadingLabeller(
                domains, shift, embedded, halves(domains)[1], settings.class_balance, settings.n_threads
            )
        if settings.safeguards:
            self.alignment, self.mean_gap = shift.separation**2, shift.drift
            self.unaligned_errors = neighbor_errors(domains, embedded, settings.n_threads)

    def _uses_labels(self, number: int) -> bool:
        """Plain nearest neighbours are too poor a start for the closed form, which would commit to them."""
        return number > 0 or not self.settings.closed_form or self.domains.n_unknown == 0

    def run_round(self, number: int) -> tuple[tuple[float, float, int], float]:
        """Returns the round's entry in the history, and the change that `tol` is held against."""
        domains, settings, before = self.domains, self.settings, self.factor
        gaps, within = self._terms(self._uses_labels(number) and domains.n_target > 0)
        while True:
            penalty = self.alignment * settings.gap_weight * gaps.T @ gaps + within
            if settings.closed_form:
                self.factor = self.problem.closed_form(penalty, self.floor)
            else:
                self.factor = self.problem.gradient_step(before, penalty)
            self.embedded = self.view.embed(domains.rows, self.factor[:, : settings.n_components])
            if not (number < _GUARDED_ROUNDS and self._harms_known_rows()):
                break
            self.alignment /= 4

        previous = self.labels
        if self.labeller:
            self.labels = self.labeller.labels(self.embedded, previous if number else None)
        elif domains.n_unknown:
            self.labels = nearest_labels(domains, self.embedded, settings.n_threads)
        n_changed = int(np.count_nonzero(self.labels != previous))
        change = n_changed / max(domains.n_unknown, 1) if self._uses_labels(number) else 1.0  # All are new.
        if not settings.closed_form:
            change = np.abs(self.factor @ self.factor.T - before @ before.T).max()
        discrepancy = settings.gap_weight * np.sum((gaps @ self.factor) ** 2)
        return (self.problem.objective(self.factor, penalty), discrepancy, n_changed), float(change)

    def _terms(self, labelled: bool) -> tuple[np.ndarray, np.ndarray | float]:
        """The gaps as rows, and the weighted covariance within classes."""
        domains, weight = self.domains, self.view.within_weight
        gaps = self.mean_gap[None]
        if labelled and self.settings.class_wise:
            class_gaps, presence = domains.class_gaps(self.labels)
            if self.settings.safeguards:
                # A class that has all but vanished from the target is mostly made of mistakes.
                class_gaps = class_gaps * np.minimum(presence, 1)[:, None]
            gaps = np.vstack([gaps, class_gaps])
        if weight == 0:
            return gaps, 0.0
        return gaps, weight * (domains.within(self.labels) if labelled else domains.known_within)

    def _harms_known_rows(self) -> bool:
        """Whether closing the gaps has also removed what tells the known classes apart."""
        if not (self.settings.safeguards and self.domains.n_target and self.alignment > _LEAST_ALIGNMENT):
            return False
        errors = neighbor_errors(self.domains, self.embedded, self.settings.n_threads)
        return clearly_above(errors - _TOLERATED_ERROR, self.unaligned_errors, deviations=2, share=0.5)

    def result(self, history: dict[str, np.ndarray], last_change: float, converged: bool) -> Adaptation:
        """The last round, or no adaptation where that labels the source back clearly better."""
        domains, n_threads = self.domains, self.settings.n_threads
        factor, labels, view = self.factor, self.labels, self.view
        report = self.report | {"alignment": self.alignment, "unit_length": view.unit_length}
        if self.labeller:
            report |= {
                "linear_weight": self.labeller.linear_weight,
                "balance_limit": self.labeller.balance_limit,
            }
        if self.settings.safeguards and domains.n_unknown:
            adapted = reverse_agreement(domains, self.embedded, labels, n_threads)
            plain = reverse_agreement(domains, domains.rows, self.plain_labels, n_threads)
            report |= {"reverse_agreement": float(adapted.mean()), "plain_agreement": float(plain.mean())}
            changed = np.count_nonzero(labels != self.plain_labels) / domains.n_unknown
            if should_fall_back(self.problem, adapted, plain, report["separation"], changed):
                report["adapted"] = False
                factor, labels = self.problem.unadapted(self.settings.n_components), self.plain_labels
                view = View(view.within_weight, False)
        origin = np.zeros(len(factor))
        if self.settings.safeguards and self.settings.normalize:
            origin = choose_origin(domains, factor, n_threads)
        return Adaptation(factor, origin, labels, view, history, last_change, converged, report)
