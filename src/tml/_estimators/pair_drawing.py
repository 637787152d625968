"""`draw_pairs`: a stream of index pairs from labelled rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tml._inputs.labels import check_labels, require_pairs
from tml._inputs.parameters import NONE, SHARED_RULES, integer, make_generator, one_of
from tml._streams.drawing import BalancedDraw, UniformDraw


def draw_pairs(
    y: Any,
    n_pairs: int | None = None,
    *,
    pairs: str = "all",
    batch_size: int = 16384,
    start: int = 0,
    unlabeled: Any = "auto",
    random_state: Any = None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Stream pairs of labelled rows in shuffled order, without storing them.

    Memory grows with the rows and `batch_size`, not with the pairs. The order does not depend on
    `batch_size`, `start` or `n_pairs`.

    Parameters
    ----------
    y : array of shape (n_rows,)
        Class labels. Unlabelled rows are left out.
    n_pairs : int, default=None
        The length of the whole stream. None is each of the n (n − 1) / 2 pairs once, or under "balanced" each
        pair of the rarer kind once. A longer stream goes round again in a new order.
    pairs : {"all", "balanced"}, default="all"
        "balanced" alternates similar and dissimilar pairs. With many classes, it learns from far fewer.
    batch_size : int, default=16384
        Pairs in each batch.
    start : int, default=0
        Skip this many pairs, at no cost. To resume, pass the model's `n_pairs_seen_`.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    random_state : int, NumPy generator or None, default=None
        Chooses the order. None is a fixed order. To resume, pass None or the same integer.

    Returns
    -------
    batches : iterator of (indices, signs)
        `indices` of shape (n, 2) are positions in y. `signs` are +1 within a class and -1 across classes.
        Pass it to `OnlineTML(preprocessor=X).fit_stream`.
    """
    (integer(0) | NONE).check("n_pairs", n_pairs)
    one_of("all", "balanced").check("pairs", pairs)
    integer(1).check("batch_size", batch_size)
    integer(0).check("start", start)
    SHARED_RULES["unlabeled"].check("unlabeled", unlabeled)
    SHARED_RULES["random_state"].check("random_state", random_state)
    labels = check_labels(y, None, unlabeled)
    labels.warn_of_dropped_rows()
    require_pairs(labels.codes)
    rows = labels.labelled_rows
    seed = int(make_generator(random_state).integers(2**63))
    draw = UniformDraw(rows, labels.codes, seed) if pairs == "all" else BalancedDraw(rows, labels.codes, seed)
    stop = draw.n_pairs if n_pairs is None else int(n_pairs)
    return (draw(np.arange(first, min(first + batch_size, stop))) for first in range(start, stop, batch_size))
