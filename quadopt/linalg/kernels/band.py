"""QR of weighted rows that lie in a narrow band, by rotations with no square roots.

The rows of X, with their weights, and the rows of D, all of weight λ, are rotated into a triangle:
XᵀSX + λDᵀD = UᵀΔU, with a unit diagonal in U (Gentleman, 1973). That product is never formed, so a
huge λ costs half the digits that it would cost Cholesky.

R holds, for each column j: Δⱼ, the `width` entries of U beyond the diagonal, and the k targets.
Each kernel works on plain numbers for one λ, or on `Lanes` for eight at once; see `get`.
"""

from typing import TypeAlias

import numpy as np

from quadopt.linalg.kernels import U, inlined_unreordered, kernel, short, unreordered
from quadopt.linalg.kernels.lanes import Lanes, get, if_positive, like, put, registers
from quadopt.types import Array

Csr: TypeAlias = tuple[Array, Array, Array]
# A tuple of width + 1 zeros. Its length is part of its type, so loops over it are unrolled.
Band: TypeAlias = tuple[int, ...]


@kernel
def by_first_column(X: Csr, D: Csr, d: int) -> Array:
    """Return the rows of X and then D, numbered as one matrix, in order of their first columns."""
    n, firsts = len(X[0]) - 1, np.zeros(len(X[0]) + len(D[0]) - 2, np.uint32)
    places, order = np.zeros(d + 1, np.uint32), np.empty_like(firsts)
    for offset, (indptr, indices, _) in (0, X), (n, D):
        for i in range(len(indptr) - 1):
            if indptr[i] < indptr[i + 1]:
                firsts[offset + i] = indices[indptr[i]]
            places[firsts[offset + i] + U(1)] += 1
    for j in range(d):
        places[j + 1] += places[j]
    for i in range(len(firsts)):
        order[places[firsts[i]]] = i
        places[firsts[i]] += 1
    return order


@inlined_unreordered
def _gather(M: Csr, i: int, band: Band, x: Array) -> tuple[int, int]:
    """Copy a row into x, from its first column on, and return that column and its last."""
    indptr, indices, values = M
    p, end = U(indptr[U(i)]), U(indptr[U(i + 1)])
    first, last = (np.int64(indices[p]), np.int64(indices[end - U(1)])) if p < end else (2**31, 0)
    for j in range(len(band)):
        stored = p < end and indices[p] == first + j
        put(x, j, like(x, values[p] if stored else 0.0))
        p += U(stored)
    return first, last


@inlined_unreordered
def _rotate(R: Array, at: int, new: Lanes, lead: Lanes, keep: Lanes, take: Lanes) -> Lanes:
    """Mix an incoming entry into R, and return what is left of it."""
    old = get(R, at)
    put(R, at, keep * old + take * new)
    return new - lead * old


