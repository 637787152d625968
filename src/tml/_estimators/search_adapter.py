"""`SearchAdapter`: better search from queries to documents, with no need to index them again."""

from typing import Annotated, Any, ClassVar, Self, TypedDict

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tml._base.model import Model, fit_context, reads_one_state
from tml._base.routing import thawed
from tml._inputs.features import check_features, check_n_components, feature_names
from tml._inputs.fields import Report
from tml._inputs.labels import check_groups
from tml._inputs.pairs import check_named_rows
from tml._inputs.parameters import BOOLEAN, Rule
from tml._inputs.search import SearchData, check_search
from tml._numerics.runtime.memory import float_dtype
from tml._numerics.runtime.messages import progress
from tml._ranking import maps
from tml._ranking.adapter import SearchReport, Task, adapt
from tml._ranking.fit import require_room
from tml._ranking.holdout import MOST_DOCUMENTS
from tml._ranking.maps import SearchMap
from tml._ranking.matches import between_tables, corpus_sample
from tml._ranking.measures import TOP, query_scores
from tml._ranking.outputs import MappedRows, UnitMap


class StoredSide(TypedDict):
    """The map of one side. Unlike `RankingTML`'s, it need not be square."""

    keep: float | Annotated[np.ndarray, "float[inputs]"]
    inward: Annotated[np.ndarray, "float[inputs, *]"]
    outward: Annotated[np.ndarray, "float[*, *]"] | None


