"""A stream in progress: its settings, the rule's state, and the results read from them.

The rule is fed in chunks whose boundaries depend only on the position in the stream, and pairs short of a
whole chunk wait in the state. So the result does not depend on how the caller cuts the stream, and the state
can be read, stored or abandoned between any two chunks.

The default rule also keeps a buffer of the first pairs. If they turn out to be sorted, it learns them again
in random order, and buffers the next ones too. If not, it keeps what it has, and buffers no more.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, TypedDict, cast

import numpy as np

from tml._numerics.linalg.psd import narrow_factor, principal_components
from tml._streams import buffer
from tml._streams.exact import ExactRule, ExactState
from tml._streams.minibatch import MiniBatchRule, MiniBatchState, packed_state
from tml._streams.pair_order import in_random_order, is_sorted
from tml._streams.rule import PairBatch, StreamRule
from tml._streams.triangles import packed_length

_HISTORY = {"n_pairs", "objective"}
# The history gains a point each time the stream grows by this factor, so it stays short.
_HISTORY_GROWTH = 1.2
Waiting = tuple[Annotated[np.ndarray, "float[n, d]"], Annotated[np.ndarray, "int[n]"]]


class StreamSettings(TypedDict):
    learning_rate: float | str
    scale: str | None
    batch_size: int | str
    n_components: int | None
    margin: float
    dtype: str


class Progress(TypedDict):
    learner: MiniBatchState | ExactState
    n_learned: int
    n_waiting: int
    waiting: tuple[Waiting, ...]  # The differences and the signs of each call.
    losses: Annotated[np.ndarray, "number[2, 2]"]  # Each sign's sum and count since the history's last point.
    history: tuple[tuple[int, float], ...]  # Pairs seen, and their loss.


class Results(TypedDict):
    components: Annotated[np.ndarray, "float[*, d]"]
    threshold: float
    source_weights: Annotated[np.ndarray, "float[*]"]
    history: dict[str, np.ndarray]


class Earlier(TypedDict):
    """What a stream had learned when it was saved without its rows."""

    results: Results
    n_pairs: int


class Buffer(TypedDict):
    before: Progress | None  # From when its first pair came.
    parts: tuple[buffer.Part, ...]


class Stream(TypedDict):
    settings: StreamSettings
    earlier: Earlier | None
    progress: Progress | None  # None from such a save until the next pairs come.
    buffer: Buffer | None  # None once the pairs have shown a random order.
    labels: Annotated[np.ndarray, "number[*]"]  # Those met so far, in the caller's coding.
    results: Results | None


def check_counts(state: Stream, width: int) -> None:
    """Raise ValueError if a stored stream disagrees with itself in a way that its shapes do not show."""
    if len(state["labels"]) not in (1, 2):
        raise ValueError("the stream does not have one label for each kind of pair.")
    earlier, progress = state["earlier"], state["progress"]
    if earlier is not None and (earlier["n_pairs"] < 1 or earlier["results"]["history"].keys() != _HISTORY):
        raise ValueError("the count or the history of the stream's earlier pairs is wrong.")
    if progress is None:
        if earlier is None or state["results"] is None:
            raise ValueError("the stream has neither a state nor a map.")
        return
    _check_progress(progress, state["settings"], width)
    if (held := state["buffer"]) is not None and held["parts"]:
        buffer.check_parts(held["parts"])
        if held["before"] is None or _n_pairs(progress) - _n_pairs(held["before"]) != _n_buffered(held):
            raise ValueError("the count of buffered pairs is wrong.")
        _check_progress(held["before"], state["settings"], width)


def _check_progress(progress: Progress, settings: StreamSettings, width: int) -> None:
    learner: Any = progress["learner"]
    if progress["n_waiting"] != sum(len(signs) for _, signs in progress["waiting"]):
        raise ValueError("the count of waiting pairs is wrong.")
    exact = settings["batch_size"] == 1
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
        state = {"earlier": None, "buffer": None} | state
        learner = state["progress"]["learner"]
        if "given" in learner and "metric" in learner:
            return state | {"progress": state["progress"] | {"learner": packed_state(learner)}}
    return state


def n_pairs_seen(state: Stream) -> int:
    if (progress := state["progress"]) is None:
        return cast(Earlier, state["earlier"])["n_pairs"]
    return _n_pairs(progress)


def _n_pairs(progress: Progress) -> int:
    return progress["n_learned"] + progress["n_waiting"]


def _n_buffered(held: Buffer) -> int:
    return sum(len(signs) for _, _, signs in held["parts"])


def running_loss(state: Stream) -> float:
    history = () if state["progress"] is None else _history(state["progress"])
    return history[-1][1] if history else float("nan")


def without_rows(state: Stream, results: Results) -> Stream:
    """The results alone. The rule's state holds recent pairs, and sums from which a few could be read."""
    earlier = Earlier(results=results, n_pairs=n_pairs_seen(state))
    return state | {"earlier": earlier, "progress": None, "buffer": Buffer(before=None, parts=())}


