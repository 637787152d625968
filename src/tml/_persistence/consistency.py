"""Checks that a model's arrays fit each other, so that a bad file fails on loading and not in use."""

from typing import Any

import numpy as np

from tml._estimators.base import Embedder, MetricLearner
from tml._estimators.knn import MetricKNN
from tml._estimators.multitask import MultiTaskMetric
from tml._estimators.online_tml import OnlineTML

ANY = -1


def check_consistent(model: Any) -> None:
    if not isinstance(model, Embedder | MetricKNN) or "n_features_in_" not in vars(model):
        return
    width = model.n_features_in_
    if not isinstance(width, int) or width < 1:
        raise ValueError(f"n_features_in_ is {width!r}.")
    if hasattr(model, "feature_names_in_"):
        _require("feature_names_in_", model.feature_names_in_, (width,), "OU")
    for name in ("mean_", "scale_"):
        if hasattr(model, name):
            _require(name, getattr(model, name), (width,))
    if isinstance(model, OnlineTML):
        _check_stream(model._stream, width)
    elif isinstance(model, MetricLearner):
        _require("components_", model.components_, (ANY, width))
    elif isinstance(model, MultiTaskMetric):
        _require("tasks_", model.tasks_, (ANY,), "i")
        _require("task_components_", model.task_components_, (len(model.tasks_), ANY, width))
    elif isinstance(model, MetricKNN):
        _check_references(model, width)
    else:
        _require("layers_", vars(model)["layers_"], (ANY, width + 1, width))


def _require(name: str, array: Any, shape: tuple[int, ...], kinds: str = "f") -> None:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
        raise ValueError(f"{name} is not an array of the right type.")
    fits = (expected in (ANY, length) for expected, length in zip(shape, array.shape, strict=False))
    if array.ndim != len(shape) or not all(fits):
        expected = ", ".join("any" if length == ANY else str(length) for length in shape)
        raise ValueError(f"{name} has shape {array.shape}, where the rest of the model needs ({expected}).")
    if kinds == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")


def _check_references(model: MetricKNN, width: int) -> None:
    _require("classes_", model.classes_, (ANY,), "biufOUSTMm")
    learner = model.learner_
    if getattr(learner, "n_features_in_", width) != width:
        raise ValueError(f"learner_ has {learner.n_features_in_} features, but the model has {width}.")
    embedded = width if learner is None else learner._n_features_out if isinstance(learner, Embedder) else ANY
    if len(model._references) != len(getattr(learner, "tasks_", [0])):
        raise ValueError("the reference rows do not match the learner's tasks.")
    for references in model._references:
        points, codes = references["points"], references["codes"]
        _require("the reference points", points, (ANY, embedded))
        _require("the reference offset", references["offset"], points.shape[1:])
        _require("the reference rows", references["rows"], points.shape[:1], "i")
        _require("the reference labels", codes, points.shape[:1], "i")
        if points.dtype not in (np.float32, np.float64):
            raise ValueError(f"the reference points have dtype {points.dtype}.")
        if not ((codes >= 0) & (codes < len(model.classes_))).all():
            raise ValueError("a reference label is not among classes_.")


def _check_stream(stream: dict[str, Any], width: int) -> None:
    progress, square = stream["progress"], (width, width)
    learner = progress["learner"]
    _require("the stream's labels", stream["labels"], (ANY,), "biuf")
    _require("the stream's metric", learner["metric"], square)
    if stream["results"] is not None:
        _require("components_", stream["results"]["components"], (ANY, width))
    for differences, signs in progress["waiting"]:
        _require("the waiting signs", signs, (ANY,), "i")
        _require("the waiting pairs", differences, (len(signs), width))
    if progress["n_waiting"] != sum(len(signs) for _, signs in progress["waiting"]):
        raise ValueError("the count of waiting pairs is wrong.")
    if stream["settings"]["batch_size"] == 1:
        squares, tables = learner["unsized_sources"], [learner["sample"]]
    else:
        _require("the stream's scatters", learner["scatters"], (2, *square))
        _require("the stream's prior", learner["prior"], (len(learner["given"]) + 2,))
        for name, kinds in [("n_counted", "f"), ("n_seen", "i"), ("n_at_step", "i")]:
            _require(f"the stream's {name}", learner[name], (2,), kinds)
        squares = learner["given"] + ([] if learner["learned"] is None else [learner["learned"]])
        tables = [*learner["probes"], *learner["new_probes"][0], *learner["new_probes"][1]]
    for matrix in squares:
        _require("a metric of the stream", matrix, square)
    for table in tables:
        _require("the stream's recent pairs", table, (ANY, width))
