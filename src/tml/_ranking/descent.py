"""Descent on the softmax loss from the identity, in steps of one length, with momentum and averaging.

The loss is not convex, and its gradient shrinks by orders of magnitude as matches come first. Steps of one
length need neither a line search nor a rate that suits the data, and their number says how far the map may
stray from its start.
"""

from dataclasses import replace
from typing import Annotated, TypedDict

import numpy as np

from tml._core.maps import LinearMap
from tml._kernels.eigen import eigh
from tml._kernels.sphere import moved, off_sphere, onto_sphere
from tml._numerics.runtime.threads import product, transposed_product
from tml._ranking import tuning
from tml._ranking.batches import Batch
from tml._ranking.softmax import softmax_pass
from tml._ranking.whitening import main_directions

_SHARPNESSES = 3.5 * 2 ** np.arange(0, 6, 0.5)
_PROBES = 128  # The queries on which they are tried.


class Descent(TypedDict):
    moves_documents: bool
    sharpness: float
    # A dense map, or `inward` and `outward`. Each stacks its weights, their velocity and their average.
    parts: list[Annotated[np.ndarray, "float[3, *, *]"]]
    n_steps: int


def begin(batch: Batch, rank: int | None, moves_documents: bool) -> Descent:
    """The identity, for batches like this one: dense, or plus a term of at most that rank."""
    rows = batch.rows if moves_documents else batch.rows[batch.first_query :]
    if rank is None:
        weights = [np.eye(rows.shape[1])]
    else:
        inward = main_directions(rows, rank)
        weights = [inward, np.zeros(inward.shape[::-1])]
    return Descent(
        moves_documents=moves_documents,
        sharpness=_likeliest_sharpness(batch, tuning.SHARPNESS if moves_documents else np.inf),
        parts=[np.array([part, 0 * part, part], np.float32, order="C") for part in weights],
        n_steps=0,
    )


def step(state: Descent, batch: Batch, n_threads: int, pace: float = 1.0) -> tuple[Descent, float]:
    """A new state, and the mean loss before the step. `pace` multiplies its length."""
    n_steps, width = state["n_steps"] + 1, batch.rows.shape[1]
    weights = [part[0] for part in state["parts"]]
    loss, gradients = loss_and_gradients(
        weights, batch, state["sharpness"], state["moves_documents"], n_threads
    )
    length = pace * tuning.STEP * min(width / tuning.FULL_STEP_WIDTH, 1) ** 0.5
    novelty = (tuning.RECENCY + 1) / (tuning.RECENCY + n_steps)
    parts = []
    for part, gradient in zip(state["parts"], gradients, strict=True):
        gradient = gradient if len(weights) == 1 else _evened(gradient)
        norm = float(np.vdot(gradient, gradient)) ** 0.5
        parts.append(moved(part, gradient, length / norm if norm > 1e-12 else 0, tuning.MOMENTUM, novelty))
    return state | {"parts": parts, "n_steps": n_steps}, loss / batch.n_queries


def learned_map(state: Descent) -> LinearMap:
    means = [part[2] for part in state["parts"]]
    return LinearMap(means[0]) if len(means) == 1 else LinearMap(means[0], means[1], 1.0)


def loss_and_gradients(
    weights: list[np.ndarray], batch: Batch, sharpness: float, moves_documents: bool, n_threads: int
) -> tuple[float, list[np.ndarray]]:
    n_fixed = 0 if moves_documents else batch.first_query
    low_rank, rows, images = len(weights) == 2, batch.rows[n_fixed:], np.empty_like(batch.rows)
    images[:n_fixed], mapped = batch.rows[:n_fixed], images[n_fixed:]
    hidden = product(rows, weights[0], n_threads) if low_rank else rows
    product(hidden, weights[-1], n_threads, out=mapped)
    inverses = onto_sphere(mapped, rows, low_rank)
    loss, pulls = softmax_pass(images, batch, sharpness, tuning.DOUBT, moves_documents, n_threads)
    pulls = pulls[n_fixed:]
    off_sphere(pulls, mapped, inverses)
    gradients = [transposed_product(hidden, pulls, n_threads)]
    if low_rank:
        gradients.insert(0, transposed_product(rows, product(pulls, weights[1].T, n_threads), n_threads))
    return loss, gradients


def _likeliest_sharpness(batch: Batch, most: float) -> float:
    """The one with the least loss on some of the batch's queries. Vague matches have a low one."""
    n_queries = min(batch.n_queries, _PROBES)
    end = batch.first_query + n_queries
    probes = replace(batch, rows=batch.rows[:end], ids=batch.ids[:end], starts=batch.starts[: n_queries + 1])
    best, least = 0.0, np.inf
    for sharpness in _SHARPNESSES:
        if (loss := softmax_pass(probes.rows, probes, sharpness, 1.0, False, 1)[0]) >= least:
            break
        best, least = float(sharpness), loss
        if best >= most:
            return most
    return best


def _evened(gradient: np.ndarray) -> np.ndarray:
    """A thin gradient with its singular values brought closer, so that one pass uses all of the rank."""
    wide = gradient.shape[0] < gradient.shape[1]
    values, vectors = eigh(gradient @ gradient.T if wide else gradient.T @ gradient)
    if not values.mean() > 1e-24:
        return gradient
    mixing = (vectors / np.sqrt(values / values.mean() + tuning.DAMPING) @ vectors.T).astype(np.float32)
    return mixing @ gradient if wide else gradient @ mixing
