"""Scores over repeated splits, and the test of a difference between two methods."""

import copy
import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import check_scoring

from tml._base.routing import fit_arguments, in_domain, is_from_skada, requests, takes
from tml._core.fit import Labels
from tml._inputs.features import take_rows, with_known_size
from tml._inputs.labels import check_domain, check_labels, label_array, read_like_classes
from tml._inputs.markers import Hints
from tml.evaluation._protocols import count_rows

_PREDICTING_METHODS = ("predict", "predict_proba", "decision_function", "score")


@dataclass(frozen=True, eq=False)
class Scores:
    """One method's results over repeated splits.

    Attributes
    ----------
    values : ndarray of shape (n_splits,)
        The score of each split.
    fit_times : ndarray of shape (n_splits,)
        The seconds that each fit took.

    See Also
    --------
    evaluate : Returns these.
    paired_t_test : Compares two of them.

    References
    ----------
    R. Kohavi, "A study of cross-validation and bootstrap for accuracy estimation and model selection", IJCAI,
    1995.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from tml import RDML, MetricKNN
    >>> from tml.evaluation import FewLabelSplit, evaluate
    >>> X, y = load_wine(return_X_y=True)
    >>> scores = evaluate(MetricKNN(RDML()), X, y, cv=FewLabelSplit(per_class=10, n_splits=3))
    >>> scores.values.shape
    (3,)
    >>> scores.mean
    0.9...
    """

    values: np.ndarray
    fit_times: np.ndarray

    @property
    def mean(self) -> float:
        """The mean score."""
        return float(np.mean(self.values))

    @property
    def std(self) -> float:
        """The sample standard deviation of the scores, or NaN for a single split."""
        return float(np.std(self.values, ddof=1)) if len(self.values) > 1 else math.nan

    def __str__(self) -> str:
        return f"{self.mean:.3f}" + (f" ± {self.std:.3f}" if len(self.values) > 1 else "")


def evaluate(
    estimator: Any, X: Any, y: Any, sample_domain: Any = None, *, cv: Any, scoring: Any = None
) -> Scores:
    """Fit and score a clone of `estimator` on each split, hiding the labels of the scored rows from `fit`.

    Parameters
    ----------
    estimator : classifier
        For instance ``MetricKNN(RTML())``.
    X : array-like of shape (n_samples, n_features)
        The rows of all domains.
    y : array-like of shape (n_samples,)
        The true labels. Unlabelled rows are not scored. A row that both trains and is scored reaches `fit`
        with the label None, or -1 in a skada pipeline.
    sample_domain : array-like of shape (n_samples,), default=None
        0 or above for a source row, negative for a target row. It goes to `cv`, and to each method that asks.
    cv : splitter
        A `FewLabelSplit`, an `AdaptationSplit`, or another whose `split` takes `sample_domain` third.
    scoring : str, callable or None, default=None
        As in scikit-learn. None uses the estimator's `score`. A callable that takes `sample_domain` is given
        it, and the unlabelled rows too.

    Returns
    -------
    scores : Scores
        The score and the fit time of each split.
    """
    scorer, X = check_scoring(estimator, scoring), with_known_size(X)
    n_rows = count_rows(X)
    y = label_array(y, n_rows)
    domain = None if sample_domain is None else check_domain(sample_domain, n_rows)
    markers = [*markers_of(estimator), getattr(cv, "unlabeled", "auto")]
    marker = next((marker for marker in markers if marker != "auto"), "auto")
    # Any other estimator decides for itself whether -1 is a class.
    has_marker = markers_of(estimator) or is_from_skada(estimator)
    labels = check_labels(y, n_rows, marker if has_marker else None, Hints(domain))
    # A split, with its hidden labels, could read -1 otherwise than the whole does.
    if labels.minus_one_is_class is not None:
        marker = None if labels.minus_one_is_class else -1
    given, blank = (_for_skada(labels), -1) if is_from_skada(estimator) else (y, None)
    if marker != "auto":
        cv = _with_marker(cv, marker)
        estimator = _with_marker(estimator, marker) if blank is None else estimator
    values, fit_times = [], []
    for train, test in cv.split(X, y, domain):
        known, hidden = given[train], np.isin(train, test)
        if hidden.any():
            known = np.where(hidden, np.array(blank), known)
        model, rows = clone(estimator), take_rows(X, train)
        arguments = fit_arguments(model, None if domain is None else domain[train])
        start = time.perf_counter()
        model.fit(rows, known, **arguments)
        fit_times.append(time.perf_counter() - start)
        if _scores_by_domain(scoring):
            arguments = {} if domain is None else {"sample_domain": domain[test]}
            values.append(scorer(model, take_rows(X, test), given[test], **arguments))
            continue
        if blank is None:
            classes = np.asarray(getattr(model, "classes_", labels.classes)).tolist()
            truth = read_like_classes(y[test], len(test), marker, Hints(classes=classes))
        else:
            truth = check_labels(given[test], len(test), blank)
        if len(scored := truth.labelled_rows) == 0:
            raise ValueError("A split has no labelled row to score.")
        model = _with_domains(model, None if domain is None else domain[test[scored]])
        values.append(scorer(model, take_rows(X, test[scored]), truth.of(scored)))
    return Scores(np.array(values, dtype=np.float64), np.array(fit_times))


