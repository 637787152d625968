"""The unit of work: one measurement, computed once and then kept in a file of its own."""

import hashlib
import json
from collections.abc import Callable
from typing import NamedTuple

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm


class Cell(NamedTuple):
    """`measure(suite, task, method, split, quick)` returns a dict of numbers, or of lists of them."""

    measure: Callable
    suite: str
    task: str
    method: str
    split: int = 0

    def path(self, folder):
        name = repr((self.measure.__name__, *self[1:]))
        return folder / f"{self.suite}-{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"


def variant(method, **changes):
    """A cell's name for a method with some parameters changed."""
    return f"{method}; {json.dumps(changes)}" if changes else method


def read_variant(name):
    method, _, changes = name.partition("; ")
    return method, json.loads(changes or "{}")


def compute(cell, folder, quick):
    with threadpool_limits(1):
        result = cell.measure(*cell[1:], quick)
    # Renaming is atomic, so an interrupted run leaves no half-written result.
    partial = cell.path(folder).with_suffix(".partial")
    partial.write_text(json.dumps({"cell": cell[1:], **result}))
    partial.replace(cell.path(folder))


def run(cells, folder, *, n_jobs, quick=False, fresh=False):
    """Each cell's result, computing those that `folder` lacks."""
    cells = list(dict.fromkeys(cells))
    folder.mkdir(parents=True, exist_ok=True)
    if fresh:
        for cell in cells:
            cell.path(folder).unlink(missing_ok=True)
    missing = [cell for cell in cells if not cell.path(folder).exists()]
    finished = Parallel(n_jobs, return_as="generator_unordered")(
        delayed(compute)(cell, folder, quick) for cell in missing
    )
    for _ in tqdm(finished, total=len(cells), initial=len(cells) - len(missing), unit="cell", disable=None):
        pass
    return {cell: json.loads(cell.path(folder).read_text()) for cell in cells}
