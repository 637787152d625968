"""Descent on the softmax loss from the identity, in steps of one length, with momentum and averaging.

The loss is not convex, and its gradient shrinks by orders of magnitude as matches come first. Steps of one
length need neither a line search nor a rate that suits the data, and their number says how far the map may
stray from its start.
"""

from typing import Annotated, TypedDict

import numpy as np

from tml._ranking import maps, tuning
from tml._ranking.maps import Map
from tml._ranking.softmax import Contest, softmax_pass

_FULL_STEP_WIDTH = 384  # Narrower maps have fewer directions to share a step, and take shorter ones.

Parts = list[Annotated[np.ndarray, "float[*, *]"]]  # A dense map, or what is `inward` and `outward`.


class Descent(TypedDict):
    opening: Map
    weights: Parts
    velocity: Parts
    average: Parts
    n_steps: int


def begin(rows: np.ndarray, rank: int | None) -> Descent:
    """The identity, for rows like these unit ones: dense, or plus a term of that rank."""
    width, opening = rows.shape[1], _opening(rows)
    weights = [np.eye(width, dtype=np.float32)]
    if rank is not None:
        inward = _main_directions(maps.apply(opening, rows), min(rank, width))
        weights = [inward, np.zeros(inward.shape[::-1], np.float32)]
    velocity = [np.zeros_like(part) for part in weights]
    return Descent(opening=opening, weights=weights, velocity=velocity, average=weights, n_steps=0)


def step(
    state: Descent, rows: np.ndarray, contest: Contest, n_threads: int, size: float = 1.0
) -> tuple[Descent, float]:
    """A new state, and the mean loss before the step."""
    opened = maps.apply(state["opening"], rows) if state["opening"]["inward"].size else rows
    loss, gradients = loss_and_gradients(state["weights"], opened, contest, n_threads)
    length = size * tuning.STEP * min(rows.shape[1] / _FULL_STEP_WIDTH, 1) ** 0.5
    n_steps = state["n_steps"] + 1
    novelty = (tuning.RECENCY + 1) / (tuning.RECENCY + n_steps)
    weights, average = [], []
    for index, velocity in enumerate(gradients):  # Each gradient's memory becomes the new velocity's.
        norm = float(np.linalg.norm(velocity))
        velocity *= length / norm if norm > 1e-12 else 0
        velocity += tuning.MOMENTUM * state["velocity"][index]
        weights.append(state["weights"][index] - velocity)
        mean = weights[index] - state["average"][index]
        mean *= novelty
        mean += state["average"][index]
        average.append(mean)
    new = Descent(
        opening=state["opening"], weights=weights, velocity=gradients, average=average, n_steps=n_steps
    )
    return new, loss / contest.n_matches


def learned_map(state: Descent) -> Map:
    parts = state["average"]
    learned = maps.dense(parts[0]) if len(parts) == 1 else Map(keep=1.0, inward=parts[0], outward=parts[1])
    return maps.chain(state["opening"], learned)


def loss_and_gradients(
    weights: Parts, rows: np.ndarray, contest: Contest, n_threads: int
) -> tuple[float, Parts]:
    hidden = mapped = rows @ weights[0]
    if len(weights) == 2:
        mapped = hidden @ weights[1]
        mapped += rows
    inverses = 1 / np.sqrt(np.maximum(np.einsum("ij,ij->i", mapped, mapped), 1e-20))[:, None]
    mapped *= inverses
    loss, pulls = softmax_pass(mapped, contest, n_threads)
    mapped *= np.einsum("ij,ij->i", mapped, pulls)[:, None]  # A pull along a row changes no cosine.
    pulls -= mapped
    if len(weights) == 1:
        pulls *= inverses
        return loss, [rows.T @ pulls]
    return loss, [rows.T @ (pulls @ weights[1].T * inverses), (hidden * inverses).T @ pulls]


def _opening(rows: np.ndarray) -> Map:
    """Shrinks the rows' mean direction. Many embeddings fill a narrow cone, where the softmax is flat."""
    mean = rows.mean(axis=0, dtype=np.float64)
    cosine, widest = min(float(mean @ mean), 1 - 1e-6), tuning.WIDEST_COSINE
    if cosine <= widest:
        return maps.identity(len(mean))
    direction = mean / np.linalg.norm(mean)
    kept = np.sqrt(widest * (1 - cosine) / (cosine * (1 - widest)))
    return Map(keep=1.0, inward=direction[:, None], outward=(kept - 1) * direction[None])


def _main_directions(rows: np.ndarray, rank: int) -> np.ndarray:
    """Orthonormal columns near the leading principal directions, and random ones past the rows' rank."""
    rows = rows.astype(np.float64)
    random = np.random.default_rng(0).normal(size=(rows.shape[1], rank))
    leading = rows.T @ (rows @ (rows.T @ (rows @ random)))
    leading += 1e-6 * (np.abs(leading).max() or 1.0) * random
    return np.ascontiguousarray(np.linalg.qr(leading)[0], np.float32)
