"""Feeding a rule in chunks whose boundaries depend only on the position in the stream.

Pairs short of a whole chunk wait in the state. So the result does not depend on how the caller cuts the
stream, and the state can be read, stored or abandoned between any two chunks.
"""

from collections.abc import Iterator

import numpy as np

from tml._solvers.streams.batch import PairBatch
from tml._solvers.streams.rule import Rule, State, StreamMetric

# The history gains a point each time the stream grows by this factor, so it stays short.
_HISTORY_GROWTH = 1.2


def start_stream(learner: State) -> State:
    return {
        "learner": learner,
        "n_learned": 0,
        "n_waiting": 0,
        "waiting": (),  # (differences, signs) of each call
        "losses": np.zeros((2, 2)),  # Sum and count for each sign, since the last point of the history.
        "history": (),  # (n_pairs, loss)
    }


def n_pairs_seen(state: State) -> int:
    return state["n_learned"] + state["n_waiting"]


def advance(rule: Rule, state: State, batch: PairBatch, margin: float, n_threads: int) -> Iterator[State]:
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


def conclude(rule: Rule, state: State, margin: float) -> tuple[StreamMetric, dict[str, np.ndarray]]:
    """The metric and the history, waiting pairs included."""
    if state["waiting"]:
        chunk = _joined(state["waiting"])
        ((learner, distances),) = rule.learn(state["learner"], [chunk], 1)
        state = _after_chunk(state, learner, chunk.signs, distances, margin)
    n_pairs, losses = np.array(_history(state)).reshape(-1, 2).T
    return rule.conclude(state["learner"]), {"n_pairs": n_pairs.astype(np.int64), "objective": losses.copy()}


def running_loss(state: State) -> float:
    history = _history(state)
    return history[-1][1] if history else float("nan")


def _whole_chunks(rule: Rule, state: State, batch: PairBatch) -> tuple[list[PairBatch], int]:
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


def _joined(parts: tuple[tuple[np.ndarray, np.ndarray], ...]) -> PairBatch:
    differences, signs = zip(*parts, strict=True)
    return PairBatch.from_differences(differences, np.concatenate(signs))


def _after_chunk(
    state: State, learner: State, signs: np.ndarray, distances: np.ndarray, margin: float
) -> State:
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


def _history(state: State) -> tuple[tuple[int, float], ...]:
    """The history with its open interval closed. Each sign has half the weight, however rare it is."""
    sums, counts = state["losses"]
    if not counts.any():
        return state["history"]
    return (*state["history"], (state["n_learned"], float(np.mean(sums[counts > 0] / counts[counts > 0]))))
