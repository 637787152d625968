"""The public functions that stand beside the estimators. Each checks its input, and calls a family."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._classify.suggestions import choose_rows
from tml._inputs.features import as_array, check_features
from tml._inputs.labels import check_labels, check_row_mask, require_pairs
from tml._inputs.parameters import NONE, check_arguments, integer, make_generator, one_of
from tml._inputs.sources import check_symmetric
from tml._numerics.cleaning.compaction import choose_compaction, compact
from tml._numerics.neighbors.graph import neighbor_graph
from tml._numerics.runtime.memory import read_rows, require_memory
from tml._numerics.runtime.threads import resolve_threads, single_threaded_blas, standing_helpers
from tml._pairs.loss.metric_loss import loss_of_all_pairs, loss_of_listed_pairs
from tml._pairs.loss.pair_sets import PairSet, neighbor_pairs
from tml._pairs.loss.task import PairOptions
from tml._streams.pair_order import BalancedDraw, UniformDraw

_PAIRS = "pairs must be 'all', 'balanced', 'neighbors' or an integer array of shape (n_pairs, 2)"


def suggest_rows(X: Any, n: int, labeled: Any = None, *, n_threads: int | None = None) -> np.ndarray:
    """The positions of the n rows most worth labelling next, best first.

    Each is the row that brings the most rows nearer to a labelled one, so typical rows of every cluster come
    first, and copies and outliers last. It reads no label. Past 10,000 rows it chooses from a fixed sample.
    Such rows are easier than random ones, so measure accuracy on others.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        All target rows, labelled or not.
    n : int
        How many to suggest.
    labeled : array-like of int or bool, default=None
        The positions of the rows that have a label, or a mask of shape (n_samples,) that is True for them.
    n_threads : int or None, default=None
        None is all usable cores. It does not change the result.

    Returns
    -------
    positions : ndarray of shape (n,)
        Different rows of X, none of them in `labeled`.
    """
    integer(0).check("n", n)
    check_arguments(n_threads=n_threads)
    X = check_features(None, X, reset=True)
    is_labelled = check_row_mask("labeled", labeled, X.shape[0])
    if n > (n_left := np.count_nonzero(~is_labelled)):
        raise ValueError(f"n={n} is above the limit: only {n_left:,} rows of X have no label.")
    if n == 0:
        return np.zeros(0, np.intp)
    with single_threaded_blas(), standing_helpers():
        X = compact(X, choose_compaction([X], n_buckets=0))
        return choose_rows(X, int(n), is_labelled, resolve_threads(n_threads))


def local_scaling_graph(X: Any, n_neighbors: int, *, n_threads: int | None = None) -> sp.csr_array:
    """The symmetric nearest-neighbour graph, with a kernel width for each row.

    W[i, j] = exp(−‖x_i − x_j‖² / (σ_i σ_j)) where either row is among the other's `n_neighbors` nearest, and
    σ_i is the distance from row i to the last of its neighbours. Where repeated rows make σ_i zero, the least
    positive σ stands in. The search is exact, and builds no n x n array.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    n_neighbors : int
        Neighbours of each row, itself not counted. With too few rows, all the others.
    n_threads : int or None, default=None
        Threads of the search. None is all usable cores.

    Returns
    -------
    W : scipy.sparse.csr_array of shape (n_samples, n_samples)
        Weights between 0 and 1, with an empty diagonal.
    """
    integer(1).check("n_neighbors", n_neighbors)
    check_arguments(n_threads=n_threads)
    X = check_features(None, X, reset=True)
    return neighbor_graph(X, int(n_neighbors), n_threads=resolve_threads(n_threads))


def pair_hinge_loss(
    X: Any,
    y: Any,
    metric: Any,
    *,
    margin: float,
    pairs: Any = "all",
    n_pair_neighbors: int = 10,
    unlabeled: Any = "auto",
    dtype: Any = "float64",
    n_threads: int | None = None,
) -> tuple[float, np.ndarray]:
    """The hinge loss of a metric over pairs of rows, and its gradient.

    The loss is Σ w max(0, margin − s (1 − vᵀ M v)), where v is the difference of a pair's rows, s is +1
    within a class and −1 across classes, and the weights w sum to 1. X is used as given, with no rescaling.
    All pairs cost about 2 n² d flops, and no n x n array is built.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows. For a Dask array, "all" and "balanced" run on the active cluster.
    y : array-like of shape (n_samples,)
        Class labels. Unlabelled rows are left out.
    metric : array-like of shape (n_features, n_features)
        A symmetric matrix M. It need not be positive semidefinite.
    margin : float
        The margin around the threshold of 1.
    pairs : {"all", "balanced", "neighbors"} or array-like of int of shape (n_pairs, 2), default="all"
        "all" weighs every pair alike. "balanced" gives half the weight to each sign. "neighbors" does so over
        each row's nearest rows, in Euclidean distance, of its own class and of other classes. An array lists
        pairs of rows, of equal weight.
    n_pair_neighbors : int, default=10
        The neighbours of each kind under `pairs="neighbors"`.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    dtype : {"float64", "float32"}, default="float64"
        The precision of the products. Totals are kept in float64 either way.
    n_threads : int or None, default=None
        None is all usable cores. The count does not change the result.

    Returns
    -------
    loss : float
    gradient : ndarray of shape (n_features, n_features)
        Σ w s v vᵀ over the pairs whose loss is above zero.
    """
    check_arguments(margin=margin, unlabeled=unlabeled, dtype=dtype, n_threads=n_threads)
    integer(1).check("n_pair_neighbors", n_pair_neighbors)
    if isinstance(pairs, str) and pairs not in ("all", "balanced", "neighbors"):
        raise ValueError(f"{_PAIRS}; got {pairs!r}.")
    X = check_features(None, X, reset=True)
    n_rows, width = X.shape
    require_memory(6 * width**2, f"A gradient on {width:,} features", "Reduce the number of features first.")
    metric = check_symmetric(metric, width, "metric")
    labels = check_labels(y, n_rows, unlabeled)
    kind, n_threads = pairs if isinstance(pairs, str) else "listed", resolve_threads(n_threads)
    options = PairOptions(
        kind, n_pair_neighbors, margin, rescale=False, dtype=np.dtype(dtype), n_threads=n_threads
    )
    rows, codes = labels.labelled_rows, labels.codes[labels.codes >= 0]
    if kind != "listed":
        labels.warn_of_dropped_rows()
        if len(rows) < 2:
            raise ValueError(f"A pair needs two labelled rows, but y has {len(rows)}.")
    with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
        if kind == "listed":
            loss, gradient = loss_of_listed_pairs(X, *_listed_pairs(pairs, labels.codes), metric, options)
        elif kind == "neighbors":
            pair_set = neighbor_pairs(read_rows(X, rows), codes, n_pair_neighbors, n_threads)
            loss, gradient = loss_of_listed_pairs(X, rows, pair_set, metric, options)
        else:
            loss, gradient = loss_of_all_pairs(X, rows, codes, metric, options)
    if not (np.isfinite(loss) and np.isfinite(gradient).all()):
        raise ValueError(f"The squared distances overflow {options.dtype}. Scale X or the metric down.")
    return loss, gradient


def _listed_pairs(pairs: Any, codes: np.ndarray) -> tuple[np.ndarray, PairSet]:
    """The rows that the pairs touch, and the pairs as positions among those rows."""
    pairs = as_array(pairs, "pairs")
    if pairs.ndim != 2 or pairs.shape[1] != 2 or len(pairs) == 0 or pairs.dtype.kind not in "iu":
        raise ValueError(f"{_PAIRS}; got shape {pairs.shape} and dtype {pairs.dtype}.")
    if pairs.min() < 0 or pairs.max() >= len(codes):
        index = pairs.min() if pairs.min() < 0 else pairs.max()
        raise ValueError(f"The pair index {index} is out of range for {len(codes)} rows.")
    touched = np.zeros(len(codes), dtype=bool)
    touched[pairs] = True
    rows = np.flatnonzero(touched)
    if (codes[rows] < 0).any():
        raise ValueError(
            f"A pair holds row {rows[codes[rows] < 0][0]}, which is unlabelled. If -1 is a class, pass "
            "unlabeled=None."
        )
    signs = np.where(codes[pairs[:, 0]] == codes[pairs[:, 1]], 1.0, -1.0)
    positions = np.ascontiguousarray((np.cumsum(touched) - 1)[pairs], dtype=np.intp)
    return rows, PairSet(positions, signs / len(pairs))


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
    check_arguments(unlabeled=unlabeled, random_state=random_state)
    labels = check_labels(y, None, unlabeled)
    labels.warn_of_dropped_rows()
    require_pairs(labels.codes)
    rows = labels.labelled_rows
    seed = int(make_generator(random_state).integers(2**63))
    draw = UniformDraw(rows, labels.codes, seed) if pairs == "all" else BalancedDraw(rows, labels.codes, seed)
    stop = draw.n_pairs if n_pairs is None else int(n_pairs)
    return (draw(np.arange(first, min(first + batch_size, stop))) for first in range(start, stop, batch_size))
