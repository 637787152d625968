"""The constants, chosen for accuracy, that all families share. docs/constants.md says what each earns."""

from typing import Any

# Columns are half standardised, before any evidence, when the widest range is this many medians.
UNEVEN_RANGES = 8.0
UNIT_EVIDENCE = 2.0  # The weight of the held-out likelihood against that, per root of the number of rows.
LIKELIHOOD_FLOOR = 0.02  # A class this unlikely counts as a miss, so that one wrong label cannot decide.

EDGE_SHARPNESS = 3.0  # Of a graph that labels spread over.

# Rows are strangers where so small a share of the labelled rows lies as far from all other labelled rows.
STRANGER_CHANCE = 0.15
STRANGER_SMOOTHING = 0.5  # The weight of a row's neighbours in that.


def given_or(given: Any, chosen: Any) -> Any:
    return chosen if isinstance(given, str) else given
