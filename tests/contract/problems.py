"""The data of the contract suite.

Set TML_CONTRACT_DATA to iris, wine, digits, large or wide to run the suite on other rows than the default.
"""

import os
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from sklearn import datasets


@dataclass(frozen=True, eq=False)
class Problem:
    """A source and a target. `y` is `truth`, with -1 in a third of the target's rows."""

    X: np.ndarray
    y: np.ndarray
    domain: np.ndarray
    truth: np.ndarray
    X_new: np.ndarray
    y_new: np.ndarray

    def but(self, **changes):
        return replace(self, **changes)

    def rows(self, kept):
        return self.but(X=self.X[kept], y=self.y[kept], domain=self.domain[kept], truth=self.truth[kept])

    def mapped(self, change):
        return self.but(X=change(self.X), X_new=change(self.X_new))

    @property
    def width(self):
        return self.X_new.shape[1]


def _problem(X, truth, n_source, n_target):
    n_rows = n_source + n_target
    domain = np.repeat([0, -1], [n_source, n_target])
    y = truth[:n_rows].copy()
    y[n_rows - n_target // 3 :] = -1
    return Problem(X[:n_rows], y, domain, truth[:n_rows], X[n_rows:], truth[n_rows:])


def blobs(n_rows=72, width=5, n_classes=3, seed=0):
    """Overlapping classes with no tied distances, and a shift between the domains."""
    random = np.random.default_rng(seed)
    truth = np.arange(n_rows + 200) % n_classes
    X = random.normal(size=(len(truth), width)) + 1.2 * random.normal(size=(n_classes, width))[truth]
    X *= random.uniform(0.7, 2.0, width)
    X[n_rows // 2 :] += random.normal(size=width)
    return _problem(X, truth, n_rows // 2, n_rows - n_rows // 2)


@cache
def real(name, seed=0):
    """Raw iris, wine or digits."""
    return dealt(*getattr(datasets, f"load_{name}")(return_X_y=True), seed)


def dealt(X, y, seed=0):
    """The rows dealt at random to the source, the target and the new rows."""
    order = np.random.default_rng(seed).permutation(len(y))
    return _problem(X[order], y[order], len(y) // 3, len(y) // 3)


@cache
def wide():
    """As embeddings are: the pair learners solve these in a subspace, and keep a map of low rank."""
    problem = blobs(n_rows=420, width=8, n_classes=4)
    random = np.random.default_rng(0)
    mixing = random.normal(size=(8, 520))
    return problem.mapped(lambda X: X @ mixing + 2 * random.normal(size=(len(X), 520)))


@cache
def standard():
    name = os.environ.get("TML_CONTRACT_DATA")
    made = {None: blobs, "": blobs, "large": lambda: blobs(3000, 24, 8), "wide": wide}
    return made[name]() if name in made else real(name)


def as_bytes(problem):
    """The problem in whole numbers from 0 to 255, which every dtype holds exactly."""
    low, high = problem.X.min(), problem.X.max()
    return problem.mapped(lambda X: np.round(255 * (X - low) / (high - low)).clip(0, 255))
