"""Feeding a rule in chunks whose boundaries depend only on the position in the stream.

Pairs short of a whole chunk wait in the state. So the result does not depend on how the caller cuts the
stream, and the state can be read, stored or abandoned between any two chunks.
"""

from collections.abc import Iterator
from typing import Annotated, Any, TypedDict

import numpy as np

from tml._streams.exact import ExactState
from tml._streams.minibatch import MiniBatchState
from tml._streams.rule import PairBatch, StreamMetric, StreamRule

# The history gains a point each time the stream grows by this factor, so it stays short.
_HISTORY_GROWTH = 1.2


Waiting = tuple[Annotated[np.ndarray, "float[n, d]"], Annotated[np.ndarray, "int[n]"]]


class Progress(TypedDict):
    learner: MiniBatchState | ExactState
    n_learned: int
    n_waiting: int
    waiting: tuple[Waiting, ...]  # The differences and the signs of each call.
    losses: Annotated[np.ndarray, "number[2, 2]"]  # Each sign's sum and count since the history's last point.
    history: tuple[tuple[int, float], ...]  # Pairs seen, and their loss.


def start_stream(learner: Any) -> Progress:
    return Progress(
        learner=learner, n_learned=0, n_waiting=0, waiting=(), losses=np.zeros((2, 2)), history=()
    )


def n_pairs_seen(state: Progress) -> int:
    return state["n_learned"] + state["n_waiting"]


def advance(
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


def conclude(rule: StreamRule, state: Progress, margin: float) -> tuple[StreamMetric, dict[str, np.ndarray]]:
    """The metric and the history, waiting pairs included."""
    if state["waiting"]:
        chunk = _joined(state["waiting"])
        ((learner, distances),) = rule.learn(state["learner"], [chunk], 1)
        state = _after_chunk(state, learner, chunk.signs, distances, margin)
    n_pairs, losses = np.array(_history(state)).reshape(-1, 2).T
    return rule.conclude(state["learner"]), {"n_pairs": n_pairs.astype(np.int64), "objective": losses.copy()}


def running_loss(state: Progress) -> float:
    history = _history(state)
    return history[-1][1] if history else float("nan")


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
