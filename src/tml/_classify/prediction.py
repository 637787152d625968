"""How a panel answers queries, a block at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tml._classify import rules
from tml._classify.rules import Scorer, View, place
from tml._classify.task_model import Panel, log_shares
from tml._core.fit import Embed
from tml._numerics.neighbors.search import nearest_codes
from tml._numerics.runtime.memory import row_blocks
from tml._numerics.runtime.threads import ordered_map, single_threaded_blas

_TASK_PRODUCTS, _TASK_SCORES, _EMBEDDED_VALUES = 2**28, 2**19, 2**19


class Answerer(NamedTuple):
    work: Callable[[list[np.ndarray]], np.ndarray]  # From a block of rows in each view, to their answers.
    has_table: bool = True  # Of the classes by those rows, which must therefore be few.


def logits_of(
    panel: Panel, class_weights: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray]
) -> Answerer:
    """`reduce` of a (classes, rows) table of the logarithms of the probabilities, up to a constant a row."""
    views, weights = panel["views"], panel["weights"]
    learned = Scorer(views[0], weights[None, :2])
    slopes, levels = (weights[2] * part for part in rules.centroid_rule(views[0]))
    plain = Scorer(views[1], weights[None, 4:5]) if len(views) > 1 else None
    offsets = (levels + _offsets(panel, class_weights))[:, None]

    def logits(blocks: list[np.ndarray]) -> np.ndarray:
        placed = place(views[0], blocks[0])
        kernels, total = learned.kernels_and_minima(placed)
        total *= -weights[3]
        total += offsets
        total += slopes @ placed.T
        for table in kernels:
            total += table
        for table in plain.kernels_and_minima(place(views[1], blocks[1]))[0] if plain else ():
            total += table
        return reduce(total)

    return Answerer(logits)


def best_of(panel: Panel, class_weights: np.ndarray) -> Answerer:
    """The most probable class of each row."""
    view, (on_centroid, on_row) = panel["views"][0], panel["weights"][2:4]
    if len(view["coefficients"]) or on_centroid + on_row == 0:
        # `argmax` copies its table to transpose it, which costs less in booleans.
        return logits_of(panel, class_weights, lambda logits: (logits == logits.max(axis=0)).argmax(axis=0))
    # Without kernels, a row's two squared distances sum to one from a point between it and its centroid, plus
    # a constant. With that as one more coordinate, the best class is the nearest neighbour's.
    offsets, share = _offsets(panel, class_weights), on_centroid / (on_centroid + on_row)
    rows = np.flatnonzero(np.isfinite(offsets[view["codes"]]))
    codes, points = view["codes"][rows], np.empty((len(rows), len(view["centre"]) + 1))
    for where, block in row_blocks(view["points"], rows):
        gaps = view["centroids"][codes[where]] - block
        costs = on_row * share * np.einsum("ij,ij->i", gaps, gaps) + offsets.max() - offsets[codes[where]]
        points[where] = np.c_[block + share * gaps, np.sqrt(np.maximum(costs, 0) / (on_centroid + on_row))]

    def best(blocks: list[np.ndarray]) -> np.ndarray:
        return nearest_codes(np.pad(place(view, blocks[0]), ((0, 0), (0, 1))), points, codes, 1)

    return Answerer(best, has_table=False)


def _offsets(panel: Panel, class_weights: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(class_weights) + panel["weights"][5] * log_shares(panel["counts"])


def familiarity_of(views: list[View]) -> Answerer:
    """In each view, minus the squared distance to the nearest row with a given label, plus the best score."""
    scorers = [Scorer(view, np.eye(1, 2), guesses_are_near=False) for view in views]

    def familiarity(blocks: list[np.ndarray]) -> np.ndarray:
        total = np.zeros(len(blocks[0]))
        for scorer, block in zip(scorers, blocks, strict=True):
            kernels, minima = scorer.kernels_and_minima(place(scorer.view, block))
            weight = scorer.view["kernel"]["familiarity"]
            total += weight * kernels.max(axis=1).sum(axis=0) - minima.min(axis=0)
        return total / len(views)

    return Answerer(familiarity)


def rejection_threshold(panel: Panel, rate: float) -> float:
    """Held-out rows had fewer rows of their class to lie near, which raises the odds that one lies far."""
    share = rate / (rate + (1 - rate) * panel["scarcity"])
    return float(np.quantile(panel["yardstick"], share, method="weibull"))


def in_blocks(
    panel: Panel, embeds: list[Embed], rows: np.ndarray, answerer: Answerer, n_threads: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of the listed rows, and the answers for each. They are embedded on the caller's thread."""
    (n_points, width), n_classes = panel["views"][0]["points"].shape, len(panel["members"])
    size = int(np.clip(_TASK_PRODUCTS // (n_points * (width + 32)) // 32 * 32, 64, 2048))
    size = min(size, max(_TASK_SCORES // n_classes // 32, 1) * 32) if answerer.has_table else 8 * size
    step = max(_EMBEDDED_VALUES // sum(view["points"].shape[1] for view in panel["views"]) // size, 1) * size

    def tasks() -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        for part in (rows[start : start + step] for start in range(0, len(rows), step)):
            blocks = [embed(part) for embed in embeds]
            for start in range(0, len(part), size):
                yield part[start : start + size], [block[start : start + size] for block in blocks]

    with single_threaded_blas():
        yield from ordered_map(
            lambda task: (task[0], answerer.work(task[1])), tasks(), n_threads if len(rows) > size else 1
        )
