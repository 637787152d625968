"""Nearest-neighbour classification and retrieval in a learned metric."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from tml._estimators.any_learner import embed_rows, fit_learner, fresh_learner, is_ours, last_step
from tml._estimators.base import RequestsDomain, fit_context
from tml._estimators.checks import check_features
from tml._estimators.labels import check_domain, check_labels, check_query_domain, label_array
from tml._estimators.parameters import AUTO, BOOLEAN, NONE, Rule, check_parameters, integer, make_generator
from tml._numerics.blocks import Rows, block_slices
from tml._numerics.cluster import is_dask
from tml._numerics.memory import require_memory
from tml._numerics.neighbors import nearest_neighbors
from tml._numerics.sampling import places_in_class
from tml._numerics.threads import resolve_threads, single_threaded_blas

_AUTO_MAX_REFERENCES = 100_000
_QUERY_BLOCK = 8192
_SKADA_REQUESTS = {"sample_domain": True, "allow_source": True}


def _is_transformer(learner: Any) -> bool:
    return hasattr(learner, "fit") and hasattr(learner, "transform") and not isinstance(learner, type)


class MetricKNN(RequestsDomain, ClassifierMixin, BaseEstimator):
    """Fit a metric, then classify and retrieve by exact nearest neighbours in it.

    The search covers the rows that can answer for the target, which the learner names: the labelled target
    rows for `TML`, the source rows for the baselines, and every labelled row for `RDML` or a plain
    transformer. Over a `MultiTaskMetric`, each row is answered by its own task. Equally distant rows rank in
    the order of `fit`'s X.

    Parameters
    ----------
    learner : estimator or None, default=None
        Any learner of this library, any scikit-learn transformer, or a `Pipeline` that ends in one. It is
        cloned; wrap a fitted one in `sklearn.frozen.FrozenEstimator` to use it as it is. None gives
        Euclidean distance.
    n_neighbors : int, default=1
        Neighbours that vote. A tied vote goes to the tied class with the nearest row.
    use_transduction : bool, default=True
        For `STML` and `RTML`, also search the unlabelled target rows, under the labels in `transduction_`.
    max_references : int, "auto" or None, default="auto"
        Keep at most this many rows a task, drawn at random in proportion to the classes, so that time grows
        only with the number of queries. "auto" is 100,000. None keeps every row, which is more accurate.
    unlabeled : label, "auto" or None, default="auto"
        The marker of unlabelled rows, besides None and NaN. "auto" follows the learner's own `unlabeled`;
        without one it is -1, unless the only labels are -1 and +1.
    dtype : {"float64", "float32"}, default="float64"
        The precision in which rows are kept and searched. float32 takes half the memory and about half the
        time.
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
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names of X, if it had any.
    """

    __metadata_request__predict: ClassVar[dict[str, bool]] = _SKADA_REQUESTS
    __metadata_request__predict_proba: ClassVar[dict[str, bool]] = _SKADA_REQUESTS
    __metadata_request__score: ClassVar[dict[str, bool]] = _SKADA_REQUESTS

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "learner": Rule(_is_transformer, "an estimator with fit and transform, such as RDML(),") | NONE,
        "n_neighbors": integer(1),
        "use_transduction": BOOLEAN,
        "max_references": integer(1) | AUTO | NONE,
    }

    def __init__(
        self,
        learner: Any = None,
        *,
        n_neighbors: int = 1,
        use_transduction: bool = True,
        max_references: int | str | None = "auto",
        unlabeled: Any = "auto",
        dtype: Any = "float64",
        n_threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.learner = learner
        self.n_neighbors = n_neighbors
        self.use_transduction = use_transduction
        self.max_references = max_references
        self.unlabeled = unlabeled
        self.dtype = dtype
        self.n_threads = n_threads
        self.random_state = random_state

    @fit_context
    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Fit the learner, and keep the rows that can answer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Source and target rows, in any order.
        y : array-like of shape (n_samples,)
            Class labels, with unlabelled rows marked.
        sample_domain : array-like of int of shape (n_samples,), default=None
            Each row's domain or task, for the learner.

        Returns
        -------
        self : MetricKNN
        """
        checked = check_features(self, X, reset=True)
        n_rows = checked.shape[0]
        y = label_array(y, n_rows, warn_on_column=True)
        domain = None if sample_domain is None else check_domain(sample_domain, n_rows)
        self.learner_ = fresh_learner(self.learner, self.unlabeled)
        table = X if hasattr(X, "columns") else checked
        rows, labels = fit_learner(self.learner_, table, y, domain, self.unlabeled, self.use_transduction)
        if len(rows) == 0:
            raise ValueError("y has no labelled row that can answer for the target.")
        self.classes_, codes = np.unique(labels, return_inverse=True)
        limit: Any = _AUTO_MAX_REFERENCES if self.max_references == "auto" else self.max_references
        generator = make_generator(self.random_state)
        self._references = []
        for learner, members in self._by_task(None if domain is None else domain[rows], len(rows)):
            kept = members[_sample_by_class(codes[members], limit, generator)]
            _check_enough_rows(self.n_neighbors, len(kept))
            points = embed_rows(learner, X, checked, rows[kept])
            # Centred rows lose less in float32. In float64, leaving them alone keeps ties exact.
            offset = points.mean(axis=0) * (np.dtype(self.dtype) == np.float32)
            self._references.append(
                {
                    "rows": rows[kept],
                    "codes": codes[kept],
                    "offset": offset,
                    "points": _stored(points, offset, self.dtype),
                    "n_candidates": len(members),
                }
            )
        return self

    def kneighbors(
        self,
        X: Any,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        sample_domain: Any = None,
    ) -> Any:
        """Find each row's nearest rows among those that can answer.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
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
        squared, indices = self._search(X, k, sample_domain, "rows")
        if self.max_references == "auto" and any(
            r["n_candidates"] > len(r["rows"]) for r in self._references
        ):
            warnings.warn(
                f"kneighbors searched a sample of {_AUTO_MAX_REFERENCES:,} of the fitted rows. Fit with "
                "max_references=None to search them all, or with a number to silence this warning.",
                stacklevel=2,
            )
        return (np.sqrt(squared, out=squared), indices) if return_distance else indices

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
        _, codes = self._search(X, self.n_neighbors, sample_domain, "codes")
        winners = codes[:, 0]
        if self.n_neighbors > 2:
            for where in block_slices(len(codes), len(self.classes_)):
                support = np.take_along_axis(self._count_votes(codes[where]), codes[where], axis=1)
                winners[where] = codes[where][np.arange(len(support)), support.argmax(axis=1)]
        return self.classes_[winners]

    def predict_proba(self, X: Any, sample_domain: Any = None, *, allow_source: bool = True) -> np.ndarray:
        """Each class's share of each row's neighbours.

        Parameters
        ----------
        X, sample_domain, allow_source
            As in `predict`.

        Returns
        -------
        shares : ndarray of shape (n_queries, n_classes)
            Columns follow `classes_`.
        """
        _, codes = self._search(X, self.n_neighbors, sample_domain, "codes")
        require_memory(
            2 * len(codes) * len(self.classes_),
            f"A table of {len(codes):,} rows by {len(self.classes_):,} classes",
            "Pass fewer rows at a time.",
        )
        return self._count_votes(codes) / self.n_neighbors

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sample_domain: Any = None,
        allow_source: bool = True,
    ) -> float:
        """Accuracy over the labelled rows of y.

        Parameters
        ----------
        X, sample_domain, allow_source
            As in `predict`.
        y : array-like of shape (n_queries,)
            True labels. Unlabelled rows are left out.
        sample_weight : array-like of shape (n_queries,), default=None
            The weight of each row.

        Returns
        -------
        accuracy : float
        """
        predicted = self.predict(X, sample_domain)
        marker = last_step(self.learner_).unlabeled if is_ours(self.learner_) else self.unlabeled
        if marker == "auto":  # `fit` has decided what -1 means.
            marker = None if {-1, "-1"} & set(self.classes_.tolist()) else -1
        labels = check_labels(y, len(predicted), marker)
        rows = labels.labelled_rows
        if len(rows) == 0:
            raise ValueError("y has no labelled row to score.")
        if isinstance(labels.classes[0], str) != isinstance(self.classes_[0], str):
            raise ValueError("y and the labels given to fit must both be strings, or both be numbers.")
        if sample_weight is not None:
            if np.shape(sample_weight) != predicted.shape:
                raise ValueError(f"sample_weight must hold one number for each of {len(predicted)} rows.")
            sample_weight = np.asarray(sample_weight, dtype=np.float64)[rows]
            if not (sample_weight.min() >= 0 and 0 < sample_weight.sum() < np.inf):
                raise ValueError(
                    "sample_weight must be finite, not negative and not all zero. If it holds domains, pass "
                    "them by name: score(X, y, sample_domain=...)."
                )
        return float(np.average(labels.classes[labels.codes[rows]] == predicted[rows], weights=sample_weight))

    def _by_task(self, domain: np.ndarray | None, n_rows: int) -> list[tuple[Any, np.ndarray]]:
        """Each task's learner and the positions of its rows. Most learners have one task for all rows."""
        final = last_step(self.learner_)
        if not hasattr(final, "for_task"):
            return [(self.learner_, np.arange(n_rows))]
        if final is not self.learner_:
            raise ValueError(f"Put MetricKNN({type(final).__name__}()) at the end of the Pipeline instead.")
        tasks = final.tasks_
        if domain is None:
            if len(tasks) > 1:
                raise ValueError(f"Pass sample_domain to say each row's task, one of {tasks.tolist()}.")
            domain = np.full(n_rows, tasks[0])
        if len(unknown := np.setdiff1d(domain, tasks)):
            raise ValueError(f"sample_domain names task {unknown[0]}, but fit saw only {tasks.tolist()}.")
        return [(final.for_task(task), np.flatnonzero(domain == task)) for task in tasks]

    def _search(self, X: Any, k: int, sample_domain: Any, field: str) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances to the k nearest references, and their "rows" or their "codes"."""
        check_is_fitted(self)
        check_parameters(self)
        integer(1).check("n_neighbors", k)
        checked = check_features(self, X, reset=False)
        n_rows = checked.shape[0]
        domain = None if sample_domain is None else check_query_domain(sample_domain, n_rows)
        tasks = [
            (learner, rows, references)
            for (learner, rows), references in zip(
                self._by_task(domain, n_rows), self._references, strict=True
            )
            if len(rows)
        ]
        _check_enough_rows(k, min(len(references["rows"]) for *_, references in tasks))
        require_memory(
            2 * n_rows * int(k),
            f"Listing {k:,} neighbours for each of {n_rows:,} rows",
            "Ask for fewer neighbours, or pass fewer rows at a time.",
        )
        squared, found = np.empty((n_rows, k)), np.empty((n_rows, k), dtype=np.intp)
        n_threads = resolve_threads(self.n_threads)
        with single_threaded_blas():
            for learner, rows, references in tasks:
                points = references["points"]
                for block, queries in _query_blocks(learner, X, checked, rows, references):
                    squared[block], nearest = nearest_neighbors(
                        queries, points, k, n_threads=n_threads, dtype=points.dtype
                    )
                    found[block] = references[field][nearest]
        return squared, found

    def _count_votes(self, codes: np.ndarray) -> np.ndarray:
        n_rows, n_classes = len(codes), len(self.classes_)
        cells = codes + n_classes * np.arange(n_rows)[:, None]
        return np.bincount(cells.ravel(), minlength=n_rows * n_classes).reshape(n_rows, n_classes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _check_enough_rows(k: int, n_references: int) -> None:
    if k > n_references:
        raise ValueError(
            f"n_neighbors={k} is above the limit: only n_samples={n_references} rows can answer."
        )


def _query_blocks(
    learner: Any, X: Any, checked: Rows, rows: np.ndarray, references: dict[str, Any]
) -> Iterator[tuple[np.ndarray, Rows]]:
    """The listed rows, embedded like the references, a block at a time. Dask rows are one lazy block."""
    offset, dtype = references["offset"], references["points"].dtype

    def embed_chunk(chunk: np.ndarray) -> np.ndarray:
        return _stored(embed_rows(learner, chunk, chunk, np.arange(len(chunk))), offset, dtype)

    if is_dask(checked):
        lazy = (checked if len(rows) == checked.shape[0] else checked[rows]).rechunk((_QUERY_BLOCK, -1))
        yield (
            rows,
            lazy.map_blocks(embed_chunk, chunks=(lazy.chunks[0], offset.shape), meta=np.empty((0, 0), dtype)),
        )
        return
    for start in range(0, len(rows), _QUERY_BLOCK):
        block = rows[start : start + _QUERY_BLOCK]
        yield block, _stored(embed_rows(learner, X, checked, block), offset, dtype)


def _stored(points: np.ndarray, offset: np.ndarray, dtype: Any) -> np.ndarray:
    if np.dtype(dtype) == np.float64:
        return points
    centred = points - offset
    if not 1e-30 < (np.abs(centred).max() or 1.0) < 1e38:
        raise ValueError("The embedded rows are outside the range of float32. Use dtype='float64'.")
    return centred.astype(np.float32)


def _sample_by_class(codes: np.ndarray, limit: int | None, generator: np.random.Generator) -> np.ndarray:
    """Rising positions of at most `limit` rows: one of each class first, then each class's share."""
    if limit is None or len(codes) <= limit:
        return np.arange(len(codes))
    shuffled = generator.permutation(len(codes))
    share = places_in_class(codes[shuffled]) / np.bincount(codes)[codes[shuffled]]
    return np.sort(shuffled[np.argsort(share, kind="stable")[:limit]])
