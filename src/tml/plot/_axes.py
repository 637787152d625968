"""The lazy import of matplotlib, and the panels that every plot draws on."""

from typing import Any

import numpy as np


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError("tml.plot needs matplotlib. Install it with: pip install matplotlib") from error
    return matplotlib.pyplot


def panels(ax: Any, count: int, size: tuple[float, float]) -> list[Any]:
    """The caller's axes, or a new figure with `count` panels of `size` inches side by side."""
    if ax is None:
        _, ax = pyplot().subplots(1, count, figsize=(count * size[0], size[1]), layout="constrained")
    axes = list(np.ravel(ax))
    if len(axes) != count:
        raise ValueError(f"This plot needs {count} axes; got {len(axes)}.")
    return axes


def tidy(ax: Any) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)


def legend(ax: Any, handles: list[Any], names: list[Any], **options: Any) -> None:
    """Each name stays as it was written. matplotlib would hide "_a", and read "$a$" as mathematics."""
    texts = ax.legend(handles, ["name"] * len(handles), frameon=False, **options).get_texts()
    for text, name in zip(texts, names, strict=True):
        text.set(text=str(name), parse_math=False)
