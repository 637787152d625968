"""The progress bar behind `verbose`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def progress(verbose: bool, title: str, unit: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps, **figures)`. A silent bar costs nothing: tqdm would start a thread even so."""
    if not verbose:
        yield lambda steps=1, **figures: None
        return
    with tqdm(desc=title, unit=unit, total=total) as bar:

        def advance(steps: int = 1, **figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(steps)

        yield advance
