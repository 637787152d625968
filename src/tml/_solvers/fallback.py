"""The metric for a target whose labels give no pairs to learn from."""

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.psd import narrow_factor
from tml._solvers.batch import Solution
from tml._solvers.blend import Blend
from tml._solvers.preparation import read_dense
from tml._solvers.settings import Optimum, Settings, Weights
from tml._solvers.transfer import TargetFit

_ROWS_FOR_SIZES = 2000


def mean_of_sources(
    X: Rows, rows: np.ndarray, codes: np.ndarray, sources: list[np.ndarray], settings: Settings
) -> TargetFit:
    """The mean of the sources; with rescaling, after each is brought to the same variance on X."""
    count = len(sources)
    if settings.pairs.rescale:
        sample = read_dense(X, np.arange(0, X.shape[0], -(-X.shape[0] // _ROWS_FOR_SIZES)))
        sample = sample - sample.mean(axis=0)
        sizes = [np.linalg.norm(sample @ source) / len(sample) ** 0.5 for source in sources]
        if min(sizes) == 0:
            sizes = [np.linalg.norm(source) for source in sources]
        sources = [source / size for source, size in zip(sources, sizes, strict=True)]
    factor = narrow_factor(np.hstack(sources) / count**0.5)
    unsolved = Solution([factor], np.inf, np.inf, 0, {"objective": np.zeros(0)}, converged=True)
    optimum = Optimum(unsolved, Weights(0.0), np.eye(count + 1) / (count + 1))
    return TargetFit(factor, optimum, np.zeros(count), Blend(0.0, 0.0, np.full(count, 1 / count)))
