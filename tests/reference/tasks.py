"""Small random tasks and metrics."""

import numpy as np


def blobs(seed, n=30, d=4, n_classes=3, spread=1.0):
    generator = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    return (spread * generator.normal(size=(n_classes, d))[y] + generator.normal(size=(n, d))) / d**0.5, y


def random_metric(seed, d=4, rank=None):
    factor = np.random.default_rng(seed).normal(size=(d, rank or d))
    return factor @ factor.T / factor.shape[1]


def related_task(seed, n, d=20, n_classes=5, informative=slice(0, 4)):
    """Classes of its own, which differ only in the `informative` columns; the others are loud noise."""
    generator = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    X = 1.5 * generator.normal(size=(n, d))
    width = len(range(d)[informative])
    X[:, informative] = 1.5 * generator.normal(size=(n_classes, width))[y] + 0.4 * generator.normal(
        size=(n, width)
    )
    return X, y
