"""The fitted rules of one task, with their weights: how they answer, and how they take more rows."""

from collections.abc import Callable, Iterator
from typing import Annotated, TypedDict

import numpy as np

from tml._decisions import rules, tuning
from tml._decisions.rules import LABELLED, Examples, Scorer, View, place
from tml._numerics.far_rows import far_rows
from tml._numerics.sampling import sample_by_class
from tml._numerics.threads import ordered_map, single_threaded_blas

MOST_LANDMARKS = 1536
MOST_PLAIN_ROWS = 768
_MOST_ROWS, _MOST_VALUES = 100_000, 2**26
_TASK_PRODUCTS, _TASK_SCORES, _EMBEDDED_VALUES = 2**28, 2**19, 2**19

# From rows of X to new float64 points.
Embed = Callable[[np.ndarray], np.ndarray]
# From a block of rows in each view, to an answer for each.
Answerer = Callable[[list[np.ndarray]], np.ndarray]


class Panel(TypedDict):
    members: Annotated[np.ndarray, "int[classes]"]  # The model's codes of this task's classes, rising.
    counts: Annotated[np.ndarray, "float[classes]"]  # The target's rows in each.
    views: list[View]  # The learned one, and then perhaps the plain one.
    weights: Annotated[np.ndarray, "float[6]"]
    yardstick: Annotated[np.ndarray, "float[*]"]  # The familiarity of held-out rows.
    scarcity: float  # The share of their classes' rows that those rows were compared with.


def check(panel: Panel, n_classes: int, widths: list[int | None]) -> None:
    """Raise ValueError unless a panel's indices and numbers fit. A width of None may be any."""
    members, views = panel["members"], panel["views"]
    fits = [1 <= len(views) <= 2, 0 < panel["scarcity"] <= 1, (panel["counts"] > 0).all()]
    fits.append(np.isin(members, np.arange(n_classes)).all())
    for index, (view, width) in enumerate(zip(views, widths, strict=False)):
        fits += [
            width in (None, len(view["centre"])) and 0 < view["scale"] < np.inf,
            np.array_equal(np.unique(view["codes"]), np.arange(len(members))),
            np.isin(view["landmarks"], np.arange(len(view["codes"]))).all(),
            len(view["coefficients"]) <= len(ridges_of(index)) and (view["weights"] > 0).all(),
            view["points"].dtype == view["norms"].dtype == view["centre"].dtype == np.float64,
        ]
    if not all(fits):
        raise ValueError("the rules do not fit the classes or the learner.")


def ridges_of(view: int) -> tuple[float, ...]:
    return tuning.RIDGES if view == 0 else tuning.RIDGES[:1]


def count_landmarks(kinds: np.ndarray) -> int:
    """Guesses and source rows are worth less than the target's labels, and get less of the time."""
    return MOST_LANDMARKS // (1 if np.count_nonzero(kinds == LABELLED) > MOST_LANDMARKS else 2)


def most_rows(width: int) -> int:
    return min(_MOST_ROWS, _MOST_VALUES // width)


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


def logits_of(
    panel: Panel, class_weights: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray]
) -> Answerer:
    """`reduce` of a (classes, rows) table of the logarithms of the probabilities, up to a constant a row."""
    views, weights = panel["views"], panel["weights"]
    learned = Scorer(views[0], weights[None, :2])
    slopes, levels = (weights[2] * part for part in rules.centroid_rule(views[0]))
    plain = Scorer(views[1], weights[None, 4:5]) if len(views) > 1 else None
    with np.errstate(divide="ignore"):
        offsets = (levels + np.log(class_weights) + weights[5] * log_shares(panel["counts"]))[:, None]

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

    return logits


def familiarity_of(views: list[View]) -> Answerer:
    """In each view, minus the squared distance to the nearest row with a given label, plus the best score."""
    scorers = [Scorer(view, np.eye(1, 2), guesses_are_near=False) for view in views]

    def familiarity(blocks: list[np.ndarray]) -> np.ndarray:
        total = np.zeros(len(blocks[0]))
        for scorer, block in zip(scorers, blocks, strict=True):
            kernels, minima = scorer.kernels_and_minima(place(scorer.view, block))
            total += tuning.KERNEL_FAMILIARITY * kernels.max(axis=1).sum(axis=0) - minima.min(axis=0)
        return total / len(views)

    return familiarity


