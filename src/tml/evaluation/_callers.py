"""Fitting and scoring any classifier on labels that are partly hidden, in the form that it can read."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone

from tml._base.routing import in_domain, requests, takes

_ANSWERS = ("predict", "predict_proba", "decision_function", "score")


def markers_of(estimator: Any) -> list[Any]:
    """The `unlabeled` of each of its parts that has one."""
    return [value for name, value in estimator.get_params().items() if name.endswith("unlabeled")]


def with_marker(model: Any, marker: Any) -> Any:
    """A clone of an estimator, or a copy of a splitter, in which each `unlabeled="auto"` is `marker`."""
    if not hasattr(model, "get_params"):
        model = copy.copy(model)
        if getattr(model, "unlabeled", None) == "auto":
            model.unlabeled = marker
        return model
    parameters = model.get_params()
    names = [name for name in parameters if name.endswith("unlabeled") and parameters[name] == "auto"]
    return clone(model).set_params(**dict.fromkeys(names, marker)) if names else clone(model)


def answering_in(model: Any, domain: np.ndarray | None) -> Any:
    """A likeness whose methods know the rows' domains, which scikit-learn's scorers cannot pass on."""
    if domain is None:
        return model
    likeness = copy.copy(model)
    vars(likeness).update({name: in_domain(model, name, domain) for name in _ANSWERS if hasattr(model, name)})
    return likeness


def scores_by_domain(scoring: Any) -> bool:
    return callable(scoring) and (takes(scoring) or requests(scoring, "score"))
