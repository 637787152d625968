"""RTML's parameters, with a value for each that is "auto"."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tml._numerics.runtime.threads import resolve_threads
from tml._numerics.tuning import given_or
from tml._rtml import tuning
from tml._rtml.subspace import LARGEST_EXACT_SIDE

_AUTO_MAX_SAMPLES = 5000  # A budget of time: more rows only help.
_PUBLISHED_DENOISE_WEIGHT, _PUBLISHED_RANK_WEIGHT, _PUBLISHED_ROUNDS = 10.0, 0.1, 100


@dataclass(frozen=True)
class RtmlSettings:
    rescale: bool
    rates: np.ndarray
    subspace_size: int
    whole_when_plain: bool  # Whether plain distance keeps every feature, or only the subspace.
    max_samples: int | None
    denoise_weight: float
    rank_weight: float
    rank: int
    closed_form: bool
    within_weights: list[float]  # The safeguards choose among them.
    gap_weight: float
    class_wise: bool
    propagate: bool
    class_balance: bool | str
    normalize: bool
    safeguards: bool
    n_components: int | None
    max_iter: int
    tol: float
    n_threads: int


def resolve_settings(given: dict[str, Any], rates: np.ndarray, n_classes: int) -> RtmlSettings:
    """`given` holds the estimator's parameters, and `rates` the corruption of each feature."""
    closed_form, rescale = given["solver"] == "closed_form", given["scale"] == "auto"
    propagate, n_components = given["pseudo_labels"] == "propagation", given["n_components"]
    as_published = not (closed_form and rescale)
    within = [2 * tuning.DENOISE_WEIGHT * (1 - float(rates.mean())) * share for share in tuning.WITHIN_SHARES]
    if as_published or given["within_class_weight"] != "auto":
        within = [float(given_or(given["within_class_weight"], 0))]
    size = max(tuning.SUBSPACE if closed_form else LARGEST_EXACT_SIDE, 2 * (n_components or 0))
    denoise_weight = tuning.DENOISE_WEIGHT if rescale else _PUBLISHED_DENOISE_WEIGHT
    rank_weight = float(given_or(given["rank_weight"], _PUBLISHED_RANK_WEIGHT))
    return RtmlSettings(
        rescale=rescale,
        rates=rates,
        subspace_size=int(given_or(given["subspace_size"], size) or len(rates)),
        whole_when_plain=(
            given["subspace_size"] == "auto" and n_components is None and len(rates) <= LARGEST_EXACT_SIDE
        ),
        max_samples=given_or(given["max_samples"], _AUTO_MAX_SAMPLES),
        denoise_weight=float(given_or(given["denoise_weight"], denoise_weight)),
        rank_weight=rank_weight,
        rank=n_components or (tuning.RANK if rank_weight else len(rates)),
        closed_form=closed_form,
        within_weights=within,
        gap_weight=1 / n_classes if rescale else 1.0,
        class_wise=bool(given["class_wise"]),
        propagate=propagate,
        class_balance=given["class_balance"],
        normalize=bool(given["normalize"]),
        safeguards=bool(given_or(given["safeguards"], propagate and not as_published)),
        n_components=n_components,
        max_iter=given_or(given["max_iter"], tuning.ROUNDS if closed_form else _PUBLISHED_ROUNDS),
        tol=given["tol"],
        n_threads=resolve_threads(given["n_threads"]),
    )
