"""What the columns of a list of pairs name: positions in a table, or the ids in its index."""

from typing import Any, NamedTuple

import numpy as np

from tml._inputs.markers import numbers_of

_PASS_Y = (
    "The third column of X looks like a label, a grade or a count, and not like a row that does not match. "
    "Pass the first two columns as X, and as y whether each pair is a match."
)
# A column of counts shows in this many records, and three quarters of its values are at most this large.
_FEWEST_RECORDS, _LARGEST_COUNT = 8, 100


class RowsById(NamedTuple):
    """A table with an index of ids, as a file holds it."""

    ids: np.ndarray
    rows: np.ndarray


class Wording(NamedTuple):
    """What errors call the keys and the table, and the cures for integers that may be positions or ids."""

    keys: str = "X"
    table: str = "preprocessor"
    cures: str = (
        "For positions, pass preprocessor=frame.reset_index(drop=True). For ids, pass "
        "preprocessor=lambda ids: frame.loc[ids]."
    )


_OF_PAIRS = Wording()


def positions_of(keys: np.ndarray, table: Any, n_rows: int, words: Wording = _OF_PAIRS) -> np.ndarray:
    """The int64 positions of the rows that `keys` name."""
    ids = ids_of(table)
    if ids is None or keys.size == 0:
        return check_indices(keys, n_rows, words.table, takes_ids=True)
    if keys.dtype.kind == "O" and not any(isinstance(key, str) for key in keys.flat):
        keys = np.array(keys.tolist()).reshape(keys.shape)
    are_numbers = keys.dtype.kind in "biuf"
    if are_numbers and ids.inferred_type not in ("integer", "floating"):
        return check_indices(keys, n_rows, words.table)
    found = _look_up(keys, ids)
    if are_numbers and ((keys >= 0) & (keys < n_rows) & (keys % 1 == 0)).all():
        name_the_same_rows = ids.is_unique and np.array_equal(found, keys)
        most_are_no_ids = 2 * len(np.unique(keys[found >= 0])) <= len(np.unique(keys))
        if name_the_same_rows or most_are_no_ids:
            return check_indices(keys, n_rows, words.table)
        raise ValueError(
            f"The integers in {words.keys} could be positions in {words.table} or ids in its index, which "
            f"name different rows. {words.cures}"
        )
    if keys.shape[1:] == (3,) and (found[:, :2] >= 0).all() and (found[:, 2] < 0).all():
        raise ValueError(f"preprocessor's index lacks {keys[:1, 2].tolist()[0]!r}. {_PASS_Y}")
    if (found < 0).any():
        unknown = keys[found < 0].tolist()[0]
        raise ValueError(
            f"{words.keys} names the unknown id {unknown!r}, which the index of {words.table} lacks."
        )
    if not ids.is_unique and (repeated := ids.duplicated(keep=False)[found]).any():
        raise ValueError(f"The id {keys[repeated].tolist()[0]!r} is repeated in the index of {words.table}.")
    return found


def ids_of(table: Any) -> Any:
    """The index of a pandas frame or series, or None if it only counts the rows."""
    index: Any = getattr(table, "index", None)
    if not hasattr(index, "get_indexer") or len(index) == 0:
        return None
    rises = index.inferred_type == "integer" and index.is_monotonic_increasing and index.is_unique
    return None if rises and (index[0], index[-1]) == (0, len(index) - 1) else index


def check_indices(indices: np.ndarray, n_rows: int, table: str, takes_ids: bool = False) -> np.ndarray:
    if indices.dtype.kind == "O":
        indices = np.array(indices.tolist()).reshape(indices.shape)
    whole = indices.dtype.kind == "f" and bool((indices == np.round(indices)).all())
    if indices.dtype.kind not in "iu" and not whole:
        cure = " To look up ids, make them the index of a pandas frame." if takes_ids else ""
        raise ValueError(f"Pair indices must be integers, without NaN; got dtype {indices.dtype}.{cure}")
    # The kernel trusts these values, so it gets a copy that the caller cannot change.
    indices = np.array(indices, order="C")
    for extreme in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= extreme < n_rows:
            raise ValueError(f"The pair index {extreme} is out of range: {table} has {n_rows} rows.")
    return indices.astype(np.int64, copy=False)


def refuse_labels_as_third_column(keys: np.ndarray) -> None:
    """Records of (query, document, clicked or count) have the shape of triplets."""
    sample = keys[:: len(keys) // 4096 + 1]
    numbers = numbers_of(sample.ravel()).reshape(sample.shape)
    named, third = numbers[:, :2], numbers[:, 2]
    if any(isinstance(value, bool | np.bool_) for value in sample[:1, 2]):
        raise ValueError(_PASS_Y)
    if len(third) == 0 or np.isnan(third).any():
        return
    if np.isnan(named[:, 1]).all():  # The documents have names, and so would the non-matches.
        if len(third) > 1 or not isinstance(sample[0, 2], str):
            raise ValueError(_PASS_Y)
    elif (third % 1 != 0).any() and (named % 1 == 0).all():
        raise ValueError(_PASS_Y)
    elif len(third) >= _FEWEST_RECORDS and 2 * len(np.unique(third)) <= len(third):
        # Non-matches are spread over the table as the matches are. Counts crowd below nearly all of those.
        usual = np.quantile(third, 0.75)
        is_small = usual <= min(_LARGEST_COUNT, named.max() / 4) and np.mean(named <= usual) < 1 / 4
        if is_small or (third.max() <= 1 and len(np.unique(named[:, 1])) > 2):
            raise ValueError(_PASS_Y)


def _look_up(keys: np.ndarray, ids: Any) -> np.ndarray:
    """The position of a row with each id, or -1."""
    if ids.is_unique:
        return ids.get_indexer(keys.ravel()).reshape(keys.shape).astype(np.int64)
    first = np.flatnonzero(~ids.duplicated())
    return np.append(first, -1)[ids[first].get_indexer(keys.ravel())].reshape(keys.shape)
