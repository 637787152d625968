"""Refusal of jobs that cannot fit, before anything is allocated."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

# Where each version of cgroups is mounted, and the file of its limit.
_CGROUP_LIMITS = {"sys/fs/cgroup": "memory.max", "sys/fs/cgroup/memory": "memory.limit_in_bytes"}


@cache
def memory_limit(root: Path = Path("/")) -> int:
    """Bytes of physical memory, or the limit of a container or a batch job, which psutil does not know."""
    limits, groups = [psutil.virtual_memory().total], {Path()}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                own = Path(path.lstrip("/"))
                groups |= {own, *own.parents}
    for group in groups:
        for mount, name in _CGROUP_LIMITS.items():
            with suppress(OSError, ValueError):
                limits.append(int((root / mount / group / name).read_text()))
    return min(limits)


def require_memory(n_values: float, what: str, cure: str) -> None:
    """Raise MemoryError if `n_values` float64 numbers exceed the machine's memory."""
    needed, limit = 8 * float(n_values), memory_limit()
    if needed > limit:
        raise MemoryError(
            f"{what} needs about {needed / 2**30:,.1f} GiB of memory, "
            f"but the limit on this machine is {limit / 2**30:,.1f} GiB. {cure}"
        )
