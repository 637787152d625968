import warnings

import numpy as np
import pytest
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from bench.accuracy import few_label_trials
from tests.reference.pair_problems import target_problem
from tests.reference.tasks import related_task
from tml import RDML, STML, TML, MultiTaskMetric, datasets


def shuffled_letters(data_home):
    letters = datasets.load_letters(pairs=False, data_home=data_home, download=False)
    order = np.random.default_rng(0).permutation(len(letters.target))
    return letters.data[order], letters.target[order]


def test_rdml_against_nca(race, size, data_home):
    X, y = shuffled_letters(data_home)
    n = size(3000, 100)
    models = race.speedup(
        lambda: RDML().fit(X[:n], y[:n]),
        lambda: NeighborhoodComponentsAnalysis(max_iter=size(50, 2)).fit(X[:n], y[:n]),
        "NCA",
        goal=40,
    )
    end = n + size(10_000, 100)
    ours, nca = (few_label_trials.accuracy(None, model.transform(X[:end]), y[:end], n) for model in models)
    race.record(nca, "NCA's accuracy, %")
    race.record(ours, "accuracy, %", at_least=nca - 0.5)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("learner", ["RDML", "TML"])
def test_against_cvxpy(race, size, data_home, learner, solver):
    X, y, _, _ = few_label_trials.draw("wine", 0, 0, 0)
    X, y = X[: size(100, 15)], y[: size(100, 15)]
    problem = {"ridge": 0.1, "margin": 0.5, "pairs": "all"}
    if learner == "TML":
        problem["transfer_weight"] = 0.1
    sources = few_label_trials.sources_for("wine", 0) if learner == "TML" else []
    model = TML(source_metrics=sources, **problem) if sources else RDML(**problem)
    model.set_params(scale=None, tol=1e-4)

    def peer():
        with warnings.catch_warnings(action="ignore"):
            return target_problem(X, y, sources=sources, **problem)[0].solve(solver=solver)

    ours, optimum = race.speedup(lambda: model.fit(X, y).objective_, peer, f"cvxpy with {solver}", goal=20)
    race.record(abs(ours / optimum - 1), "relative difference of the objectives", at_most=1e-4)


def six_sources(size):
    return size(few_label_trials.sources_for, lambda *_: [np.eye(128)] * 6)("letters", 0)


def test_default_tml(race, size, data_home):
    X, y, _, _ = few_label_trials.draw("letters", 0, 0, 0)
    model, n = TML(source_metrics=six_sources(size)), size(100, 20)
    race.eigh_calls(lambda: model.fit(X[:n], y[:n]), 128, goal=300)


def test_default_stml(race, size, data_home):
    X, y, _, _ = few_label_trials.draw("letters", 0, 0, 0)
    model, n = STML(source_metrics=six_sources(size)), size(1600, 60)
    hidden = np.where(np.arange(n) < size(100, 20), y[:n], -1)
    assert race.eigh_calls(lambda: model.fit(X[:n], hidden), 128).duality_gap_ <= model.tol


def test_default_multitask(race, size, data_home):
    n = size(100, 20)
    draws = [few_label_trials.draw("letters", task, 0, 0) for task in range(7)]
    X, y = np.vstack([draw[0][:n] for draw in draws]), np.concatenate([draw[1][:n] for draw in draws])
    model = race.eigh_calls(lambda: MultiTaskMetric().fit(X, y, np.repeat(range(7), n)), 128)
    assert model.duality_gap_ <= model.tol


@pytest.mark.parametrize("learner", ["RDML", "TML"])
@pytest.mark.parametrize("width", [768, 4096])
def test_wide_embeddings(race, size, width, learner):
    shape = {"n": size(300, 20), "d": width, "n_classes": size(20, 4), "informative": slice(0, 64)}
    sources = [RDML().fit(*related_task(seed, **shape)) for seed in (1, 2)] if learner == "TML" else []
    X, y = related_task(0, **shape)
    model = race.eigh_calls(lambda: TML(source_metrics=sources).fit(X, y), 768)
    assert model.duality_gap_ <= model.tol
