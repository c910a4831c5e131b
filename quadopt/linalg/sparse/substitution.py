"""Solves with a supernodal factor, on every core."""

from collections.abc import Iterator

import numpy as np

from quadopt.linalg.kernels.substitution import backward, forward
from quadopt.linalg.sparse.analysis import Analysis
from quadopt.linalg.threads import each, over_blocks
from quadopt.types import Array

_THREADED_FROM = 500_000  # entries of L


def substitute(a: Analysis, L: Array, b: Array) -> Array:
    """Return (LLᵀ)⁻¹b in the caller's ordering."""
    out = np.empty(b.shape)

    def down(chosen: Array, start: Array, x: Array) -> Array:
        forward(chosen, a.fronts, a.rows, L, start, x, np.empty(a.tallest))
        return x

    def up(chosen: Array, x: Array) -> Array:
        backward(chosen, a.fronts, a.rows, L, x, np.empty(a.tallest))
        return x

    def alone(column: Array) -> Array:
        every = np.arange(len(a.fronts))
        return up(every, down(every, column.take(a.order), np.zeros(len(b))))

    def columns(blocks: Iterator[slice]) -> None:
        for block in blocks:
            for j in range(block.start, block.stop):
                out[a.order, j] = alone(b[:, j])

    if b.ndim == 2:
        over_blocks(columns, b.shape[1], 1)
    elif len(a.shares) == 1 or a.entries < _THREADED_FROM:
        out[a.order] = alone(b)
    else:
        # Subtrees meet only in the rows above them, so each thread sums into a vector of its own.
        start = b.take(a.order)
        x, *others = each(lambda share: down(share, start, np.zeros(len(b))), a.shares)
        for other in others:
            x += other
        up(a.top, down(a.top, start, x))
        each(lambda share: up(share, x), a.shares)
        out[a.order] = x
    return out
