"""`RankingTML`: better search, learned from matches alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tml._base.model import fit_context, one_at_a_time, reads_one_state
from tml._base.routing import thawed
from tml._base.stream import NO_PAIRS, StreamLearner
from tml._classify.thresholds import best_threshold
from tml._core.maps import LinearMap
from tml._inputs.features import check_n_components
from tml._inputs.labels import label_array
from tml._inputs.pairs import check_calibration, check_matches, holds_triplets, split_batch, tuple_array
from tml._inputs.sources import source_factor, source_list
from tml._numerics.cleaning.compaction import compact_lazily
from tml._numerics.linalg.statistics import unit_rows
from tml._numerics.runtime.memory import block_slices
from tml._numerics.runtime.messages import progress, warn
from tml._ranking import earlier, maps, stream
from tml._ranking.fit import require_room
from tml._ranking.matches import Records, within_table
from tml._ranking.outputs import mean_ndcg
from tml._ranking.stream import Stream


class RankingTML(StreamLearner):
    """Adapt an embedding to your own search, from pairs of a query and its match. No non-match is needed.

    It learns a linear map under which cosine puts each query's matches before the other rows. Held-out
    queries say how far the map leaves its start, so with too few or useless matches the result stays cosine.
    A pair with a zero vector, or of a row with itself, is skipped. For queries and documents in two tables,
    see `SearchAdapter`.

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
        sparse, has over 4,096 columns and leaves most of them empty. Shorter vectors keep the main directions
        of all the rows of `preprocessor`, matched or not.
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

    See Also
    --------
    SearchAdapter : For two tables, or to keep your index.
    tml.evaluation.MatchSplit : Splits matches to measure the gain.

    Notes
    -----
    After whitening, the map of `fit` is dense up to 1,024 features, and above that the identity plus rank
    128. A stream's is the identity plus rank 32 to 64. `fit` holds out up to five folds of topics, and learns
    from all of them afterwards. A stream holds out one query in eight, and at most 512. If it is sorted over
    a longer stretch than its buffer, it falls back on an even sample of 8,192 pairs.

    With under 12 held-out queries, or matches that are no closer than chance, the result is the start.
    Columns over 3 times larger or smaller than the usual one are brought to its size, if the matches then
    rank better. A source that is not a `RankingTML` makes `transform` quadratic in the features. With fewer
    distinct rows than `n_components`, the other directions are random.

    References
    ----------
    A. van den Oord, Y. Li and O. Vinyals, "Representation learning with contrastive predictive coding",
    arXiv:1807.03748, 2018.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from tml import RankingTML
    >>> from tml.evaluation import retrieval_scores
    >>> X, y = load_wine(return_X_y=True)
    >>> matches = [(i, j) for i in range(0, 178, 2) for j in range(0, i, 2) if y[i] == y[j]]
    >>> vectors = RankingTML(preprocessor=X).fit(matches).transform(X)
    >>> retrieval_scores(X[1::2], y[1::2]).mean_average_precision
    0.6...
    >>> retrieval_scores(vectors[1::2], y[1::2]).mean_average_precision
    0.8...
    """

    _family: ClassVar[Any] = stream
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

        Each query is ranked against the matches and non-matches of all the queries, 1,024 at a time.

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
        records, self._labels = self._check_batch(X, y)
        if len(records) == 0:
            raise ValueError(NO_PAIRS)
        check_n_components(self.n_components, records.table.shape[1])
        self._begin(records.table)
        records = replace(records, table=compact_lazily(records.table, self._compaction))
        if (known := within_table(records)).n_matches == 0:
            warn("X holds no match between two different, non-zero rows, so nothing was learned.")
        with progress(self.verbose, "RankingTML", "steps") as report:
            self._stream = stream.after_fit(self._stream, records, known, self._n_threads, report)
        return self if calibration_params is None else self.calibrate_threshold(X, y, **calibration_params)

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Go on with more matches, given as in `fit`. A refused batch changes nothing.

        They may be sorted, and may repeat. The result does not depend on how the stream is cut into calls.
        """
        self._learn(X, y)
        return self._require_pairs()

    def transform(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Map rows to unit length, so that cosine, inner product and L2 rank them alike.

        A zero row stays zero, and float32 stays float32. `sample_domain` is ignored.
        """
        return super().transform(X)

    @reads_one_state
    def pair_distance(self, pairs: Any) -> np.ndarray:
        """The distance between the transformed rows, from 0 to 2, of each pair of points or of indices."""
        return self._distances(self._records(tuple_array(pairs, triplets=False)), 1)

    @reads_one_state
    def decision_function(self, X: Any) -> np.ndarray:
        """For each pair, `threshold_` less its distance: positive for one that is predicted to match.

        For each triplet, the query's distance to the third row less that to the second.
        """
        check_is_fitted(self)
        if not holds_triplets(X):
            return super().decision_function(X)
        records = self._records(X)
        return self._distances(records, 2) - self._distances(records, 1)

    @reads_one_state
    def predict(self, X: Any) -> np.ndarray:
        """Whether each pair matches, in the coding of the labels that were fitted.

        For each triplet, 1 if its second row is nearer to the query than its third, and else -1.
        """
        return np.where(self.decision_function(X) > 0, 1, -1) if holds_triplets(X) else super().predict(X)

    @reads_one_state
    def score(self, X: Any, y: Any = None) -> float:
        """From 0 to 1, and the higher the better.

        For matches alone, nDCG@10 when each query searches all the matches of X. For labelled pairs, the area
        under the ROC curve. For triplets, the share whose match is nearer than their non-match.
        """
        if y is not None and (label_array(y, None) != 1).any():
            return super().score(X, y)
        if len(records := self._records(X, y)) == 0:
            raise ValueError(NO_PAIRS)
        if holds_triplets(X):
            return float(np.mean(self._distances(records, 2) > self._distances(records, 1)))
        known = within_table(replace(records, table=compact_lazily(records.table, self._compaction)))
        if len(known) == 0:
            raise ValueError("X holds no match between two different, non-zero rows.")
        return mean_ndcg(known, self._map)

    def _records(self, X: Any, y: Any = None) -> Records:
        check_is_fitted(self)
        self._check_table_names()
        return check_matches(X, y, self.preprocessor, self.n_features_in_, np.array([1]))[0]

    def _distances(self, records: Records, column: int) -> np.ndarray:
        """From each query to the row in that column of the triplets."""
        distances, linear = np.empty(len(records)), self._map
        for where in block_slices(len(records), self._width):
            first, second = (linear.transform(records.table, records.triplets[where, i]) for i in (0, column))
            distances[where] = np.linalg.norm(first - second, axis=1)
        return distances

    @property
    def _map(self) -> LinearMap:
        return replace(maps.view(self._results()["map"]), unit_length=True, compaction=self._compaction)

    def _default_threshold(self) -> float:
        distances = self._results()["distances"]
        similar = np.repeat([True, False], distances.shape[1])
        return best_threshold(distances.ravel(), similar, "accuracy", None, 1.0) if distances.size else 1.0

    def _split_batch(self, batch: Any) -> tuple[Any, Any]:
        return split_batch(batch)

    def _check_batch(self, X: Any, y: Any) -> tuple[Records, np.ndarray]:
        n_features, labels = vars(self).get("n_features_in_"), vars(self).get("_labels", np.array([1]))
        return check_matches(X, y, self.preprocessor, n_features, labels)

    def _advance(self, batch: Records, labels: np.ndarray, is_whole_list: bool) -> Iterator[dict[str, Any]]:
        check_n_components(self.n_components, self._width)
        for state in stream.advance(self._stream | {"n_components": self.n_components}, batch):
            yield {"_stream": state, "_labels": labels}

    def _first_state(self) -> Stream:
        require_room(self._width)
        sources = enumerate(source_list(self.source_metrics))
        starts = [self._source_map(source, f"source_metrics[{index}]") for index, source in sources]
        return stream.begin(self._width, starts, self.n_components)

    def _source_map(self, source: Any, name: str) -> maps.StoredMap:
        """One of our own kind keeps its low rank, where nothing about it needs an error."""
        own, names = thawed(source), self._table_names()
        fits = isinstance(own, RankingTML) and getattr(own, "n_features_in_", None) == self.n_features_in_
        fits = fits and own._width == self._width  # Our columns include the source's, so they are the same.
        if fits and (names is None or list(names) == list(getattr(own, "feature_names_in_", names))):
            return own._results()["map"]
        factor = source_factor(source, self._columns, name)
        return maps.stored(LinearMap(factor / np.abs(factor).max()))

    def _upgrade_state(self, state: dict[str, Any]) -> dict[str, Any]:
        return state | {"_stream": earlier.upgraded(state["_stream"])} if "_stream" in state else state

    def _check_state(self) -> None:
        super()._check_state()
        stream.check_state(self._stream)
        if len(self._labels) not in (1, 2):
            raise ValueError("there is not one label for each kind of pair.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _to_sphere(stored: maps.StoredMap, block: np.ndarray) -> np.ndarray:
    """Release 0.2 pickled `get_metric()` with a reference to this function."""
    return unit_rows(maps.view(stored)(block))
