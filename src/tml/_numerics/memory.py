"""Refusal of jobs that cannot fit, before anything is allocated."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_LIMIT_WHERE_UNKNOWN = 64 * 2**30


@cache
def memory_limit() -> int:
    """Bytes of physical memory, or the container's limit if that is lower."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits, default=_LIMIT_WHERE_UNKNOWN)


def require_memory(n_values: float, what: str, cure: str) -> None:
    """Raise MemoryError if `n_values` float64 numbers exceed the machine's memory."""
    needed, limit = 8 * float(n_values), memory_limit()
    if needed > limit:
        raise MemoryError(
            f"{what} needs about {needed / 2**30:,.1f} GiB of memory, "
            f"but the limit on this machine is {limit / 2**30:,.1f} GiB. {cure}"
        )
