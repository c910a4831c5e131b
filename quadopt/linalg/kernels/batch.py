"""Many small positive definite systems, eight at a time, one in each lane.

A batch's matrix is its lower triangle, packed by rows, followed by each right-hand side. It is held
in a high and a low part, and answers are refined against both.
"""

from typing import TypeAlias

import numpy as np

from quadopt.linalg.kernels import U, inlined_unreordered, unreordered
from quadopt.linalg.kernels.lanes import (
    WIDTH,
    Lanes,
    add,
    every,
    fused,
    if_above,
    larger,
    load,
    root,
    size,
    store,
    times,
)
from quadopt.types import Array

# The system's two parts, its factor, √Aᵢᵢ, the answers' two parts, a vector and the measures.
Batch: TypeAlias = tuple[Array, Array, Array, Array, Array, Array, Array, Array]

CORRECTION, EIGENVALUE, HIDDEN, RESIDUAL, OBJECTIVE = range(5)  # what is measured of each member
MEASURES = 5
_REFINEMENTS = 5


@inlined_unreordered
def row(i: int) -> int:
    """Return where row i of a packed triangle begins."""
    return i * (i + 1) >> 1


@inlined_unreordered
def _factor(d: int, A: Array, L: Array) -> Lanes:
    """Factor A, with the diagonal inverted. Return the least pivot over its entry in A."""
    least, zero = every(1.0), every(0.0)
    for j in range(d):
        own, inverse = row(j), zero
        for i in range(j, d, 4):  # four rows share each load, and their sums overlap
            r0, r1, r2, r3 = (
                row(i),
                row(min(i + 1, d - 1)),
                row(min(i + 2, d - 1)),
                row(min(i + 3, d - 1)),
            )
            s0, s1, s2, s3 = load(A, r0 + j), load(A, r1 + j), load(A, r2 + j), load(A, r3 + j)
            for k in range(j):
                entry = zero - load(L, own + k)
                s0, s1 = fused(entry, load(L, r0 + k), s0), fused(entry, load(L, r1 + k), s1)
                s2, s3 = fused(entry, load(L, r2 + k), s2), fused(entry, load(L, r3 + k), s3)
            if i == j:
                share, inverse = s0 / load(A, own + j), every(1.0) / root(s0)
                least = if_above(share, least, least, share)
            store(L, r3 + j, s3 * inverse)
            store(L, r2 + j, s2 * inverse)
            store(L, r1 + j, s1 * inverse)
            store(L, r0 + j, s0 * inverse)
        store(L, own + j, inverse)
    return least


@unreordered
def _substitute(d: int, L: Array, v: Array) -> None:
    for i in range(d):
        own, even, odd = row(i), every(0.0), every(0.0)
        for k in range(0, i - 1, 2):
            even = fused(load(L, own + k), load(v, k), even)
            odd = fused(load(L, own + k + 1), load(v, k + 1), odd)
        if i & 1:
            even = fused(load(L, own + i - 1), load(v, i - 1), even)
        store(v, i, (load(v, i) - (even + odd)) * load(L, own + i))
    for i in range(d - 1, -1, -1):
        own = row(i)
        value = load(v, i) * load(L, own + i)
        store(v, i, value)
        for k in range(i):
            store(v, k, fused(every(0.0) - value, load(L, own + k), load(v, k)))


@inlined_unreordered
def relative(d: int, plain: Lanes, scaled: Lanes, scale: Array, W: Array, first: int) -> Lanes:
    """Return the sizes of a change over those of an answer, in whichever norm is worse."""
    longest = heaviest = every(1e-300)
    for i in range(d):
        entry = size(load(W, first + i))
        longest, heaviest = larger(entry, longest), larger(entry * load(scale, i), heaviest)
    return larger(plain / longest, scaled / heaviest)


