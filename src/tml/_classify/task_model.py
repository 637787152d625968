"""The fitted rules of one task, with their weights, and how they predict."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np

from tml._classify import rules
from tml._classify.placement import drawn_in, place, unplace
from tml._classify.references import References, keep
from tml._classify.regression import Kernel
from tml._classify.rules import Scorer
from tml._classify.views import GUESSED, UNLABELLED, View, one_hot
from tml._core.fit import Embed
from tml._numerics.neighbors.search import nearest_codes
from tml._numerics.runtime.memory import row_blocks
from tml._numerics.runtime.threads import ordered_map, single_threaded_blas

_TASK_PRODUCTS, _TASK_SCORES, _EMBEDDED_VALUES = 2**27, 2**19, 2**19
_FEWEST_SEARCHED = 32
_COPY = 1e-11  # The squared distance between two equal rows, one of which may have been float32.


class TaskModel(TypedDict):
    members: Annotated[np.ndarray, "int[classes]"]  # The model's codes of this task's classes, rising.
    counts: Annotated[np.ndarray, "float[classes]"]  # In proportion to their shares of the target.
    views: list[View]  # The learned one, and then perhaps the plain one. Without a learner, only that.
    # Of the first view's kernel rules, then of the other `rules.NAMES`, and last of the classes' log shares.
    weights: Annotated[np.ndarray, "float[*]"]
    copy_log_odds: float  # Added for a class that holds the query itself.
    yardstick: Annotated[np.ndarray, "float[*]"]  # Calibration scores: `score_samples` of held-out rows.
    scarcity: float  # The share of their classes' rows that those rows were compared with.
    positions: Annotated[np.ndarray, "int[*]"]  # Of the first view's rows among all that were given, or -1.
    n_weighed: tuple[int, int]  # Its rows and classes when the weights were chosen.


def check(model: TaskModel, n_classes: int, widths: list[int | None]) -> None:
    """Raise ValueError unless a model's indices and numbers fit. A width of None may be any."""
    members, views = model["members"], model["views"]
    fits = [1 <= len(views) <= 2, 0 < model["scarcity"] <= 1, (model["counts"] > 0).all()]
    fits += [np.isin(members, np.arange(n_classes)).all(), 0 <= model["copy_log_odds"] < np.inf]
    for index, (view, width) in enumerate(zip(views, widths, strict=False)):
        kernel, codes = view["kernel"], view["codes"]
        fits += [
            width in (None, len(view["centre"])) and (view["scale"] > 0).all() and 0 <= view["power"] < 1,
            np.array_equal(np.unique(codes), np.arange(len(members))),
            view["memberships"].shape == (len(codes), len(members)),
            np.isin(view["landmarks"], np.arange(len(codes))).all(),
            len(view["coefficients"]) <= len(kernel["ridges"]) <= len(model["weights"]) - 4 <= 2,
            all(0 < value < np.inf for value in (kernel["falloff"], *kernel["ridges"])),
            np.isfinite(kernel["familiarity"]) and 0 <= kernel["source_rows"] < np.inf,
            0 <= kernel["correlation"] <= 1 and 0 <= kernel["gain"] <= 1,
            (view["weights"] >= 0).all() and view["weights"].any(),
            view["points"].dtype == view["norms"].dtype == view["centre"].dtype == np.float64,
            index > 0 or len(kernel["ridges"]) == len(model["weights"]) - 4,
            index > 0 or 0 < model["n_weighed"][0] <= len(model["positions"]) == len(codes),
        ]
    if not all(fits):
        raise ValueError("the rules do not fit the classes or the learner.")


def upgraded(stored: Any) -> Any:
    """Models of format 2 get the constants that they were fitted with. Damaged ones are left for `check`."""

    def upgraded_view(index: int, view: Any) -> View:
        kernel = Kernel(
            falloff=2.0,
            correlation=1.0,
            gain=0.0,
            source_rows=0.0,
            ridges=(0.1, 3.0)[: 2 - index],
            familiarity=0.5,
        )
        memberships = one_hot(view["codes"], len(view["centroids"]))
        return view | {
            "kernel": kernel,
            "scale": np.full(len(view["centre"]), view["scale"]),
            "power": 0.0,
            "memberships": memberships,
        }

    def upgraded_model(model: Any) -> TaskModel:
        if "positions" in model:
            return model
        n_rows = len(model["views"][0]["codes"])
        return model | {
            "views": [upgraded_view(*numbered) for numbered in enumerate(model["views"])],
            "copy_log_odds": 0.0,
            "positions": np.full(n_rows, -1),
            "n_weighed": (n_rows, len(model["members"])),
        }

    with suppress(LookupError, TypeError, ValueError):
        return list(map(upgraded_model, stored))
    return stored


def labelled_references(model: TaskModel) -> References:
    """The rows with a given label, as the learner embedded them."""
    view = model["views"][0]
    rows = np.flatnonzero(view["kinds"] != UNLABELLED)
    if (model["positions"] < 0).any():
        raise ValueError("This model is from a release that kept no positions of its rows. Fit it again.")
    return keep(
        unplace(view, view["points"][rows]), model["positions"][rows], view["codes"][rows], np.float64
    )


def log_shares(counts: np.ndarray) -> np.ndarray:
    return np.log(counts / counts.max())


def renumbered(model: TaskModel, new_codes: np.ndarray) -> TaskModel:
    """The same, once the class that had the code i has the code `new_codes[i]`. The order stays."""
    return TaskModel(**{**model, "members": new_codes[model["members"]]})


class Predictor(NamedTuple):
    work: Callable[[list[np.ndarray]], np.ndarray]  # From rows placed in each view, to their predictions.
    has_table: bool = True  # Of the classes by those rows, which must therefore be few.

    def then(self, reduce: Callable[[np.ndarray], np.ndarray]) -> "Predictor":
        return Predictor(lambda blocks: reduce(self.work(blocks)), self.has_table)


