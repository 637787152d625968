"""Benchmarks as ratios, each measured beside its peer in the same run, since raw times drift.

    pytest bench/speed                          measure, and fail where a goal is missed
    pytest bench/speed --benchmark-disable      run everything once at small sizes, untimed
    pytest bench/speed --save-ratios FILE       keep a baseline
    pytest bench/speed --compare-ratios FILE    fail where a ratio is worse than the baseline's

A benchmark takes the fixture `race`, and times one thing with it:

    def test_search(race, size):
        X = rng.normal(size=(size(20_000, 300), 128))
        ours, peers = race.speedup(lambda: search(X), lambda: peer_search(X), "scikit-learn", goal=1)
"""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from threadpoolctl import threadpool_limits

from bench import figures
from bench.figures import Figure
from bench.speed import summary

LATEST = Path(__file__).parents[1] / "results" / "ratios.json"
GEMM_SIDE = 2000
FIGURES = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--save-ratios", metavar="FILE", help="also write the ratios to FILE, as a baseline")
    parser.addoption("--compare-ratios", metavar="FILE", help="fail on a slowdown against the ratios in FILE")
    parser.addoption("--slowdown", type=float, default=0.25, help="the slowdown that fails (default 0.25)")
    parser.addoption("--cpu-time", action="store_true", help="on a busy machine, time the CPU, not the clock")


def pytest_configure(config):
    config.stash[FIGURES] = []
    # A benchmark may only record figures, and time nothing.
    config.addinivalue_line("filterwarnings", "ignore:Benchmark fixture was not used")
    path = config.getoption("--compare-ratios")
    if path and not Path(path).is_file():
        raise pytest.UsageError(f"There is no baseline at {path}. Run `make bench-save` first.")


def baseline(config):
    path = config.getoption("--compare-ratios")
    return figures.load(path) if path else {}


class Race:
    """Times our code and a yardstick in turns, and keeps the best of `rounds` for each."""

    def __init__(self, benchmark, request):
        self.benchmark, self.config, self.name = benchmark, request.config, request.node.name
        self.timed = benchmark.enabled
        self.clock = time.process_time if self.config.getoption("--cpu-time") else time.perf_counter

    def speedup(self, ours, peer, peer_name, *, goal=None, rounds=3):
        """How many times faster `ours` is than `peer`. Returns the results of both."""
        results, seconds, peer_seconds = self._time(ours, peer, rounds)
        self._add(
            Figure(self.name, peer_seconds / seconds, f"times as fast as {peer_name}", goal, True, seconds)
        )
        return results

    def gemm_share(self, ours, flops, *, goal=None, rounds=3):
        """The flop rate of `ours`, as a share of a 2000 x 2000 float64 product's. Returns its result."""
        result, seconds, gemm_rate = self._time_beside_gemm(ours, rounds)
        self._add(Figure(self.name, flops / seconds / gemm_rate, "of the gemm rate", goal, True, seconds))
        return result

    def gemm_cost(self, ours, flops, unit, *, goal=None, rounds=3):
        """The time of `ours`, in multiples of what that product needs for `flops`. Returns its result."""
        result, seconds, gemm_rate = self._time_beside_gemm(ours, rounds)
        self._add(Figure(self.name, seconds * gemm_rate / flops, unit, goal, False, seconds))
        return result

    def eigh_calls(self, ours, d, *, goal=None, rounds=3):
        """The time of `ours` in calls of scipy's fastest `eigh` on a d x d matrix. Returns its result."""
        matrix = symmetric_matrix(d if self.timed else 20)
        calls = max(1, (512 // d) ** 2)

        def decompose():
            for _ in range(calls):
                scipy.linalg.eigh(matrix, driver="evd", check_finite=False)

        results, seconds, eigh_seconds = self._time(ours, decompose, rounds)
        self._add(
            Figure(self.name, seconds / eigh_seconds * calls, f"eigh calls at d={d}", goal, False, seconds)
        )
        return results[0]

    def record(self, value, unit, *, at_least=None, at_most=None):
        """Any other figure, such as an accuracy or a peak of memory. It may be called several times."""
        goal = at_least if at_most is None else at_most
        self._add(Figure(f"{self.name}: {unit}", float(value), "", goal, at_most is None))

    def _time_beside_gemm(self, ours, rounds):
        matrix = symmetric_matrix(GEMM_SIDE if self.timed else 20)
        other = matrix.copy()
        results, seconds, gemm_seconds = self._time(ours, lambda: matrix @ other, rounds)
        return results[0], seconds, 2 * len(matrix) ** 3 / gemm_seconds

    def _time(self, ours, yardstick, rounds):
        results, best = [None, None], [np.inf, np.inf]

        def run(side, function):
            start = self.clock()
            results[side] = function()
            best[side] = min(best[side], max(self.clock() - start, 1e-9))

        self.benchmark.pedantic(lambda: run(0, ours), setup=lambda: run(1, yardstick), rounds=rounds)
        return tuple(results), *best

    def _add(self, figure):
        if self.timed:
            self.config.stash[FIGURES].append(figure)
            self.benchmark.extra_info[figure.name] = figure.value


@cache
def symmetric_matrix(side):
    matrix = np.random.default_rng(0).normal(size=(side, side))
    return matrix + matrix.T


@pytest.fixture
def race(benchmark, request):
    return Race(benchmark, request)


@pytest.fixture
def size(request):
    """`size(full, small)` is `small` in the untimed run."""
    untimed = request.config.getoption("--benchmark-disable")
    return lambda full, small: small if untimed else full


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """BLAS, OpenMP and `n_threads=None` get one thread. Pass `n_threads` for more."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def data_home():
    """The folder of benchmark data."""
    if not os.environ.get("TML_DATA"):
        pytest.skip("Set TML_DATA to the folder of benchmark data.")
    return Path(os.environ["TML_DATA"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    config, first = item.config, len(item.config.stash[FIGURES])
    result = yield
    new, old = config.stash[FIGURES][first:], baseline(config)
    if config.getoption("--compare-ratios"):
        comparable = [figure for figure in new if figure.seconds and figure.name in old]
        bad = [f for f in comparable if f.slowdown(old[f.name]) > config.getoption("--slowdown")]
        bad += [f for f in new if not f.seconds and f.missed and f.name in old and not old[f.name].missed]
    else:
        bad = [] if config.getoption("--save-ratios") else [figure for figure in new if figure.missed]
    if bad:
        pytest.fail("\n".join(figures.table(bad, old)), pytrace=False)
    return result


def pytest_terminal_summary(terminalreporter, config):
    measured = config.stash[FIGURES]
    if not measured:
        return
    terminalreporter.section("ratios")
    for line in figures.table(measured, baseline(config)):
        terminalreporter.line(line)
    summary.keep(measured)
    for path in filter(None, [LATEST, config.getoption("--save-ratios")]):
        figures.save(measured, path)
        terminalreporter.line(f"Written to {path}")
