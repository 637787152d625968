"""Weights for the rules, from the likelihood of held-out rows.

The probabilities are the softmax of a weighted sum of the rules' scores and of the logarithms of the classes'
shares. So one fit both mixes and calibrates. A log-normal prior holds it steady on a few dozen rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from tml._classify import tuning
from tml._kernels.likelihood import log_partition

# Below a row's best score. Far rows and far classes would otherwise decide the deviations.
_LOWEST_SCORE = -8.0


class Mixture(NamedTuple):
    weights: np.ndarray  # Of the rules, and last of the logarithms of the classes' shares.
    shares: np.ndarray  # Of the rules, once their scores have the same deviation.
    log_chances: np.ndarray  # (classes, rows)


def fit_mixture(
    tables: np.ndarray, codes: np.ndarray, weights: np.ndarray, counts: np.ndarray, has_sources: bool
) -> Mixture:
    """`tables` is (rules, classes, rows). A row of weight 0 shows only the size of the scores."""
    scores = np.maximum(tables - tables.max(axis=1, keepdims=True, initial=-1e300), _LOWEST_SCORE)
    scores[:, ~np.isfinite(tables).all(axis=0)] = 0  # A class whose only row was held out draws level.
    scores -= scores.mean(axis=1, keepdims=True)
    # A handful of rows can lie so evenly apart that their scores hardly differ, as those of new rows will.
    deviations = np.sqrt((np.square(scores).sum(axis=(1, 2)) + tuning.PRIOR_SQUARES) / scores[0].size)
    deviations = np.exp(_on_a_grid(np.log(deviations)))
    used, log_counts = np.flatnonzero(tables.any(axis=(1, 2))), np.log(counts)[:, None]
    features = np.concatenate([scores[used] / deviations[used, None, None], [log_counts + 0 * scores[0]]])
    centre, precision = _prior(used, has_sources)
    # Rare classes get more say, as in a case-control study, and the offsets make up for it.
    offsets, n_rows = -tuning.RARE_CLASS_WEIGHT * log_counts, np.count_nonzero(weights)
    weights = weights * np.exp(offsets[codes, 0])
    weights *= n_rows / (weights.sum() or 1.0)
    # Laplace's chance that the next row goes wrong although none has is spread by the classes' shares.
    targets = softmax(log_counts + offsets) * weights / (n_rows + 2)
    targets[codes, np.arange(len(codes))] += weights * (n_rows + 1) / (n_rows + 2)

    features = np.ascontiguousarray(features)
    observed, constant = np.tensordot(features, targets), np.sum(offsets * targets)

    def weights_at(position: np.ndarray) -> np.ndarray:
        return np.append(np.exp(position[:-1]), position[-1])

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        on_features, pull = weights_at(position), precision @ (position - centre)
        value, slopes = log_partition(features, on_features, offsets[:, 0], weights)
        slopes -= observed
        slopes[:-1] *= on_features[:-1]
        return pull @ (position - centre) / 2 + value - on_features @ observed - constant, slopes + pull

    bounds = [(value - 10, value + 10) for value in centre]
    position = minimize(loss, centre, method="L-BFGS-B", jac=True, bounds=bounds, tol=1e-8).x
    position = _on_a_grid(position)
    found, shares = np.zeros(len(scores) + 1), np.zeros(len(scores))
    found[used], found[-1] = np.exp(position[:-1]) / deviations[used], position[-1]
    shares[used] = softmax(position[:-1])
    return Mixture(found, shares, log_softmax(np.tensordot(weights_at(position), features, 1), axis=0))


def _on_a_grid(values: np.ndarray) -> np.ndarray:
    """It keeps rounding in the data from reaching the weights."""
    return np.round(32 * values) / 32


def _prior(rules: np.ndarray, has_sources: bool) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the precision of those rules' log weights, and then of the power of the class shares."""
    on_plain = tuning.PLAIN_WITH_SOURCES if has_sources else 1
    shares = np.multiply(tuning.RULE_SHARES, [1, 1, 1, on_plain])[rules]
    deviations = np.take(tuning.RULE_DEVIATIONS, rules)
    centre = np.append(np.log(tuning.SHARPNESS * shares / shares.sum()), tuning.CLASS_SHARE_POWER)
    covariance = np.diag(np.append(deviations, tuning.CLASS_SHARE_POWER) ** 2)
    covariance[:-1, :-1] += tuning.SHARPNESS_DEVIATION**2  # The weights also stray together.
    return centre, np.linalg.inv(covariance)
