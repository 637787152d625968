"""The fitted rules of one task, with their weights: how they predict, and how they take more rows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import starmap
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np

from tml._classify import rules
from tml._classify.references import require_room
from tml._classify.rules import LABELLED, Examples, Kernel, Scorer, View, place
from tml._core.fit import Embed
from tml._numerics.cleaning.rows import far_rows
from tml._numerics.labels.validation import sample_by_class
from tml._numerics.neighbors.search import nearest_codes
from tml._numerics.runtime.memory import row_blocks
from tml._numerics.runtime.threads import ordered_map, single_threaded_blas

MOST_LANDMARKS = 1536
MOST_PLAIN_ROWS = 768
_TASK_PRODUCTS, _TASK_SCORES, _EMBEDDED_VALUES = 2**28, 2**19, 2**19


class TaskModel(TypedDict):
    members: Annotated[np.ndarray, "int[classes]"]  # The model's codes of this task's classes, rising.
    counts: Annotated[np.ndarray, "float[classes]"]  # The target's rows in each.
    views: list[View]  # The learned one, and then perhaps the plain one.
    weights: Annotated[np.ndarray, "float[6]"]  # Of `rules.NAMES`, and last of the classes' log shares.
    yardstick: Annotated[np.ndarray, "float[*]"]  # Calibration scores: `score_samples` of held-out rows.
    scarcity: float  # The share of their classes' rows that those rows were compared with.


def check(model: TaskModel, n_classes: int, widths: list[int | None]) -> None:
    """Raise ValueError unless a model's indices and numbers fit. A width of None may be any."""
    members, views = model["members"], model["views"]
    fits = [1 <= len(views) <= 2, 0 < model["scarcity"] <= 1, (model["counts"] > 0).all()]
    fits.append(np.isin(members, np.arange(n_classes)).all())
    for index, (view, width) in enumerate(zip(views, widths, strict=False)):
        fits += [
            width in (None, len(view["centre"])) and 0 < view["scale"] < np.inf,
            np.array_equal(np.unique(view["codes"]), np.arange(len(members))),
            np.isin(view["landmarks"], np.arange(len(view["codes"]))).all(),
            len(view["coefficients"]) <= len(view["kernel"]["ridges"]) == 2 - index,
            all(0 < value < np.inf for value in (view["kernel"]["falloff"], *view["kernel"]["ridges"])),
            np.isfinite(view["kernel"]["familiarity"]) and (view["weights"] > 0).all(),
            view["points"].dtype == view["norms"].dtype == view["centre"].dtype == np.float64,
        ]
    if not all(fits):
        raise ValueError("the rules do not fit the classes or the learner.")


def upgraded(stored: Any) -> Any:
    """Models of format 2 lack the constants that they were fitted with. Damaged ones are left for `check`."""

    def with_kernel(index: int, view: View) -> View:
        return {"kernel": Kernel(falloff=2.0, ridges=(0.1, 3.0)[: 2 - index], familiarity=0.5)} | view

    with suppress(KeyError, TypeError):
        return [model | {"views": list(starmap(with_kernel, enumerate(model["views"])))} for model in stored]
    return stored


def count_landmarks(kinds: np.ndarray) -> int:
    """Guesses and source rows are worth less than the target's labels, and get less of the time."""
    return MOST_LANDMARKS // (1 if np.count_nonzero(kinds == LABELLED) > MOST_LANDMARKS else 2)


