"""The embedded reference rows that queries are compared with, and the search among them."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypedDict

import numpy as np
import scipy.sparse as sp

from tml._numerics.labels.spreading import MOST_DENSE_CLASSES, class_scores
from tml._numerics.linalg.statistics import column_medians
from tml._numerics.neighbors.search import nearest_neighbors
from tml._numerics.runtime.dask_tasks import is_dask
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, require_memory
from tml._numerics.runtime.threads import single_threaded_blas

_QUERY_BLOCK = 8192
_BLOCK_NEIGHBORS, _CLUSTER_NEIGHBORS = 2**21, 2**23  # Held at once.
_CENTRING_ROWS = 255

# Maps the listed rows of a table to float64 points, dense or sparse.
Transform = Callable[[Rows, np.ndarray], Rows]
# Rows of the queries, their squared distances, and their neighbours' rows or codes.
Found = tuple[np.ndarray, np.ndarray, np.ndarray]


class References(TypedDict):
    rows: Annotated[np.ndarray, "int[n]"]  # Positions in the X of `fit`.
    codes: Annotated[np.ndarray, "int[n]"]
    offset: Annotated[np.ndarray, "float[embedded]"]
    points: Annotated[np.ndarray, "float[n, embedded]"] | sp.csr_array  # Less `offset`.


def keep(points: Rows, rows: np.ndarray, codes: np.ndarray, dtype: Any) -> References:
    # Centred rows lose less in float32. In float64, leaving them alone keeps ties exact.
    offset = np.zeros(points.shape[1])
    if np.dtype(dtype) == np.float32 and not sp.issparse(points):
        offset = column_medians(points[:: -(-len(points) // _CENTRING_ROWS)])
    points = _stored(points, offset, dtype)
    return References(rows=rows, codes=codes, offset=offset, points=points)


def require_enough(k: int, n_references: int) -> None:
    if k > n_references:
        raise ValueError(
            f"n_neighbors={k} is above the limit: only n_samples={n_references} rows can answer."
        )


def require_room(n_references: int, width: int, cure: str) -> None:
    """Every row is kept, or the fit is refused. Embedding and searching them take two more copies."""
    what = f"Keeping {n_references:,} reference rows of {width:,} features"
    require_memory(3 * n_references * float(width), what, f"Lower the learner's n_components. {cure}")


def search(
    X: Rows, tasks: list[tuple[Transform, np.ndarray, References]], k: int, codes: bool, n_threads: int
) -> Iterator[Found]:
    """The k nearest references, task by task and block by block: their `codes`, or else their rows."""
    step = int(np.clip(_BLOCK_NEIGHBORS // k, 1, _QUERY_BLOCK))
    for embed, rows, references in tasks:
        points = references["points"]
        # A cluster gets enough blocks at a time to keep its workers busy.
        length = max(step, _CLUSTER_NEIGHBORS // k) if is_dask(X) else step
        for start in range(0, len(rows), length):
            block = rows[start : start + length]
            with single_threaded_blas():
                queries = _queries(embed, X, block, references["offset"], points.dtype)
                squared, nearest = nearest_neighbors(
                    queries, points, k, n_threads=n_threads, dtype=np.float32, lasting=True
                )
            yield block, squared, (references["codes"] if codes else references["rows"])[nearest]


def search_among(tasks: list[References], k: int, codes: bool, n_threads: int) -> Iterator[Found]:
    """Each reference's k nearest others in its task. The queries are numbered by their order in `fit`."""
    all_rows = np.sort(np.concatenate([references["rows"] for references in tasks]))
    for references in tasks:
        points, rows = references["points"], references["rows"]
        with single_threaded_blas():
            squared, nearest = nearest_neighbors(
                points, points, k, n_threads=n_threads, exclude_self=True, dtype=np.float32
            )
        yield np.searchsorted(all_rows, rows), squared, (references["codes"] if codes else rows)[nearest]


def listed(shape: tuple[int, int], blocks: Iterator[Found]) -> tuple[np.ndarray, np.ndarray]:
    """The distances and the neighbours of a search, as two tables of (queries, k)."""
    what = f"Listing {shape[1]:,} neighbours for each of {shape[0]:,} rows"
    require_memory(2 * shape[0] * shape[1], what, "Ask for fewer neighbours, or pass fewer rows at a time.")
    squared, indices = np.empty(shape), np.empty(shape, np.intp)
    for rows, distances, found in blocks:
        squared[rows], indices[rows] = distances, found
    return np.sqrt(squared, out=squared), indices


def inverse_distances(squared: np.ndarray) -> np.ndarray:
    """Votes in proportion to 1 / distance, for rising rows of squared distances. The first is 1."""
    return np.sqrt(
        np.divide(squared[:, :1], squared, out=np.ones_like(squared), where=squared > squared[:, :1])
    )


def majority(codes: np.ndarray, n_classes: int, votes: np.ndarray | None = None) -> np.ndarray:
    """The class with the most votes in each row. Votes fall, and a tie goes to the earlier voter."""
    if codes.shape[1] <= 2:
        return codes[:, 0]
    winners = []
    for where in block_slices(len(codes), max(codes.shape[1], MOST_DENSE_CLASSES)):
        part, rows = codes[where], np.arange(where.stop - where.start)
        totals = class_scores(part, n_classes, None if votes is None else votes[where])
        support = totals[rows.repeat(part.shape[1]), part.ravel()]
        winners.append(part[rows, support.reshape(part.shape).argmax(axis=1)])
    return np.concatenate(winners)


def _queries(embed: Transform, X: Rows, rows: np.ndarray, offset: np.ndarray, dtype: np.dtype) -> Rows:
    """The listed rows, embedded like the references. Dask rows stay lazy."""
    if not is_dask(X):
        return _stored(embed(X, rows), offset, dtype)

    def embed_chunk(chunk: np.ndarray) -> np.ndarray:
        return _stored(embed(chunk, np.arange(len(chunk))), offset, dtype)

    lazy = (X if len(rows) == X.shape[0] else X[rows]).rechunk((_QUERY_BLOCK, -1))
    return lazy.map_blocks(embed_chunk, chunks=(lazy.chunks[0], offset.shape), meta=np.empty((0, 0), dtype))


def _stored(points: Rows, offset: np.ndarray, dtype: Any) -> Rows:
    if np.dtype(dtype) == np.float64:
        return points
    centred = read_rows(points) - offset if offset.any() else points
    if not 1e-30 < (abs(centred).max() or 1.0) < 1e38:
        raise ValueError("The embedded rows are outside the range of float32. Use dtype='float64'.")
    return centred.astype(np.float32)
