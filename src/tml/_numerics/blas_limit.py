"""Holding BLAS to one thread, and giving the caller's thread counts back.

A library's count is either one for the process or one for each thread. The first kind is restored by the last
holder to leave, and the second by the thread that lowered it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  # Its BLAS must be loaded before the controller looks for it.
from threadpoolctl import LibController, ThreadpoolController

_Counts = dict[LibController, int]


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
