"""What the learners that fit on pairs share: a table that is never copied, and a fresh start."""

import copy
import warnings
from typing import Any, Self

import numpy as np

from tml._estimators.keeps_sources import KeepsSources
from tml._estimators.pair_verification import PairVerifier
from tml._inputs.abilities import Abilities


class LearnsFromPairs(KeepsSources, PairVerifier):
    _abilities = Abilities(from_pairs=True)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Refused: `fit` takes pairs, while `transform` takes rows."""
        raise ValueError(
            f"{type(self).__name__} fits on pairs and transforms rows. Call fit, then transform."
        )

    def _first_attributes(self, width: int) -> dict[str, Any]:
        """The attributes of a fresh start, to be committed with its stream in one assignment."""
        attributes = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        if (names := self._table_names()) is not None and len(names) == width:
            attributes["feature_names_in_"] = names
        return attributes | {"n_features_in_": width, "_calibrated_threshold": None}

    def _state_to_save(self) -> dict[str, Any]:
        if not (callable(self.preprocessor) or isinstance(self.preprocessor, np.memmap)):
            return super()._state_to_save()
        kind = "a callable" if callable(self.preprocessor) else "a memory map"
        warnings.warn(
            f"{type(self).__name__}.preprocessor is {kind}, and is not saved. After loading, call "
            "set_params(preprocessor=...) before passing index pairs.",
            stacklevel=7,
        )
        return super()._state_to_save() | {"preprocessor": None}

    def __sklearn_clone__(self) -> Self:
        # The table is only read, and a copy would pull a whole memory map into memory.
        bare = copy.copy(self)
        bare.preprocessor = None
        twin = KeepsSources.__sklearn_clone__(bare)
        twin.preprocessor = self.preprocessor
        return twin
