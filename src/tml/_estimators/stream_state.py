"""An estimator's stream in progress: its settings, the rule's state, and the results read from them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tml._numerics.psd import principal_components
from tml._numerics.threads import single_threaded_blas
from tml._solvers.streams import stream
from tml._solvers.streams.batch import PairBatch
from tml._solvers.streams.exact import ExactRule
from tml._solvers.streams.minibatch import MiniBatchRule
from tml._solvers.streams.rule import Rule, State


def _rule(settings: dict[str, Any]) -> Rule:
    rate, batch_size, rescale = settings["learning_rate"], settings["batch_size"], settings["scale"] == "auto"
    if batch_size == 1:
        return ExactRule(None if rate == "auto" else float(rate), settings["margin"], rescale)
    return MiniBatchRule(
        1.0 if rate == "auto" else float(rate),
        settings["margin"],
        rescale,
        None if batch_size == "auto" else int(batch_size),
        settings["dtype"],
    )


def begin(
    settings: dict[str, Any], n_features: int, sources: list[np.ndarray], init: np.ndarray | None
) -> State:
    progress = stream.start_stream(_rule(settings).start(n_features, sources, init))
    return {"settings": settings, "progress": progress, "labels": None, "results": None}


def advance(
    state: State, settings: dict[str, Any], batch: PairBatch, labels: np.ndarray, n_threads: int
) -> Iterator[State]:
    """Yield whole states, so that one assignment commits each and an interruption cannot tear it."""
    for name in ("batch_size", "scale"):
        if settings[name] != state["settings"][name]:
            raise ValueError(
                f"{name} was {state['settings'][name]!r} when this stream began, and cannot change to "
                f"{settings[name]!r} on the way. Set it back, or start afresh with fit or a clone."
            )
    for progress in stream.advance(_rule(settings), state["progress"], batch, settings["margin"], n_threads):
        yield {"settings": settings, "progress": progress, "labels": labels, "results": None}


def results(state: State) -> dict[str, Any]:
    """The results cost O(d³), so they are worked out when first read. Reading never steers the stream."""
    if state["results"] is None:
        settings = state["settings"]
        with single_threaded_blas():
            metric, history = stream.conclude(_rule(settings), state["progress"], settings["margin"])
            width = len(metric.factor)
            components = principal_components(metric.factor, settings["n_components"] or width)
            threshold = 1.0
            # Dropping components shortens all distances, so the threshold shrinks with them.
            if len(components) < width and (whole := np.linalg.norm(metric.sample @ metric.factor)) > 0:
                threshold = float(np.linalg.norm(metric.sample @ components.T) / whole)
        state["results"] = {
            "components": components,
            "threshold": threshold,
            "source_weights": metric.source_weights.copy(),
            "history": history,
        }
    return state["results"]
