"""What a fit is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from tml._core.maps import LinearMap, Map
from tml._numerics.cleaning.bounds import Bounds, pulled_in
from tml._numerics.labels.spreading import LEAST_CONFIDENCE
from tml._numerics.runtime.memory import Rows, read_rows
from tml._numerics.runtime.messages import warn

# How a learner reads the domains, which also says whose rows a classifier should compare a query with.
# "pooled": domains make no difference. "transfer": the target has labels, and its rows are the references.
# "adaptation": only the sources need labels, and their rows are references too.
Setting = Literal["pooled", "transfer", "adaptation"]

Embed = Callable[[np.ndarray], np.ndarray]  # From the positions of some rows to new float64 points.


@dataclass(frozen=True)
class Data:
    """The checked arguments of a classifier's `fit` or, without y, of a prediction."""

    X: Rows
    frame: Any  # X as it was given, if that is a data frame: a transformer may choose its columns by name.
    domain: np.ndarray | None
    plain: Rows  # X as plain distance sees it, which may be without its empty columns.
    y: Any = None
    bounds: Bounds | None = None  # Values beyond them are pulled in first.

    @property
    def table(self) -> Any:
        return self.X if self.frame is None else self.frame

    def embedder(self, mapping: Map | None) -> Embed:
        """None is plain distance."""
        if self.bounds is None or not isinstance(mapping, LinearMap | None):
            return partial(read_rows, self.plain) if mapping is None else partial(mapping.transform, self.X)
        pull = partial(pulled_in, self.X, self.bounds)
        return pull if mapping is None else lambda rows: mapping.transform(pull(rows))


@dataclass(frozen=True)
class Labels:
    """The user's classes, sorted, and each row's position among them, or -1 if it is unlabelled."""

    classes: np.ndarray
    codes: np.ndarray
    minus_one_is_class: bool | None  # What `unlabeled="auto"` decided, if it met a -1.
    n_minus_ones: int  # Rows that it took for unlabelled, with no `sample_domain` to say so.

    @property
    def labelled_rows(self) -> np.ndarray:
        return np.flatnonzero(self.codes >= 0)

    def of(self, rows: np.ndarray) -> np.ndarray:
        """The user's labels of these labelled rows."""
        return self.classes[self.codes[rows]]

    def warn_of_dropped_rows(self) -> None:
        """For supervised learners: -1 may have been meant as a class."""
        if self.n_minus_ones:
            warn(
                f"{self.n_minus_ones} rows labelled -1 are taken as unlabelled and dropped. Pass "
                "unlabeled=None if -1 is a class, or unlabeled=-1 to silence this warning."
            )


@dataclass(frozen=True)
class Supervision(Labels):
    domain: np.ndarray
    setting: Setting
    has_domains: bool = True  # False if `domain` was not given, and stands in for it.

    @property
    def in_target(self) -> np.ndarray:
        return self.domain < 0

    @property
    def reference_rows(self) -> np.ndarray:
        return np.flatnonzero((self.codes >= 0) & (self.in_target | (self.setting != "transfer")))

    def labelled_rows_by_domain(self, *, sources_only: bool) -> dict[int, np.ndarray]:
        names = np.unique(self.domain[self.domain >= 0] if sources_only else self.domain).tolist()
        return {name: np.flatnonzero((self.domain == name) & (self.codes >= 0)) for name in names}

    def warn_if_no_target(self, learner: Any) -> None:
        if not self.in_target.any():
            warn(
                f"{type(learner).__name__} found no target rows, so it fits without adapting. Mark them by a "
                "negative sample_domain, or leave them unlabelled in y."
            )


@dataclass(frozen=True)
class FoldFit:
    """A rough fit that was made without the labels of some rows, and can therefore be validated on them."""

    held_out: np.ndarray  # Rows of X.
    map: Any


@dataclass(frozen=True)
class Fit:
    """What a learner made of X, y and `sample_domain`."""

    labels: Supervision
    maps: list[Any]  # A `Map` for each task, or None for plain distance.
    tasks: np.ndarray | None = None  # The values of `sample_domain`, if each has its own map.
    guesses: np.ndarray | None = None  # A class code for every row, if the learner labels the target.
    confidence: np.ndarray | None = None
    folds: Sequence[Sequence[FoldFit]] = ()  # Of each task, if they were asked for and the learner has any.

    def with_fold_maps(self, change: Callable[[Any], Map]) -> "Fit":
        folds = [[replace(fold, map=change(fold.map)) for fold in own] for own in self.folds]
        return replace(self, folds=folds)

    @property
    def confident_codes(self) -> np.ndarray:
        """`labels.codes`, and the guesses for those target rows of which the learner is confident."""
        if self.guesses is None or self.confidence is None:
            return self.labels.codes
        is_guessed = self.labels.in_target & (self.confidence >= LEAST_CONFIDENCE)
        return np.where(is_guessed, self.guesses, self.labels.codes)


def rows_by_task(tasks: np.ndarray | None, domain: np.ndarray | None, n_rows: int) -> list[np.ndarray]:
    """The positions of each task's rows. Without `tasks`, one task has them all."""
    if tasks is None or (domain is None and len(tasks) == 1):
        return [np.arange(n_rows)]
    if domain is None:
        raise ValueError(f"Pass sample_domain to say each row's task, one of {tasks.tolist()}.")
    if len(unknown := np.setdiff1d(domain, tasks)):
        raise ValueError(f"sample_domain names task {unknown[0]}, but fit saw only {tasks.tolist()}.")
    return [np.flatnonzero(domain == task) for task in tasks]


def given_or(given: Any, chosen: Any) -> Any:
    """A parameter's value or, if it is a word such as "auto", the chosen one."""
    return chosen if isinstance(given, str) else given