def _for_skada(labels: Labels) -> np.ndarray:
    """skada reads only integers, with -1 for no label."""
    if labels.classes.dtype.kind in "iu" and len(labels.classes) and labels.classes[0] >= 0:
        return np.append(labels.classes.astype(np.int64), -1)[labels.codes]
    return labels.codes


class PairedTest(NamedTuple):
    difference: float
    statistic: float
    p_value: float


def paired_t_test(first: Any, second: Any) -> PairedTest:
    """Test whether two methods differ, from their scores on the same splits or tasks.

    Splits of one data set overlap, so the p-value speaks of that data set alone.

    Parameters
    ----------
    first, second : Scores or array-like of shape (n_splits,)
        The two methods' scores, in the same order.

    Returns
    -------
    difference : float
        The mean of `first` minus `second`.
    statistic : float
        Student's t.
    p_value : float
        Two-sided. It is 1 where the scores are equal throughout.
    """
    first, second = (
        np.asarray(s.values if isinstance(s, Scores) else s, np.float64) for s in (first, second)
    )
    if first.ndim != 1 or first.shape != second.shape or len(first) < 2:
        raise ValueError(
            f"A paired test needs two equally long lists of at least 2 scores; got shapes {first.shape} "
            f"and {second.shape}."
        )
    if not np.isfinite([first, second]).all():
        raise ValueError("The scores contain NaN or infinity.")
    differences = first - second
    mean, error = float(differences.mean()), float(differences.std(ddof=1)) / math.sqrt(len(first))
    # scipy's ttest_rel answers equal differences with NaN and a warning.
    statistic = mean / error if error else math.copysign(math.inf, mean) if mean else 0.0
    return PairedTest(mean, statistic, float(2 * stats.t.sf(abs(statistic), len(first) - 1)))


def markers_of(estimator: Any) -> list[Any]:
    """The `unlabeled` of each of its parts that has one."""
    return [value for name, value in estimator.get_params().items() if name.endswith("unlabeled")]


def _with_marker(model: Any, marker: Any) -> Any:
    """A clone of an estimator, or a copy of a splitter, in which each `unlabeled="auto"` is `marker`."""
    if not hasattr(model, "get_params"):
        model = copy.copy(model)
        if getattr(model, "unlabeled", None) == "auto":
            model.unlabeled = marker
        return model
    parameters = model.get_params()
    names = [name for name in parameters if name.endswith("unlabeled") and parameters[name] == "auto"]
    return clone(model).set_params(**dict.fromkeys(names, marker)) if names else clone(model)


def _with_domains(model: Any, domain: np.ndarray | None) -> Any:
    """A copy whose methods know the rows' domains, which scikit-learn's scorers cannot pass on."""
    if domain is None:
        return model
    twin = copy.copy(model)
    vars(twin).update(
        {name: in_domain(model, name, domain) for name in _PREDICTING_METHODS if hasattr(model, name)}
    )
    return twin


def _scores_by_domain(scoring: Any) -> bool:
    return callable(scoring) and (takes(scoring) or requests(scoring, "score"))
