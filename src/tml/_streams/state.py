"""An estimator's stream in progress: its settings, the rule's state, and the results read from them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any, TypedDict

import numpy as np

from tml._numerics.blas_limit import single_threaded_blas
from tml._numerics.psd import principal_components
from tml._numerics.triangles import packed_length
from tml._streams import chunks
from tml._streams.exact import ExactRule
from tml._streams.minibatch import MiniBatchRule, packed_state
from tml._streams.pair_batch import PairBatch
from tml._streams.rule import StreamRule


class StreamSettings(TypedDict):
    learning_rate: float | str
    scale: str | None
    batch_size: int | str
    n_components: int | None
    margin: float
    dtype: str


class Results(TypedDict):
    components: Annotated[np.ndarray, "float[*, d]"]
    threshold: float
    source_weights: Annotated[np.ndarray, "float[*]"]
    history: dict[str, np.ndarray]


class Stream(TypedDict):
    settings: StreamSettings
    progress: chunks.Progress
    labels: Annotated[np.ndarray, "number[*]"]  # Those met so far, in the caller's coding.
    results: Results | None


def check_counts(state: Stream, width: int) -> None:
    """Raise ValueError if a stored stream disagrees with itself in a way that its shapes do not show."""
    progress = state["progress"]
    learner: Any = progress["learner"]
    if progress["n_waiting"] != sum(len(signs) for _, signs in progress["waiting"]):
        raise ValueError("the count of waiting pairs is wrong.")
    if len(state["labels"]) not in (1, 2):
        raise ValueError("the stream does not have one label for each kind of pair.")
    exact = state["settings"]["batch_size"] == 1
    if exact == ("given" in learner):
        raise ValueError("the stream's state does not fit its rule.")
    if not exact and (
        len(learner["prior"]) != len(learner["given"]) + 2
        or len(learner["fixed"]) not in (width, packed_length(width))
        or len(learner["probes"]) != 2
        or list(map(len, learner["probes"])) != list(map(len, learner["held_out"]))
    ):
        raise ValueError("the parts of the stream's state do not fit each other.")


def upgraded(state: Any) -> Any:
    """A stream of any format as it is kept now. A damaged one is left for the checks to name."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        learner = state["progress"]["learner"]
        if "given" in learner and "metric" in learner:
            return state | {"progress": state["progress"] | {"learner": packed_state(learner)}}
    return state


def _rule(settings: StreamSettings) -> StreamRule:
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
    settings: StreamSettings, n_features: int, sources: list[np.ndarray], init: np.ndarray | None
) -> Stream:
    progress = chunks.start_stream(_rule(settings).start(n_features, sources, init))
    return {"settings": settings, "progress": progress, "labels": np.empty(0), "results": None}


def advance(
    state: Stream, settings: StreamSettings, batches: Iterable[PairBatch], labels: np.ndarray, n_threads: int
) -> Iterator[Stream]:
    """Yield whole states, so that one assignment commits each and an interruption cannot tear it."""
    for name in ("batch_size", "scale"):
        if settings[name] != state["settings"][name]:
            raise ValueError(
                f"{name} was {state['settings'][name]!r} when this stream began, and cannot change to "
                f"{settings[name]!r} on the way. Set it back, or start afresh with fit or a clone."
            )
    rule, margin = _rule(settings), settings["margin"]
    for batch in batches:
        for progress in chunks.advance(rule, state["progress"], batch, margin, n_threads):
            state = {"settings": settings, "progress": progress, "labels": labels, "results": None}
            yield state


def results(state: Stream) -> Results:
    """The results cost O(d³), so they are worked out when first read. Reading never steers the stream."""
    if state["results"] is None:
        settings = state["settings"]
        with single_threaded_blas():
            metric, history = chunks.conclude(_rule(settings), state["progress"], settings["margin"])
            width = len(metric.factor)
            components = principal_components(metric.factor, settings["n_components"] or width)
            threshold = 1.0
            # Dropping components shortens all distances, so the threshold shrinks with them.
            if len(components) < width and (whole := np.linalg.norm(metric.sample @ metric.factor)) > 0:
                threshold = float(np.linalg.norm(metric.sample @ components.T) / whole)
        state["results"] = Results(
            components=components,
            threshold=threshold,
            source_weights=metric.source_weights.copy(),
            history=history,
        )
    assert state["results"] is not None
    return state["results"]
