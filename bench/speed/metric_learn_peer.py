"""Runs in metric-learn's own interpreter: one ITML fit for each line of input, which names a problem file."""

import sys
import time

import numpy as np
from metric_learn import ITML

for line in sys.stdin:
    start = time.process_time()
    with np.load(line.strip()) as problem:
        model = ITML(max_iter=int(problem["sweeps"]), tol=0)
        model.fit(problem["X"][problem["pairs"]], problem["signs"], bounds=problem["bounds"])
    np.save(f"{line.strip()}.metric.npy", model.get_mahalanobis_matrix())
    print(time.process_time() - start, flush=True)
