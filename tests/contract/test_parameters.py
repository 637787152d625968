"""No parameter is ignored, and no fit stops short in silence."""

import warnings
from functools import cache

import numpy as np
import pytest
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning

from tests.contract.problems import blobs, real
from tests.contract.subjects import (
    ALL,
    CLASSIFIERS,
    SUPERVISED,
    TRANSFORMERS,
    Subject,
    assert_sound,
    difference,
    each,
    fit,
    fitted,
    index_pairs,
    learner_of,
)
from tml import RDML, RTML, STML, MetricClassifier, MetricKNN, OnlineTML, RankingTML

PROBLEM = blobs(n_rows=90, width=6, n_classes=4, seed=3)
PROBLEM = PROBLEM.but(domain=np.where(PROBLEM.domain < 0, -1, np.arange(90) // 4 % 2))  # Two sources.
UNEVEN_METRIC = np.diag([9.0, 5.0, 1.0, 1.0, 0.5, 0.1])
WITHOUT_EFFECT = {"n_threads", "verbose", "random_state"}

# Another valid value for each parameter. A (class name, parameter) key comes first.
OTHER_VALUES = {
    "batch_size": 1,
    "blend": False,
    "bounds": (1.0, 5.0),
    "prior": "covariance",
    "class_balance": True,
    ("STML", "class_balance"): False,
    "class_weight": {0: 5},
    "reject_rate": 0.3,
    "unknown": 1,
    "weights": "distance",
    "class_wise": False,
    "corruption": 0.1,
    "covariance_solver": "socp",
    "denoise_weight": 2.0,
    "diffusion_time": 5.0,
    "discrepancy_weight": 0.1,
    "dissimilar_weight": 0.01,
    "dtype": "float32",
    "gap_scale": "jda",
    "init": UNEVEN_METRIC,
    ("RTML", "init"): "identity",
    "kernel": "linear",
    "label_ridge": 1.0,
    "learner": RDML(),
    "learning_rate": 0.3,
    "manifold_weight": 0.1,
    "margin": 0.1,
    "max_directions": 2,
    "max_iter": 1,
    "max_references": 10,
    "max_samples": 16,
    "n_components": 2,
    "n_constraints": 20,
    "n_layers": 1,
    "n_neighbors": 3,
    "n_pair_neighbors": 2,
    "n_rounds": 1,
    "n_steps": 50,
    "normalize": False,
    "pairs": "all",
    "prior_count": "corrected",
    "prior_rate": 3.0,
    "prior_shape": 3.0,
    "pseudo_labels": "nearest",
    "rank_weight": 1.0,
    "ridge": 0.7,
    "safeguards": False,
    "scale": None,
    "self_training": False,
    "similar_weight": 3.0,
    "slack_weight": 0.1,
    "solver": "online",
    ("RTML", "solver"): "projected_gradient",
    "source_metrics": [UNEVEN_METRIC],
    "source_ridge": 1.0,
    "subspace_size": 2,
    "tol": 0.9,
    ("RTML", "tol"): 1.0,
    "transfer_weight": 0.9,
    "unlabeled": 2,
    "use_target_labels": True,
    "use_transduction": False,
    "weight_penalty": 1000.0,
    "within_class_weight": 0.0,
}


# Data on which a parameter has something to do: rows in doubt, mixed units, and a target to be found.
OCCASIONS = {
    "class_balance": blobs(300, 3, 5),
    "scale": PROBLEM.mapped(lambda X: X * [1, 1, 1, 1, 1, 200]),
    "unlabeled": PROBLEM.but(y=np.where(PROBLEM.domain < 0, np.nan, PROBLEM.truth), domain=None),
}


@cache
def over_rtml(subject, problem, **params):
    return fit(subject.cls(RTML(), **params), problem)


def results(model, problem):
    if isinstance(model, MetricKNN):
        return np.append(model.kneighbors(problem.X_new)[0], model.predict_proba(problem.X_new))
    if isinstance(model, MetricClassifier):
        return np.append(model.predict(problem.X_new) == 0, model.score_samples(problem.X_new))
    return learner_of(model).transform(problem.X_new)


@pytest.mark.parametrize(
    ("subject", "name"),
    [
        pytest.param(subject, name, id=f"{subject.name}-{name}")
        for subject in ALL
        for name in subject.cls().get_params()
        if name not in WITHOUT_EFFECT | {"preprocessor"}
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_parameter_has_an_effect_or_is_refused(subject, name):
    value = OTHER_VALUES.get((subject.name, name), OTHER_VALUES[name])
    problem = OCCASIONS.get(name, PROBLEM)
    if subject.cls in CLASSIFIERS:
        voters = {"n_neighbors": 2} if name == "weights" else {}
        model, reference = subject.cls(RTML(), **voters), over_rtml(subject, problem, **voters)
        model.set_params(**{name: value})
    elif name == "unlabeled":  # MSDA reads labels only to say which rows can answer.
        model, reference = MetricKNN(subject.make(unlabeled=value)), subject.classifier(problem)
    else:
        model, reference = subject.make(**{name: value}), fitted(subject, problem)
    try:
        fit(model, problem)
    except ValueError as error:
        refusal = str(error)
    else:
        change = difference(results(model, problem), results(reference, problem))
        assert change > 1e-10
        return
    assert name in refusal
    assert "must be" not in refusal, "The value itself should be valid."


def test_preprocessor_has_an_effect():
    first, second = (OnlineTML(preprocessor=X).fit(*index_pairs(PROBLEM)) for X in (PROBLEM.X, PROBLEM.X**2))
    assert difference(first.metric_, second.metric_) > 0.1


@pytest.mark.parametrize(
    ("subject", "name"),
    [
        pytest.param(subject, name, id=f"{subject.name}-{name}")
        for subject in ALL
        for name in subject.cls().get_params()
    ],
)
def test_nonsense_parameter_is_named(subject, name):
    model = subject.cls(**{name: {"no": "sense"}})
    with pytest.raises(ValueError, match=name):  # noqa: PT012
        if isinstance(model, OnlineTML | RankingTML) and name == "preprocessor":
            model.fit(*index_pairs(PROBLEM))
        fit(model, PROBLEM)


@each([subject for subject in ALL if subject.takes("max_iter")])
def test_reaching_max_iter_warns_with_the_gap(subject):
    sources = {"source_metrics": [UNEVEN_METRIC]} if subject.takes("source_metrics") else {}
    with pytest.warns(ConvergenceWarning, match=r"max_iter=1\b.*gap\D*\d"):
        model = subject.fit(PROBLEM, max_iter=1, **sources)
    assert_sound(model, PROBLEM.X)


@each(TRANSFORMERS)
@pytest.mark.parametrize("name", ["iris", "wine", "digits"])
@pytest.mark.slow
def test_defaults_do_not_warn(subject, name):
    with warnings.catch_warnings(action="error"):
        if (subject.cls, name) == (RankingTML, "wine"):
            warnings.filterwarnings("ignore", ".*dominate every cosine")
        model = subject.fit(real(name))
        if subject in [*SUPERVISED, Subject(STML)] and (name != "digits" or subject.cls is RDML):
            subject.make().fit(*getattr(datasets, f"load_{name}")(return_X_y=True))
    assert_sound(model, real(name).X)
