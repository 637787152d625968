"""What the baselines share: reading the rows, and the fit of those that adapt to an unlabelled target."""

from typing import Any, Self

import numpy as np

from tml._estimators.base import Embedder, RequestsDomain, fit_context
from tml._estimators.checks import check_features, check_n_components
from tml._estimators.labels import check_adaptation_labels, require_pairs, warn_if_no_target
from tml._numerics.blocks import Rows, read_rows
from tml._numerics.memory import require_memory
from tml._numerics.units import column_units


def dense_rows(estimator: Any, X: Rows, rows: np.ndarray, n_squares: int) -> tuple[np.ndarray, np.ndarray]:
    """A copy of the rows divided by their units, and the units. The fit holds `n_squares` d x d arrays."""
    width = X.shape[1]
    check_n_components(getattr(estimator, "n_components", None), width)
    require_memory(
        4 * len(rows) * width + n_squares * width**2 + 6 * min(len(rows), width) ** 2,
        f"{type(estimator).__name__} on {len(rows):,} rows of {width:,} features",
        "Reduce the features first, for instance by PCA or TruncatedSVD, or pass fewer rows.",
    )
    dense = read_rows(X, rows)
    units = column_units(dense) if estimator.scale == "auto" else np.ones(width)
    return dense / units, units


class Adapter(RequestsDomain, Embedder):
    """Learns from labelled source rows and unlabelled target rows. Subclasses give `_adapt`."""

    unlabeled: Any

    @fit_context
    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Adapt to the target, whose labels are never read.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Source and target rows, in any order.
        y : array-like of shape (n_samples,)
            Class labels. Only the source's count.
        sample_domain : array-like of int of shape (n_samples,), default=None
            0 or above for a source row, negative for a target row. Sources are pooled. None takes the
            unlabelled rows as the target.

        Returns
        -------
        self : object
        """
        X = check_features(self, X, reset=True)
        labels, domain = check_adaptation_labels(y, sample_domain, X.shape[0], self.unlabeled)
        require_pairs(labels.codes, "the source's y")
        rows, units = dense_rows(self, X, np.arange(X.shape[0]), self._count_square_arrays())
        warn_if_no_target(self, domain)
        self._adapt(rows, units, labels.codes, domain < 0)
        return self

    def _count_square_arrays(self) -> int:
        """How many d x d arrays the fit holds even where there are fewer rows than features."""
        return 0

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> None:
        """Set the results from X, which has been divided by `units` and may be overwritten."""
        raise NotImplementedError

    def _reference_rows(
        self, y: Any, sample_domain: Any, n_rows: int, use_transduction: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        labels, _ = check_adaptation_labels(y, sample_domain, n_rows, self.unlabeled)
        return labels.labelled_rows, labels.classes[labels.codes[labels.labelled_rows]]
