"""Rules fitted to some of the candidates, and scored on others."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tml._decisions import panel as panels
from tml._decisions import rules
from tml._decisions.answering import familiarity_of
from tml._decisions.candidates import Candidates
from tml._decisions.mixture import Evidence, Mixture, fit_mixture, join
from tml._decisions.panel import Embed
from tml._decisions.rules import GUESSED, LABELLED, SOURCE, Examples, View
from tml._numerics.sampling import renumber, sample_by_class, stratified_folds

_N_FOLDS = 4
_ENOUGH_HELD_OUT = 500
MOST_SCORES = 2**19  # Held-out rows times classes.
_MOST_ROWS_IN_A_FOLD, _MOST_VALUES_IN_A_FOLD = 20_000, 2**26


@dataclass(frozen=True)
class Fold:
    """A metric that has not seen the labels of some rows."""

    held_out: np.ndarray  # Positions among the candidates.
    embed: Embed
    codes: np.ndarray  # Of all candidates, with the guesses made without those labels.


class Trial(NamedTuple):
    evidence: Evidence
    familiarity: np.ndarray
    scarcity: np.ndarray


def deal(candidates: Candidates, kind: int) -> list[np.ndarray]:
    """Enough folds of the rows of one kind."""
    rows = np.flatnonzero(candidates.kinds == kind)
    generator = np.random.default_rng(0)
    rows = rows[sample_by_class(candidates.codes[rows], _N_FOLDS * _ENOUGH_HELD_OUT, generator)]
    membership = stratified_folds(renumber(candidates.codes[rows]), _N_FOLDS)
    n_folds = min(_N_FOLDS, len(rows), -(-_N_FOLDS * _ENOUGH_HELD_OUT // max(len(rows), 1)))
    return [rows[membership == fold] for fold in range(n_folds)]


@dataclass(frozen=True)
class Judge:
    """A task's candidates, and the spaces in which they are compared."""

    candidates: Candidates
    embed: Embed
    plain: Embed | None  # None where plain distance would add nothing, or cost too much.

    @cached_property
    def width(self) -> int:
        """Of the embedding."""
        return self.embed(self.candidates.rows[:1]).shape[1]

    def folds_of(self, kind: int) -> list[Fold]:
        """For rows whose labels the metric has not seen."""
        return [Fold(rows, self.embed, self.candidates.codes) for rows in deal(self.candidates, kind)]

    def score_folds(self, folds: list[Fold], choices: list[tuple[int, ...]]) -> list[Trial]:
        """Each choice's scores for the same held-out rows, or nothing if no row can be judged."""
        candidates, found = self.candidates, []
        for fold in folds:
            may_train = np.ones(len(fold.codes), dtype=bool)
            may_train[fold.held_out] = False
            trains = [np.flatnonzero(may_train & np.isin(candidates.kinds, kinds)) for kinds in choices]
            known = np.unique(fold.codes[trains[0]])
            judged = fold.held_out[np.isin(candidates.codes[fold.held_out], known)]
            if len(judged) and len(known) > 1:
                judged = judged[:: -(-len(judged) * len(folds) * candidates.n_classes // MOST_SCORES)]
                found.append([self.score(fold, train, judged) for train in trains])
        return [self._joined(parts) for parts in zip(*found, strict=True)]

    def score(self, fold: Fold, train: np.ndarray, judged: np.ndarray) -> Trial:
        candidates = self.candidates
        n_landmarks = panels.count_landmarks(candidates.kinds[train]) // 2
        size = min(_MOST_ROWS_IN_A_FOLD, _MOST_VALUES_IN_A_FOLD // self.width)
        views = self.views(fold.embed, train, fold.codes, size, n_landmarks)
        blocks = [embed(candidates.rows[judged]) for embed in (fold.embed, self.plain) if embed]
        codes, trusted = candidates.codes[judged], candidates.kinds != GUESSED
        present = np.bincount(views[0]["codes"], minlength=candidates.n_classes) > 0
        evidence = Evidence(
            rules.separate_scores(views, blocks),
            np.tile(present[:, None], len(judged)),
            codes,
            candidates.weights[judged],
        )
        kept, lost = (
            np.bincount(fold.codes[r[trusted[r]]], minlength=len(present)) for r in (train, fold.held_out)
        )
        scarcity = (np.maximum(kept, 1) / np.maximum(kept + lost, 1))[codes]
        return Trial(evidence, familiarity_of(views).work(blocks), scarcity)

    def _joined(self, parts: tuple[Trial, ...]) -> Trial:
        evidence = join([part.evidence for part in parts])
        weights = evidence.weights
        if (self.candidates.kinds == LABELLED).any():
            # Folds of a large task hold more than their share of its small classes.
            found = np.bincount(evidence.codes, weights)[evidence.codes]
            weights = weights * self.counts((LABELLED,))[evidence.codes] / found
        scarcity = np.concatenate([part.scarcity for part in parts])
        # Of two rows, the one that is left is also the centroid, so the folds cannot tell those rules apart.
        if np.median(scarcity) <= 1 / 2:
            evidence.scores[rules.NAMES.index("nearest row")] = 0
        familiarity = np.concatenate([part.familiarity for part in parts])
        return Trial(evidence._replace(weights=weights / weights.mean()), familiarity, scarcity)

    def mix(self, trial: Trial, kinds: tuple[int, ...]) -> Mixture:
        return fit_mixture(trial.evidence, panels.log_shares(self.counts(kinds)))

    def counts(self, kinds: tuple[int, ...]) -> np.ndarray:
        """Each class's rows in the target, or else in the sources."""
        candidates = self.candidates
        counted = np.isin(candidates.kinds, [kind for kind in kinds if kind != SOURCE] or kinds)
        counts = np.bincount(candidates.codes[counted], candidates.weights[counted], candidates.n_classes)
        return np.maximum(counts, 0.5)

    def views(
        self, embed: Embed, train: np.ndarray, codes: np.ndarray, size: int, n_landmarks: int
    ) -> list[View]:
        candidates, views = self.candidates, []
        spaces = [(embed, size)]
        spaces += [(self.plain, panels.MOST_PLAIN_ROWS)] if self.plain else []
        for index, (space, limit) in enumerate(spaces):
            kept = train[panels.sample_examples(codes[train], candidates.kinds[train], limit)]
            # A class's minima stay in the cache while its rows pass.
            kept = kept[np.argsort(renumber(codes[kept]), kind="stable")]
            points = space(candidates.rows[kept])
            examples = Examples(points, codes[kept], candidates.weights[kept], candidates.kinds[kept])
            kernel = rules.default_kernel(is_plain=index > 0)
            views.append(rules.fit_view(examples, candidates.n_classes, kernel, n_landmarks))
        return views
