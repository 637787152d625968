"""`compare`: its checks, and the choice between the two kinds of comparison."""

from typing import Any

import numpy as np

from tml._compare.methods import compare_few_labels, compare_no_labels
from tml._compare.table import Comparison
from tml._compare.trial import Trial
from tml._inputs.features import check_frame, column_names
from tml._inputs.labels import read_supervision
from tml._inputs.parameters import check_arguments, integer, make_generator
from tml._inputs.sources import Columns, check_source_factors, source_list
from tml._numerics.cleaning.compaction import choose_compaction, compact


def compare(
    X: Any,
    y: Any,
    sample_domain: Any = None,
    *,
    source_metrics: Any = None,
    n_splits: int = 5,
    n_neighbors: int = 1,
    unlabeled: Any = "auto",
    random_state: Any = None,
    verbose: bool = False,
) -> Comparison:
    """Find out whether this library, and transfer, help on your data. Every method is at its defaults.

    If the target has labels, they are cross-validated under `MetricClassifier`, nearest neighbours in each
    metric that applies, and the usual classifiers: logistic regression, alone, pooled with the sources or
    self-trained, and the nearest centroid. The tasks' classes may differ. If the target has no labels, the
    methods are scored by reverse validation, which is a hint and not an accuracy.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Source and target rows, in any order.
    y : array-like of shape (n_samples,)
        Class labels, with unlabelled rows marked.
    sample_domain : array-like of int of shape (n_samples,), default=None
        0 or above names a source, and a negative value marks the target. None takes all rows as target.
    source_metrics : list of matrices or fitted learners, default=None
        More sources, as in `TML`. They need a target with labels.
    n_splits : int, default=5
        The most folds of the target's labels; without any, the number of random halves.
    n_neighbors : int, default=1
        Neighbours that vote.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.
    random_state : int, generator or None, default=None
        Seeds the splits. None is a fixed seed.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    comparison : object
        Print it, or leave it last in a notebook's cell. `scores` maps each method's name to its
        `tml.evaluation.Scores`, and `measure` is "accuracy" or "reverse score". `helped` is True or False
        where a sign test at the 5% level says that transfer improved the metric or harmed it, and else None.
        `verdict` says that in words, and how `MetricClassifier` stands beside the usual classifiers.
    """
    integer(2).check("n_splits", n_splits)
    integer(1).check("n_neighbors", n_neighbors)
    check_arguments(unlabeled=unlabeled, random_state=random_state, verbose=verbose)
    rows, frame = check_frame(None, X, reset=True)
    labels = read_supervision(y, sample_domain, rows.shape[0], unlabeled, "transfer")
    codes, domain = labels.codes, labels.domain
    sources = source_list(source_metrics)
    check_source_factors(sources, Columns(rows.shape[1], column_names(frame) or None))
    if not sources:
        rows = compact(rows, choose_compaction([rows], n_buckets=0))
    seed = int(make_generator(random_state).integers(2**63))
    trial = Trial(rows, codes, domain, n_splits, n_neighbors, seed, verbose)
    if np.any(codes[domain < 0] >= 0):
        return compare_few_labels(trial, sources)
    if sources:
        raise ValueError(
            "The target has no labelled row, so source_metrics cannot be judged. Label a few target rows, or "
            "pass only labelled source rows of the target's classes."
        )
    return compare_no_labels(trial)
