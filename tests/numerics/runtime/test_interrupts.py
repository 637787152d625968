"""Ctrl-C stops the quadratic kernels between tasks."""

import _thread
import signal
import threading
import time

import numpy as np
import pytest

from tml import pair_hinge_loss
from tml._numerics.neighbors.search import nearest_neighbors

JOBS = {
    "pass": lambda X, n: pair_hinge_loss(X, np.arange(len(X)) % 3, np.eye(8), margin=0.5, n_threads=n),
    "search": lambda X, n: nearest_neighbors(X, X, 5, n_threads=n),
}


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_long_job_stops_within_a_second_of_work(job, n_threads):
    X = np.random.default_rng(0).normal(size=(200_000, 8))
    sent = []
    timer = threading.Timer(0.5, lambda: (sent.append(time.process_time()), _thread.interrupt_main()))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            job(X, n_threads)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.process_time() - sent[0] < 1