def _resumed(rule: StreamRule, earlier: Earlier) -> Progress:
    """A rule that starts from the earlier metric, at the earlier position."""
    components, history = earlier["results"]["components"], earlier["results"]["history"]
    learner = rule.start(components.shape[1], [], components.T @ components)
    points = tuple(zip(history["n_pairs"].tolist(), history["objective"].tolist(), strict=True))
    return _first_progress(learner) | {"n_learned": earlier["n_pairs"], "history": points}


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
    progress = _first_progress(_rule(settings).start(n_features, sources, init))
    return Stream(
        settings=settings,
        earlier=None,
        progress=progress,
        buffer=Buffer(before=None, parts=()),
        labels=np.empty(0),
        results=None,
    )


def advance(
    state: Stream,
    settings: StreamSettings,
    batch: PairBatch,
    labels: np.ndarray,
    n_threads: int,
    is_whole_list: bool,
) -> Iterator[Stream]:
    """Yield whole states, so that one assignment commits each and an interruption cannot tear it."""
    for name in ("batch_size", "scale"):
        if settings[name] != state["settings"][name]:
            raise ValueError(
                f"{name} was {state['settings'][name]!r} when this stream began, and cannot change to "
                f"{settings[name]!r} on the way. Set it back, or start afresh with fit or a clone."
            )
    rule, margin, is_exact = _rule(settings), settings["margin"], settings["batch_size"] == 1
    progress = state["progress"] or _resumed(rule, cast(Earlier, state["earlier"]))
    state = state | {"settings": settings, "progress": progress, "labels": labels, "results": None}
    capacity = 0 if is_exact or is_whole_list else buffer.capacity(batch.table.shape[1])
    while capacity and len(batch) and (held := state["buffer"]) is not None:
        room = max(capacity - _n_buffered(held), 1)
        for state in _feed_and_buffer(state, held, batch[:room], len(batch) >= room, n_threads):  # noqa: B020
            yield state
        batch = batch[room:]
    for part in in_random_order(batch) if is_whole_list and not is_exact else [batch]:
        for progress in _feed(rule, cast(Progress, state["progress"]), part, margin, n_threads):
            state = state | {"progress": progress, "results": None}
            yield state


def _feed_and_buffer(
    state: Stream, held: Buffer, batch: PairBatch, fills: bool, n_threads: int
) -> Iterator[Stream]:
    settings, first = state["settings"], cast(Progress, state["progress"])
    before, parts, (table, pairs, signs) = (
        held["before"] or first,
        buffer.tidied(held["parts"]),
        buffer.copied(batch),
    )
    for progress in _feed(_rule(settings), first, batch, settings["margin"], n_threads):
        count = _n_pairs(progress) - _n_pairs(first)
        now = Buffer(before=before, parts=(*parts, (table, pairs[:count], signs[:count])))
        if not fills or count < len(batch):
            yield state | {"progress": progress, "buffer": now, "results": None}
        elif again := _shuffled_if_sorted(now, settings, n_threads):
            yield state | {"progress": again, "buffer": Buffer(before=None, parts=()), "results": None}
        else:
            yield state | {"progress": progress, "buffer": None, "results": None}


def _shuffled_if_sorted(held: Buffer, settings: StreamSettings, n_threads: int) -> Progress | None:
    """Where the stream would be, had the buffered pairs come in random order. None if they did."""
    if not is_sorted(batch := buffer.as_batch(held["parts"])):
        return None
    progress = cast(Progress, held["before"])
    for part in in_random_order(batch):
        progress = deque(_feed(_rule(settings), progress, part, settings["margin"], n_threads), maxlen=1)[0]
    return progress


