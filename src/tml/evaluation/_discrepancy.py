"""How far apart the source and the target lie."""

from typing import Any

import numpy as np

from tml._estimators.checks import check_features
from tml._estimators.labels import check_adaptation_labels
from tml._numerics.blocks import Rows, row_blocks


def mean_discrepancy(
    X: Any, y: Any = None, *, sample_domain: Any, relative: bool = False, unlabeled: Any = "auto"
) -> float:
    """The squared distance between the means of the source and the target: the MMD under a linear kernel.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows of both domains, usually after `transform`.
    y : array-like of shape (n_samples,), default=None
        If given, the same distance within each class that both domains have is added.
    sample_domain : array-like of shape (n_samples,)
        0 or above for a source row, negative for a target row. Sources are pooled.
    relative : bool, default=False
        Divide by the total variance of X, so that embeddings of different sizes can be compared.
    unlabeled : "auto", None or a label, default="auto"
        The marker of rows with no label, beside None and NaN.

    Returns
    -------
    discrepancy : float
    """
    X = check_features(None, X, reset=False)
    n_rows = X.shape[0]
    if sample_domain is None:
        raise ValueError("mean_discrepancy needs sample_domain, to know which rows are the target's.")
    labels, domain = check_adaptation_labels(
        np.full(n_rows, np.nan) if y is None else y, sample_domain, n_rows, unlabeled, use_target_labels=True
    )
    total = 0.0
    for members in (np.True_, *(labels.codes == code for code in range(len(labels.classes)))):
        source, target = np.flatnonzero(members & (domain >= 0)), np.flatnonzero(members & (domain < 0))
        if len(source) and len(target):
            total += float(np.sum((_mean(X, source) - _mean(X, target)) ** 2))
    if not relative:
        return total
    centre = _mean(X, np.arange(n_rows))
    variance = sum(float(np.sum((block - centre) ** 2)) for _, block in row_blocks(X)) / n_rows
    return total / variance if variance else 0.0


def _mean(X: Rows, rows: np.ndarray) -> np.ndarray:
    return np.sum([block.sum(axis=0) for _, block in row_blocks(X, rows)], axis=0) / len(rows)