def sample_examples(codes: np.ndarray, kinds: np.ndarray, size: int) -> np.ndarray:
    """About `size` rising rows, with every class of every kind. Labelled rows get at least half."""
    if len(codes) <= size:
        return np.arange(len(codes))
    generator = np.random.default_rng(0)
    labelled, others = np.flatnonzero(kinds == LABELLED), np.flatnonzero(kinds != LABELLED)
    room = max(size // 2, size - len(others))
    labelled = labelled[sample_by_class(codes[labelled], room, generator, 1, every_class=True)]
    groups, room = 3 * codes[others] + kinds[others], max(size - len(labelled), 0)
    return np.union1d(labelled, others[sample_by_class(groups, room, generator, 1, every_class=True)])


def log_shares(counts: np.ndarray) -> np.ndarray:
    return np.log(counts / counts.max())


def renumbered(model: TaskModel, new_codes: np.ndarray) -> TaskModel:
    """The same, once the class that had the code i has the code `new_codes[i]`. The order stays."""
    return TaskModel(**{**model, "members": new_codes[model["members"]]})


def far_among(model: TaskModel, blocks: list[np.ndarray], codes: np.ndarray) -> np.ndarray:
    """A mask of the new rows that lie far from the old ones. A new class keeps its rows if all do."""
    view = model["views"][-1]
    old = slice(None, None, -(-len(view["codes"]) // MOST_PLAIN_ROWS))
    points = np.vstack([view["points"][old], place(view, blocks[-1])])
    all_codes, far = np.r_[model["members"][view["codes"][old]], codes], np.zeros(len(points), dtype=bool)
    far[far_rows(points, np.arange(len(points)), all_codes)] = True
    far = far[len(points) - len(codes) :]
    return far & np.isin(codes, np.union1d(model["members"], codes[~far]))


def extended(model: TaskModel, blocks: list[np.ndarray], codes: np.ndarray) -> TaskModel:
    """The rules fitted again with more labelled rows, which come in each view. The weights stay."""
    members = np.union1d(model["members"], codes)
    moved, codes = np.searchsorted(members, model["members"]), np.searchsorted(members, codes)
    counts = np.bincount(codes, minlength=len(members)).astype(np.float64)
    # How many rows a class arrives with says nothing of how common it is.
    is_new = ~np.isin(members, model["members"])
    counts[is_new] = np.maximum(counts[is_new], model["counts"].mean())
    counts[moved] += model["counts"]
    views = []
    for index, (view, block) in enumerate(zip(model["views"], blocks, strict=True)):
        old = Examples(view["points"], moved[view["codes"]], view["weights"], view["kinds"])
        new = Examples(place(view, block), codes, np.ones(len(codes)), np.full(len(codes), LABELLED))
        require_room(len(old.codes) + len(codes), block.shape[1], "Or add fewer rows.")
        both = Examples(*map(np.concatenate, zip(old, new, strict=True)))
        if index:
            both = both.take(sample_examples(both.codes, both.kinds, MOST_PLAIN_ROWS))
        fitting = len(members), view["kernel"], count_landmarks(both.kinds)
        views.append(rules.fit_placed(both, view["centre"], view["scale"], *fitting))
    return TaskModel(**{**model, "members": members, "counts": counts, "views": views})


class Predictor(NamedTuple):
    work: Callable[[list[np.ndarray]], np.ndarray]  # From a block of rows in each view, to their predictions.
    has_table: bool = True  # Of the classes by those rows, which must therefore be few.


def logits_of(
    model: TaskModel, class_weights: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray]
) -> Predictor:
    """`reduce` of a (classes, rows) table of the logarithms of the probabilities, up to a constant a row."""
    views, weights = model["views"], model["weights"]
    kernel_weights, (on_centroid, on_row), plain_weights = weights[:2], weights[2:4], weights[4:5]
    learned = Scorer(views[0], kernel_weights[None])
    slopes, levels = (on_centroid * part for part in rules.centroid_rule(views[0]))
    plain = Scorer(views[1], plain_weights[None]) if len(views) > 1 else None
    offsets = (levels + _offsets(model, class_weights))[:, None]

    def logits(blocks: list[np.ndarray]) -> np.ndarray:
        placed = place(views[0], blocks[0])
        kernels, total = learned.kernels_and_minima(placed)
        total *= -on_row
        total += offsets
        total += slopes @ placed.T
        for table in kernels:
            total += table
        for table in plain.kernels_and_minima(place(views[1], blocks[1]))[0] if plain else ():
            total += table
        return reduce(total)

    return Predictor(logits)


def best_of(model: TaskModel, class_weights: np.ndarray) -> Predictor:
    """The most probable class of each row."""
    view, (on_centroid, on_row) = model["views"][0], model["weights"][2:4]
    if len(view["coefficients"]) or on_centroid + on_row == 0:
        # `argmax` copies its table to transpose it, which costs less in booleans.
        return logits_of(model, class_weights, lambda logits: (logits == logits.max(axis=0)).argmax(axis=0))
    # Without kernels, a row's two squared distances sum to one from a point between it and its centroid, plus
    # a constant. With that as one more coordinate, the best class is the nearest neighbour's.
    offsets, share = _offsets(model, class_weights), on_centroid / (on_centroid + on_row)
    rows = np.flatnonzero(np.isfinite(offsets[view["codes"]]))
    codes, points = view["codes"][rows], np.empty((len(rows), len(view["centre"]) + 1))
    for where, block in row_blocks(view["points"], rows):
        gaps = view["centroids"][codes[where]] - block
        costs = on_row * share * np.einsum("ij,ij->i", gaps, gaps) + offsets.max() - offsets[codes[where]]
        points[where] = np.c_[block + share * gaps, np.sqrt(np.maximum(costs, 0) / (on_centroid + on_row))]

    def best(blocks: list[np.ndarray]) -> np.ndarray:
        return nearest_codes(np.pad(place(view, blocks[0]), ((0, 0), (0, 1))), points, codes, 1)

    return Predictor(best, has_table=False)


def _offsets(model: TaskModel, class_weights: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(class_weights) + model["weights"][-1] * log_shares(model["counts"])


def familiarity_of(views: list[View]) -> Predictor:
    """In each view, minus the squared distance to the nearest row with a given label, plus the best score."""
    scorers = [Scorer(view, np.eye(1, 2), guesses_are_near=False) for view in views]

    def familiarity(blocks: list[np.ndarray]) -> np.ndarray:
        total = np.zeros(len(blocks[0]))
        for scorer, block in zip(scorers, blocks, strict=True):
            kernels, minima = scorer.kernels_and_minima(place(scorer.view, block))
            weight = scorer.view["kernel"]["familiarity"]
            total += weight * kernels.max(axis=1).sum(axis=0) - minima.min(axis=0)
        return total / len(views)

    return Predictor(familiarity)


def rejection_threshold(model: TaskModel, rate: float) -> float:
    """Held-out rows had fewer rows of their class to lie near, which raises the odds that one lies far."""
    share = rate / (rate + (1 - rate) * model["scarcity"])
    return float(np.quantile(model["yardstick"], share, method="weibull"))


def in_blocks(
    model: TaskModel, embeds: list[Embed], rows: np.ndarray, predictor: Predictor, n_threads: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of the listed rows, and their predictions. They are embedded on the caller's thread."""
    (n_points, width), n_classes = model["views"][0]["points"].shape, len(model["members"])
    size = int(np.clip(_TASK_PRODUCTS // (n_points * (width + 32)) // 32 * 32, 64, 2048))
    size = min(size, max(_TASK_SCORES // n_classes // 32, 1) * 32) if predictor.has_table else 8 * size
    step = max(_EMBEDDED_VALUES // sum(view["points"].shape[1] for view in model["views"]) // size, 1) * size

    def tasks() -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        for part in (rows[start : start + step] for start in range(0, len(rows), step)):
            blocks = [embed(part) for embed in embeds]
            for start in range(0, len(part), size):
                yield part[start : start + size], [block[start : start + size] for block in blocks]

    with single_threaded_blas():
        yield from ordered_map(
            lambda task: (task[0], predictor.work(task[1])), tasks(), n_threads if len(rows) > size else 1
        )