def logits_of(model: TaskModel, class_weights: np.ndarray) -> Predictor:
    """A (classes, rows) table of the logarithms of the probabilities, up to a constant a row."""
    views, (*on_kernels, on_centroid, on_row, on_plain, _) = model["views"], model["weights"]
    learned = Scorer(views[0], np.array([on_kernels]))
    slopes, levels = (on_centroid * part for part in rules.centroid_rule(views[0]))
    plain = (
        Scorer(views[1], on_plain * np.eye(len(views[1]["kernel"]["ridges"]))[-1:])
        if len(views) > 1
        else None
    )
    offsets = (levels + _offsets(model, class_weights))[:, None]

    def logits(blocks: list[np.ndarray]) -> np.ndarray:
        kernels, total = learned.kernels_and_minima(blocks[0])
        copies = np.nonzero(total < _COPY) if model["copy_log_odds"] else None
        total *= -on_row
        if copies:
            total[copies] += model["copy_log_odds"]
        total += offsets
        total += slopes @ blocks[0].T
        for table in kernels:
            total += table
        for table in plain.kernels(blocks[1]) if plain else ():
            total += table
        return total

    return Predictor(logits)


def most_probable(logits: np.ndarray) -> np.ndarray:
    # `argmax` copies its table to transpose it, which costs less in booleans.
    return (logits == logits.max(axis=0)).argmax(axis=0)


def is_searchable(model: TaskModel, n_queries: int) -> bool:
    """Whether `best_by_search` holds for the model, and so many queries repay its set-up."""
    has_distances_alone = len(model["views"][0]["coefficients"]) == 0 and not model["copy_log_odds"]
    return bool(has_distances_alone and model["weights"][-4:-2].any()) and n_queries >= _FEWEST_SEARCHED


def best_by_search(model: TaskModel, class_weights: np.ndarray) -> Predictor:
    """The most probable class of each row, with no table of classes."""
    view, (on_centroid, on_row) = model["views"][0], model["weights"][-4:-2]
    # Without kernels, a row's two squared distances sum to one from a point between it and its centroid, plus
    # a constant. With that as one more coordinate, the best class is the nearest neighbour's.
    offsets, share = _offsets(model, class_weights), on_centroid / (on_centroid + on_row)
    rows = np.flatnonzero(np.isfinite(offsets[view["codes"]]) & (view["kinds"] != UNLABELLED))
    codes, points = view["codes"][rows], np.empty((len(rows), len(view["centre"]) + 1))
    for where, block in row_blocks(view["points"], rows):
        gaps = view["centroids"][codes[where]] - block
        costs = on_row * share * np.einsum("ij,ij->i", gaps, gaps) + offsets.max() - offsets[codes[where]]
        points[where] = np.c_[block + share * gaps, np.sqrt(np.maximum(costs, 0) / (on_centroid + on_row))]

    def best(blocks: list[np.ndarray]) -> np.ndarray:
        return nearest_codes(np.pad(blocks[0], ((0, 0), (0, 1))), points, codes, 1)

    return Predictor(best, has_table=False)


def _offsets(model: TaskModel, class_weights: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(class_weights) + model["weights"][-1] * log_shares(model["counts"])


def familiarity_of(views: list[View]) -> Predictor:
    """In each view, the best score, less the squared distance to the nearest row with a given label.

    A row that has been drawn in from far out is the less familiar for that.
    """
    scorers = [Scorer(view, np.eye(1, 2), view["kinds"] == GUESSED) for view in views]

    def familiarity(blocks: list[np.ndarray]) -> np.ndarray:
        total = np.zeros(len(blocks[0]))
        for scorer, placed in zip(scorers, blocks, strict=True):
            kernels, minima = scorer.kernels_and_minima(placed)
            weight = scorer.view["kernel"]["familiarity"]
            total += weight * (kernels.max(axis=1).sum(axis=0) - drawn_in(scorer.view, placed))
            total -= minima.min(axis=0)
        return total / len(views)

    return Predictor(familiarity)


def rejection_threshold(model: TaskModel, rate: float) -> float:
    """Held-out rows had fewer rows of their class to lie near, which raises the odds that one lies far."""
    share = rate / (rate + (1 - rate) * model["scarcity"])
    return float(np.quantile(model["yardstick"], share, method="weibull"))


def in_blocks(
    model: TaskModel, embeds: list[Embed] | None, rows: np.ndarray, predictor: Predictor, n_threads: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of the listed rows, and their predictions. They are embedded on the caller's thread.

    With no `embeds`, they are the model's own rows.
    """
    (n_points, width), n_classes = model["views"][0]["points"].shape, len(model["members"])
    size = min(max(_TASK_PRODUCTS // (n_points * (width + 32)) // 32 * 32, 64), 2048)
    size = min(size, max(_TASK_SCORES // n_classes // 32, 1) * 32) if predictor.has_table else 8 * size
    step = max(_EMBEDDED_VALUES // sum(view["points"].shape[1] for view in model["views"]) // size, 1) * size

    def tasks() -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        for part in (rows[start : start + step] for start in range(0, len(rows), step)):
            blocks = (
                [embed(part) for embed in embeds] if embeds else [v["points"][part] for v in model["views"]]
            )
            for start in range(0, len(part), size):
                yield part[start : start + size], [block[start : start + size] for block in blocks]

    def work(task: tuple[np.ndarray, list[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        part, blocks = task
        return part, predictor.work(list(map(place, model["views"], blocks)) if embeds else blocks)

    with single_threaded_blas():
        yield from ordered_map(work, tasks(), n_threads if len(rows) > size else 1)
