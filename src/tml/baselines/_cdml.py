"""Cross-domain metric learning (Wang, Wang, Zhang and Xu 2014), reconstructed from a description.

    M = (B + ρ tr(B) I)⁻¹,    B = X_sᵀ K_s⁻¹ X_s + X_tᵀ K_t⁻¹ X_t + μ n Φ⁰

X is centred and has n rows. K_s = Y Yᵀ + ε I is the kernel of the source's labels, K_t = exp(−t L) the
diffusion kernel of the target's graph with normalised Laplacian L, and Φ⁰ the outer product of the difference
between the domains' means.
"""

from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from tml._base.learner import MetricLearner
from tml._core.maps import LinearMap, Map
from tml._inputs.parameters import NON_NEGATIVE, POSITIVE, Rule, integer, number
from tml._kernels.eigen import eigh
from tml._numerics.linalg.frame import row_span
from tml._numerics.linalg.statistics import group_means
from tml._numerics.neighbors.graph import neighbor_graph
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
        "auto" standardises the columns if they share no unit, and leaves out far rows. None takes X as given.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    n_threads : int or None, default=None
        Threads of the neighbour search. None is all usable cores.

    Attributes
    ----------
    components_, metric_, n_features_in_, feature_names_in_
        As in `RDML`.

    See Also
    --------
    tml.RTML : This library's learner for the same data.

    References
    ----------
    H. Wang, W. Wang, C. Zhang and F. Xu, "Cross-domain metric learning based on information theory", AAAI,
    2014.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from tml import MetricKNN
    >>> from tml.baselines import CDML
    >>> X, y = load_digits(return_X_y=True)
    >>> domain = np.where(np.arange(len(y)) < 900, 0, -1)
    >>> knn = MetricKNN(CDML()).fit(X, y, sample_domain=domain)  # Target labels are not read.
    >>> knn.score(X[900:], y[900:])
    0.9...
    """

    _n_squares = 6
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
        self._keep(locals())

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> Map:
        graph = None
        if is_target.sum() > 1:
            graph = neighbor_graph(X[is_target], self.n_neighbors, n_threads=self._n_threads)
        span, rows = row_span(X - X.mean(axis=0))
        labelled = codes >= 0
        # By Woodbury's identity, the source's term is its within-class scatter over ε, plus its means'.
        sizes, centres = group_means(rows, codes, codes.max() + 1)
        within = rows[labelled] - centres[codes[labelled]]
        matrix = (
            within.T @ within / self.label_ridge + centres.T * (sizes / (sizes + self.label_ridge)) @ centres
        )
        if is_target.any():
            target = rows[is_target]
            gap = rows[~is_target].mean(axis=0) - target.mean(axis=0)
            sharpened = target if graph is None else _undiffuse(graph, target, self.diffusion_time / 2)
            matrix += sharpened.T @ sharpened + self.discrepancy_weight * len(X) * np.outer(gap, gap)
        values, vectors = eigh(matrix)
        floor = self.ridge * values.sum() or 1.0
        factor = span.whole_factor_out(
            vectors / np.sqrt(np.maximum(values, 0) + floor) @ vectors.T, floor**-0.5
        )
        return LinearMap(factor / units[:, None]).on_principal_axes(self.n_components)


def _undiffuse(graph: sp.csr_array, X: np.ndarray, time: float) -> np.ndarray:
    """exp(time L) X by its series. scipy's expm_multiply would draw from the caller's global random state."""
    degrees = np.asarray(graph.sum(axis=1)).ravel()
    balance = sp.diags_array(1 / np.sqrt(np.where(degrees > 0, degrees, 1.0)))
    laplacian = sp.csr_array(balance @ (sp.diags_array(degrees) - graph) @ balance)
    total, term, order = X.copy(), X, 0
    while np.abs(term).max() > 1e-12 * np.abs(total).max():
        order += 1
        term = (laplacian * (time / order)) @ term
        total += term
    return total
