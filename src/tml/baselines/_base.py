"""What the baselines share: reading the rows, and the fit of those that adapt to an unlabelled target."""

from typing import Any, ClassVar

import numpy as np

from tml._base.learner import RowLearner
from tml._core.fit import Fit, Supervision
from tml._core.maps import Map
from tml._inputs.labels import require_source
from tml._numerics.cleaning.units import choose_units
from tml._numerics.runtime.memory import Rows, read_rows, require_memory


def dense_rows(
    estimator: Any, X: Rows, rows: np.ndarray, codes: np.ndarray, n_squares: int
) -> tuple[np.ndarray, np.ndarray]:
    """A copy of the rows divided by their units, and the units. The fit holds `n_squares` d x d arrays."""
    width = X.shape[1]
    require_memory(
        4 * len(rows) * width + n_squares * width**2 + 6 * min(len(rows), width) ** 2,
        f"{type(estimator).__name__} on {len(rows):,} rows of {width:,} features",
        "Reduce the features first, for instance by PCA or TruncatedSVD, or pass fewer rows.",
    )
    dense = read_rows(X, rows)
    units = np.ones(width)
    if estimator.scale == "auto":
        units = choose_units([(dense, codes[rows])], np.random.default_rng(0))
    return dense / units, units


class Adapter(RowLearner):
    """Adapts the pooled sources to the target, whose labels are never read. Subclasses give `_adapt`."""

    _setting, _expects_unlabelled = "adaptation", True
    _n_squares: ClassVar[Any] = 0  # The d x d arrays that a fit holds even with fewer rows than features.

    def _learn(self, X: Rows, labels: Supervision, keep_folds: bool) -> Fit:
        usable = self._usable_rows(X, labels, np.ones(X.shape[0], dtype=bool))
        require_source(labels, usable, "the source's y")
        used = np.flatnonzero(usable)
        rows, units = dense_rows(self, X, used, labels.codes, self._n_squares)
        labels.warn_if_no_target(self)
        return Fit(labels, [self._adapt(rows, units, labels.codes[used], labels.in_target[used])])

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> Map:
        """The map of X, which has been divided by `units` and may be overwritten."""
        raise NotImplementedError
