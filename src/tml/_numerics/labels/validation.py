"""Samples and folds of labelled rows, and the held-out likelihood by which choices are made on them."""

import numpy as np

from tml._kernels.likelihood import neighbor_losses
from tml._numerics import tuning
from tml._numerics.runtime.threads import product

# A sample takes this many rows of a class or none, so that small classes keep their similar pairs.
ROWS_FOR_PAIRS = 16
N_CANDIDATES = 48
_SHARPNESS = 2 ** (np.arange(14, dtype=np.float32) / 2)


def renumber(codes: np.ndarray) -> np.ndarray:
    """Class codes 0, 1, … in order of first appearance; -1 stays."""
    labelled = codes >= 0
    _, first, positions = np.unique(codes[labelled], return_index=True, return_inverse=True)
    renumbered = np.full(len(codes), -1, dtype=np.intp)
    renumbered[labelled] = np.argsort(np.argsort(first))[positions]
    return renumbered


def places_in_class(codes: np.ndarray, keys: np.ndarray | None = None) -> np.ndarray:
    """How many rows of each row's class come before it: in the table, or by rising `keys`."""
    order = np.argsort(codes, kind="stable") if keys is None else np.lexsort((keys, codes))
    places = np.empty(len(codes), dtype=np.intp)
    places[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return places


def deal_folds(codes: np.ndarray, n_folds: int, enough: int | None = None) -> list[np.ndarray]:
    """Stratified folds, as rising positions. Rows are dealt in turn, one class after another.

    With `enough`, only the first folds are given: as many as it takes to hold out so many rows.
    """
    order, n_rows = np.argsort(codes, kind="stable"), len(codes)
    count = min(n_folds, n_rows, -(-n_folds * (enough or n_rows) // max(n_rows, 1)))
    return [np.sort(order[fold::n_folds]) for fold in range(count)]


def sample_by_class(
    codes: np.ndarray,
    size: int | None,
    generator: np.random.Generator,
    least: int = ROWS_FOR_PAIRS,
    *,
    every_class: bool = False,
) -> np.ndarray:
    """`size` random rows, in rising order: first `least` rows of one class after another, then their shares.

    With `every_class`, the sample grows until each class has had its turn. The coding has no effect.
    """
    if size is None or len(codes) <= size:
        return np.arange(len(codes))
    _, first_rows, codes, sizes = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
    keys = generator.random(len(codes))
    places = places_in_class(codes, keys)
    early = places < min(least, max(2, size // 4))
    if every_class:
        size = max(size, int(early.sum()))
    elif least > 1 and 2 * len(sizes) >= size:
        early &= sizes[codes] > 1  # A class of one row has no similar pair to offer.
    turns = np.where(early, -1 - keys[first_rows][codes], (places + keys) / sizes[codes])
    return np.sort(np.argsort(turns, kind="stable")[:size])


def are_singletons(codes: np.ndarray) -> bool:
    """Whether there are several classes, each of one row, as embedded class names are."""
    sizes = np.bincount(codes[codes >= 0])
    return bool(sizes.sum() > 1 and sizes.max() == 1)


def why_no_pairs(codes: np.ndarray, where: str = "y") -> str | None:
    """Why these rows lack a similar or a dissimilar pair, or None if they have both."""
    sizes = np.bincount(codes[codes >= 0])
    sizes = sizes[sizes > 0]
    if len(sizes) == 0:
        return f"{where} has no labelled row."
    if len(sizes) == 1:
        return f"{where} has only one class; a metric needs at least two classes to tell apart."
    if sizes.max() == 1:
        return f"Every class in {where} is a singleton; at least one class needs two labelled rows."
    return None


def held_out_distances(held_out: np.ndarray, train: np.ndarray, n_threads: int = 1) -> np.ndarray:
    """Squared distances from held-out to training rows, up to a constant for each held-out row.

    The rows are centred and of a size near 1, and all that is read from these is rounded, so float32 will do.
    """
    train = train.astype(np.float32, copy=False)
    distances = product(np.multiply(held_out, -2, dtype=np.float32), train.T, n_threads)
    distances += np.einsum("ij,ij->i", train, train)
    return distances


def losses_by_sharpness(distances: np.ndarray, same: np.ndarray) -> np.ndarray:
    """Minus the log-likelihood of soft nearest neighbours, which on a few dozen rows is steadier than 1-NN.

    The distances have a mean near 1, and `same` marks the columns of the right class.
    """
    count = min(N_CANDIDATES, distances.shape[1])
    return neighbor_losses(distances, same.view(np.uint8), count, _SHARPNESS, tuning.LIKELIHOOD_FLOOR)
