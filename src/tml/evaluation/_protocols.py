"""The two published protocols, as scikit-learn splitters."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from tml._inputs.features import with_known_size
from tml._inputs.labels import read_supervision
from tml._inputs.parameters import BOOLEAN, NONE, Rule, check_parameters, integer, make_generator, number
from tml._numerics.labels.validation import places_in_class

Split = tuple[np.ndarray, np.ndarray]


def count_rows(X: Any) -> int:
    X = with_known_size(X)
    return X.shape[0] if hasattr(X, "shape") else len(X)


class DomainSplitter(BaseCrossValidator):
    """A splitter that is given `sample_domain`. Subclasses give `_splits`."""

    __metadata_request__split: ClassVar[dict[str, bool]] = {"sample_domain": True}
    n_splits: int

    def split(
        self, X: Any, y: Any = None, sample_domain: Any = None, *, groups: Any = None
    ) -> Iterator[Split]:
        """Yield the sorted row numbers ``(train, test)`` of each split.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_domain : array-like of shape (n_samples,), default=None
            0 or above for a source row, negative for a target row.
        groups : array-like of shape (n_samples,), default=None
            Stands in for `sample_domain`, which scikit-learn passes only under metadata routing.
        """
        check_parameters(self)
        return self._splits(count_rows(X), y, groups if sample_domain is None else sample_domain)

    def get_n_splits(
        self, X: Any = None, y: Any = None, sample_domain: Any = None, *, groups: Any = None
    ) -> int:
        """The number of splits. The arguments are ignored."""
        return self.n_splits

    def _splits(self, n_rows: int, y: Any, sample_domain: Any) -> Iterator[Split]:
        raise NotImplementedError


class FewLabelSplit(DomainSplitter):
    """Zhang and Yeung's protocol: train on the sources and a few target rows; score the other target rows.

    Without `sample_domain`, every row is the target's. Rows that have no label always train.

    Parameters
    ----------
    share : float or None, default=None
        The share of the target's labelled rows that train, drawn without regard to class.
    per_class : int or None, default=None
        Or: how many rows of each target class train. A smaller class trains whole. Give one of the two.
    transductive : bool, default=False
        Put the scored rows in `train` as well, for semi-supervised learners. Use `evaluate`, which hides
        their labels; scikit-learn's tools do not.
    n_splits : int, default=10
        The number of random draws.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    random_state : int, Generator or None, default=None
        Seeds the draws. None is a fixed seed.

    See Also
    --------
    AdaptationSplit : For a target with no labels.
    evaluate : Runs the splits.

    References
    ----------
    Y. Zhang and D.-Y. Yeung, "Transfer metric learning with semi-supervised extension", ACM Transactions on
    Intelligent Systems and Technology 3(3), 2012.

    Examples
    --------
    >>> import numpy as np
    >>> from tml.evaluation import FewLabelSplit
    >>> y = np.array([0, 0, 1, 1, 0, 0, 1, 1])
    >>> domain = np.repeat([0, -1], 4)
    >>> train, test = next(FewLabelSplit(per_class=1).split(np.zeros((8, 1)), y, sample_domain=domain))
    >>> domain[train], y[test]
    (array([ 0,  0,  0,  0, -1, -1]), array([0, 1]))
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "share": number(lambda value: 0 < value < 1, "a number between 0 and 1") | NONE,
        "per_class": integer(1) | NONE,
        "transductive": BOOLEAN,
        "n_splits": integer(1),
    }

    def __init__(
        self,
        *,
        share: float | None = None,
        per_class: int | None = None,
        transductive: bool = False,
        n_splits: int = 10,
        unlabeled: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.share = share
        self.per_class = per_class
        self.transductive = transductive
        self.n_splits = n_splits
        self.unlabeled = unlabeled
        self.random_state = random_state

    def _splits(self, n_rows: int, y: Any, sample_domain: Any) -> Iterator[Split]:
        if (self.share is None) == (self.per_class is None):
            raise ValueError("FewLabelSplit needs exactly one of share and per_class.")
        labels = read_supervision(y, sample_domain, n_rows, self.unlabeled, "transfer")
        codes, candidates = labels.codes, labels.reference_rows
        random = make_generator(self.random_state)
        for _ in range(self.n_splits):
            if self.share is None:
                labelled = _draw_from_groups(candidates, codes[candidates], self.per_class, random)
            else:
                labelled = random.permutation(candidates)[: round(self.share * len(candidates))]
            test = np.setdiff1d(candidates, labelled)
            if len(labelled) == 0 or len(test) == 0:
                raise ValueError(
                    f"Of the target's {len(candidates)} labelled rows, {len(labelled)} would train and "
                    f"{len(test)} be scored; each side needs at least one. Change share or per_class."
                )
            yield np.arange(n_rows) if self.transductive else np.setdiff1d(np.arange(n_rows), test), test


class AdaptationSplit(DomainSplitter):
    """Ding and Fu's protocol: train on source rows and the unlabelled target; score the whole target.

    The target's rows are in both `train` and `test`. `evaluate` hides their labels from `fit`. scikit-learn's
    tools do not, which is safe only for learners that never read target labels.

    Parameters
    ----------
    per_class : int or None, default=None
        How many rows of each class of each source train. A smaller class trains whole. The published counts
        are 20 for Amazon and Caltech, and 8 for Webcam and DSLR. None takes the whole source, in one split.
    n_splits : int, default=20
        The number of random draws, where `per_class` is given.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    random_state : int, Generator or None, default=None
        Seeds the draws. None is a fixed seed.

    See Also
    --------
    FewLabelSplit : For a target with a few labels.
    evaluate : Runs the splits.

    References
    ----------
    Z. Ding and Y. Fu, "Robust transfer metric learning for image classification", IEEE Transactions on Image
    Processing, 2017. doi:10.1109/TIP.2016.2631887

    Examples
    --------
    >>> import numpy as np
    >>> from tml.evaluation import AdaptationSplit
    >>> y = np.array([0, 0, 1, 1, 0, 0, 1, 1])
    >>> domain = np.repeat([0, -1], 4)
    >>> next(AdaptationSplit().split(np.zeros((8, 1)), y, sample_domain=domain))
    (array([0, 1, 2, 3, 4, 5, 6, 7]), array([4, 5, 6, 7]))
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {"per_class": integer(1) | NONE, "n_splits": integer(1)}

    def __init__(
        self,
        *,
        per_class: int | None = None,
        n_splits: int = 20,
        unlabeled: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.per_class = per_class
        self.n_splits = n_splits
        self.unlabeled = unlabeled
        self.random_state = random_state

    def get_n_splits(
        self, X: Any = None, y: Any = None, sample_domain: Any = None, *, groups: Any = None
    ) -> int:
        """The number of splits. The arguments are ignored."""
        return 1 if self.per_class is None else self.n_splits

    def _splits(self, n_rows: int, y: Any, sample_domain: Any) -> Iterator[Split]:
        if sample_domain is None:
            raise ValueError("AdaptationSplit needs sample_domain, to know which rows are the target's.")
        labels = read_supervision(y, sample_domain, n_rows, self.unlabeled, "adaptation", True)
        labelled, domain = labels.codes >= 0, labels.domain
        source, test = np.flatnonzero((domain >= 0) & labelled), np.flatnonzero((domain < 0) & labelled)
        if len(test) == 0:
            raise ValueError(
                "No target row has a label to be scored against. Pass the target's true labels in y."
            )
        _, groups = np.unique(np.column_stack([domain, labels.codes])[source], axis=0, return_inverse=True)
        others = np.setdiff1d(np.arange(n_rows), source)
        random = make_generator(self.random_state)
        for _ in range(self.get_n_splits()):
            yield np.union1d(others, _draw_from_groups(source, groups.ravel(), self.per_class, random)), test


def _draw_from_groups(
    rows: np.ndarray, groups: np.ndarray, count: int | None, random: np.random.Generator
) -> np.ndarray:
    """At most `count` random rows of each group. The draw does not depend on how the groups are numbered."""
    return rows[places_in_class(groups, random.random(len(rows))) < (count or len(rows))]
