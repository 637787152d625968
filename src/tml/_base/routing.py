"""The steps of a Pipeline, and handing `sample_domain` to those that ask for it, with routing on or off."""

import inspect
from collections.abc import Callable
from typing import Any

from sklearn import config_context, get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object


def steps_of(model: Any) -> list[Any]:
    """Those of nested pipelines too, in order. Anything else is its own single step."""
    if not isinstance(model, Pipeline):
        return [model]
    return [own for _, step in model.steps if hasattr(step, "fit") for own in steps_of(step)] or [None]


def thawed(model: Any) -> Any:
    return thawed(model.estimator) if isinstance(model, FrozenEstimator) else model


def is_from_skada(model: Any) -> bool:
    return any(type(step).__module__.startswith("skada.") for step in steps_of(model))


def requests(model: Any, method: str, name: str = "sample_domain") -> bool:
    """Whether metadata routing would hand the method that argument."""
    with config_context(enable_metadata_routing=True):
        return bool(get_routing_for_object(model).consumes(method, [name]))


def takes(function: Callable[..., Any], name: str = "sample_domain") -> bool:
    return name in inspect.signature(function).parameters


def fit_arguments(model: Any, sample_domain: Any) -> dict[str, Any]:
    """The keywords for `fit` or `fit_transform`."""
    if sample_domain is None:
        return {}
    if not isinstance(model, Pipeline):
        return {"sample_domain": sample_domain} if takes(model.fit) or requests(model, "fit") else {}
    named = {
        f"{name}__{key}": sample_domain
        for name, step in model.steps
        if hasattr(step, "fit")
        for key in fit_arguments(step, sample_domain)
    }
    return {"sample_domain": sample_domain} if named and get_config()["enable_metadata_routing"] else named


def in_domain(model: Any, method: str, sample_domain: Any) -> Callable[..., Any]:
    """A fitted model's method, told the domains of its rows if it asks. skada is told to allow sources."""
    model = thawed(model)
    call = getattr(model, method)
    if sample_domain is None:
        return call
    offered = {"sample_domain": sample_domain, "allow_source": True}
    wanted = {name: offered[name] for name in offered if takes(call, name) or requests(model, method, name)}

    def told(*arguments: Any, **options: Any) -> Any:
        with config_context(enable_metadata_routing=True):
            return call(*arguments, **wanted | options)

    told.__name__ = method  # scikit-learn's scorers read it.
    return told if wanted else call
