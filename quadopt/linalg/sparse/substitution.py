"""Solves with a supernodal factor, on every core."""

from collections.abc import Iterator

import numpy as np

from quadopt.linalg.kernels import substitution as kernels
from quadopt.linalg.kernels.lapack import scratch
from quadopt.linalg.sparse.analysis import Analysis
from quadopt.linalg.threads import each, over_blocks, serial_blas
from quadopt.types import Array

_THREADED_FROM = 500_000  # entries of L
_BLOCKED_FROM = 6  # columns; fewer are quicker one by one
_COLUMNS = 128  # enough at a time for BLAS to run at speed


def substitute(a: Analysis, L: Array, b: Array) -> Array:
    """Return (LLᵀ)⁻¹b in the caller's ordering."""
    if b.ndim == 2 and b.shape[1] >= _BLOCKED_FROM:
        return in_blocks(a, L, b, both=True)
    if b.ndim == 2:
        return np.column_stack([substitute(a, L, column) for column in b.T])
    out = np.empty(b.shape)
    if not a.threaded or a.entries < _THREADED_FROM:
        kernels.both_ways(a.every, a.fronts, a.rows, L, a.order, np.ascontiguousarray(b), out)
        return out
    start = b.take(a.order)

    def down(chosen: Array, x: Array) -> Array:
        kernels.forward(chosen, a.fronts, a.rows, L, start, x, np.empty(a.tallest))
        return x

    def up(chosen: Array, x: Array) -> Array:
        kernels.backward(chosen, a.fronts, a.rows, L, x, np.empty(a.tallest))
        return x

    # Subtrees meet only in the rows above them, so each thread sums into a vector of its own.
    x, *others = each(lambda share: down(share, np.zeros(len(b))), a.shares)
    for other in others:
        x += other
    up(a.top, down(a.top, x))
    each(lambda share: up(share, x), a.shares)
    out[a.order] = x
    return out


def in_blocks(a: Analysis, L: Array, b: Array, both: bool) -> Array:
    """As `substitute`, for b of shape (d, k). Unless `both`, it applies only L⁻ᵀ."""
    out, b = np.empty(b.shape), np.ascontiguousarray(b)
    step = min(_COLUMNS, -(-b.shape[1] // len(a.shares)))

    def work(blocks: Iterator[slice]) -> None:
        store = np.empty(len(b) * step)
        for columns in blocks:
            k = columns.stop - columns.start
            x = store[: len(b) * k].reshape(-1, k)
            operands = a.fronts, a.rows, L, x, np.empty((a.tallest, k)), scratch()
            kernels.move_rows(a.order, b, columns.start, x, False)
            if both:
                kernels.forward_block(*operands)
            kernels.backward_block(*operands)
            kernels.move_rows(a.order, out, columns.start, x, True)

    with serial_blas():
        over_blocks(work, b.shape[1], step)
    return out
