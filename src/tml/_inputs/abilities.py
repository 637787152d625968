"""What a learner can do."""

from dataclasses import dataclass
from typing import Any

from tml._inputs.supervision import Setting


@dataclass(frozen=True)
class Abilities:
    """What a learner declares of itself, for the classes that are built on it."""

    setting: Setting = "pooled"
    transduces: bool = False  # It labels the target's rows, in `transduction_`.
    per_task: bool = False  # It has a metric for each task, from `for_task`.

    @property
    def expects_unlabelled(self) -> bool:
        return self.transduces or self.setting == "adaptation"


def abilities_of(learner: Any) -> Abilities:
    """A `FrozenEstimator` passes on its learner's. Anything foreign has the defaults."""
    return getattr(learner, "_abilities", Abilities())
