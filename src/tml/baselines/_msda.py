"""Marginalised stacked denoising autoencoders (Chen, Xu, Weinberger and Sha 2012).

    each layer:  min over W of  E‖H − [H̃, 1] W‖² + λ ‖W‖²,    then H ← tanh([H, 1] W)

H̃ is H with each entry zeroed with probability p. The constant is neither corrupted nor penalised.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import scipy.linalg

from tml._core.maps import Map
from tml._inputs.parameters import POSITIVE, Rule, integer, number
from tml._numerics.cleaning.compaction import Compaction
from tml._numerics.linalg.statistics import denoising_expectations
from tml.baselines._base import Adapter


class MSDA(Adapter):
    """Marginalised stacked denoising autoencoders (Chen, Xu, Weinberger and Sha 2012).

    Each layer is the linear map that best restores the rows of both domains from copies with entries zeroed
    at random, followed by tanh. `transform` returns the input beside the output of every layer. The map is
    not linear, so there is no `metric_`.

    Parameters
    ----------
    corruption : float, default=0.5
        The probability that an entry is zeroed.
    n_layers : int, default=3
        The number of layers.
    ridge : float, default=1e-5
        Added to the diagonal of each layer's mean scatter, so that it can be inverted.
    scale : {"auto", None}, default="auto"
        "auto" standardises the columns if they share no unit, then centres X and scales its entries to a
        mean square of 1, which suits tanh. None takes X as given.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, as in `RDML`.

    Attributes
    ----------
    layers_ : ndarray of shape (n_layers, n_features + 1, n_features)
        Each layer's weights, with its bias in the last row.
    mean_, scale_ : ndarray of shape (n_features,)
        The first layer reads ``(X - mean_) / scale_``.
    n_features_in_, feature_names_in_
        As in `RDML`.

    See Also
    --------
    tml.RTML : Uses the same denoising loss within a metric.

    References
    ----------
    M. Chen, Z. Xu, K. Weinberger and F. Sha, "Marginalized denoising autoencoders for domain adaptation",
    ICML, 2012.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from tml.baselines import MSDA
    >>> X, y = load_digits(return_X_y=True)
    >>> domain = np.where(np.arange(len(y)) < 900, 0, -1)
    >>> X[900:] += np.linspace(0, 30, 64)  # The target is lit from one side.
    >>> MSDA(n_layers=2).fit(X, y, sample_domain=domain).transform(X).shape
    (1797, 192)
    """

    layers_: Annotated[np.ndarray, "float[*, d + 1, d]"]
    mean_: Annotated[np.ndarray, "float[d]"]
    scale_: Annotated[np.ndarray, "float[d]"]

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "corruption": number(lambda value: 0 <= value < 1, "a number from 0 up to, but not including, 1"),
        "n_layers": integer(1),
        "ridge": POSITIVE,
    }

    def __init__(
        self,
        *,
        corruption: float = 0.5,
        n_layers: int = 3,
        ridge: float = 1e-5,
        scale: str | None = "auto",
        unlabeled: Any = "auto",
    ) -> None:
        self._keep(locals())

    @property
    def _n_squares(self) -> int:
        return 5 + int(self.n_layers)

    def _adapt(self, X: np.ndarray, units: np.ndarray, codes: np.ndarray, is_target: np.ndarray) -> Map:
        centre, size = np.zeros(X.shape[1]), 1.0
        if self.scale == "auto":
            centre, size = X.mean(axis=0), np.sqrt(X.var(axis=0).mean()) or 1.0
        layers = denoising_layers((X - centre) / size, self.corruption, self.ridge, self.n_layers)
        return StackedLayers(centre * units, size * units, layers)

    def _store_maps(self, maps: list[Any]) -> None:
        self.mean_, self.scale_, self.layers_ = maps[0].mean, maps[0].scale, maps[0].layers

    @property
    def _map(self) -> Map:
        return StackedLayers(self.mean_, self.scale_, self.layers_, self._compaction)


@dataclass(frozen=True, eq=False)
class StackedLayers(Map):
    """The scaled input beside the output of every layer. A pickled `get_metric()` holds one of these."""

    mean: np.ndarray
    scale: np.ndarray
    layers: np.ndarray
    compaction: Compaction | None = None

    @property
    def n_outputs(self) -> int:
        return (len(self.layers) + 1) * len(self.mean)

    def __call__(self, block: np.ndarray) -> np.ndarray:
        outputs = [(block - self.mean) / self.scale]
        for layer in self.layers:
            outputs.append(apply_layer(outputs[-1], layer))
        return np.hstack(outputs)


def denoising_layers(X: np.ndarray, corruption: float, ridge: float, n_layers: int) -> np.ndarray:
    """The layers' W, stacked (n_layers x (d + 1) x d), each with its bias last. λ is `ridge` times n."""
    n, d = X.shape
    layers, rates = np.empty((n_layers, d + 1, d)), np.append(np.full(d, corruption), 0.0)
    for index, layer in enumerate(layers):
        inputs = np.column_stack([X, np.ones(n)])
        cross, corrupted = denoising_expectations(inputs.T @ inputs / n, rates)
        corrupted[np.diag_indices(d)] += ridge
        layer[:] = scipy.linalg.cho_solve(scipy.linalg.cho_factor(corrupted, overwrite_a=True), cross[:d].T)
        if index + 1 < n_layers:
            X = apply_layer(X, layer)
    return layers


def apply_layer(X: np.ndarray, layer: np.ndarray) -> np.ndarray:
    return np.tanh(X @ layer[:-1] + layer[-1])
