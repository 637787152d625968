"""What the two learners from a stream of pairs share: one way to commit or roll back, and what is saved."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from tml._base.learner import over_all_columns
from tml._base.model import one_at_a_time, shallow_copy
from tml._base.pair_verifier import PairVerifier
from tml._inputs.features import check_n_components
from tml._inputs.pairs import both_classes
from tml._inputs.parameters import check_parameters
from tml._numerics.cleaning.compaction import compact_lazily
from tml._numerics.runtime.memory import Rows
from tml._numerics.runtime.messages import progress
from tml._numerics.runtime.threads import single_threaded_blas

NO_PAIRS = "X holds no pairs: found 0 samples, while a minimum of 1 is required."


class StreamLearner(PairVerifier):
    """Its `_stream` is a state that is replaced and never changed, so that one assignment commits a step.

    `_family` is the module that knows that state. It gives `n_pairs_seen`, `running_loss`, `conclude` and
    `without_rows`.
    """

    _family: ClassVar[Any]

    # A copy that cannot be set, since the stream goes on from the same arrays.
    components_ = property(
        over_all_columns("components_", lambda model: model._map.matrix().T.copy("K")).fget
    )

    def _check_batch(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        """The batch, with its `table` of rows, and the labels that the stream has met by then."""
        raise NotImplementedError

    def _split_batch(self, batch: Any) -> tuple[Any, Any]:
        """X and y from an item of `fit_stream`."""
        raise NotImplementedError

    def _first_state(self) -> Any:
        raise NotImplementedError

    def _advance(self, batch: Any, labels: np.ndarray, is_whole_list: bool) -> Iterator[dict[str, Any]]:
        """Yield the attributes that have changed, `_stream` among them, after each chunk of the batch."""
        raise NotImplementedError

    @one_at_a_time
    def fit_stream(self, batches: Iterable[Any]) -> Self:
        """Go on with each (X, y) of an iterable, as `partial_fit` does. `RankingTML` also takes X alone.

        After Ctrl-C or an exception the model is valid, and `n_pairs_seen_` says where to resume.
        """
        with progress(self.verbose, type(self).__name__, "pairs") as report:
            for batch in batches:
                self._learn(*self._split_batch(batch), report)
        return self._require_pairs("The stream held no pairs. A generator can be read only once.")

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Refused: `fit` takes pairs, while `transform` takes rows."""
        raise ValueError(
            f"{type(self).__name__} fits on pairs and transforms rows. Call fit, then transform."
        )

    @property
    def n_pairs_seen_(self) -> int:
        check_is_fitted(self)
        return self._family.n_pairs_seen(self._stream)

    @property
    def source_weights_(self) -> np.ndarray:
        return self._results()["source_weights"].copy()

    @property
    def classes_(self) -> np.ndarray:
        check_is_fitted(self)
        return both_classes(self._labels)

    def _require_pairs(self, complaint: str = NO_PAIRS) -> Self:
        if not hasattr(self, "_stream"):
            raise ValueError(complaint)
        return self

    def _learn(self, X: Any, y: Any, report: Callable[..., None] | None = None, afresh: bool = False) -> Any:
        """Check a batch, learn from it, and return it. An error undoes it all; Ctrl-C, only one chunk."""
        check_parameters(self)
        model = self if hasattr(self, "_stream") and not afresh else self._unfitted()
        batch, labels = model._check_batch(X, y)
        if len(batch) == 0:
            return batch
        model._check_table_names()
        check_n_components(self.n_components, batch.table.shape[1])
        before, attributes = self.__dict__.copy(), model.__dict__
        try:
            with single_threaded_blas():
                if model is not self:
                    model._begin(batch.table)
                batch = replace(batch, table=compact_lazily(batch.table, model._compaction))
                n_seen = self._family.n_pairs_seen(model._stream)
                for changes in model._advance(batch, labels, afresh):
                    attributes.update(changes)
                    # Free-threaded Python frees a replaced __dict__ late, and with it hundreds of states.
                    if attributes is not self.__dict__:
                        self.__dict__ = attributes
                    if report is not None and self.verbose:
                        n_before, n_seen = n_seen, self._family.n_pairs_seen(self._stream)
                        report(n_seen - n_before, loss=self._family.running_loss(self._stream))
        except Exception:  # KeyboardInterrupt is not one.
            self.__dict__ = before
            raise
        return batch

    def _begin(self, table: Rows) -> None:
        """Give an unfitted model a stream of rows like the table's."""
        self.n_features_in_, self._calibrated_threshold = table.shape[1], None
        if (names := self._table_names()) is not None and len(names) == table.shape[1]:
            self.feature_names_in_ = names
        # Only a whole table says which columns are in use, however the stream is cut.
        is_whole = sp.issparse(table) and not callable(self.preprocessor)
        self._compaction = self._choose_compaction(table) if is_whole else None
        self._stream = self._first_state()

    def _results(self) -> Any:
        """What the stream has learned, worked out when first read. Reading never steers the stream."""
        check_is_fitted(self)
        if (state := self._stream)["results"] is None:
            with single_threaded_blas():
                state["results"] = self._family.conclude(state)
        return state["results"]

    def _to_save(self, resumable: bool) -> Self:
        model = super()._to_save(resumable)
        if not resumable and "_stream" in vars(model):
            results = model._results()
            model._stream = self._family.without_rows(model._stream, results)
        return model

    def __getstate__(self) -> dict[str, Any]:
        model = shallow_copy(self)
        if "_stream" in vars(model):
            model._results()  # Stored, they outlast any change to the rule.
        return super(StreamLearner, model).__getstate__()
