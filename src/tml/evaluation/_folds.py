"""Cross-validation over the few rows of the target that have labels."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from tml._inputs.labels import read_supervision
from tml._inputs.parameters import Rule, integer, make_generator
from tml._numerics.labels.validation import deal_folds, renumber
from tml.evaluation._protocols import DomainSplitter, Split


class TargetKFold(DomainSplitter):
    """Stratified folds of the labelled target rows. Source rows and unlabelled rows always train.

    A class with one labelled target row always trains too, since nothing could predict it. Without metadata
    routing, scikit-learn gives a splitter only `groups`, so call
    ``search.fit(X, y, sample_domain=domain, groups=domain)``.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds. Classes may have fewer rows than this.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    random_state : int, Generator or None, default=None
        Seeds the shuffle. None is a fixed seed.

    See Also
    --------
    ReverseValidationScorer : For a target with no labels.

    References
    ----------
    R. Kohavi, "A study of cross-validation and bootstrap for accuracy estimation and model selection", IJCAI,
    1995.

    Examples
    --------
    >>> import numpy as np
    >>> from tml.evaluation import TargetKFold
    >>> y = np.array([0, 0, 1, 1, 0, 0, 1, 1])
    >>> domain = np.repeat([0, -1], 4)
    >>> folds = TargetKFold(2).split(np.zeros((8, 1)), y, groups=domain)
    >>> [domain[test] for _, test in folds]
    [array([-1, -1]), array([-1, -1])]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {"n_splits": integer(2)}

    def __init__(self, n_splits: int = 5, *, unlabeled: Any = "auto", random_state: Any = None) -> None:
        self.n_splits = n_splits
        self.unlabeled = unlabeled
        self.random_state = random_state

    def _splits(self, n_rows: int, y: Any, sample_domain: Any) -> Iterator[Split]:
        # A default of all rows would score source rows, in silence, whenever `groups` is forgotten.
        if sample_domain is None:
            raise ValueError(
                "TargetKFold was not given sample_domain. Without metadata routing, also pass it as groups: "
                "fit(X, y, sample_domain=domain, groups=domain). If every row is the target's, pass "
                "np.full(len(y), -1)."
            )
        labels = read_supervision(y, sample_domain, n_rows, self.unlabeled, "transfer")
        codes, domain = labels.codes, labels.domain
        rows = make_generator(self.random_state).permutation(scorable_rows(codes, domain))
        if len(rows) < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} is above the limit: the target has {len(rows)} labelled rows in "
                "classes of two or more. For a target with no labels, see ReverseValidationScorer."
            )
        for fold in deal_folds(renumber(codes[rows]), self.n_splits):
            test = np.sort(rows[fold])
            yield np.setdiff1d(np.arange(n_rows), test, assume_unique=True), test


def scorable_rows(codes: np.ndarray, domain: np.ndarray) -> np.ndarray:
    """The labelled target rows that have another of their class."""
    rows = np.flatnonzero((domain < 0) & (codes >= 0))
    return rows[np.bincount(codes[rows])[codes[rows]] > 1]
