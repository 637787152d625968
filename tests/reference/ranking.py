"""The softmax loss, whitening and the ranking measures, written out in float64."""

import numpy as np
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist
from scipy.special import softmax


def softmax_loss(rows, batch, sharpness, floor, moves_documents=True):
    """The loss, and its gradient in `rows`."""
    rows = np.float64(rows)
    cosines, loss = rows @ rows.T, 0.0
    slopes = np.zeros_like(cosines)
    for i, query in enumerate(range(batch.first_query, len(rows))):
        listed, shares = (
            part[batch.starts[i] : batch.starts[i + 1]] for part in (batch.listed, batch.shares)
        )
        competes = (np.arange(len(rows)) < batch.n_candidates) & (batch.ids != batch.ids[query])
        competes[listed] = True
        chances = softmax(np.where(competes, sharpness * cosines[query], -np.inf))
        for match, share in zip(listed[shares > 0], shares[shares > 0], strict=True):
            loss -= share * np.log(chances[match] + share * floor)
            trust = share * chances[match] / (chances[match] + share * floor)
            slopes[query] += sharpness * trust * (chances - (np.arange(len(rows)) == match))
    return loss, (slopes + slopes.T if moves_documents else slopes) @ rows


def whitening(queries, documents, ridge):
    means = np.array([queries.mean(axis=0), documents.mean(axis=0)])
    scatter = np.cov((queries - documents).T, bias=True)
    size = max(ridge, len(scatter) / len(queries)) * np.trace(scatter) / len(scatter)
    return fractional_matrix_power(np.eye(len(scatter)) + (scatter + means.T @ means) / size, -0.5)


def chain_groups(pairs, n_rows):
    groups = np.arange(n_rows)
    for first, second in pairs:
        low, high = sorted(groups[[first, second]])
        groups[groups == high] = low
    return groups


def ranking_scores(queries, matches, gallery, k, grades=None):
    """The three scores of each query that has a match."""
    distances, scores = cdist(queries, queries if gallery is None else gallery), []
    gains = np.zeros(distances.shape)
    np.add.at(gains, tuple(matches.T), 1 if grades is None else grades)
    gains = np.sign(gains) if grades is None else gains
    for query in np.flatnonzero(gains.any(axis=1)):
        order = [
            row for row in np.lexsort((gains[query], distances[query])) if gallery is not None or row != query
        ]
        found, discounts = (
            gains[query, order],
            (np.arange(len(order)) < k) / np.log2(np.arange(len(order)) + 2),
        )
        ndcg = found @ discounts / (np.sort(found)[::-1] @ discounts)
        scores.append((found[:k].any(), 1 / ((found > 0).argmax() + 1), ndcg))
    return np.array(scores)
