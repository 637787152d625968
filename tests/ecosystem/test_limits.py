"""Thread and memory limits. Those of a process are tested in a fresh one: an outer limit hides faults."""

import os
import subprocess
import sys
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import psutil
import pytest

from tml._numerics.runtime import threads
from tml._numerics.runtime.memory import memory_limit
from tml._numerics.runtime.threads import ordered_map, share_out

OVERLAP = """
from concurrent.futures import ThreadPoolExecutor

from sklearn.datasets import load_iris
from threadpoolctl import threadpool_info, threadpool_limits

from tml import RDML
from tml._numerics.runtime.threads import single_threaded_blas

def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

def own_limit():
    with threadpool_limits(1):
        return counts()

start, (first, second) = counts(), (ThreadPoolExecutor(1), ThreadPoolExecutor(1))
run = lambda pool, *call: pool.submit(*call).result()
early, late = single_threaded_blas(), single_threaded_blas()
run(first, early.__enter__)
run(second, late.__enter__)
run(first, early.__exit__, None, None, None)
assert run(second, counts) <= {1}, "the first to leave lifted the limit"
run(second, late.__exit__, None, None, None)
assert counts() == run(first, counts) == run(second, counts) == start, "the limit outlived its holders"

RDML().fit(*load_iris(return_X_y=True))
assert run(first, own_limit) <= {1}, "a finished fit blocks the caller's own limit"
with threadpool_limits(1):
    RDML().fit(*load_iris(return_X_y=True))
    assert counts() <= {1}, "a fit lifted the caller's limit"
assert counts() == start
"""


def in_fresh_process(code, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    run = subprocess.run(
        [sys.executable, "-c", code], env=environment | variables, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


def test_overlapping_holders_give_blas_back():
    in_fresh_process(OVERLAP, OPENBLAS_NUM_THREADS="2")


def test_the_count_of_cpus_is_joblibs():
    code = "from tml._numerics.runtime.threads import resolve_threads; assert resolve_threads(None) == 1"
    in_fresh_process(code, LOKY_MAX_CPU_COUNT="1")


class PerThreadLibrary(threading.local):
    internal_api, num_threads = "mkl", 8

    def set_num_threads(self, count):
        self.num_threads = count


@pytest.mark.parametrize("spread", [share_out, ordered_map])
def test_a_limit_for_each_thread_reaches_the_workers(monkeypatch, spread):
    library, meeting = PerThreadLibrary(), threading.Barrier(2, timeout=30)
    controller = SimpleNamespace(lib_controllers=[library], limit=lambda limits: nullcontext())
    monkeypatch.setattr(threads, "_controller", lambda: controller)

    def count(_):
        meeting.wait()
        return library.num_threads

    assert list(spread(count, range(2), 2)) == [1, 1]
    assert library.num_threads == 8


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {"memory.max": "4096"}, 4096),
        ("0::/job/step", {"job/memory.max": "2048", "job/step/memory.max": "max"}, 2048),
        ("5:cpu:/other\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "1024"}, 1024),
        ("0::/job", {"other/memory.max": "1"}, psutil.virtual_memory().total),
    ],
    ids=["container", "batch job", "version 1", "no limit"],
)
def test_memory_limit(tmp_path, membership, files, limit):
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory_limit(tmp_path) == limit
