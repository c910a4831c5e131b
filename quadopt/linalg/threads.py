"""A thread pool for GIL-free kernels, sized by the caller's BLAS thread limit."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

T = TypeVar("T")
Part = TypeVar("Part")


class _Shared:
    """BLAS limits are process-wide, so the first call in sets them and the last out restores."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.users: set[object] = set()
        self.limits: list[int] = []  # the caller's, while ours stand in for them
        self.pool = ThreadPoolExecutor(os.cpu_count(), "quadopt")


_shared = _Shared()


def _after_fork() -> None:
    global _shared
    _set_limits(_shared.limits)
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_limits(limits: list[int]) -> None:
    for library, limit in zip(_libraries() if limits else (), limits):
        library.set_num_threads(limit)


def _callers_limits() -> list[int]:
    with _shared.lock:
        return _shared.limits or [library.num_threads for library in _libraries()]


def workers() -> int:
    """Return the number of threads that the caller allows."""
    # More threads than cores would only spin against each other.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # Some BLAS, such as Accelerate, cannot be asked. This is the limit that it would follow.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = _callers_limits() or ([int(asked)] if asked.isdigit() else [])
    return max(1, min([cores or 1, *limits]))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread while ours are running."""
    shared, user = _shared, object()

    def leave() -> None:
        with shared.lock:
            shared.users.discard(user)
            if not shared.users:
                _set_limits(shared.limits)
                shared.limits = []

    try:
        with shared.lock:
            shared.users.add(user)
            if not shared.limits:
                shared.limits = _callers_limits()
                _set_limits([1] * len(shared.limits))
        yield
    finally:
        try:
            leave()
        finally:
            leave()  # Ctrl-C may have cut the first short


def calm_blas(order: int) -> AbstractContextManager[None]:
    """As `serial_blas`, for matrices on which BLAS wakes its threads but gains little by them."""
    return serial_blas() if 48 <= order <= 700 else nullcontext()


def submit(work: Callable[[Part], T], part: Part) -> Future[T] | None:
    """Start work(part) on the pool. None once the main thread has ended, which closes it."""
    try:
        return _shared.pool.submit(work, part)
    except RuntimeError:
        return None


def each(work: Callable[[Part], T], parts: Sequence[Part]) -> list[T]:
    """Run work(part) for all parts at once, the first on this thread. Must not be nested."""
    futures = [None, *(submit(work, part) for part in parts[1:])]
    try:
        return [future.result() if future else work(part) for future, part in zip(futures, parts)]
    except BaseException:
        wait(filter(None, futures))
        raise


def over_blocks(
    work: Callable[[Iterator[slice]], T], length: int, block: int, most: int | None = None
) -> list[T]:
    """Give each thread a fixed run of blocks of range(length), and return each one's result.

    With more than `most` threads, one runs everything and leaves the threading to BLAS, if it may.
    """
    count = min(workers(), -(-length // block))
    if most is not None and count > most:
        count = most if _shared.users else 1
    failed = False

    def blocks(part: int) -> Iterator[slice]:
        start, stop = length * part // count, length * (part + 1) // count
        for low in range(start, stop, block):
            if not failed:  # so that Ctrl-C stops the other threads too
                yield slice(low, min(low + block, stop))

    def run(part: int) -> T:
        nonlocal failed
        try:
            with np.errstate(all="ignore"):
                return work(blocks(part))
        except BaseException:
            failed = True
            raise

    if count == 1:
        return [run(0)]
    with serial_blas():
        return each(run, range(count))
