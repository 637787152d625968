"""Weights for the rules, from the likelihood of held-out rows.

The probabilities are the softmax of a weighted sum of the rules' scores and of the logarithms of the classes'
shares. So one fit both mixes and calibrates. A log-normal prior holds it steady on a few dozen rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from tml._classify import tuning

_USUAL_SHARPNESS = 3.0  # The sum of the weights, for scores with a deviation of 1.
_ABSENT = -1e4
_SOFTENINGS = 2 ** -np.arange(0, 6, 0.125)


class Evidence(NamedTuple):
    """What the rules made of held-out rows."""

    scores: np.ndarray  # (rules, classes, rows)
    present: np.ndarray  # (classes, rows): whether the rules knew the class.
    codes: np.ndarray
    weights: np.ndarray  # 0 where a row was not held out, and shows only the size of the scores.


class Mixture(NamedTuple):
    weights: np.ndarray  # Of the rules, and last of the logarithms of the classes' shares.
    shares: np.ndarray  # Of the rules, once their scores have the same deviation.
    losses: np.ndarray  # Of the held-out rows.
    hits: np.ndarray


def join(parts: list[Evidence]) -> Evidence:
    return Evidence(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def fit_mixture(evidence: Evidence, log_shares: np.ndarray) -> Mixture:
    present = evidence.present
    scores = evidence.scores - (evidence.scores * present).sum(axis=1, keepdims=True) / present.sum(axis=0)
    scores *= present
    deviations = np.sqrt(np.einsum("rcn,rcn->r", scores, scores) / present.sum())
    used = np.flatnonzero(deviations > 1e-9)
    features = np.concatenate([scores[used] / deviations[used, None, None], [log_shares[:, None] * present]])
    flat, targets, offsets = features.reshape(len(features), -1), _targets(evidence), _ABSENT * ~present
    centre, precision = _prior(len(used))

    def log_chances(position: np.ndarray) -> np.ndarray:
        logits = np.append(np.exp(position[:-1]), position[-1]) @ flat
        return log_softmax(logits.reshape(present.shape) + offsets, axis=0)

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        logs, pull = log_chances(position), precision @ (position - centre)
        slopes = flat @ (np.exp(logs) * evidence.weights - targets).ravel()
        slopes[:-1] *= np.exp(position[:-1])
        return pull @ (position - centre) / 2 - np.vdot(logs, targets), slopes + pull

    bounds = [(value - 10, value + 10) for value in centre]
    position = minimize(loss, centre, method="L-BFGS-B", jac=True, bounds=bounds, tol=1e-8).x
    # A grid keeps rounding in the data from reaching the weights.
    position = np.round(32 * position) / 32
    weights, shares = np.zeros(len(scores) + 1), np.zeros(len(scores))
    weights[used], weights[-1] = np.exp(position[:-1]) / deviations[used], position[-1]
    shares[used] = np.exp(position[:-1]) / np.exp(position[:-1]).sum()
    logs = log_chances(position)
    return Mixture(
        weights,
        shares,
        -logs[evidence.codes, np.arange(logs.shape[1])],
        logs.argmax(axis=0) == evidence.codes,
    )


def softened(weights: np.ndarray, scores: np.ndarray, log_shares: np.ndarray, accuracy: float) -> np.ndarray:
    """The weights, scaled down until the best class of these rows has that mean probability."""
    logits = np.tensordot(weights[:-1], scores, 1) + weights[-1] * log_shares[:, None]
    for factor in _SOFTENINGS:
        if softmax(factor * logits, axis=0).max(axis=0).mean() <= accuracy:
            break
    return factor * weights


def _targets(evidence: Evidence) -> np.ndarray:
    """Weighted one-hot classes, less Laplace's chance that the next row goes wrong although none has."""
    doubt = 1 / (evidence.weights.sum() + 2)
    targets = doubt * evidence.present / evidence.present.sum(axis=0)
    targets[evidence.codes, np.arange(len(evidence.codes))] += 1 - doubt
    return targets * evidence.weights


def _prior(n_rules: int) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the precision of the log weights, and then of the power of the classes' shares."""
    centre = np.append(np.full(n_rules, np.log(_USUAL_SHARPNESS / max(n_rules, 1))), tuning.CLASS_SHARE_POWER)
    covariance = np.zeros((len(centre), len(centre)))
    # Each weight strays on its own, and with all others, which is sharpness.
    covariance[:-1, :-1] = tuning.PRIOR_DEVIATION**2 * np.eye(n_rules) + 1
    covariance[-1, -1] = tuning.CLASS_SHARE_POWER**2
    return centre, np.linalg.inv(covariance)
