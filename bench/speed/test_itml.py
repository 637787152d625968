"""ITML against metric-learn's, which cannot fit on scikit-learn 1.8 or later and so has its own interpreter:

python -m venv .venv-peer && .venv-peer/bin/pip install metric-learn==0.7.0 'scikit-learn==1.7.*'
TML_METRIC_LEARN_PYTHON=.venv-peer/bin/python pytest bench/speed/test_itml.py
"""

import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tml import datasets
from tml._numerics.linalg.psd import psd_factor
from tml._pairs.solver.batch import Stop
from tml.baselines._itml_solver import draw_constraints, solve_itml


class Peer:
    def __init__(self, process):
        self.process, self.cpu_seconds = process, 0.0

    def fit(self, problem):
        print(problem, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, "metric-learn's interpreter stopped; see its error output."
        self.cpu_seconds += float(answer)
        return np.load(f"{problem}.metric.npy")


@pytest.fixture
def peer(race):
    python = os.environ.get("TML_METRIC_LEARN_PYTHON")
    if not python:
        pytest.skip("Set TML_METRIC_LEARN_PYTHON to a Python with metric-learn 0.7.0 and scikit-learn 1.7.")
    command = [python, "-I", Path(__file__).with_name("metric_learn_peer.py")]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        peer = Peer(process)
        if race.clock is time.process_time:
            race.clock = lambda: time.process_time() + peer.cpu_seconds
        yield peer


@pytest.mark.parametrize(
    ("load", "task", "goal"),
    [(datasets.load_wine_quality, "red", 20), (datasets.load_letters, "c/e", 3)],
    ids=["d=11", "d=128"],
)
def test_itml(race, size, peer, data_home, tmp_path, load, task, goal):
    X, y = load(data_home=data_home, download=False).tasks[task]
    pairs, signs = draw_constraints(X, y, size(1000, 50), np.random.default_rng(0))
    distinct = (X[pairs[:, 0]] != X[pairs[:, 1]]).any(axis=1)
    # metric-learn visits the similar pairs first.
    kept = np.concatenate([np.flatnonzero(distinct & (signs == sign)) for sign in (1, -1)])
    pairs, signs, sweeps = pairs[kept], signs[kept], size(30, 2)
    bounds = np.percentile(pdist(X, "sqeuclidean"), (5, 95))
    np.savez(problem := tmp_path / "problem.npz", X=X, pairs=pairs, signs=signs, bounds=bounds, sweeps=sweeps)

    def ours():
        differences = X[pairs[:, 0]] - X[pairs[:, 1]]
        # A negative tolerance makes every sweep run, and metric-learn keeps one order.
        stop, in_order = Stop(tol=-1, max_iter=sweeps), SimpleNamespace(permutation=np.arange)
        return psd_factor(solve_itml(differences, signs, bounds, 1, stop, in_order)[0])

    peer.fit(problem)  # The first answer waits for the imports.
    factor, expected = race.speedup(ours, lambda: peer.fit(problem), "metric-learn", goal=goal)
    assert np.linalg.norm(factor @ factor.T - expected) < 1e-8 * np.linalg.norm(expected)