@unreordered
def solve_batch(d: int, k: int, batch: Batch, probe: Array, enough: float) -> None:
    """Solve, and refine each lane by itself until a correction is below `enough`."""
    high, low, L, scale, W, rest, v, measures = batch
    zero, least = every(0.0), _factor(d, high, L)
    for i in range(d):
        store(scale, i, root(load(high, row(i) + i)))
        store(v, i, load(scale, i) * every(probe[i]))
    _substitute(d, L, v)
    growth = zero  # of a unit vector, in one step of inverse iteration
    for i in range(d):
        entry = load(scale, i) * load(v, i)
        growth = fused(entry, entry, growth)
    estimate = every(1.0) / root(growth)
    store(measures, EIGENVALUE, if_above(estimate, least, least, estimate))

    worst = misfit = objective = zero
    for column in range(k):
        b, w = row(d) + column * d, column * d
        for i in range(d):
            store(v, i, load(high, b + i))
        _substitute(d, L, v)
        for i in range(d):
            store(W, w + i, load(v, i))
        error, residual, value = every(np.inf), zero, zero
        for _ in range(_REFINEMENTS):
            left = load_size = value = plain = scaled = zero
            for i in range(d):
                r = load(high, b + i), load(low, b + i)
                for j in range(d):
                    at = row(i) + j if j <= i else row(j) + i
                    r = add(r, times((load(high, at), load(low, at)), zero - load(W, w + j)))
                store(v, i, r[0] + r[1])
                left, load_size = (
                    larger(size(r[0] + r[1]), left),
                    larger(size(load(high, b + i)), load_size),
                )
                value = fused(load(W, w + i), load(high, b + i) + (r[0] + r[1]), value)
            residual = left / larger(load_size, every(1e-300))
            _substitute(d, L, v)
            for i in range(d):
                step = if_above(error, every(enough), load(v, i), zero)
                moved = add((load(W, w + i), zero), (step, zero))
                store(W, w + i, moved[0])
                store(rest, w + i, if_above(error, every(enough), moved[1], load(rest, w + i)))
                plain, scaled = (
                    larger(size(step), plain),
                    larger(size(step) * load(scale, i), scaled),
                )
            error = relative(d, plain, scaled, scale, W, w)
            store(measures, CORRECTION, error)
            pending = False
            for lane in range(WIDTH):
                pending |= measures[CORRECTION * WIDTH + lane] > enough
            if not pending:
                break
        for i in range(d):  # which is NaN unless every answer is finite
            error = fused(zero, load(W, w + i), error)
        worst, misfit = larger(error, worst) + zero * error, larger(residual, misfit)
        objective = fused(every(-0.5), value, objective)
    store(measures, CORRECTION, worst)
    store(measures, RESIDUAL, misfit)
    store(measures, OBJECTIVE, objective)


@unreordered
def hand_back(members: Array, count: int, batch: Batch, W: Array, measured: Array) -> None:
    """Copy the first lanes' answers to W, of shape (m, d, k), and their measures to `measured`."""
    d, k = U(W.shape[1]), U(W.shape[2])
    for lane in range(U(count)):
        member = U(members[lane])
        for column in range(k):
            for i in range(d):
                W[member, i, column] = batch[4][(column * d + i) * U(WIDTH) + lane]
        for i in range(U(MEASURES)):
            measured[i, member] = batch[7][i * U(WIDTH) + lane]


@unreordered
def solve_stack(
    low: int,
    high: int,
    A: Array,
    B: Array,
    asymmetry: float,
    batch: Batch,
    probe: Array,
    enough: float,
    W: Array,
    measured: Array,
) -> None:
    """Solve members low..high. One that is not plainly symmetric gets NaN."""
    store(batch[7], HIDDEN, every(0.0))
    d, k, system, members = B.shape[1], B.shape[2], batch[0], np.empty(WIDTH, np.int64)
    for first in range(low, high, WIDTH):
        for lane in range(WIDTH):
            members[lane] = min(first + lane, high - 1)
            m, at = U(members[lane]), U(lane)
            for i in range(U(d)):
                for j in range(i + U(1)):
                    entry, mirror = A[m, i, j], A[m, j, i]
                    if entry != mirror:
                        limit = asymmetry * np.sqrt(A[m, i, i]) * np.sqrt(A[m, j, j])
                        near = abs(entry - mirror) <= limit and entry != 0 and mirror != 0
                        entry = 0.5 * entry + 0.5 * mirror if near else np.nan
                    system[at], at = entry, at + U(WIDTH)
            for column in range(U(k)):
                for i in range(U(d)):
                    system[at], at = B[m, i, column], at + U(WIDTH)
        solve_batch(d, k, batch, probe, enough)
        hand_back(members, min(WIDTH, high - first), batch, W, measured)