def rejection_threshold(panel: Panel, rate: float) -> float:
    """Held-out rows had fewer rows of their class to lie near, which raises the odds that one lies far."""
    share = rate / (rate + (1 - rate) * panel["scarcity"])
    return float(np.quantile(panel["yardstick"], share, method="weibull"))


def renumbered(panel: Panel, new_codes: np.ndarray) -> Panel:
    """The panel of a model in which the class that had the code i has the code `new_codes[i]`, in order."""
    return Panel(**{**panel, "members": new_codes[panel["members"]]})


def far_among(panel: Panel, blocks: list[np.ndarray], codes: np.ndarray) -> np.ndarray:
    """A mask of the new rows that lie far from the old ones. A new class keeps its rows if all do."""
    view = panel["views"][-1]
    old = slice(None, None, -(-len(view["codes"]) // MOST_PLAIN_ROWS))
    points = np.vstack([view["points"][old], place(view, blocks[-1])])
    all_codes, far = np.r_[panel["members"][view["codes"][old]], codes], np.zeros(len(points), dtype=bool)
    far[far_rows(points, np.arange(len(points)), all_codes)] = True
    far = far[len(points) - len(codes) :]
    return far & np.isin(codes, np.union1d(panel["members"], codes[~far]))


def extended(panel: Panel, blocks: list[np.ndarray], codes: np.ndarray) -> Panel:
    """The rules fitted again with more labelled rows, which come in each view. The weights stay."""
    members = np.union1d(panel["members"], codes)
    moved, codes = np.searchsorted(members, panel["members"]), np.searchsorted(members, codes)
    counts = np.bincount(codes, minlength=len(members)).astype(np.float64)
    # How many rows a class arrives with says nothing of how common it is.
    is_new = ~np.isin(members, panel["members"])
    counts[is_new] = np.maximum(counts[is_new], panel["counts"].mean())
    counts[moved] += panel["counts"]
    views = []
    for index, (view, block) in enumerate(zip(panel["views"], blocks, strict=True)):
        old = rules.examples_of(view)._replace(codes=moved[view["codes"]])
        new = Examples(place(view, block), codes, np.ones(len(codes)), np.full(len(codes), LABELLED))
        both = Examples(*map(np.concatenate, zip(old, new, strict=True)))
        size = MOST_PLAIN_ROWS if index else most_rows(block.shape[1])
        both = both.take(sample_examples(both.codes, both.kinds, size))
        fitting = len(members), ridges_of(index), count_landmarks(both.kinds)
        views.append(rules.fit_placed(both, view["centre"], view["scale"], *fitting))
    return Panel(**{**panel, "members": members, "counts": counts, "views": views})


def in_blocks(
    panel: Panel, embeds: list[Embed], rows: np.ndarray, work: Answerer, n_threads: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of the listed rows, and what `work` makes of each. They are embedded on the caller's thread."""
    (n_points, width), n_classes = panel["views"][0]["points"].shape, len(panel["members"])
    size = int(np.clip(_TASK_PRODUCTS // (n_points * (width + 32)) // 32 * 32, 64, 2048))
    size = min(size, max(_TASK_SCORES // n_classes // 32, 1) * 32)
    step = max(_EMBEDDED_VALUES // sum(view["points"].shape[1] for view in panel["views"]) // size, 1) * size

    def tasks() -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        for part in (rows[start : start + step] for start in range(0, len(rows), step)):
            blocks = [embed(part) for embed in embeds]
            for start in range(0, len(part), size):
                yield part[start : start + size], [block[start : start + size] for block in blocks]

    with single_threaded_blas():
        yield from ordered_map(
            lambda task: (task[0], work(task[1])), tasks(), n_threads if len(rows) > size else 1
        )
