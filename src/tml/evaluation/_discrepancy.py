"""How far apart the source and the target lie."""

from typing import Any

import numpy as np

from tml._inputs.features import check_features
from tml._inputs.labels import read_supervision
from tml._numerics.cleaning.compaction import choose_compaction, compact
from tml._numerics.linalg.statistics import group_means
from tml._numerics.runtime.memory import row_blocks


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
        The marker of unlabelled rows, as in `RDML`.

    Returns
    -------
    discrepancy : float
    """
    X = check_features(None, X, reset=False)
    X, n_rows = compact(X, choose_compaction([X], n_buckets=0)), X.shape[0]
    if sample_domain is None:
        raise ValueError("mean_discrepancy needs sample_domain, to know which rows are the target's.")
    y = np.full(n_rows, np.nan) if y is None else y
    labels = read_supervision(y, sample_domain, n_rows, unlabeled, "adaptation", use_target_labels=True)
    side = labels.in_target.astype(np.intp)
    by_class = np.where(labels.codes >= 0, 2 * labels.codes + side, -1)
    counts, overall = group_means(X, side, 2)
    sizes, means = group_means(X, by_class, 2 * len(labels.classes))
    gaps = (means[::2] - means[1::2])[sizes.reshape(-1, 2).all(axis=1)]
    total = float(np.sum((overall[0] - overall[1]) ** 2) + np.sum(gaps**2))
    if not relative:
        return total
    centre = counts @ overall / n_rows
    variance = sum(float(np.sum((block - centre) ** 2)) for _, block in row_blocks(X)) / n_rows
    return total / variance if variance else 0.0
