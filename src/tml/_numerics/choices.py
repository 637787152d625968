"""Parameters that hold either a value or a word such as "auto"."""

from typing import Any


def given_or(given: Any, chosen: Any) -> Any:
    return chosen if isinstance(given, str) else given
