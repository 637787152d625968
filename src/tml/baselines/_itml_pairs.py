"""Random similar and dissimilar pairs of labelled rows, as ITML draws them."""

import numpy as np

from tml._numerics.sampling import order_by_value, renumber

Constraints = tuple[np.ndarray, np.ndarray]  # Index pairs, and their signs.


def draw_constraints(
    X: np.ndarray, codes: np.ndarray, n_pairs: int, random: np.random.Generator
) -> Constraints:
    """Distinct index pairs in random order, at most `n_pairs` of each sign, and their signs (+1 similar).

    The draw depends neither on the order of the rows nor on the numbering of the classes.
    """
    ranked = order_by_value(X)
    groups = renumber(codes[ranked])
    ranked, groups = ranked[np.argsort(groups, kind="stable")], np.sort(groups)
    # Each row's later partners are one run of its own class, then one run of the other classes.
    after, class_ends = np.arange(1, len(X) + 1), np.searchsorted(groups, groups, side="right")
    similar = _draw_from_runs(after, class_ends - after, n_pairs, random)
    dissimilar = _draw_from_runs(class_ends, len(X) - class_ends, n_pairs, random)
    signs = np.repeat([1.0, -1.0], [len(similar), len(dissimilar)])
    order = random.permutation(len(signs))
    return ranked[np.vstack([similar, dissimilar])[order]], signs[order]


def _draw_from_runs(
    starts: np.ndarray, lengths: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    ends = np.cumsum(lengths, dtype=np.int64)
    drawn = random.choice(int(ends[-1]), min(count, int(ends[-1])), replace=False)
    rows = np.searchsorted(ends, drawn, side="right")
    return np.column_stack([rows, starts[rows] + drawn - (ends - lengths)[rows]])