def conclude(state: Stream) -> Results:
    """The results, were the stream to end here. They cost O(d³)."""
    settings, earlier, progress = state["settings"], state["earlier"], cast(Progress, state["progress"])
    rule = _rule(settings)
    if state["buffer"] is not None and state["buffer"]["parts"]:
        progress = _shuffled_if_sorted(state["buffer"], settings, 1) or progress
    if progress["waiting"]:
        chunk = _joined(progress["waiting"])
        [(learner, distances)] = rule.learn(progress["learner"], [chunk], 1)
        progress = _after_chunk(progress, learner, chunk.signs, distances, settings["margin"])
    n_pairs, losses = np.array(_history(progress)).reshape(-1, 2).T
    history = {"n_pairs": n_pairs.astype(np.int64), "objective": losses.copy()}
    metric = rule.conclude(progress["learner"])
    factor, threshold, weights = metric.factor, 1.0, metric.source_weights
    if earlier is not None:
        # A pair weighs in proportion to its position, so this is the share of the pairs before the save.
        share, old = (earlier["n_pairs"] / n_pairs_seen(state)) ** 2, earlier["results"]
        threshold, weights = (share * old["threshold"] ** 2 + 1 - share) ** 0.5, old["source_weights"]
        if settings["batch_size"] != 1:  # Table I's steps have all gone into the metric that it starts from.
            factor = narrow_factor(np.hstack([share**0.5 * old["components"].T, (1 - share) ** 0.5 * factor]))
    components = principal_components(factor, settings["n_components"] or len(factor))
    # Dropping components shortens all distances, so the threshold shrinks with them.
    if len(components) < len(factor) and (whole := np.linalg.norm(metric.sample @ factor)) > 0:
        threshold *= float(np.linalg.norm(metric.sample @ components.T) / whole)
    return Results(components=components, threshold=threshold, source_weights=weights.copy(), history=history)


def _first_progress(learner: Any) -> Progress:
    return Progress(
        learner=learner, n_learned=0, n_waiting=0, waiting=(), losses=np.zeros((2, 2)), history=()
    )


def _feed(
    rule: StreamRule, state: Progress, batch: PairBatch, margin: float, n_threads: int
) -> Iterator[Progress]:
    """Yield a valid state after each chunk of `batch`. The last one has seen all of it."""
    while len(batch):
        chunks, used = _whole_chunks(rule, state, batch)
        if not chunks:
            waiting = (*state["waiting"], (batch.differences(), batch.signs.copy()))
            yield state | {"waiting": waiting, "n_waiting": state["n_waiting"] + len(batch)}
            return
        steps = rule.learn(state["learner"], chunks, n_threads)
        for (learner, distances), chunk in zip(steps, chunks, strict=True):
            state = _after_chunk(state, learner, chunk.signs, distances, margin)
            yield state
        batch = batch[used:]


def _whole_chunks(rule: StreamRule, state: Progress, batch: PairBatch) -> tuple[list[PairBatch], int]:
    """The chunks that `batch` completes, and how many of its pairs they use."""
    chunks = []
    stop = -state["n_waiting"]
    for length in rule.chunk_lengths(state["learner"]):
        if stop + length > len(batch):
            break
        if stop + length <= 0:  # Only a damaged state can get here, and it would loop for ever.
            raise ValueError("The stream's state is corrupt: more pairs wait than a chunk holds.")
        chunk = batch[max(stop, 0) : stop + length]
        chunks.append(_joined((*state["waiting"], (chunk.differences(), chunk.signs))) if stop < 0 else chunk)
        stop += length
    return chunks, stop


def _joined(parts: tuple[Waiting, ...]) -> PairBatch:
    differences, signs = zip(*parts, strict=True)
    return PairBatch.from_differences(differences, np.concatenate(signs))


def _after_chunk(
    state: Progress, learner: Any, signs: np.ndarray, distances: np.ndarray, margin: float
) -> Progress:
    hinge = np.maximum(margin - signs * (1 - distances), 0)
    similar = signs > 0
    n_similar, similar_loss = np.count_nonzero(similar), hinge @ similar
    added = [[similar_loss, hinge @ ~similar], [n_similar, len(signs) - n_similar]]
    state = {
        "learner": learner,
        "n_learned": state["n_learned"] + len(signs),
        "n_waiting": 0,
        "waiting": (),
        "losses": state["losses"] + added,
        "history": state["history"],
    }
    if not state["history"] or state["n_learned"] >= _HISTORY_GROWTH * state["history"][-1][0]:
        state |= {"history": _history(state), "losses": np.zeros((2, 2))}
    return state


def _history(state: Progress) -> tuple[tuple[int, float], ...]:
    """The history with its open interval closed. Each sign has half the weight, however rare it is."""
    sums, counts = state["losses"]
    if not counts.any():
        return state["history"]
    return (*state["history"], (state["n_learned"], float(np.mean(sums[counts > 0] / counts[counts > 0]))))
