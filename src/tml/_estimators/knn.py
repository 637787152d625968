"""Nearest-neighbour classification and retrieval in a learned metric."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from tml._base.any_learner import fit_any, fresh_learner, needs_labels
from tml._base.classifier import LEARNER, Classifier
from tml._base.learner import Embedder
from tml._base.model import fit_context, reads_one_state
from tml._classify import references
from tml._core.fit import rows_by_task
from tml._inputs.parameters import AUTO, BOOLEAN, NONE, Rule, check_parameters, integer, one_of
from tml._numerics.labels.spreading import class_scores, unit_sums
from tml._numerics.labels.validation import sample_by_class
from tml._numerics.neighbors.search import is_worth_keeping_sparse
from tml._numerics.runtime.memory import Rows, read_rows, require_memory, sparse_rows


class MetricKNN(Classifier):
    """Fit a metric, then classify and retrieve by exact nearest neighbours in it.

    The learner says which rows are the references that queries are compared with: the labelled target rows
    for `TML`, the source rows for the baselines, and every labelled row for `RDML` or a plain transformer.
    Over a `MultiTaskMetric`, each query is compared with its own task. Equally distant rows rank in the order
    of `fit`'s X.

    Parameters
    ----------
    learner : estimator or None, default=None
        Any learner of this library, any scikit-learn transformer, a skada adapter, or a `Pipeline` of these.
        It is cloned; wrap a fitted one in `sklearn.frozen.FrozenEstimator` to use it as it is. None gives
        Euclidean distance, under which sparse rows stay sparse.
    n_neighbors : int, default=1
        Neighbours that vote. A tied vote goes to the tied class with the nearest row.
    weights : {"uniform", "distance"}, default="uniform"
        "distance" weighs each vote by 1 / distance. Neighbours at distance 0 then share the whole vote.
    use_transduction : bool, default=True
        For `STML` and `RTML`, also search the unlabelled target rows, under the labels in `transduction_`.
        Those with a `confidence_` below 0.5 are left out.
    max_references : int or None, default=None
        Keep at most this many rows a task, drawn at random in proportion to the classes, so that time grows
        only with the number of queries. None keeps every row.
    unlabeled : label, "auto" or None, default="auto"
        As in `RDML`. "auto" follows the learner's own `unlabeled`, if it has one.
    dtype : {"float64", "float32"}, default="float64"
        The precision in which rows are kept. float32 takes half the memory.
    n_threads : int or None, default=None
        Threads of the search. None is all usable cores.
    random_state : int, generator or None, default=None
        Seeds the draw under `max_references`.

    Attributes
    ----------
    learner_ : estimator or None
        The fitted clone of `learner`.
    classes_ : ndarray of shape (n_classes,)
        The labels that can be predicted.
    n_features_in_, feature_names_in_
        As in `RDML`.

    See Also
    --------
    MetricClassifier : Usually more accurate, and gives calibrated probabilities.

    Notes
    -----
    Over a frozen learner or none, `fit(X)` takes a gallery with no labels, for `kneighbors`. A fitted row
    that is passed as a query finds itself. With no query, `kneighbors()` gives each row's nearest others.

    References
    ----------
    T. Cover and P. Hart, "Nearest neighbor pattern classification", IEEE Transactions on Information Theory
    13(1), 1967.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from tml import RDML, MetricKNN
    >>> X, y = load_wine(return_X_y=True)
    >>> knn = MetricKNN(RDML(), n_neighbors=3).fit(X[::2], y[::2])
    >>> knn.score(X[1::2], y[1::2])
    0.9...
    >>> distances, positions = knn.kneighbors(X[1:2])
    >>> y[::2][positions]
    array([[0, 0, 0]])
    """

    _references: list[references.References]

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "learner": LEARNER,
        "weights": one_of("uniform", "distance"),
        "n_neighbors": integer(1),
        "use_transduction": BOOLEAN,
        "max_references": integer(1) | NONE,
    }

    def __init__(
        self,
        learner: Any = None,
        *,
        n_neighbors: int = 1,
        weights: str = "uniform",
        use_transduction: bool = True,
        max_references: int | None = None,
        unlabeled: Any = "auto",
        dtype: Any = "float64",
        n_threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    @fit_context
    def fit(self, X: Any, y: Any = None, sample_domain: Any = None) -> Self:
        """Fit the learner, and keep the reference rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Source and target rows, in any order.
        y : array-like of shape (n_samples,), default=None
            Class labels, with unlabelled rows marked. None makes a gallery for `kneighbors`, over a learner
            that is frozen or needs no labels.
        sample_domain : array-like of int of shape (n_samples,), default=None
            Each row's domain or task, for the learner.
        """
        self.learner_ = fresh_learner(self.learner, self.unlabeled)
        is_gallery = y is None and not needs_labels(self.learner_)
        data = self._read(X, y, sample_domain, unlabelled=is_gallery)
        fit = fit_any(self.learner_, data, self.unlabeled)
        labels = replace(fit.labels, codes=fit.confident_codes) if self.use_transduction else fit.labels
        rows = np.arange(len(data.y)) if is_gallery else labels.reference_rows
        if len(rows) == 0:
            raise ValueError("y has no labelled row that can answer for the target.")
        if is_gallery:
            self.classes_, codes = np.empty(0, np.int64), np.zeros(len(rows), np.intp)
        else:
            self.classes_, codes = np.unique(labels.of(rows), return_inverse=True)
        self._minus_one_is_class = labels.minus_one_is_class
        generator = self._generator()
        stays_sparse = self.learner_ is None and sp.issparse(data.X) and is_worth_keeping_sparse(data.X)
        domain = None if data.domain is None else data.domain[rows]
        self._references = []
        for mapping, members in zip(fit.maps, rows_by_task(fit.tasks, domain, len(rows)), strict=True):
            kept = members[sample_by_class(codes[members], self.max_references, generator, least=1)]
            references.require_enough(self.n_neighbors, len(kept))
            embed = partial(sparse_rows, data.X) if stays_sparse else data.embedder(mapping)
            if not stays_sparse:
                references.require_room(len(kept), embed(rows[kept[:1]]).shape[1], "Or set max_references.")
            self._references.append(references.keep(embed(rows[kept]), rows[kept], codes[kept], self.dtype))
        return self

    @reads_one_state
    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        sample_domain: Any = None,
    ) -> Any:
        """Find each row's nearest reference rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            The queries. None takes the reference rows in their order, and leaves each out of its own list.
        n_neighbors : int, default=None
            How many to find. None is the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances too.
        sample_domain : array-like of int of shape (n_queries,), default=None
            Each row's task, needed only over a `MultiTaskMetric`.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Rising learned distances, not squared. Only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            Rows of the X given to `fit`.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        n_rows, blocks = self._search(X, k, sample_domain, codes=False)
        distances, indices = references.listed((n_rows, int(k)), blocks)
        return (distances, indices) if return_distance else indices

    @reads_one_state
    def predict(self, X: Any, sample_domain: Any = None, *, allow_source: bool = True) -> np.ndarray:
        """The most common label among each row's neighbours.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        sample_domain : array-like of int of shape (n_queries,), default=None
            Each row's task, needed only over a `MultiTaskMetric`.
        allow_source : bool, default=True
            Accepted for skada, and ignored: rows of any domain may be classified.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
        """
        n_rows, blocks = self._votes(X, sample_domain)
        winners = np.empty(n_rows, np.intp)
        for rows, codes, votes in blocks:
            winners[rows] = references.majority(codes, len(self.classes_), votes)
        return self.classes_[winners]

    @reads_one_state
    def predict_proba(self, X: Any, sample_domain: Any = None, *, allow_source: bool = True) -> np.ndarray:
        """Each class's share of the votes of each row's neighbours.

        Parameters
        ----------
        X, sample_domain, allow_source
            As in `predict`.

        Returns
        -------
        shares : ndarray of shape (n_queries, n_classes)
            Columns follow `classes_`.
        """
        (n_rows, blocks), n_classes = self._votes(X, sample_domain), len(self.classes_)
        require_memory(
            2 * n_rows * n_classes,
            f"A table of {n_rows:,} rows by {n_classes:,} classes",
            "Pass fewer rows at a time.",
        )
        shares = np.empty((n_rows, n_classes))
        for rows, codes, votes in blocks:
            shares[rows] = read_rows(unit_sums(class_scores(codes, n_classes, votes)))
        return shares

    def _votes(
        self, X: Any, sample_domain: Any
    ) -> tuple[int, Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]]:
        """The number of queries and, block by block, their rows, their neighbours' classes and the votes."""
        n_rows, blocks = self._search(X, self.n_neighbors, sample_domain, codes=True)
        if len(self.classes_) == 0:
            raise ValueError("This MetricKNN was fitted without labels, so it offers only kneighbors.")
        weigh = references.inverse_distances if self.weights == "distance" else lambda _: None
        return n_rows, ((rows, codes, weigh(squared)) for rows, squared, codes in blocks)

    def _search(
        self, X: Any, k: int, sample_domain: Any, *, codes: bool
    ) -> tuple[int, Iterator[references.Found]]:
        if X is None:
            return self._search_references(k, codes=codes)
        data, maps = self._read_queries(X, sample_domain)
        integer(1).check("n_neighbors", k)
        tasks: list[Any] = [
            (_reader(data.X, own) if mapping is None else mapping.transform, rows, own)
            for (mapping, rows), own in zip(maps, self._references, strict=True)
            if len(rows)
        ]
        references.require_enough(k, min(len(own["rows"]) for *_, own in tasks))
        return data.X.shape[0], references.search(data.X, tasks, int(k), codes, self._n_threads)

    def _search_references(self, k: int, *, codes: bool) -> tuple[int, Iterator[references.Found]]:
        check_is_fitted(self)
        check_parameters(self)
        integer(1).check("n_neighbors", k)
        sizes = [len(own["rows"]) for own in self._references]
        references.require_enough(k, min(sizes) - 1)
        return sum(sizes), references.search_among(self._references, int(k), codes, self._n_threads)

    def _upgrade_state(self, state: dict[str, Any]) -> dict[str, Any]:
        return state | {"max_references": None} if AUTO.accepts(state["max_references"]) else state

    def _stored_sizes(self) -> dict[str, int]:
        sizes, learner = super()._stored_sizes(), self.learner_
        if learner is None or isinstance(learner, Embedder):
            sizes["embedded"] = sizes["d"] if learner is None else learner._n_features_out
        return sizes

    def _check_parameters_fit(self) -> None:
        super()._check_parameters_fit()
        references.require_enough(self.n_neighbors, min(len(own["rows"]) for own in self._references))

    def _check_state(self) -> None:
        super()._check_state()
        self._check_tasks(len(self._references))
        for own in self._references:
            if own["points"].dtype not in (np.float32, np.float64):
                raise ValueError(f"the reference points have dtype {own['points'].dtype}.")
            if own["points"].shape != (len(own["rows"]), len(own["offset"])):
                raise ValueError(f"the reference points have shape {own['points'].shape}.")
            if not ((own["codes"] >= 0) & (own["codes"] < (len(self.classes_) or 1))).all():
                raise ValueError("a reference label is not among classes_.")


def _reader(X: Rows, own: references.References) -> Callable[[Rows, np.ndarray], Rows]:
    """Under plain distance, sparse queries stay sparse where the references have."""
    return sparse_rows if sp.issparse(X) and sp.issparse(own["points"]) else read_rows
