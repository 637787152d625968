"""What a user may set for a pair learner, and what a fit gives back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tml._core.fit import FoldFit
from tml._core.maps import Metric
from tml._pairs.loss.task import PairOptions
from tml._pairs.solver.batch import Solution, Stop

Weight = float | str  # A number, "auto" or "bayes".


@dataclass(frozen=True)
class PairSettings:
    pairs: PairOptions
    stop: Stop
    max_samples: int | None
    seed: int
    ridge: Weight
    transfer_weight: Weight = 0.0
    manifold_weight: Weight = 0.0
    prior_shape: float = 1.0
    prior_rate: float = 1.0
    prior_count: str = "printed"
    mean_distance: float | None = None  # X is scaled as a whole to this mean squared distance between rows.
    blend: bool = False
    choose_pairs: bool = False
    socp: bool = False
    learning_rate: float | None = None  # Set for the online metric step.
    n_steps: int | None = None
    n_graph_neighbors: int = 10
    self_training: bool = False
    class_balance: bool | str = False
    keep_folds: bool = False
    max_directions: int | str | None = None
    n_components: int | None = None

    @property
    def is_online(self) -> bool:
        return self.learning_rate is not None

    def is_validated(self, weight: Weight) -> bool:
        """Whether held-out rows choose this weight. The batch solver takes a first Bayesian one from them."""
        return weight == "auto" or (weight == "bayes" and not self.is_online)

    def generator(self) -> np.random.Generator:
        """A fresh stream for each use, so that skipping one random step does not move the others."""
        return np.random.default_rng(self.seed)


@dataclass(frozen=True)
class Weights:
    ridge: float
    transfer: float = 0.0
    manifold: float = 0.0


@dataclass(frozen=True)
class Optimum:
    """A solved problem, in the solver's coordinates. `covariance` is Ω."""

    solution: Solution
    weights: Weights
    covariance: np.ndarray


@dataclass(frozen=True)
class Blend:
    """Shares of the mean squared distance of the pairs. They sum to 1."""

    target: float
    identity: float
    sources: np.ndarray


@dataclass(frozen=True)
class TargetFit:
    metric: Metric  # In the units of X.
    optimum: Optimum
    relevance: np.ndarray
    blend: Blend
    folds: Sequence[FoldFit] = ()  # Only under `keep_folds`, and if a blend was chosen on them.
