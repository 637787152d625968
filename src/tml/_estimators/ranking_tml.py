"""`RankingTML`: better search, learned from matches alone."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tml._decisions.thresholds import best_threshold
from tml._estimators.from_pairs import LearnsFromPairs
from tml._estimators.routing import thawed
from tml._estimators.row_map import RowMap
from tml._estimators.transactions import fit_context, one_at_a_time, reads_one_state
from tml._inputs.features import check_n_components
from tml._inputs.matches import check_matches, check_named_rows, split_batch, warn_of_uneven_columns
from tml._inputs.pairs import both_classes, check_calibration, check_tuples, tuple_array
from tml._inputs.parameters import check_parameters
from tml._inputs.sources import source_factor, source_list
from tml._numerics.blas_limit import single_threaded_blas
from tml._numerics.blocks import Rows, block_slices, read_rows
from tml._numerics.compaction import compact_lazily
from tml._numerics.memory import require_memory
from tml._numerics.progress import progress
from tml._numerics.threads import resolve_threads
from tml._numerics.units import unit_rows
from tml._numerics.user_warnings import warn
from tml._ranking import maps, stream
from tml._ranking.results import Results
from tml._ranking.stream import Stream

_NO_PAIRS = "X holds no pairs: found 0 samples, while a minimum of 1 is required."
# About how many float64 rows a step and the choice after it hold, besides the caller's.
_WORKING_ROWS = 12_000


class RankingTML(LearnsFromPairs):
    """Adapt an embedding to your own search, from pairs of a query and its match. No non-match is needed.

    It learns a linear map under which cosine puts each query's matches before the other rows. Held-out
    matches say how far the map leaves its start, so with too few or useless matches the result stays cosine.
    A pair with a zero vector, or of a row with itself, is skipped.

    Parameters
    ----------
    source_metrics : list of (d, d) matrices or fitted learners, default=None
        Metrics of related tasks. Learning starts from their mixture with cosine, weighed by the matches.
        A stream reads them when it begins.
    preprocessor : array, memory map, sparse matrix, data frame or callable, default=None
        The rows that indices refer to. A pandas index of ids is looked up. A callable maps a 1-D array of
        indices or keys to their rows.
    n_components : int, default=None
        The length of the vectors that `transform` gives. None keeps their length, unless `preprocessor` is
        sparse, has over 4,096 columns and leaves most of them empty.
    n_threads : int, default=None
        Threads for `fit`; None is all usable cores. A stream uses one. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar with the running loss in `fit` and `fit_stream`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear map, built when it is read; `transform` scales its results to unit length. Rows are by
        falling eigenvalue, except that a square map of over 512 features stays near the identity.
    metric_ : ndarray of shape (n_features, n_features)
        `components_.T @ components_`.
    n_pairs_seen_ : int
        Pairs and triplets seen so far. After an interruption, the position at which to resume.
    threshold_ : float
        The distance below which `predict` calls a pair a match. Until `calibrate_threshold` sets it, it best
        tells a sample of the matches from the known non-matches, or else from random pairs.
    source_weights_ : ndarray of shape (n_sources,)
        Each source's share in the start. The rest is cosine's.
    classes_ : ndarray of shape (2,)
        The labels for a non-match and a match, in the coding of y. Without y they are -1 and 1.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of `preprocessor`, if it has any.
    """

    _stream: Stream
    _labels: Annotated[np.ndarray, "number[*]"]  # Those met so far, in the caller's coding.

    def __init__(
        self,
        *,
        source_metrics: Any = None,
        preprocessor: Any = None,
        n_components: int | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @fit_context
    def fit(self, X: Any, y: Any = None, calibration_params: Any = None) -> Self:
        """Start afresh, and learn from matches in any order.

        Every row that X names is a candidate for every query, up to 4,096 rows at a time, unless a chain of
        matches joins the two.

        Parameters
        ----------
        X : array of shape (n, 2, n_features), (n, 3, n_features), (n, 2) or (n, 3)
            Pairs (query, match) or triplets (query, match, non-match), as points or as indices into
            `preprocessor`.
        y : array of shape (n,), default=None
            For pairs only: 1 or True for a match; -1, 0 or False for a known non-match. None is all matches.
        calibration_params : dict, default=None
            Arguments of `calibrate_threshold`, which then runs on X and y. It needs pairs of both kinds.
        """
        check_calibration(calibration_params, y)
        records, labels = check_matches(X, y, self.preprocessor, None, np.array([1]))
        if len(records) == 0:
            raise ValueError(_NO_PAIRS)
        n_rows = min(records.table.shape[0], records.triplets.size)
        attributes = self._fresh_attributes(records.table, n_rows)
        compaction = attributes["_compaction"]
        records = replace(records, table=compact_lazily(records.table, compaction))
        warn_of_uneven_columns(
            records, compaction["columns"] if compaction else attributes.get("feature_names_in_")
        )
        with progress(self.verbose, "RankingTML", "steps") as report:
            state = stream.after_fit(attributes["_stream"], records, resolve_threads(self.n_threads), report)
        if len(state["fitted"]) == 0:
            warn("X holds no match between two different, non-zero rows, so nothing was learned.")
        self.__dict__ = attributes | {"_stream": state, "_labels": labels}
        return self if calibration_params is None else self.calibrate_threshold(X, y, **calibration_params)

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Go on with more matches, given as in `fit`, in their order. A refused batch changes nothing.

        Each is read once, and competes only with its neighbours in the stream. The result does not depend on
        how the stream is cut into calls.
        """
        self._learn(X, y)
        if not hasattr(self, "_stream"):
            raise ValueError(_NO_PAIRS)
        return self

    @one_at_a_time
    def fit_stream(self, batches: Iterable[Any]) -> Self:
        """Go on with each X or (X, y) of an iterable, as `partial_fit` does.

        After Ctrl-C or an exception the model is valid, and `n_pairs_seen_` says where to resume.
        """
        with progress(self.verbose, "RankingTML", "pairs") as report:
            for batch in batches:
                self._learn(*split_batch(batch), report)
        if not hasattr(self, "_stream"):
            raise ValueError("The stream held no pairs. A generator can be read only once.")
        return self

    def transform(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Map rows to unit length, so that cosine, inner product and L2 rank them alike.

        A zero row stays zero, and float32 stays float32. `sample_domain` is ignored.
        """
        return super().transform(X)

    @reads_one_state
    def pair_distance(self, pairs: Any) -> np.ndarray:
        """The distance between the transformed rows, from 0 to 2, of each pair of points or of indices."""
        check_is_fitted(self)
        self._check_table_names()
        pairs = tuple_array(pairs, triplets=False)
        table, indices = check_tuples(pairs, self.preprocessor, self.n_features_in_)
        check_named_rows(table, indices, by_row=pairs.ndim == 2 and not callable(self.preprocessor))
        distances, table = np.empty(len(indices)), compact_lazily(table, self._compaction)
        for where in block_slices(len(indices), self._width):
            first, second = (self._embed(read_rows(table, side)) for side in indices[where].T)
            distances[where] = np.linalg.norm(first - second, axis=1)
        return distances

    @property
    def _components(self) -> np.ndarray:
        linear, width = self._results()["map"], self._width
        require_memory(width * self._n_features_out, f"A dense map of {width:,} features", "Use transform.")
        return maps.matrix_of(linear).T

    @property
    def source_weights_(self) -> np.ndarray:
        return self._results()["source_weights"].copy()

    @property
    def n_pairs_seen_(self) -> int:
        check_is_fitted(self)
        return self._stream["n_seen"]

    @property
    def classes_(self) -> np.ndarray:
        check_is_fitted(self)
        return both_classes(self._labels)

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self)
        return self._stream["n_components"] or self._width

    def _embed(self, block: np.ndarray) -> np.ndarray:
        return _to_sphere(self._results()["map"], block)

    def _snapshot(self) -> RowMap:
        embed = partial(_to_sphere, deepcopy(self._results()["map"]))
        return RowMap(embed, self._n_features_out, self._compaction)

    def _default_threshold(self) -> float:
        distances = self._results()["distances"]
        similar = np.repeat([True, False], distances.shape[1])
        return best_threshold(distances.ravel(), similar, "accuracy", None, 1.0) if distances.size else 1.0

    def _results(self) -> Results:
        check_is_fitted(self)
        return stream.results(self._stream)

    def _learn(self, X: Any, y: Any, report: Callable[..., None] | None = None) -> None:
        """Check one batch and learn from it."""
        check_parameters(self)
        before, afresh = vars(self).copy(), not hasattr(self, "_stream")
        records, labels = check_matches(
            X, y, self.preprocessor, before.get("n_features_in_"), before.get("_labels", np.array([1]))
        )
        if len(records) == 0:
            return
        self._check_table_names()
        if not afresh:
            check_n_components(self.n_components, self._width)
        attributes = self._fresh_attributes(records.table, 0) if afresh else self.__dict__
        records = replace(records, table=compact_lazily(records.table, attributes.get("_compaction")))
        state = attributes["_stream"] | {"n_components": self.n_components}
        try:
            with single_threaded_blas():
                for new in stream.advance(state, records):
                    self._hold(attributes, _stream=new, _labels=labels)
                    if report is not None:
                        report(new["n_seen"] - state["n_seen"], loss=new["loss"])
                    state = new
        except Exception:  # Not Ctrl-C, which keeps what has been learned.
            self.__dict__ = before
            raise

    def _fresh_attributes(self, table: Rows, n_rows: int) -> dict[str, Any]:
        check_n_components(self.n_components, table.shape[1])
        fresh = self._fresh(table)
        require_memory(
            (n_rows + _WORKING_ROWS) * float(fresh._width),
            f"Learning from rows of {fresh._width:,} features",
            "Reduce the features first, as by a random projection." + " Or use fit_stream." * (n_rows > 0),
        )
        sources = [
            fresh._source_map(source, f"source_metrics[{index}]")
            for index, source in enumerate(source_list(self.source_metrics))
        ]
        return vars(fresh) | {"_stream": stream.begin(fresh._width, sources, self.n_components)}

    def _source_map(self, source: Any, name: str) -> maps.Map:
        """One of our own kind keeps its low rank, where nothing about it needs an error."""
        own, names = thawed(source), self._table_names()
        fits = isinstance(own, RankingTML) and getattr(own, "n_features_in_", None) == self.n_features_in_
        fits = fits and own._width == self._width  # Our columns include the source's, so they are the same.
        if fits and (names is None or list(names) == list(getattr(own, "feature_names_in_", names))):
            return own._results()["map"]
        factor = source_factor(source, self._columns, name)
        return maps.dense(factor / np.abs(factor).max())

    def _check_state(self) -> None:
        super()._check_state()
        stream.check_state(self._stream)
        if len(self._labels) not in (1, 2):
            raise ValueError("there is not one label for each kind of pair.")

    def _upgrade_state(self, state: dict[str, Any]) -> dict[str, Any]:
        return state | {"_stream": stream.upgraded(state["_stream"])} if "_stream" in state else state

    def _stream_without_rows(self) -> Stream:
        return stream.without_rows(self._stream)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _to_sphere(linear: maps.Map, block: np.ndarray) -> np.ndarray:
    return unit_rows(maps.apply(linear, block))
