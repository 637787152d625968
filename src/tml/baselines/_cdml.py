"""Cross-domain metric learning."""

from typing import Any, ClassVar

import numpy as np

from tml._estimators.base import MetricLearner
from tml._estimators.parameters import NON_NEGATIVE, POSITIVE, Rule, integer, number
from tml._numerics.graph import neighbor_graph
from tml._numerics.threads import resolve_threads
from tml._solvers.cdml import solve_cdml
from tml.baselines._base import Adapter


class CDML(Adapter, MetricLearner):
    """Cross-domain metric learning (Wang, Wang, Zhang and Xu 2014), reconstructed from a description.

    It may differ from its authors' method. The metric is the inverse of
    X_sᵀ K_s⁻¹ X_s + X_tᵀ K_t⁻¹ X_t + μ n Φ⁰, with a ridge. K_s = Y Yᵀ + ε I comes from the source's labels,
    K_t is a diffusion kernel on the target's neighbour graph, and Φ⁰ is the outer product of the difference
    between the domains' means.

    Parameters
    ----------
    discrepancy_weight : float, default=10.0
        μ.
    label_ridge : float, default=0.1
        ε. Lower values give the source's labels more weight.
    diffusion_time : float, default=1.0
        The t of K_t = exp(−t L), up to 20. L is the normalised Laplacian.
    n_neighbors : int, default=10
        The neighbours of each target row in the graph, or all other rows if there are fewer.
    ridge : float, default=0.1
        Added to the diagonal before the inversion, as a share of the trace.
    n_components : int or None, default=None
        Keep only this many leading components of the metric.
    scale : {"auto", None}, default="auto"
        "auto" standardises the columns if they share no unit. None takes X as given.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, besides None and NaN. "auto" is -1, unless all labels are ±1.
    n_threads : int or None, default=None
        Threads of the neighbour search. None is all usable cores.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear map, in the units of X, by falling eigenvalue.
    metric_ : ndarray of shape (n_features, n_features)
        ``components_.T @ components_``.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names of X, if it had any.
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "discrepancy_weight": NON_NEGATIVE,
        "label_ridge": POSITIVE,
        "diffusion_time": number(lambda value: 0 <= value <= 20, "a number from 0 to 20"),
        "n_neighbors": integer(1),
        "ridge": POSITIVE,
    }

    def __init__(
        self,
        *,
        discrepancy_weight: float = 10.0,
        label_ridge: float = 0.1,
        diffusion_time: float = 1.0,
        n_neighbors: int = 10,
        ridge: float = 0.1,
        n_components: int | None = None,
        scale: str | None = "auto",
        unlabeled: Any = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.discrepancy_weight = discrepancy_weight
        self.label_ridge = label_ridge
        self.diffusion_time = diffusion_time
        self.n_neighbors = n_neighbors
        self.ridge = ridge
        self.n_components = n_components
        self.scale = scale
        self.unlabeled = unlabeled
        self.n_threads = n_threads

    def _count_square_arrays(self) -> int:
        return 6

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> None:
        graph = None
        if is_target.sum() > 1:
            graph = neighbor_graph(X[is_target], self.n_neighbors, n_threads=resolve_threads(self.n_threads))
        factor = solve_cdml(
            X,
            codes,
            is_target,
            graph,
            label_ridge=self.label_ridge,
            diffusion_time=self.diffusion_time,
            discrepancy_weight=self.discrepancy_weight,
            ridge=self.ridge,
        )
        self._store_factor(factor / units[:, None])
