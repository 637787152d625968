"""Our own threads over tiles, with BLAS held to one thread.

numpy and scipy each bring a BLAS thread pool, and the two fight when calls alternate. OpenMP hangs after a
fork. So tiles run on Python threads, without the GIL, and no thread outlives the call that started it. Work
is cut by its shape alone, so that the thread count cannot change a result.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  # Its BLAS must be loaded before the controller looks for it.
from threadpoolctl import LibController, ThreadpoolController

_Counts = dict[LibController, int]
Job = TypeVar("Job")
Result = TypeVar("Result")

# Set within a job of `share_out`, to the errors of all its jobs. Work within a job is serial.
_failures: ContextVar[list[BaseException] | None] = ContextVar("failures", default=None)
_pools: ContextVar[dict[int, ThreadPoolExecutor] | None] = ContextVar("pools", default=None)
_FEWEST_ROWS_A_TASK = 240
_PRODUCTS_FOR_TWO, _PRODUCTS_A_TASK = 2**24, 2**26


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _counts_each_thread(library: LibController) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp"


def _set_counts(counts: _Counts) -> None:
    if not counts:
        return
    for library, count in counts.items():
        library.set_num_threads(count)
    # threadpoolctl 3.8 ignores all other threads from here on, until this one leaves a `with` block.
    with _controller().limit(limits=None):
        pass


class _BlasLimit:
    """The last holder restores a count of the whole process. A thread restores a count of its own."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.shared: _Counts = {}

    def acquire(self) -> _Counts:
        """Returns the counts that this thread must restore itself."""
        with self.lock:
            found = {library: library.num_threads or 1 for library in _controller().lib_controllers}
            found = {library: count for library, count in found.items() if count > 1}
            _set_counts(dict.fromkeys(found, 1))
            # A limit that the caller holds in another thread can overrule ours.
            lowered = {library: count for library, count in found.items() if library.num_threads == 1}
            own = {library: count for library, count in lowered.items() if _counts_each_thread(library)}
            self.shared |= {library: count for library, count in lowered.items() if library not in own}
            self.holders += 1
            return own

    def release(self, own: _Counts) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                own, self.shared = own | self.shared, {}
            _set_counts(own)

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.renew_lock)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. It may be nested, and used from several threads at once."""
    own = _limit.acquire()
    try:
        yield
    finally:
        _limit.release(own)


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
    if threads_at_hand(n_threads) == 1 or (isinstance(tasks, list | range) and len(tasks) < 2):
        for task in tasks:
            stop_if_abandoned()
            yield work(task)
        return
    running: deque[Future[Result]] = deque()
    limited = single_threaded_blas()(work)
    with _pool_of(n_threads) as pool:
        try:
            for task in tasks:
                running.append(pool.submit(limited, task))
                if len(running) > 2 * n_threads or len(running) >= most_held:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            wait([future for future in running if not future.cancel()])


@contextmanager
def standing_helpers() -> Iterator[None]:
    """Within it, threads that were used before are woken again, which is faster than starting them."""
    if _pools.get() is not None:
        yield
        return
    pools: dict[int, ThreadPoolExecutor] = {}
    token = _pools.set(pools)
    try:
        yield
    finally:
        _pools.reset(token)
        for pool in pools.values():
            pool.shutdown()


def _pool_of(n_threads: int) -> AbstractContextManager[ThreadPoolExecutor]:
    """A standing pool, or else one that ends with the `with` block. An unused pool starts no thread."""
    new, pools = ThreadPoolExecutor(n_threads, thread_name_prefix="tml"), _pools.get()
    return new if pools is None else nullcontext(pools.setdefault(n_threads, new))


def share_out(work: Callable[[Job], Result], jobs: Sequence[Job], n_threads: int) -> list[Result]:
    """`work(job)` for each job, on this thread and others. It starts faster than `ordered_map`.

    A job may be long, such as a whole fold, if it calls `stop_if_abandoned` now and then.
    """
    if len(jobs) < 2 or threads_at_hand(n_threads) < 2:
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

    with _pool_of(n_threads) as pool:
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


def threads_at_hand(n_threads: int) -> int:
    """1 within a job of `share_out`, where the other threads have jobs of their own."""
    return n_threads if _failures.get() is None else 1


def stop_if_abandoned() -> None:
    """End a job of `share_out` once another has failed, or Ctrl-C was pressed."""
    if _failures.get():
        raise CancelledError


def even_slices(length: int, products: int, shortest: int = 0) -> list[slice]:
    """Equal parts for work of so many multiplications. A power of two of them suits most machines."""
    worth = max(products // _PRODUCTS_A_TASK, 2 * (products >= _PRODUCTS_FOR_TWO))
    most = min(worth, length // max(shortest, _FEWEST_ROWS_A_TASK))
    n_parts = 1 << max(most.bit_length() - 1, 0)
    return [slice(length * part // n_parts, length * (part + 1) // n_parts) for part in range(n_parts)]


def product(X: np.ndarray, factor: np.ndarray, n_threads: int, out: np.ndarray | None = None) -> np.ndarray:
    """`X @ factor`, in the precision of X."""
    factor = factor.astype(X.dtype, copy=False)
    result = np.empty((len(X), factor.shape[1]), X.dtype) if out is None else out
    if len(X) * factor.size < _PRODUCTS_FOR_TWO:
        return np.matmul(X, factor, out=result)
    tasks = even_slices(len(X), len(X) * factor.size)
    share_out(lambda rows: np.matmul(X[rows], factor, out=result[rows]), tasks, n_threads)
    return result


def transposed_product(X: np.ndarray, Y: np.ndarray, n_threads: int) -> np.ndarray:
    """`X.T @ Y`. Each part of the rows gives a whole result, so there are only as many as X has room for."""
    tasks = even_slices(len(X), X.size * Y.shape[1], Y.shape[1])
    total, *others = share_out(lambda rows: X[rows].T @ Y[rows], tasks, n_threads)
    for other in others:
        total += other
    return total


def map_rows(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray, n_threads: int) -> np.ndarray:
    """`function(X)`, where it treats each row alone and costs about a product with a square matrix."""
    parts = share_out(lambda rows: function(X[rows]), even_slices(len(X), X.size * X.shape[1]), n_threads)
    return np.concatenate(parts) if len(parts) > 1 else parts[0]
