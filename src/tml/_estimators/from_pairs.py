"""What the learners that fit on pairs share: the refusal of rows, and a fresh start."""

from typing import Any

import numpy as np

from tml._estimators.keeps_sources import KeepsSources
from tml._estimators.pair_verification import PairVerifier


class LearnsFromPairs(PairVerifier, KeepsSources):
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

    def _first_attributes(self, width: int) -> dict[str, Any]:
        """The attributes of a fresh start, to be committed with its stream in one assignment."""
        attributes = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        if (names := self._table_names()) is not None and len(names) == width:
            attributes["feature_names_in_"] = names
        return attributes | {"n_features_in_": width, "_calibrated_threshold": None}
