"""The softmax loss, the descent's step and the ranking measures, written out in float64."""

import numpy as np
from scipy.spatial.distance import cdist


def softmax_loss(rows, groups, n_candidates, matches, non_matches, sharpness, floor):
    """The loss, and its gradient in `rows`. Both lists hold pairs, each with its query first."""
    rows = np.float64(rows)
    closeness, loss = np.exp(sharpness * rows @ rows.T), 0.0
    slopes = np.zeros_like(closeness)
    for query, match in matches:
        counts = np.float64((groups != groups[query]) & (np.arange(len(rows)) < n_candidates))
        np.add.at(counts, non_matches[non_matches[:, 0] == query, 1], 1)
        counts[match] += 1
        shares = counts * closeness[query] / (counts @ closeness[query])
        chance = closeness[query, match] / (counts @ closeness[query])
        loss -= np.log((chance + floor) / (1 + floor))
        slopes[query] += sharpness * chance / (chance + floor) * (shares - (np.arange(len(rows)) == match))
    return loss, (slopes + slopes.T) @ rows


def chain_groups(pairs, n_rows):
    groups = np.arange(n_rows)
    for first, second in pairs:
        low, high = sorted(groups[[first, second]])
        groups[groups == high] = low
    return groups


def ranking_scores(queries, matches, gallery, k):
    distances, scores = cdist(queries, queries if gallery is None else gallery), []
    for query in np.unique(matches[:, 0]):
        is_match = np.isin(np.arange(distances.shape[1]), matches[matches[:, 0] == query, 1])
        order = [
            row for row in np.lexsort((is_match, distances[query])) if gallery is not None or row != query
        ]
        found, discounts = is_match[order], 1 / np.log2(np.arange(len(order)) + 2)
        ndcg = (found @ (discounts * (np.arange(len(order)) < k))) / discounts[: min(k, found.sum())].sum()
        scores.append((found[:k].any(), 1 / (found.argmax() + 1), ndcg))
    return np.mean(scores, axis=0)