@inlined_unreordered
def _rotation(x: Array, old: Lanes, weight: Lanes, lead: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the new pivot, and the shares of the old row and of the incoming one."""
    pull, one = weight * lead, like(x, 1.0)
    new = old + pull * lead
    inverse = one / if_positive(new, new, one)
    return new, if_positive(new, old * inverse, one), pull * inverse


@unreordered
def triangularise(
    X: Csr, weights: Array, Y: Array, D: Csr, lam: Array, order: Array, band: Band,
    R: Array, left: Array, y: Array,
) -> None:  # fmt: skip
    """Fill R. `left` gains each target's squared residual, then its product with the last one's."""
    (n, k), side, reach, x = Y.shape, len(band), 0, registers(y, band)
    for row in order:
        if row < n:
            (first, last), weight = _gather(X, row, band, x), like(x, weights[row])
        else:
            (first, last), weight = _gather(D, row - n, band, x), get(lam, 0)
        for c in range(k):
            short()
            put(y, c, like(x, Y[row, c] if row < n else 0.0))
        reach = max(reach, last)
        for j in range(side):
            if first + j > reach:
                break
            lead, at = get(x, j), (first + j) * (side + k)
            pivot, keep, take = _rotation(x, get(R, at), weight, lead)
            put(R, at, pivot)
            weight = weight * keep
            for i in range(j + 1, side):
                put(x, i, _rotate(R, at + i - j, get(x, i), lead, keep, take))
            for c in range(k):
                short()
                put(y, c, _rotate(R, at + side + c, get(y, c), lead, keep, take))
        for c in range(k):
            short()
            pull = weight * get(y, c)
            put(left, c, get(left, c) + pull * get(y, c))
            put(left, k + c, get(left, k + c) + pull * get(y, k - 1))


@unreordered
def back_substitute(R: Array, width: int, k: int) -> None:
    """Turn the targets in R into their coefficients."""
    step = width + 1 + k
    d = len(R) // step
    for j in range(d - 1, -1, -1):
        for c in range(j * step + width + 1, (j + 1) * step):
            value = get(R, c)
            for i in range(min(width, d - 1 - j), 0, -1):
                short()
                value = value - get(R, j * step + i) * get(R, c + i * step)
            put(R, c, value)


@unreordered
def solve(R: Array, band: Band, b: Array, out: Array) -> None:
    """Set out to (UᵀΔU)⁻¹b, for one λ."""
    d, side, x = len(b), len(band), registers(b, band)
    step = len(R) // d
    x[:] = 0.0  # what the latest columns add to those to come
    for j in range(d):
        value = b[U(j)] + x[0]
        for i in range(1, side):
            x[i - 1] = x[i] - R[U(j * step + i)] * value
        out[U(j)] = value / R[U(j * step)]
    x[:] = 0.0  # and now the latest answers
    for j in range(d - 1, -1, -1):
        value = out[U(j)]
        for i in range(side - 1, 0, -1):
            x[i] = x[i - 1]
            value -= R[U(j * step + i)] * x[i]
        out[U(j)] = x[0] = value


@unreordered
def invert(R: Array, width: int, k: int, S: Array) -> None:
    """Overwrite Δ and U with the same band of the inverse. S, of zeros, is (width + 1)² long.

    The usual recurrence magnifies rounding by the cube of a smoother's reach. So S carries the
    inverse's next square block as a triangle like R's, which rotations move up by a column.
    """
    step, side, zero = width + 1 + k, width + 1, like(S, 0.0)
    for j in range(len(R) // step - 1, -1, -1):
        at = j * step
        variance = like(S, 1.0) / get(R, at)
        head = side * width  # the last row of S is free, and gathers the new first one
        for i in range(side):
            short()
            put(S, head + i, zero)
        for e in range(width - 1, -1, -1):
            lead, weight = zero - get(R, at + e + 1), get(S, e * side + e)
            for i in range(e + 1, width):
                short()
                lead = lead - get(S, e * side + i) * get(R, at + i + 1)
            variance, keep, take = _rotation(S, variance, weight, lead)
            for i in range(e + 1, width):
                short()
                old, new = get(S, head + i + 1), get(S, e * side + i)
                put(S, head + i + 1, keep * old + take * new)
                if i + 1 < width:
                    put(S, (e + 1) * side + i + 1, new - lead * old)
            put(S, head + e + 1, take)
            if e + 1 < width:
                put(S, (e + 1) * side + e + 1, weight * keep)
        put(R, at, variance)
        for i in range(1, side):
            short()
            put(R, at + i, variance * get(S, head + i))
            put(S, i, get(S, head + i))
        put(S, 0, variance)


@unreordered
def leave_out(
    X: Csr, weights: Array, Y: Array, R: Array, width: int, levels: Array, sums: Array
) -> None:
    """Sum the weighted leave-one-out errors, given the coefficients and the inverse in R.

    The last target is the constant, whose own `levels` entry is 1 over its squared residual, and
    the others' their intercepts. `sums` gains the squares for each target and then for their mean,
    the same for the fourth powers, and last the most that any 1 − leverage has cancelled.
    """
    (indptr, indices, values), k = X, Y.shape[1]
    step, zero, one = width + 1 + k, like(sums, 0.0), like(sums, 1.0)

    def residual(i: int, c: int) -> Lanes:
        out = like(sums, Y[i, c])
        for p in range(indptr[i], indptr[i + 1]):
            out = out - like(sums, values[p]) * get(R, indices[p] * step + width + 1 + c)
        return out

    for i in range(len(Y)):
        constant, weight, mean = residual(i, k - 1), like(sums, weights[i]), zero
        leverage, terms = constant * constant * get(levels, k - 1), zero
        for p in range(indptr[i], indptr[i + 1]):
            for q in range(p, indptr[i + 1]):
                entry = get(R, indices[p] * (step - 1) + indices[q])
                term = like(sums, values[p] * values[q] * (1 + (q > p))) * entry
                leverage, terms = leverage + term, terms + if_positive(term, term, zero - term)
        free = one - weight * leverage
        gain = one / if_positive(free, free, zero)
        loss = gain * (one + weight * terms)
        put(sums, 2 * k, if_positive(loss - get(sums, 2 * k), loss, get(sums, 2 * k)))
        for c in range(k):
            if c < k - 1:
                error = (residual(i, c) - get(levels, c) * constant) * gain
                square, mean = error * error, mean + error * error
            else:
                square = mean * like(sums, 1 / (k - 1))
            put(sums, c, get(sums, c) + weight * square)
            put(sums, k + c, get(sums, k + c) + weight * square * square)
