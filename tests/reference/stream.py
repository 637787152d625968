"""The stream kernel and the closed-form step, the slow way."""

import numpy as np
import scipy.linalg


def scatter_pass(table, pairs, signs, factor, metric, reach, stride, cap, thinning):
    width = table.shape[1]
    distances, scatters, counts = [], np.zeros((2, width, width)), [0, 0]
    candidates = np.flatnonzero(signs < 0)[::thinning]
    for position, ((j, k), sign) in enumerate(zip(pairs, signs, strict=True)):
        v = factor * (table[j].astype(float) - table[k])
        distances.append(v @ metric @ v)
        if (
            sign > 0
            or (position in candidates and distances[-1] <= reach)
            or position in candidates[::stride]
        ):
            scatters[int(sign < 0)] += np.outer(v, v) * cap / max(distances[-1], cap)
            counts[int(sign < 0)] += 1
    return np.array(distances), scatters, counts


def log_ratio(similar, dissimilar, base, shrinkage):
    """S^-½ Π₊(log(S^-½ D S^-½)) S^-½, after adding a multiple of the inverse base to S and D."""
    ridge = shrinkage * np.trace(base @ (similar + 1e-3 * dissimilar)) / len(base) * np.linalg.inv(base)
    whitener = np.linalg.inv(scipy.linalg.sqrtm(similar + ridge))
    values, vectors = np.linalg.eigh(whitener @ (dissimilar + ridge) @ whitener)
    return whitener @ (vectors * np.maximum(np.log(values), 0)) @ vectors.T @ whitener
