"""Class probabilities from ridge regression, in which no row's own label counts toward its score."""

import numpy as np
import scipy.linalg

from tml._numerics.spreading import unit_sums
from tml._rtml.domains import Domains

_RIDGE = 0.3  # In units of the mean variance of a coordinate.
_TARGET_WEIGHT = 0.5  # Of a pseudo-label, against a true one.
# Sharper scales can suit the source, but are overconfident on a shifted target.
_SCALES = 2.0 ** np.arange(0, 4.5, 0.5)


class LinearLabeller:
    """Regresses one-hot classes on the rows. `drift` is first taken off the target rows."""

    def __init__(self, domains: Domains, drift: np.ndarray) -> None:
        centred = domains.rows - domains.rows.mean(axis=0)
        deviation = np.sqrt(np.vdot(centred, centred) / centred.size) or 1.0
        centred[domains.target] -= drift
        # A large constant column leaves the intercept all but free of the ridge.
        design = np.column_stack([centred / deviation, np.full(len(centred), 100.0)])
        known, self.unknown = design[domains.known], design[len(domains.codes) :]
        self.n_classes = domains.n_classes
        truth = self._one_hot(domains.codes)
        gram, self.moments = known.T @ known, known.T @ truth

        inverse = _ridge_inverse(gram, len(known))
        coefficients = inverse @ self.moments
        held_out = _leave_one_out(known @ coefficients, _leverage(known @ inverse, known), truth)
        self.error = float(np.mean(held_out.argmax(axis=1) != domains.codes))
        own = np.arange(len(known)), domains.codes
        self.scale = max(_SCALES, key=lambda scale: np.log(_softmax(scale * held_out)[own] + 0.01).sum())

        weight = len(known) + _TARGET_WEIGHT * len(self.unknown)
        self.solved = self.unknown @ _ridge_inverse(
            gram + _TARGET_WEIGHT * self.unknown.T @ self.unknown, weight
        )
        self.leverage = _TARGET_WEIGHT * _leverage(self.solved, self.unknown)
        # The known rows alone trust directions in which only the target varies. A fit that also asks the
        # target for constant scores mutes those, but favours features that the target lacks. So take the mean
        # of both.
        muted = self._scores(np.tile(domains.shares, (len(self.unknown), 1))) * weight / len(known)
        self.first_scores = (self.unknown @ coefficients + muted) / 2

    def probabilities(self, codes: np.ndarray | None) -> np.ndarray:
        """For the rows of unknown class, given their pseudo-labels if they have any yet."""
        return _softmax(
            self.scale * (self.first_scores if codes is None else self._scores(self._one_hot(codes)))
        )

    def _scores(self, targets: np.ndarray) -> np.ndarray:
        fitted = self.solved @ (self.moments + _TARGET_WEIGHT * self.unknown.T @ targets)
        return _leave_one_out(fitted, self.leverage, targets)

    def _one_hot(self, codes: np.ndarray) -> np.ndarray:
        return (codes[:, None] == np.arange(self.n_classes)).astype(np.float64)


def _ridge_inverse(gram: np.ndarray, n_rows: float) -> np.ndarray:
    identity = np.eye(len(gram))
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram + _RIDGE * n_rows * identity), identity)


def _leverage(solved: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", solved, rows)[:, None]


def _leave_one_out(fitted: np.ndarray, leverage: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return (fitted - leverage * targets) / (1 - leverage)


def _softmax(scores: np.ndarray) -> np.ndarray:
    return unit_sums(np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -50)))