class SearchAdapter(Model):
    """Adapt a search from queries to documents to your own matches, or bridge two embedding models.

    By default it maps only the queries, so your index of documents stays as it is. It must rank by cosine,
    or hold unit rows. Held-out queries decide how far the map leaves its start, and `report_` says what they
    gained. With too few or useless matches, the search stays cosine.

    Parameters
    ----------
    reindex : bool, default=False
        Also map the documents, which can gain more. Then build the index from `transform_documents`.
    start : fitted SearchAdapter, default=None
        An adapter to go on from, such as a bridge. None starts from cosine, or from a bridge if the two
        tables come from different models.
    n_components : int, default=None
        The length of the vectors that both transforms give. It needs `reindex=True`. None keeps the
        documents' length.
    n_threads : int, default=None
        Threads for `fit`; None is all usable cores. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar with the running loss.

    Attributes
    ----------
    report_ : dict
        "before" and "after" are nDCG@10 on "n_queries" held-out queries, under the start and under what was
        learned without them, among at most 4,096 documents. "gain" is their difference, and
        "standard_error" is the gain's. "left_start" is False if nothing was worth learning.
    components_ : ndarray of shape (n_components, n_features)
        `transform(Q)` is `normalize(normalize(Q) @ components_.T + intercept_)`. Built when it is read.
    intercept_ : ndarray of shape (n_components,)
        Zero, except in a bridge.
    document_components_ : ndarray of shape (n_components, n_document_features)
        `transform_documents(D)` is `normalize(D @ document_components_.T)`. Without `reindex`, the identity.
    n_features_in_ : int
        The number of the queries' features.
    feature_names_in_ : ndarray of shape (n_features,)
        The queries' column names, if they have any.

    See Also
    --------
    RankingTML : For one table, and for streams.
    tml.evaluation.ranking_scores : More measures of a search.

    Notes
    -----
    A bridge is orthogonal Procrustes between the centred sides, in at most 1,024 directions. As far as the
    rotation fails to explain the documents, it also whitens the queries and restores less of the documents'
    mean. Its `report_` says only how well each document finds itself, and "before" is 0 if the widths differ.
    Tables of one width are bridged only if that does better on held-out rows, so aligned questions and
    answers of one model are safe.

    References
    ----------
    A. van den Oord, Y. Li and O. Vinyals, "Representation learning with contrastive predictive coding",
    arXiv:1807.03748, 2018.

    P. H. Schönemann, "A generalized solution of the orthogonal Procrustes problem", Psychometrika 31, 1966.

    Examples
    --------
    Eight columns of these queries are mostly noise:

    >>> import numpy as np
    >>> from tml import SearchAdapter
    >>> rng = np.random.default_rng(0)
    >>> documents = rng.normal(size=(2000, 32))
    >>> queries = documents[:600] + rng.normal(size=(600, 32)) * np.repeat([4, 0.5], [8, 24])
    >>> matches = np.column_stack([np.arange(600), np.arange(600)])
    >>> adapter = SearchAdapter().fit(queries, documents, matches[:400])
    >>> adapter.report_["before"]
    0.3...
    >>> adapter.score(queries, documents, matches[400:])
    0.9...
    """

    report_: Report[SearchReport]
    _sides: list[StoredSide]  # Of the queries, and of the documents.
    _offset: Annotated[np.ndarray, "float[*]"] | None
    _document_names: Annotated[np.ndarray, "name[*]"] | None

    _parameter_rules: ClassVar[dict[str, Rule]] = {"reindex": BOOLEAN}

    def __init__(
        self,
        *,
        reindex: bool = False,
        start: Any = None,
        n_components: int | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @fit_context
    def fit(
        self,
        queries: Any,
        documents: Any,
        matches: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn from the documents that each query should find.

        Parameters
        ----------
        queries : array, memory map, sparse matrix or data frame of shape (n_queries, n_features)
            Their embeddings. Equal rows are one query, and a zero row is skipped.
        documents : array, memory map, sparse matrix or data frame of shape (n_documents, n_document_features)
            All of them, matched or not. Of a memory map, only the matched rows and a sample are read.
        matches : array-like of shape (n_matches, 2), default=None
            Each is a query and a document: by position, or by id where a table has a pandas index of ids.
            None pairs row i with row i, as when the same texts are embedded by two models.
        sample_weight : array-like of shape (n_matches,), default=None
            Grades or click counts. Those of a repeated pair add up, and 0 marks a known non-match.
        groups : array-like of shape (n_queries,), default=None
            Queries of one group, such as a topic or a user, are held out together. None groups queries that
            are alike.
        """
        if self.n_components is not None and not self.reindex:
            raise ValueError("n_components needs reindex=True, since the documents must be shortened too.")
        data = check_search(queries, documents, matches, sample_weight)
        self.n_features_in_, self._document_names = data.queries.shape[1], feature_names(documents)
        if (names := feature_names(queries)) is not None:
            self.feature_names_in_ = names
        task = self._task(data, self._start_map(data, queries, documents), groups, matches is None)
        with progress(self.verbose, "SearchAdapter", "steps") as report:
            mapping, self.report_ = adapt(task, self._n_threads, report)
        self._sides, self._offset = (
            [maps.stored(mapping.queries), maps.stored(mapping.documents)],
            mapping.offset,
        )
        return self

    @reads_one_state
    def transform(self, queries: Any) -> np.ndarray:
        """The unit rows to search with. A zero row stays zero, and float32 stays float32."""
        check_is_fitted(self)
        rows = check_features(self, queries, reset=False, lazily=True)
        return self._query_map.transform(rows, dtype=float_dtype(rows))

    @reads_one_state
    def transform_documents(self, documents: Any) -> np.ndarray:
        """The unit rows to index. Without `reindex`, they are only scaled to unit length."""
        check_is_fitted(self)
        rows = check_features(None, documents, reset=False, lazily=True)
        self._check_side(1, documents, rows.shape[1], "the adapter")
        return self._document_map.transform(rows, dtype=float_dtype(rows))

    @reads_one_state
    def score(self, queries: Any, documents: Any, matches: Any = None, *, sample_weight: Any = None) -> float:
        """nDCG@10, from 0 to 1, when each matched query searches all the documents.

        The arguments are those of `fit`. Use queries that it has not seen.
        """
        check_is_fitted(self)
        data = check_search(queries, documents, matches, sample_weight)
        self._check_sides(data, queries, documents, "the adapter")
        if isinstance(documents, np.memmap):
            check_named_rows(data.documents, np.arange(len(documents)), "documents")
        sides = MappedRows(data.queries, self._query_map), MappedRows(data.documents, self._document_map)
        return float(query_scores(*sides, data.pairs, data.grades, TOP, by_product=True).ndcg.mean())

    @property
    def components_(self) -> np.ndarray:
        return self._mapping.queries.matrix().T.copy()

    @property
    def intercept_(self) -> np.ndarray:
        mapping = self._mapping
        return np.zeros(mapping.queries.n_outputs) if mapping.offset is None else mapping.offset.copy()

    @property
    def document_components_(self) -> np.ndarray:
        return self._mapping.documents.matrix().T.copy()

    @property
    def _mapping(self) -> SearchMap:
        check_is_fitted(self)
        return SearchMap(maps.view(self._sides[0]), maps.view(self._sides[1]), self._offset)

    @property
    def _query_map(self) -> UnitMap:
        return UnitMap(self._mapping.queries, self._offset)

    @property
    def _document_map(self) -> UnitMap:
        return UnitMap(self._mapping.documents)

    def _task(self, data: SearchData, start: SearchMap | None, groups: Any, is_row_by_row: bool) -> Task:
        widths = data.queries.shape[1], data.documents.shape[1]
        check_n_components(self.n_components, widths[1] if start is None else start.documents.n_outputs)
        require_room(max(widths))
        known = between_tables(*data)
        if len(known.asked) == 0:
            raise ValueError("Every match names a query or a document that is all zero.")
        if start is None and widths[0] != widths[1] and min(len(known.asked), len(known.documents)) < 2:
            raise ValueError(
                "A bridge between tables of different widths needs at least 2 different matches."
            )
        if groups is not None:
            groups = check_groups(groups, data.queries.shape[0], "queries")[known.queries.places[known.asked]]
            if len(known.asked) > 1 and np.ptp(groups) == 0:
                raise ValueError("All matched queries are in one of the groups, so none could be held out.")
        corpus = corpus_sample(data.documents, MOST_DOCUMENTS)
        return Task(known, corpus, groups, is_row_by_row, start, bool(self.reindex), self.n_components)

    def _start_map(self, data: SearchData, queries: Any, documents: Any) -> SearchMap | None:
        if (start := thawed(self.start)) is None:
            return None
        if not isinstance(start, SearchAdapter) or "_sides" not in vars(start):
            raise ValueError(
                f"start must be a fitted SearchAdapter; got {start!r:.80}. A parameter grid unfits its "
                "values: there, wrap it in FrozenEstimator."
            )
        start._check_sides(data, queries, documents, "start")
        mapping = start._mapping
        if not (self.reindex or maps.is_identity(mapping.documents)):
            raise ValueError("start maps the documents too, so going on from it needs reindex=True.")
        return mapping

    def _check_sides(self, data: SearchData, queries: Any, documents: Any, who: str) -> None:
        self._check_side(0, queries, data.queries.shape[1], who)
        self._check_side(1, documents, data.documents.shape[1], who)

    def _check_side(self, side: int, table: Any, width: int, who: str) -> None:
        name, fitted_width = ("queries", "documents")[side], len(self._sides[side]["inward"])
        if width != fitted_width:
            raise ValueError(
                f"{name} has {width} features, but {who} was fitted to {name} of {fitted_width}."
            )
        names, fitted = (
            feature_names(table),
            (vars(self).get("feature_names_in_"), self._document_names)[side],
        )
        if names is not None and fitted is not None and list(names) != list(fitted):
            raise ValueError(
                f"The feature names of {name}, or their order, differ from those that {who} saw."
            )

    def _check_state(self) -> None:
        super()._check_state()
        if len(self._sides) != 2 or len(self._sides[0]["inward"]) != self.n_features_in_:
            raise ValueError("there is not one map for the queries and one for the documents.")
        n_outputs = self._mapping.documents.n_outputs
        for side in self._sides:
            maps.check_map(side, n_outputs)
        if self._offset is not None and len(self._offset) != n_outputs:
            raise ValueError("the offset does not fit the map.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
