"""Descent on the softmax loss from the identity, in steps of one length, with momentum and averaging.

The loss is not convex, and its gradient shrinks by orders of magnitude as matches come first. Steps of one
length need neither a line search nor a rate that suits the data, and their number says how far the map may
stray from its start.
"""

from typing import Annotated, TypedDict

import numpy as np

from tml._core.maps import LinearMap
from tml._kernels.eigen import eigh
from tml._kernels.sphere import moved, off_sphere, onto_sphere
from tml._ranking import maps, tuning
from tml._ranking.maps import StoredMap
from tml._ranking.softmax import Batch, softmax_pass


class Descent(TypedDict):
    opening: StoredMap
    # A dense map, or `inward` and `outward`. Each stacks its weights, their velocity and their average.
    parts: list[Annotated[np.ndarray, "float[3, *, *]"]]
    n_steps: int


def begin(rows: np.ndarray, rank: int | None) -> Descent:
    """The identity, for rows like these unit ones: dense, or plus a term of that rank."""
    width, opening = rows.shape[1], _opening(rows)
    if rank is None:
        weights = [np.eye(width)]
    else:
        inward = _main_directions(opening(rows), min(rank, width))
        weights = [inward, np.zeros(inward.shape[::-1])]
    parts = [np.array([part, 0 * part, part], np.float32, order="C") for part in weights]
    return Descent(opening=maps.stored(opening), parts=parts, n_steps=0)


def step_length(width: int) -> float:
    return tuning.STEP * min(width / tuning.FULL_STEP_WIDTH, 1) ** 0.5


def step(
    state: Descent, rows: np.ndarray, batch: Batch, length: float, n_threads: int, evenly: bool = False
) -> tuple[Descent, float]:
    """A new state, and the mean loss before the step."""
    weights, n_steps = [part[0] for part in state["parts"]], state["n_steps"] + 1
    loss, gradients = loss_and_gradients(
        weights, maps.unit_images(maps.view(state["opening"]), rows), batch, n_threads
    )
    novelty = (tuning.RECENCY + 1) / (tuning.RECENCY + n_steps)
    parts = []
    for part, gradient in zip(state["parts"], gradients, strict=True):
        gradient = _evened(gradient) if evenly else gradient
        norm = float(np.vdot(gradient, gradient)) ** 0.5
        parts.append(moved(part, gradient, length / norm if norm > 1e-12 else 0, tuning.MOMENTUM, novelty))
    return Descent(opening=state["opening"], parts=parts, n_steps=n_steps), loss / batch.n_matches


def learned_map(state: Descent) -> LinearMap:
    means = [part[2] for part in state["parts"]]
    learned = LinearMap(means[0]) if len(means) == 1 else LinearMap(means[0], means[1], 1.0)
    return maps.view(state["opening"]).then(learned)


def loss_and_gradients(
    weights: list[np.ndarray], rows: np.ndarray, batch: Batch, n_threads: int
) -> tuple[float, list[np.ndarray]]:
    low_rank, hidden = len(weights) == 2, rows @ weights[0]
    mapped = hidden @ weights[1] if low_rank else hidden
    inverses = onto_sphere(mapped, rows, low_rank)
    loss, pulls = softmax_pass(mapped, batch, n_threads)
    off_sphere(pulls, mapped, inverses)
    return loss, [rows.T @ (pulls @ weights[1].T), hidden.T @ pulls] if low_rank else [rows.T @ pulls]


def _evened(gradient: np.ndarray) -> np.ndarray:
    """A thin gradient with its singular values brought closer, so that one pass uses all of the rank."""
    wide = gradient.shape[0] < gradient.shape[1]
    values, vectors = eigh(gradient @ gradient.T if wide else gradient.T @ gradient)
    if not values.mean() > 1e-24:
        return gradient
    mixing = (vectors / np.sqrt(values / values.mean() + tuning.DAMPING) @ vectors.T).astype(np.float32)
    return mixing @ gradient if wide else gradient @ mixing


def _opening(rows: np.ndarray) -> LinearMap:
    """Shrinks the rows' mean direction. Many embeddings fill a narrow cone, where the softmax is flat."""
    mean = rows.mean(axis=0, dtype=np.float64)
    cosine, widest = min(float(mean @ mean), 1 - 1e-6), tuning.WIDEST_COSINE
    if cosine <= widest:
        return LinearMap.identity(len(mean))
    direction = mean / np.linalg.norm(mean)
    kept = np.sqrt(widest * (1 - cosine) / (cosine * (1 - widest)))
    return LinearMap(direction[:, None], (kept - 1) * direction[None], 1.0)


def _main_directions(rows: np.ndarray, rank: int) -> np.ndarray:
    """Orthonormal columns near the leading principal directions, and random ones past the rows' rank."""
    rows = rows.astype(np.float64)
    random = np.random.default_rng(0).normal(size=(rows.shape[1], rank))
    leading = rows.T @ (rows @ (rows.T @ (rows @ random)))
    leading += 1e-6 * (np.abs(leading).max() or 1.0) * random
    return np.linalg.qr(leading)[0]
