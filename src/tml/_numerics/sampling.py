"""Orders, folds and samples of labelled rows."""

import numpy as np

# Rows of a class are sampled in runs of this length, so that small classes keep their similar pairs.
_RUN_LENGTH = 16


def fingerprints(X: np.ndarray) -> np.ndarray:
    """One number for each row, from its values alone. Its rank is kept if X is scaled or moved."""
    return np.einsum("ij,j->i", X, np.cos(np.arange(1.0, X.shape[1] + 1) ** 2))


def renumber(codes: np.ndarray) -> np.ndarray:
    """Class codes 0, 1, … in order of first appearance; -1 stays."""
    labelled = codes >= 0
    _, first, positions = np.unique(codes[labelled], return_index=True, return_inverse=True)
    renumbered = np.full(len(codes), -1, dtype=np.intp)
    renumbered[labelled] = np.argsort(np.argsort(first))[positions]
    return renumbered


def places_in_class(codes: np.ndarray) -> np.ndarray:
    """How many earlier rows share each row's class."""
    order = np.argsort(codes, kind="stable")
    places = np.empty(len(codes), dtype=np.intp)
    places[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return places


def stratified_folds(codes: np.ndarray, n_folds: int) -> np.ndarray:
    """Each row's fold, dealt in turn within each class."""
    folds = np.empty(len(codes), dtype=np.intp)
    folds[np.argsort(codes, kind="stable")] = np.arange(len(codes)) % n_folds
    return folds


def sample_by_class(codes: np.ndarray, size: int | None, generator: np.random.Generator) -> np.ndarray:
    """At most `size` rows, in rising order. Every class gets one run of rows before any gets a second."""
    if size is None or len(codes) <= size:
        return np.arange(len(codes))
    codes = renumber(codes)
    shuffled = generator.permutation(len(codes))
    rows = shuffled[np.argsort(codes[shuffled], kind="stable")]
    sizes = np.bincount(codes)
    rank = places_in_class(codes[rows])
    starts_run = rank % min(_RUN_LENGTH, max(2, size // 4)) == 0
    first_run = rank[starts_run] == 0
    # A class of one row has no similar pair to offer, so it waits its turn.
    urgent = first_run & (sizes[codes[rows[starts_run]]] > 1)
    priority = generator.random(len(first_run)) - 0.5 * first_run * (len(sizes) < size // 2) - urgent
    return np.sort(rows[np.argsort(priority[np.cumsum(starts_run) - 1], kind="stable")[:size]])
