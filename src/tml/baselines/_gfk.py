"""The geodesic flow kernel."""

from typing import Any, ClassVar

import numpy as np

from tml._estimators.base import MetricLearner
from tml._estimators.parameters import AUTO, Rule, integer
from tml._solvers.gfk import geodesic_flow_factor, principal_subspace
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
        "auto" standardises the columns if they share no unit. None takes X as given.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, besides None and NaN. "auto" is -1, unless all labels are ±1.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear map, in the units of X, by falling eigenvalue.
    metric_ : ndarray of shape (n_features, n_features)
        ``components_.T @ components_``.
    subspace_size_ : int
        The dimension used.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names of X, if it had any.
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {"subspace_size": integer(1) | AUTO}

    def __init__(
        self,
        *,
        subspace_size: int | str = "auto",
        n_components: int | None = None,
        scale: str | None = "auto",
        unlabeled: Any = "auto",
    ) -> None:
        self.subspace_size = subspace_size
        self.n_components = n_components
        self.scale = scale
        self.unlabeled = unlabeled

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> None:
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
        self._store_factor(geodesic_flow_factor(source[:, :rank], target[:, :rank]) / units[:, None])
