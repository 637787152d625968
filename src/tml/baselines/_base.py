"""What the baselines share: reading the rows, and the fit of those that adapt to an unlabelled target."""

from typing import Any, Self

import numpy as np

from tml._estimators.base import Embedder, RequestsDomain
from tml._estimators.transactions import fit_context
from tml._inputs.abilities import Abilities
from tml._numerics.blocks import Rows, read_rows
from tml._numerics.column_units import choose_units
from tml._numerics.memory import require_memory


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


class Adapter(RequestsDomain, Embedder):
    """Learns from labelled source rows and unlabelled target rows. Subclasses give `_adapt`."""

    _abilities = Abilities("adaptation")

    @fit_context
    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Adapt the pooled sources to the target, whose labels are never read.

        Without `sample_domain`, the unlabelled rows are the target.
        """
        X, labels = self._read(X, y, sample_domain)
        usable = self._usable_rows(X, labels, np.ones(X.shape[0], dtype=bool))
        labels.require_source(usable, "the source's y")
        used = np.flatnonzero(usable)
        rows, units = dense_rows(self, X, used, labels.codes, self._count_square_arrays())
        labels.warn_if_no_target(self)
        self._adapt(rows, units, labels.codes[used], labels.in_target[used])
        return self

    def _count_square_arrays(self) -> int:
        """How many d x d arrays the fit holds even where there are fewer rows than features."""
        return 0

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> None:
        """Set the results from X, which has been divided by `units` and may be overwritten."""
        raise NotImplementedError
