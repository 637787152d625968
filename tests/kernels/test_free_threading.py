"""The kernels keep no state of their own, so they need no GIL."""

import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tml


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="This Python has a GIL.")
def test_import_leaves_the_gil_off():
    environment = {name: value for name, value in os.environ.items() if name != "PYTHON_GIL"}
    code = "import sys, tml; sys.exit(sys._is_gil_enabled())"
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 0


def test_many_threads_fit_and_query_as_one_does():
    y = np.arange(600) % 4
    X = np.random.default_rng(0).normal(size=(600, 20)) + 2 * np.eye(4, 20)[y]
    pairs, signs = next(tml.draw_pairs(y, 2000, pairs="balanced"))
    classifier, stream = (
        tml.MetricClassifier().fit(X, y),
        tml.OnlineTML(preprocessor=X).partial_fit(pairs, signs),
    )
    jobs = [
        lambda: tml.RDML(n_threads=2).fit(X, y).metric_,
        lambda: tml.RTML().fit(X, np.where(np.arange(600) < 300, y, -1)).metric_,
        lambda: tml.OnlineTML(preprocessor=X).fit(pairs, signs).metric_,
        lambda: tml.RankingTML(preprocessor=X).fit(pairs[:200], signs[:200]).metric_,
        lambda: classifier.predict_proba(X),
        lambda: stream.pair_distance(pairs),
    ]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda job: job(), [job for job in jobs for _ in range(3)]))
    for place, job in enumerate(jobs):
        np.testing.assert_allclose(results[3 * place : 3 * place + 3], [job()] * 3, rtol=1e-9, atol=1e-12)
