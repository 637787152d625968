"""RTML's parameters, with a value for each that is "auto"."""

from typing import Any

import numpy as np

from tml._core.fit import given_or
from tml._numerics.runtime.threads import resolve_threads
from tml._rtml import tuning

_AUTO_MAX_SAMPLES = 5000  # A budget of time: more rows only help.
_PUBLISHED_DENOISE_WEIGHT, _PUBLISHED_RANK_WEIGHT, _PUBLISHED_ROUNDS = 10.0, 0.1, 100
# Past this side, an eigendecomposition takes too long for Ctrl-C, and subspace iteration takes over.
LARGEST_EXACT_SIDE = 1500


class RtmlSettings:
    """`given` holds the estimator's parameters, and `rates` the corruption of each feature."""

    def __init__(self, given: dict[str, Any], rates: np.ndarray, n_classes: int) -> None:
        self.rates, self.n_threads = rates, resolve_threads(given["n_threads"])
        self.closed_form: bool = given["solver"] == "closed_form"
        self.rescale: bool = given["scale"] == "auto"
        self.propagate: bool = given["pseudo_labels"] == "propagation"
        self.n_components: int | None = given["n_components"]
        self.class_balance: bool | str = given["class_balance"]
        self.class_wise, self.normalize = bool(given["class_wise"]), bool(given["normalize"])
        as_published = not (self.closed_form and self.rescale)
        self.safeguards = bool(given_or(given["safeguards"], self.propagate and not as_published))

        size = max(tuning.SUBSPACE if self.closed_form else LARGEST_EXACT_SIDE, 2 * (self.n_components or 0))
        self.subspace_size = int(given_or(given["subspace_size"], size) or len(rates))
        # Whether a fall back on plain distance keeps every feature, or only the subspace.
        is_free = given["subspace_size"] == "auto" and self.n_components is None
        self.whole_when_plain = is_free and len(rates) <= LARGEST_EXACT_SIDE
        self.max_samples: int | None = given_or(given["max_samples"], _AUTO_MAX_SAMPLES)

        # α, λ and r of problem 9, and the weights of the two parts of Φ.
        denoise_weight = tuning.DENOISE_WEIGHT if self.rescale else _PUBLISHED_DENOISE_WEIGHT
        self.denoise_weight = float(given_or(given["denoise_weight"], denoise_weight))
        self.rank_weight = float(given_or(given["rank_weight"], _PUBLISHED_RANK_WEIGHT))
        self.rank = self.n_components or (tuning.RANK if self.rank_weight else len(rates))
        self.scales_like_jda: bool = given["gap_scale"] == "jda"
        self.gap_weight = 1 / n_classes if self.rescale and not self.scales_like_jda else 1.0
        whole = 2 * tuning.DENOISE_WEIGHT * (1 - float(rates.mean()))
        self.within_weights = [whole * share for share in tuning.WITHIN_SHARES]  # The safeguards choose one.
        if as_published or given["within_class_weight"] != "auto":
            self.within_weights = [float(given_or(given["within_class_weight"], 0))]

        self.max_iter: int = given_or(
            given["max_iter"], tuning.ROUNDS if self.closed_form else _PUBLISHED_ROUNDS
        )
        self.tol: float | None = given["tol"]
        self.starts_at_identity: bool = given["init"] == "identity"
        self.learning_rate: float | None = given_or(given["learning_rate"], None)
