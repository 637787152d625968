"""Benchmarks as ratios, each measured beside its peer in the same run, since raw times drift.

    pytest bench/speed                          measure, and fail where a goal, or else `REACHED`, is missed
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
import timeit
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from threadpoolctl import threadpool_limits

from bench import figures
from bench.figures import Figure
from bench.speed import summary
from bench.speed.reached import REACHED
from tml._numerics.runtime.threads import share_out

LATEST = Path(__file__).parents[1] / "results" / "ratios.json"
GEMM_SIDE = 2000
GEMM_FLOPS = 2 * GEMM_SIDE**3
WHOLE_SECOND_CORE = 1.8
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


def falls_short(figure, config):
    return figure.is_worse_than(
        REACHED.get(figure.name.removeprefix("test_")), config.getoption("--slowdown")
    )


def baseline(config):
    path = config.getoption("--compare-ratios")
    return figures.load(path) if path else {}


class Race:
    """Times our code and a yardstick in turns, and keeps the best of `rounds` for each.

    After a miss both get twice as many rounds again, since a shared machine has slow spells.
    """

    def __init__(self, benchmark, request):
        self.benchmark, self.config, self.name = benchmark, request.config, request.node.name
        self.timed = benchmark.enabled
        self.clock = time.process_time if self.config.getoption("--cpu-time") else time.perf_counter

    def speedup(self, ours, peer, peer_name, *, goal=None, rounds=3):
        """How many times faster `ours` is than `peer`. Returns the results of both."""
        figure = Figure(self.name, 0, f"times as fast as {peer_name}", goal)
        return self._time(ours, peer, rounds, figure, lambda share: 1 / share)

    def on_two_threads(self, two, one, *, goal=None, rounds=3):
        """`speedup` over one thread. A miss is skipped if a plain product gains little from a second."""
        results = self.speedup(two, one, "one thread", goal=goal, rounds=rounds)
        is_short = self.timed and falls_short(self.config.stash[FIGURES][-1], self.config)
        if is_short and (gain := gain_of_a_second_core()) < WHOLE_SECOND_CORE:
            pytest.skip(
                f"The machine is not idle: a second thread makes a plain product {gain:.2f} times as fast."
            )
        return results

    def gemm_share(self, ours, flops, *, goal=None, rounds=3):
        """The flop rate of `ours`, as a share of a 2000 x 2000 float64 product's. Returns its result."""
        figure = Figure(self.name, 0, "of the gemm rate", goal)
        return self._time(ours, self._gemm(), rounds, figure, lambda share: flops / GEMM_FLOPS / share)[0]

    def gemm_cost(self, ours, flops, unit, *, goal=None, rounds=3):
        """The time of `ours`, in multiples of what that product needs for `flops`. Returns its result."""
        figure = Figure(self.name, 0, unit, goal, False)
        return self._time(ours, self._gemm(), rounds, figure, lambda share: share * GEMM_FLOPS / flops)[0]

    def eigh_calls(self, ours, d, *, goal=None, rounds=3):
        """The time of `ours` in calls of scipy's fastest `eigh` on a d x d matrix. Returns its result."""
        matrix = symmetric_matrix(d if self.timed else 20)
        calls = max(1, (512 // d) ** 2)

        def decompose():
            for _ in range(calls):
                scipy.linalg.eigh(matrix, driver="evd", check_finite=False)

        figure = Figure(self.name, 0, f"eigh calls at d={d}", goal, False)
        return self._time(ours, decompose, rounds, figure, lambda share: share * calls)[0]

    def record(self, value, unit, *, at_least=None, at_most=None):
        """Any other figure, such as an accuracy or a peak of memory. It may be called several times."""
        goal = at_least if at_most is None else at_most
        self._add(Figure(f"{self.name}: {unit}", float(value), "", goal, at_most is None))

    def _gemm(self):
        matrix = symmetric_matrix(GEMM_SIDE if self.timed else 20)
        return partial(np.matmul, matrix, matrix.copy())

    def _time(self, ours, yardstick, rounds, figure, value_of):
        """The results of both. `value_of` turns our time over the yardstick's into the figure's value."""
        results, best = [None, None], [np.inf, np.inf]

        def run(side, function):
            start = self.clock()
            results[side] = function()
            best[side] = min(best[side], max(self.clock() - start, 1e-9))

        def measured():
            return replace(figure, value=value_of(best[0] / best[1]), seconds=best[0])

        self.benchmark.pedantic(lambda: run(0, ours), setup=lambda: run(1, yardstick), rounds=rounds)
        if self.timed and falls_short(measured(), self.config):
            for _ in range(2 * rounds):
                run(1, yardstick)
                run(0, ours)
        self._add(measured())
        return tuple(results)

    def _add(self, figure):
        if self.timed:
            self.config.stash[FIGURES].append(figure)
            self.benchmark.extra_info[figure.name] = figure.value


def gain_of_a_second_core():
    """For products that share nothing. It is near 1 while two virtual cores are one real one."""
    matrix, gains = symmetric_matrix(GEMM_SIDE // 2), []
    for _ in range(5):
        one, two = (
            timeit.timeit(partial(share_out, matrix.dot, [matrix.copy()] * 4, count), number=1)
            for count in (1, 2)
        )
        gains.append(one / two)
    return float(np.median(gains))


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
        bad = [] if config.getoption("--save-ratios") else [f for f in new if falls_short(f, config)]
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
