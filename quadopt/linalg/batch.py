"""Runs the kernels for many small systems on every core."""

from collections.abc import Callable, Iterator

import numpy as np

from quadopt.linalg import memory
from quadopt.linalg.kernels.batch import MEASURES, Batch
from quadopt.linalg.kernels.lanes import WIDTH
from quadopt.linalg.threads import over_blocks, workers
from quadopt.linalg.vectors import norms, probe
from quadopt.types import Array

_PER_THREAD, _AT_A_TIME = 3e5, 2e9  # operations that repay a thread; those between looks at Ctrl-C


def aligned(vectors: int) -> Array:
    """Return zeros for so many vectors of lanes, each within one cache line."""
    memory.require(8 * WIDTH * vectors, "The work on many problems", "Use fewer columns.")
    room = np.zeros((vectors + 1) * WIDTH)
    return room[-room.ctypes.data // 8 % WIDTH :][: vectors * WIDTH]


def in_batches(
    work: Callable[[int, int, Batch, Array, Array, Array], None],
    count: int,
    shape: tuple[int, int, int],
    operations: float,
) -> tuple[Array, Array]:
    """Call work(low, high, batch, probe, W, measured) over range(count), and return the last two.

    W has `shape`, (m, d, k), and `measured` a row for each measure. What `work` skips stays NaN.
    """
    m, d, k = shape
    memory.require(8.0 * m * (d * k + MEASURES), "The answers", "Solve fewer at a time.")
    W, measured, unit = np.empty(shape), np.full((MEASURES, m), np.nan), probe(d) / norms(probe(d))
    system = d * (d + 1) // 2 + d * k

    def run(blocks: Iterator[slice]) -> None:
        high, low, L, *others = map(aligned, (system, system, system, d, d * k, d * k, d, MEASURES))
        for block in blocks:
            work(block.start, block.stop, (high, low, L, *others), unit, W, measured)  # type: ignore[arg-type]

    if count:
        pieces = max(operations / _AT_A_TIME, min(operations / _PER_THREAD, workers()), 1)
        over_blocks(run, count, -int(-count // pieces))
    return W, measured
