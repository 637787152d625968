"""Our own threads over tiles, with BLAS held to one thread.

numpy and scipy each bring a BLAS thread pool, and the two fight when calls alternate. OpenMP hangs after a
fork. So tiles run on Python threads, without the GIL, and no thread outlives the call that started it.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

import joblib

from tml._numerics.blas_limit import single_threaded_blas

Job = TypeVar("Job")
Result = TypeVar("Result")

# Set within a job of `share_out`, to the errors of all its jobs. Work within a job is serial.
_failures: ContextVar[list[BaseException] | None] = ContextVar("failures", default=None)
_helpers: ContextVar[ThreadPoolExecutor | None] = ContextVar("helpers", default=None)
_MOST_HELPERS = 1024


def resolve_threads(n_threads: int | None) -> int:
    """The thread count for `n_threads`. joblib limits its workers through OMP_NUM_THREADS."""
    if n_threads is not None:
        return int(n_threads)
    usable = _usable_cpus()
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(usable, int(limit)) if limit.isdecimal() and int(limit) > 0 else usable


# It reads the affinity and a container's quota from files, which is too slow for every query.
_usable_cpus = cache(joblib.cpu_count)


def ordered_map(
    work: Callable[[Job], Result], tasks: Iterable[Job], n_threads: int, *, most_held: float = math.inf
) -> Generator[Result, None, None]:
    """Yield `work(task)` in the order of `tasks`, so that sums do not depend on the thread count.

    Only a few results are in memory at once, and at most `most_held`. Ctrl-C is answered between tasks: keep
    each under 0.1 s.
    """
    if n_threads == 1 or _failures.get() is not None or (isinstance(tasks, list | range) and len(tasks) < 2):
        for task in tasks:
            stop_if_abandoned()
            yield work(task)
        return
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="tml")
    running: deque[Future[Result]] = deque()
    limited = single_threaded_blas()(work)
    try:
        for task in tasks:
            running.append(pool.submit(limited, task))
            if len(running) > 2 * n_threads or len(running) >= most_held:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def standing_helpers() -> Iterator[ThreadPoolExecutor]:
    """Within it, `share_out` wakes the threads that it used before, which is faster than starting them."""
    if (pool := _helpers.get()) is not None:
        yield pool
        return
    with ThreadPoolExecutor(_MOST_HELPERS, thread_name_prefix="tml") as pool:
        token = _helpers.set(pool)
        try:
            yield pool
        finally:
            _helpers.reset(token)


def share_out(work: Callable[[Job], Result], jobs: Sequence[Job], n_threads: int) -> list[Result]:
    """`work(job)` for each job, on this thread and others. It starts much faster than `ordered_map`.

    A job may be long, such as a whole fold, if it calls `stop_if_abandoned` now and then.
    """
    if min(n_threads, len(jobs)) < 2 or _failures.get() is not None:
        return list(ordered_map(work, jobs, 1))
    waiting, results, failures = deque(enumerate(jobs)), dict[int, Result](), list[BaseException]()

    @single_threaded_blas()
    def take_jobs() -> None:
        _failures.set(failures)
        try:
            while not failures:
                try:
                    position, job = waiting.popleft()
                except IndexError:
                    return
                results[position] = work(job)
        except BaseException as error:
            failures.append(error)

    with standing_helpers() as pool:
        try:
            helpers = [
                pool.submit(copy_context().run, take_jobs) for _ in range(min(n_threads, len(jobs)) - 1)
            ]
            copy_context().run(take_jobs)
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        except BaseException as error:
            failures.append(error)
            raise
    if failures:
        raise failures[0]
    return [results[position] for position in range(len(jobs))]


def stop_if_abandoned() -> None:
    """End a job of `share_out` once another has failed, or Ctrl-C was pressed."""
    if _failures.get():
        raise CancelledError
