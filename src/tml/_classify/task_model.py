"""The fitted rules of one task, with their weights, and how they take more rows."""

from contextlib import suppress
from itertools import starmap
from typing import Annotated, Any, TypedDict

import numpy as np

from tml._classify import rules
from tml._classify.references import require_room
from tml._classify.rules import LABELLED, Examples, Kernel, View, place
from tml._numerics.cleaning.far_rows import far_rows
from tml._numerics.labels.sampling import sample_by_class

MOST_LANDMARKS = 1536
MOST_PLAIN_ROWS = 768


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
            len(view["coefficients"]) <= len(view["kernel"]["ridges"]) == 2 - index,
            all(0 < value < np.inf for value in (view["kernel"]["falloff"], *view["kernel"]["ridges"])),
            np.isfinite(view["kernel"]["familiarity"]) and (view["weights"] > 0).all(),
            view["points"].dtype == view["norms"].dtype == view["centre"].dtype == np.float64,
        ]
    if not all(fits):
        raise ValueError("the rules do not fit the classes or the learner.")


def upgraded(stored: Any) -> Any:
    """Panels of format 2 lack the constants that they were fitted with. Damaged ones are left for `check`."""

    def with_kernel(index: int, view: View) -> View:
        return {"kernel": Kernel(falloff=2.0, ridges=(0.1, 3.0)[: 2 - index], familiarity=0.5)} | view

    with suppress(KeyError, TypeError):
        return [panel | {"views": list(starmap(with_kernel, enumerate(panel["views"])))} for panel in stored]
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
        require_room(len(old.codes) + len(codes), block.shape[1], "Or add fewer rows.")
        both = Examples(*map(np.concatenate, zip(old, new, strict=True)))
        if index:
            both = both.take(sample_examples(both.codes, both.kinds, MOST_PLAIN_ROWS))
        fitting = len(members), view["kernel"], count_landmarks(both.kinds)
        views.append(rules.fit_placed(both, view["centre"], view["scale"], *fitting))
    return Panel(**{**panel, "members": members, "counts": counts, "views": views})
