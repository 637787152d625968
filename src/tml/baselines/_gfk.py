"""The geodesic flow kernel (Gong, Shi, Sha and Grauman 2012).

    G = ∫₀¹ Φ(t) Φ(t)ᵀ dt

Φ(t) is an orthonormal basis along the geodesic from the source's principal subspace to the target's. Its
columns are a cos(t θ) + b sin(t θ), one for each principal angle θ, so G has one 2 x 2 block for each.
"""

from typing import Any, ClassVar

import numpy as np

from tml._base.learner import MetricLearner
from tml._core.maps import LinearMap, Map
from tml._inputs.fields import Report
from tml._inputs.parameters import AUTO, Rule, integer
from tml._numerics.linalg.frame import leading_eigenvectors, row_span
from tml.baselines._base import Adapter

_AUTO_SUBSPACE_SIZE = 20


class GFK(Adapter, MetricLearner):
    """The geodesic flow kernel (Gong, Shi, Sha and Grauman 2012).

    The metric is the mean projector along the shortest path from the source's principal subspace to the
    target's.

    Parameters
    ----------
    subspace_size : int or "auto", default="auto"
        The dimension of both subspaces, up to the rank of either domain. The metric has up to twice this
        rank. "auto" is 20, or half the number of features, or that limit, whichever is least.
    n_components : int or None, default=None
        Keep only this many leading components of the metric.
    scale : {"auto", None}, default="auto"
        "auto" standardises the columns if they share no unit, and leaves out far rows. None takes X as given.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, as in `RDML`.

    Attributes
    ----------
    components_, metric_, n_features_in_, feature_names_in_
        As in `RDML`.
    subspace_size_ : int
        The dimension used.

    See Also
    --------
    tml.RTML : This library's learner for the same data.

    Notes
    -----
    Both subspaces come from PCA, and the integral has a closed form in their principal angles.

    References
    ----------
    B. Gong, Y. Shi, F. Sha and K. Grauman, "Geodesic flow kernel for unsupervised domain adaptation", CVPR,
    2012.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from tml import MetricKNN
    >>> from tml.baselines import GFK
    >>> X, y = load_digits(return_X_y=True)
    >>> domain = np.where(np.arange(len(y)) < 900, 0, -1)
    >>> knn = MetricKNN(GFK()).fit(X, y, sample_domain=domain)  # Target labels are not read.
    >>> knn.score(X[900:], y[900:])
    0.9...
    """

    subspace_size_: Report[int]

    _n_buckets = 0
    _parameter_rules: ClassVar[dict[str, Rule]] = {"subspace_size": integer(1) | AUTO}

    def __init__(
        self,
        *,
        subspace_size: int | str = "auto",
        n_components: int | None = None,
        scale: str | None = "auto",
        unlabeled: Any = "auto",
    ) -> None:
        self._keep(locals())

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> Map:
        size = self.subspace_size
        if isinstance(size, str):
            size = int(np.clip(X.shape[1] // 2, 1, _AUTO_SUBSPACE_SIZE))
        source = principal_subspace(X[~is_target], size)
        target = principal_subspace(X[is_target], size) if is_target.any() else source
        rank, poorer = min((source.shape[1], "source"), (target.shape[1], "target"))
        if rank == 0:
            raise ValueError(f"GFK needs at least two different {poorer} rows, to find their subspace.")
        if rank < size and self.subspace_size != "auto":
            raise ValueError(
                f"subspace_size={size} is above the limit, {rank}: the rank of the {poorer} rows."
            )
        self.subspace_size_ = rank
        factor = geodesic_flow_factor(source[:, :rank], target[:, :rank]) / units[:, None]
        return LinearMap(factor).on_principal_axes(self.n_components)


def principal_subspace(X: np.ndarray, k: int) -> np.ndarray:
    """The k leading principal directions as columns, or fewer if the rank is lower."""
    # Subtracting a row first makes identical rows exactly zero.
    shifted = X - X[0]
    span, rows = row_span(shifted - shifted.mean(axis=0))
    return span.factor_out(leading_eigenvectors(rows.T @ rows, k))


def geodesic_flow_factor(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A factor F (d x 2k) of G, from two orthonormal bases (d x k)."""
    left, cosines, right = np.linalg.svd(source.T @ target)
    start = source @ left
    across = target @ right.T - start * cosines
    sines = np.linalg.norm(across, axis=0)
    across /= np.where(sines > 0, sines, 1.0)
    angles = np.arctan2(sines, cosines)
    # The Cholesky factor of the integrals of cos², cos sin and sin².
    mean_squared_cosine = (1 + np.sinc(2 * angles / np.pi)) / 2
    first = np.sqrt(mean_squared_cosine)
    mixed = sines * np.sinc(angles / np.pi) / (2 * first)
    second = np.sqrt(np.maximum(1 - mean_squared_cosine - mixed**2, 0))
    return np.hstack([start * first + across * mixed, across * second])
