"""Refuse work that cannot fit, before allocating it."""

from contextlib import suppress
from pathlib import Path

import psutil

TRIFLE = 2**26  # bytes that are not worth asking the system about
MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, the files of a cgroup's limit and its use, and the statistic of its spare cache.
_LEDGERS = {
    "": ("memory.max", "memory.current", "inactive_file"),  # version 2
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def available() -> int:
    """Return the free bytes: the machine's, or fewer if a container limits this process."""
    free = psutil.virtual_memory().available
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents) if controller in _LEDGERS else ():
            folder, (limit, used, cache) = CGROUPS / controller / level, _LEDGERS[controller]
            with suppress(OSError, ValueError):  # this level is hidden, or its limit is "max"
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                words = (folder / "memory.stat").read_text().split()
                free = min(free, room + int(words[words.index(cache) + 1]))
    return free


def fits(size: float) -> bool:
    """Say whether `size` more bytes can be had."""
    return size < TRIFLE or size < available()


def require(size: float, what: str, remedy: str) -> None:
    """Raise MemoryError unless `size` more bytes can be had."""
    if not fits(size):
        raise MemoryError(
            f"{what} needs {size / 1e9:,.2f} GB, but {available() / 1e9:,.2f} GB is free. {remedy}"
        )
