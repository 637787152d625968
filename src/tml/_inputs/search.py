"""Checks of a search task: a table of queries, one of documents, the matches between them, and grades."""

from typing import Any, NamedTuple

import numpy as np

from tml._inputs.features import as_array
from tml._inputs.keys import Wording, ids_of, positions_of
from tml._inputs.pairs import check_named_rows, lazy_table
from tml._numerics.runtime.memory import Rows

_SHAPE = "matches must have shape (n_matches, 2), each a query and a document that it should find"


class SearchData(NamedTuple):
    queries: Rows
    documents: Rows
    pairs: np.ndarray  # Positions in the two tables.
    grades: np.ndarray | None


def check_search(queries: Any, documents: Any, matches: Any, sample_weight: Any) -> SearchData:
    """With no `matches`, row i matches row i. Of a memory map, only the rows that they name are checked."""
    given = {"queries": queries, "documents": documents}
    tables = {name: check_table(table, name) for name, table in given.items()}
    lengths = [table.shape[0] for table in tables.values()]
    if matches is None:
        pairs = np.tile(_row_by_row(queries, documents, lengths), (2, 1)).T
    else:
        keys = match_array(matches, "Pass grades or click counts as sample_weight.").T
        pairs = np.column_stack(list(map(_positions, keys, given.values(), lengths, given)))
    for (name, table), named in zip(tables.items(), pairs.T, strict=True):
        is_mapped = isinstance(given[name], np.memmap)
        check_named_rows(table, named if is_mapped else np.arange(table.shape[0]), name)
    grades = check_grades(sample_weight, len(pairs), "sample_weight")
    return SearchData(tables["queries"], tables["documents"], pairs, grades)


def check_table(table: Any, name: str) -> Rows:
    rows = lazy_table(table, name)
    if 0 in rows.shape:
        raise ValueError(f"{name} needs at least 1 row and 1 feature; got shape {rows.shape}.")
    return rows


def match_array(matches: Any, third_column_cure: str) -> np.ndarray:
    try:
        pairs = as_array(matches)
    except ValueError as error:
        raise ValueError(f"{_SHAPE}; got lists of different lengths.") from error
    if pairs.ndim != 2 or pairs.shape[1] != 2 or len(pairs) == 0:
        cure = f" {third_column_cure}" if pairs.shape[1:] == (3,) else ""
        raise ValueError(f"{_SHAPE}; got {pairs.shape}.{cure}")
    return pairs


def check_grades(grades: Any, n_matches: int, name: str) -> np.ndarray | None:
    """They are scaled to at most 1, so that no sum overflows."""
    if grades is None:
        return None
    try:
        values = np.array(as_array(grades, name).tolist(), np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold a number for each match.") from error
    if values.shape != (n_matches,):
        raise ValueError(f"{name} must hold a number for each of {n_matches} matches; got {values.shape}.")
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
        raise ValueError(
            f"{name} must not be negative, NaN or infinite; number {bad[0]} is {values[bad[0]]}."
        )
    if not values.any():
        raise ValueError(f"{name} is all zero, so no pair is a match.")
    return values / values.max()


def _row_by_row(queries: Any, documents: Any, lengths: list[int]) -> np.ndarray:
    if lengths[0] != lengths[1]:
        raise ValueError(
            f"queries has {lengths[0]} rows and documents has {lengths[1]}. Without matches, row i of one is "
            "paired with row i of the other, so their lengths must agree. Or pass matches."
        )
    first, second = ids_of(queries), ids_of(documents)
    if not (first is None or second is None or first.equals(second)) and first.isin(second).all():
        raise ValueError(
            "queries and documents have the same ids in different orders, and there are no matches. Pass "
            "documents.loc[queries.index] to pair them by id, or arrays to pair them by position."
        )
    return np.arange(lengths[0])


def _positions(keys: np.ndarray, table: Any, n_rows: int, name: str) -> np.ndarray:
    if (ids := ids_of(table)) is not None and not ids.is_unique:
        raise ValueError(f"The id {ids[ids.duplicated()].tolist()[0]!r} is repeated in the index of {name}.")
    cures = (
        f"For positions, pass {name}.reset_index(drop=True). For ids, put {name}.index.get_indexer(ids) in "
        "matches and do the same, or make the ids strings."
    )
    return positions_of(keys, table, n_rows, Wording("matches", name, cures))
