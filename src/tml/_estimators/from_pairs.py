"""What the learners that fit on pairs share: the refusal of rows, a fresh start, and what is saved."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from tml._estimators.base import over_all_columns
from tml._estimators.keeps_sources import KeepsSources
from tml._estimators.pair_verification import PairVerifier
from tml._estimators.transactions import shallow_copy
from tml._numerics.blocks import Rows


class LearnsFromPairs(PairVerifier, KeepsSources):
    components_ = property(over_all_columns("components_").fget)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Refused: `fit` takes pairs, while `transform` takes rows."""
        raise ValueError(
            f"{type(self).__name__} fits on pairs and transforms rows. Call fit, then transform."
        )

    def _hold(self, attributes: dict[str, Any], **changes: Any) -> None:
        """Make `attributes` our own, with the changes, in one step that Ctrl-C cannot split."""
        attributes.update(changes)
        # Free-threaded Python frees a replaced __dict__ late, which would keep hundreds of old states.
        if attributes is not self.__dict__:
            self.__dict__ = attributes

    def _fresh(self, table: Rows) -> Self:
        """A copy with no results, for rows like the table's, to be committed with its stream in one step."""
        fresh = shallow_copy(self)
        fresh.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        fresh.n_features_in_, fresh._calibrated_threshold = table.shape[1], None
        if (names := self._table_names()) is not None and len(names) == table.shape[1]:
            fresh.feature_names_in_ = names
        # Only a whole table says which columns are in use, however the stream is cut.
        is_whole = sp.issparse(table) and not callable(self.preprocessor)
        fresh._compaction = self._choose_compaction(table) if is_whole else None
        return fresh

    def _results(self) -> Any:
        """What the stream has learned. It is worked out when first read, and then stored in the stream."""
        raise NotImplementedError

    def _stream_without_rows(self) -> Any:
        """A stream that gives the same results, and goes on from its map."""
        raise NotImplementedError

    def _without_rows(self) -> Self:
        return shallow_copy(self, _stream=self._stream_without_rows()) if "_stream" in vars(self) else self

    def _bare(self) -> Self:
        return super()._bare()._without_rows()

    def _to_save(self, resumable: bool) -> Self:
        model = super()._to_save(resumable)
        return model if resumable else model._without_rows()

    def __getstate__(self) -> dict[str, Any]:
        model = shallow_copy(self)
        if "_stream" in vars(model):
            model._results()  # Stored, they outlast any change to the rule.
        return super(LearnsFromPairs, model).__getstate__()
