"""The metric for a target whose labels give no pairs to learn from."""

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.psd import mean_factor, narrow_factor
from tml._pairs.blend import Blend
from tml._pairs.preparation import read_dense
from tml._pairs.settings import Optimum, PairSettings, Weights
from tml._pairs.solver.batch import Solution
from tml._pairs.transfer import TargetFit

_ROWS_FOR_SIZES = 2000


def fall_back_on_sources(X: Rows, sources: list[np.ndarray], settings: PairSettings) -> TargetFit:
    """The mean of the sources; with rescaling, after each is brought to the same variance on X."""
    count, sample = len(sources), None
    if settings.pairs.rescale:
        sample = read_dense(X, np.arange(0, X.shape[0], -(-X.shape[0] // _ROWS_FOR_SIZES)))
        sample = sample - sample.mean(axis=0)
    factor = narrow_factor(mean_factor(sources, sample))
    unsolved = Solution([factor], np.inf, np.inf, 0, {"objective": np.zeros(0)}, converged=True)
    optimum = Optimum(unsolved, Weights(0.0), np.eye(count + 1) / (count + 1))
    return TargetFit(factor, optimum, np.zeros(count), Blend(0.0, 0.0, np.full(count, 1 / count)))
