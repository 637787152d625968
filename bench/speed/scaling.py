"""Time and peak memory of the default estimators against rows, features and threads.

    python -m bench.speed.scaling            measure, check the goals, and draw bench/results/scaling.png
    python -m bench.speed.scaling --quick    small sizes, and no goals

Each fit runs once, in a process of its own. Memory is the rise of the resident peak above the loaded data,
read from Linux's /proc.
"""

import argparse
import json
import multiprocessing
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import LogLocator

import tml
import tml.datasets
from bench import figures
from bench.figures import Figure
from tml._numerics.runtime.memory import block_slices
from tml._numerics.runtime.threads import resolve_threads

ROOT = Path(__file__).parents[2]
METHODS = ("RDML", "TML", "STML", "RTML")
N_CLASSES = 10
STREAM_PRODUCTS = 15 * 10**10


class Case(NamedTuple):
    method: str
    n: int
    d: int
    threads: int
    letters: bool = False


def synthetic(n, d):
    """Overlapping classes in 8 directions, under noise of uneven size in all of them."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(N_CLASSES, 8)) @ np.linalg.qr(rng.normal(size=(d, 8)))[0].T
    X, y = np.empty((n, d)), rng.integers(0, N_CLASSES, n)
    for rows in block_slices(n, d):
        X[rows] = centres[y[rows]] + rng.normal(size=X[rows].shape) * np.linspace(0.5, 1.5, d)
    return X, y, centres


def half_similar_pairs(y, n_pairs):
    """Index pairs and their signs, of which half are drawn within a class and half across classes."""
    rng, order = np.random.default_rng(0), np.argsort(y, kind="stable")
    first, is_similar = rng.integers(len(y), size=n_pairs), rng.random(n_pairs) < 0.5
    start, count = np.searchsorted(y[order], y[order][first]), np.bincount(y)[y[order][first]]
    within = start + (first - start + rng.integers(1, count)) % count
    across = (start + rng.integers(count, len(y))) % len(y)
    return order[np.column_stack([first, np.where(is_similar, within, across)])], np.where(is_similar, 1, -1)


def prepare(case):
    """The estimator and the arguments of its fit."""
    options = {"n_threads": case.threads}
    if case.letters:
        data = tml.datasets.load_letters(pairs=False, download=False)
        return tml.RDML(**options), (data.data, data.target)
    X, y, centres = synthetic(case.n, case.d)
    if case.method in ("TML", "STML"):
        options["source_metrics"] = [part.T @ part + np.eye(case.d) / case.d for part in np.split(centres, 2)]
    if case.method == "STML":
        y[np.arange(case.n) % 20 > 0] = -1
    if case.method == "RTML":
        X[case.n // 2 :] += 0.3
        y[case.n // 2 :] = -1
    if case.method == "MultiTaskMetric":
        return tml.MultiTaskMetric(**options), (X, y, np.arange(case.n) % 4)
    if case.method == "OnlineTML":
        n_pairs = min(1000 * case.n, STREAM_PRODUCTS // case.d**2)
        return tml.OnlineTML(preprocessor=X, **options), half_similar_pairs(y, n_pairs)
    return getattr(tml, case.method)(**options), (X, y)


def resident_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def fit_once(case):
    estimator, arguments = prepare(case)
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of loading the data.
    before, start = resident_megabytes("VmRSS"), time.perf_counter()
    estimator.fit(*arguments)
    return time.perf_counter() - start, resident_megabytes("VmHWM") - before


def measure(cases):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tml", "matplotlib.figure"])
    results = {}
    for case in dict.fromkeys(cases):
        with ProcessPoolExecutor(1, mp_context=context) as pool:
            seconds, megabytes = results[case] = pool.submit(fit_once, case).result()
        size = f"n={case.n:<9,} d={case.d:<5} threads={case.threads:<3}"
        print(f"{case.method:<5} {size} {seconds:7.2f} s {megabytes:7.0f} MB", flush=True)
    return results


def plan(quick, cores):
    """For each axis of the plot: its title, the field that varies, and the cases."""
    rows, widths = ([400, 800], [8, 16]) if quick else ([10**3, 10**4, 10**5, 10**6], [16, 64, 256, 512])
    d, few, many = widths[1], rows[0], rows[-2]
    threads = sorted({min(2**power, cores) for power in range(cores.bit_length() + 1)})
    return [
        (f"Rows (d = {d})", "n", [Case(m, n, d, cores) for m in METHODS for n in rows]),
        (f"Features (n = {few:,})", "d", [Case(m, few, w, cores) for m in METHODS for w in widths]),
        (
            f"Threads (n = {many:,}, d = {d})",
            "threads",
            [Case(m, many, d, t) for m in METHODS for t in threads],
        ),
    ]


def goals(results, cores):
    for method in ("RDML", "STML", "RTML"):
        small, large = (results[Case(method, n, 64, cores)] for n in (10**5, 10**6))
        name = f"{method}, 1,000,000 rows against 100,000"
        yield Figure(name, large[0] / small[0], "times the time", 15, False)
        yield Figure(name, large[1] / small[1], "times the memory", 11, False)
    for case in memory_cases(cores):
        data = "all letters" if case.letters else f"{case.n:,} x {case.d}"
        yield Figure(f"{case.method}, {data}", results[case][1], "MB above the data", 1000, False)


def memory_cases(cores):
    letters = [Case("RDML", 52_152, 128, cores, letters=True)] if os.environ.get("TML_DATA") else []
    return [*letters, Case("RTML", 100_000, 128, cores)]


def draw(axes_plan, results, path):
    canvas = Canvas(figsize=(10, 5.6), layout="constrained")
    grid = canvas.subplots(2, 3, sharex="col")
    for column, (title, field, cases) in zip(grid.T, axes_plan, strict=True):
        ticks = sorted({getattr(case, field) for case in cases})
        for quantity, axes in enumerate(column):
            for method, marker in zip(METHODS, "os^D", strict=True):
                values = [results[case][quantity] for case in cases if case.method == method]
                axes.plot(ticks, values, marker=marker, markersize=4, label=method)
            axes.set_xscale("log")
            if field == "threads":
                axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
            else:
                axes.set_yscale("log")
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axes.yaxis.set_major_formatter("{x:g}")
            axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
            axes.minorticks_off()
            axes.grid(alpha=0.3)
        column[1].set_xlabel(title)
    grid[0, 0].set_ylabel("Seconds to fit")
    grid[1, 0].set_ylabel("Peak MB above the data")
    canvas.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    quick, cores = parser.parse_args().quick, resolve_threads(None)
    axes_plan = plan(quick, cores)
    cases = [case for *_, cases in axes_plan for case in cases]
    results = measure(cases if quick else cases + memory_cases(cores))
    folder = ROOT / "bench" / "results"
    folder.mkdir(exist_ok=True)
    rows = [{**case._asdict(), "seconds": s, "megabytes": mb} for case, (s, mb) in results.items()]
    (folder / "scaling.json").write_text(json.dumps(rows, indent=1) + "\n")
    draw(axes_plan, results, folder / "scaling.png")
    if quick:
        return 0
    checked = list(goals(results, cores))
    print("", *figures.table(checked, {}), sep="\n")
    if not os.environ.get("TML_DATA"):
        print("Set TML_DATA to measure the fit on all letters too.")
    return int(any(figure.missed for figure in checked))


if __name__ == "__main__":
    sys.exit(main())
