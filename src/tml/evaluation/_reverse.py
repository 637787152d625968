"""A score for a target that has no labels."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.metadata_routing import MetadataRequest

from tml._base.routing import fit_arguments, in_domain, is_from_skada
from tml._inputs.features import take_rows, with_known_size
from tml._inputs.labels import read_supervision
from tml._inputs.parameters import check_parameters
from tml._inputs.sources import has_tasks
from tml.evaluation._protocols import count_rows
from tml.evaluation._repeats import markers_of


class ReverseValidationScorer:
    """Reverse validation (Zhong et al. 2010): a scorer that reads no target label.

    The fitted classifier labels the target rows. A clone then learns from those labels, with the source rows
    as its unlabelled target, and the score is its accuracy on the source rows. That tends to rank
    settings as their target accuracy does, but does not estimate it: two swapped classes go unseen.

    The scored rows must come from both domains, as under `StratifiedKFold(2, shuffle=True)`. Under metadata
    routing the scorer asks for `sample_domain`. Without it, the unlabelled rows are the target, so mark all
    target rows as unlabelled in y.

    Parameters
    ----------
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.

    See Also
    --------
    TargetKFold : For a target with labels.
    tml.compare : Reports this score where the target has none.

    References
    ----------
    E. Zhong, W. Fan, Q. Yang, O. Verscheure and J. Ren, "Cross validation framework to choose amongst models
    and datasets for transfer learning", ECML PKDD, 2010.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from tml import RTML, MetricKNN
    >>> from tml.evaluation import ReverseValidationScorer
    >>> X, y = load_digits(return_X_y=True)
    >>> y[900:] = -1  # The target.
    >>> knn = MetricKNN(RTML()).fit(X[::2], y[::2])
    >>> ReverseValidationScorer()(knn, X[1::2], y[1::2])
    0.9...
    """

    def __init__(self, *, unlabeled: Any = "auto") -> None:
        self.unlabeled = unlabeled

    def __call__(self, estimator: Any, X: Any, y: Any, sample_domain: Any = None) -> float:
        """Score a fitted classifier, ours or skada's, or a `Pipeline` that ends in one, from 0 to 1."""
        check_parameters(self)
        X = with_known_size(X)
        n_rows = count_rows(X)
        labels = read_supervision(y, sample_domain, n_rows, self.unlabeled, "adaptation")
        source, target = labels.labelled_rows, np.flatnonzero(labels.in_target)
        if len(source) == 0 or len(target) == 0:
            raise ValueError(
                f"Reverse validation needs labelled source rows and target rows; got {len(source)} and "
                f"{len(target)}. Shuffle the folds. Without metadata routing, also mark the target's rows as "
                "unlabelled in y."
            )
        truth, domain = labels.of(source), labels.domain
        tells = is_from_skada(estimator) or (sample_domain is not None and not _needs_own_labels(estimator))
        guesses = in_domain(estimator, "predict", domain[target] if tells else None)(take_rows(X, target))
        if (guesses == guesses[0]).all():  # Nothing can be fitted to one class, but the answer is known.
            return float(np.mean(truth == guesses[0]))
        # Codes, since a class named -1 could be taken for the marker once the guesses lack another class.
        classes, codes = np.unique(guesses, return_inverse=True)
        names = _names_besides(estimator, len(classes))
        reverse_y = np.full(n_rows, -1 if is_from_skada(estimator) else np.nan)
        reverse_y[target] = names[codes]
        swapped = np.where(labels.in_target, 1, -2)
        reverse = clone(estimator).fit(X, reverse_y, **fit_arguments(estimator, swapped if tells else None))
        returned = in_domain(reverse, "predict", swapped[source] if tells else None)(take_rows(X, source))
        return float(np.mean(classes[np.searchsorted(names, returned)] == truth))

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for `sample_domain`."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_domain", alias=True)
        return request

    def __repr__(self) -> str:
        return f"{type(self).__name__}(unlabeled={self.unlabeled!r})"


def _needs_own_labels(estimator: Any) -> bool:
    """A learner that cannot fit an unlabelled target is given all rows as one domain."""
    parts = estimator.get_params().values()
    return any(getattr(part, "_setting", None) == "transfer" or has_tasks(part) for part in parts)


def _names_besides(estimator: Any, count: int) -> np.ndarray:
    """Rising class numbers that no step of the estimator takes for unlabelled."""
    markers = markers_of(estimator)
    return np.array([name for name in range(count + len(markers)) if name not in markers][:count])
