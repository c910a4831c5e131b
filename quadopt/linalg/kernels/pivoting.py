"""An active-set method that changes one limit at a time, and updates its factor to match.

For bounds alone it is Lawson and Hanson's (1974), and for rows alone Goldfarb and Idnani's (1983).
See `saddle` for K, x and `side`. With F the free unknowns and W the held rows, it keeps

    A[F, F] = LLᵀ,    M = C[W, F]·L⁻ᵀ,    MMᵀ = SSᵀ.

A pivot that vanishes is raised to a floor. Each step corrects x from its true residual, so that
changes only the path. Along a flat direction the step is then long, and ends at the next limit.
"""

import numpy as np

from quadopt.linalg.kernels import U, kernel
from quadopt.linalg.kernels.saddle import Rows, begin, measure, pull, subtract_product
from quadopt.types import EPS, Array

_NOISE = 1e-13  # the share of its own diagonal below which a pivot is rounding
_FLOOR = 1e-10
_SLACK = 16 * EPS  # of its terms, by which a level or a gradient must be wrong to count
_SETTLED = 1e-13  # a correction that leaves nothing to gain
_REFINEMENTS = 12
_STEP = 200_000  # the operations in remaking S that count as one more step


@kernel
def _forward(T: Array, count: int, v: Array) -> None:
    for i in range(U(count)):
        value = v[i]
        for j in range(i):
            value -= T[i, j] * v[j]
        v[i] = value / T[i, i]


@kernel
def _backward(T: Array, count: int, v: Array) -> None:
    for back in range(count - 1, -1, -1):
        i = U(back)
        v[i] = value = v[i] / T[i, i]
        for j in range(i):
            v[j] -= T[i, j] * value


@kernel
def _schur(M: Array, S: Array, free: int, first: int, held: int) -> None:
    """Make the rows of S from `first` on."""
    for i in range(U(first), U(held)):
        for j in range(i + U(1)):
            value = 0.0
            for k in range(U(free)):
                value += M[i, k] * M[j, k]
            square = value
            for k in range(j):
                value -= S[i, k] * S[j, k]
            if j < i:
                S[i, j] = value / S[j, j]
            else:
                S[i, i] = np.sqrt(value if value > _NOISE * square else _FLOOR * (square or 1.0))


@kernel
def _drop(L: Array, M: Array, place: int, free: int, held: int, turns: Array) -> None:
    """Remove a row of L, and rotate the columns of L and M until L is triangular again."""
    for i in range(place, free - 1 + held):
        inside = i < free - 1
        source = L[i + 1] if inside else M[i - free + 1]
        target = L[i] if inside else source
        for k in range(U(place if inside else 0)):
            target[k] = source[k]
        carried = source[place]
        for k in range(U(place), U(min(i, free - 1))):
            cosine, sine, entry = turns[0, k], turns[1, k], source[k + U(1)]
            target[k], carried = cosine * carried + sine * entry, cosine * entry - sine * carried
        if inside:
            target[i] = length = np.sqrt(carried**2 + source[i + 1] ** 2)
            turns[0, i], turns[1, i] = carried / length, source[i + 1] / length


@kernel
def workspace(d: int, size: int, most: int) -> tuple[Array, ...]:
    """Return room for L, M, S and the vectors, where at most so many are free or held."""
    free, held = min(most, d), min(most, size - d)
    return (
        np.empty((free, free)), np.empty((held, free)), np.empty((held, held)),
        np.empty((3, size)), np.empty((4, size)), np.empty((4, size), np.int64),
    )  # fmt: skip


@kernel
def pivot(
    K: Rows, root: Array, b: Array, limits: Array, x: Array, side: Array, most: int, budget: int
) -> int:
    """Move x and `side` to the optimum, and return the steps taken; negative if it gave up.

    K is dense. At most `most` unknowns are free, or rows held. If `root` is not empty, A is
    root·rootᵀ plus a diagonal, which is all that K's first d values hold. A row of A is then made
    only when it is needed.
    """
    return _pivot(
        K, root, b, limits, x, side, workspace(len(b), len(x), most), budget, np.bool_(True)
    )


@kernel
def _pivot(
    K: Rows,
    root: Array,
    b: Array,
    limits: Array,
    x: Array,
    side: Array,
    space: tuple[Array, ...],
    budget: int,
    refine: bool,
) -> int:
    starts, ends, _, values = K
    d, size, lower, upper = len(b), len(x), limits[0], limits[1]
    L, M, S, room, vectors, lists = space
    most_held, most_free = M.shape
    turns, dw, dy = vectors, vectors[2], vectors[3]
    F, W, barred, waiting = lists[0], lists[1], lists[2], lists[3]
    g, low, terms = room[0], room[1], room[2]

    free = held = entering = version = refinements = 0
    stored, last, precise, fresh, newest = d, np.inf, False, False, -1
    for i in range(size):
        barred[i] = -1
        if (side[i] == 0) == (i < d):
            waiting[entering] = i
            entering += 1

    step = -1
    while step < budget:
        step += 1
        for t in range(entering if fresh or not len(root) else d):
            j = waiting[t] if fresh or not len(root) else t
            if ends[j] == starts[j] and (fresh or side[j] == 0 or x[j] != 0):
                if stored + d > len(values):
                    return -step - 1
                starts[j], ends[j] = stored, stored + d
                for i in range(U(d)):
                    entry = 0.0
                    for k in range(U(root.shape[1])):
                        entry += root[i, k] * root[U(j), k]
                    values[U(stored) + i] = entry
                values[stored + j] += values[j]
                stored += d

        # Extend the factor, with the first row of S that this leaves out of date.
        stale = held
        for t in range(entering):
            j = waiting[t]
            if (free == most_free) if j < d else (held == most_held):
                return -step - 1
            row = L[free] if j < d else M[held]
            for k in range(U(free)):
                row[k] = values[U(starts[j] + F[k])]
            _forward(L, free, row)
            if j >= d:
                W[held] = j
                held += 1
                continue
            square = diagonal = values[starts[j] + j]
            for k in range(U(free)):
                square -= row[k] * row[k]
            square = square if square > _NOISE * diagonal else _FLOOR * (diagonal or 1.0)
            row[free] = np.sqrt(max(square, _FLOOR if size > d else 0.0))
            for i in range(U(held)):
                entry = values[starts[j] + W[i]]
                for k in range(U(free)):
                    entry -= M[i, k] * row[k]
                M[i, free] = entry / row[free]
            F[free], stale = j, 0
            free += 1
        _schur(M, S, free, stale, held)
        step += (held - stale) * held * free // _STEP
        entering = 0

        if fresh:  # the correction to this face's optimum, from the residual in g
            for k in range(U(free)):
                dw[k] = g[F[k]] + low[F[k]]
            _forward(L, free, dw)
            for i in range(U(held)):
                j = W[i]
                entry = -((upper[j] if side[j] > 0 else lower[j]) + g[j]) - low[j]
                for k in range(U(free)):
                    entry += M[i, k] * dw[k]
                dy[i] = entry
            _forward(S, held, dy)
            _backward(S, held, dy)
            for i in range(U(held)):
                for k in range(U(free)):
                    dw[k] -= M[i, k] * dy[i]
            _backward(L, free, dw)

            # Go as far as the bounds, and the signs of the multipliers, allow.
            length, block, change, longest = 1.0, -1, 0.0, 0.0
            for k in range(free):
                way = (upper[F[k]] if dw[k] > 0 else lower[F[k]]) - x[F[k]]
                if abs(way) < length * abs(dw[k]):
                    length, block = abs(way / dw[k]), k
            for i in range(held):
                j = W[i]
                if side[j] * dy[i] < 0 and lower[j] < upper[j] and abs(x[j]) < length * abs(dy[i]):
                    length, block = abs(x[j] / dy[i]), free + i
            for k in range(free):
                j = F[k]
                x[j] = min(max(x[j] + length * dw[k], lower[j]), upper[j])
                g[j] *= 1 - length
                change, longest = max(change, abs(dw[k])), max(longest, abs(x[j]))
            for i in range(held):
                j = W[i]
                x[j] += length * dy[i]
                g[j] -= length * ((upper[j] if side[j] > 0 else lower[j]) + g[j])
            change = change / longest if change else 0.0

            if block >= 0:
                j = F[block] if block < free else W[block - free]
                if j == newest and length == 0:  # only rounding made it look wrong
                    barred[j] = version
                else:
                    version += 1
                if block < free:
                    side[j] = 1 if dw[block] > 0 else -1
                    x[j] = upper[j] if side[j] > 0 else lower[j]
                    _drop(L, M, block, free, held, turns)
                    free -= 1
                    for k in range(block, free):
                        F[k] = F[k + 1]
                else:
                    side[j], x[j] = 0, 0.0
                    held -= 1
                    for i in range(block - free, held):
                        W[i] = W[i + 1]
                        for k in range(U(free)):
                            M[U(i), k] = M[U(i + 1), k]
                _schur(M, S, free, max(block - free, 0) if j >= d else 0, held)
                last, newest, step = np.inf, -1, step + held * held * free // _STEP
                continue
            version += newest >= 0
            newest = -1
            if precise and (change <= _SETTLED or change > last / 2):
                refinements = _REFINEMENTS
            last = change if precise else np.inf

        if precise:
            pull(K, b, x, room)
        else:
            w_size = y_size = 0.0  # scaling has left no entry of K much above 1
            for i in range(U(d)):
                w_size += abs(x[i])
            for i in range(U(d), U(size)):
                y_size += abs(x[i])
            for i in range(size):
                g[i], low[i] = b[i] if i < d else 0.0, 0.0
                terms[i] = abs(g[i]) + w_size + (y_size if i < d else 0.0)
            subtract_product(K, x, g)
        if not fresh:
            fresh = True
            continue

        # Free the unknown that is pulled hardest, or else hold the row that is furthest out.
        worst, chosen = 0.0, -1
        for i in range(size):
            if i == d and chosen >= 0:
                break
            if i < d:
                wrong = -side[i] * (g[i] + low[i]) if lower[i] < upper[i] else 0.0
            else:
                wrong = max(lower[i] + g[i], -g[i] - upper[i]) if side[i] == 0 else 0.0
            if wrong > worst and wrong > _SLACK * terms[i] and barred[i] != version:
                worst, chosen = wrong, i
        if chosen >= 0:
            side[chosen] = 0 if chosen < d else -1 if lower[chosen] + g[chosen] > 0 else 1
            waiting[0], entering, newest, refinements, last = chosen, 1, chosen, 0, np.inf
        elif not refine:
            return step + 1
        elif not precise:
            precise = True
            pull(K, b, x, room)
        elif refinements >= _REFINEMENTS:
            return step + 1 if last <= _SETTLED else -step - 1
        else:
            refinements += 1
    return -budget - 1


@kernel
def pivot_each(
    low: int,
    high: int,
    K: Rows,
    B: Array,
    R: Array,
    limits: Array,
    units: Array,
    X: Array,
    sides: Array,
    Z: Array,
    measured: Array,
) -> None:
    """Solve for rows low..high of B or, given their residuals R, correct and measure those answers.

    `limits` has one pair for all, or one for each. `measured` gets each one's error, objective and
    relative correction.
    """
    d, size, root, none = B.shape[1], X.shape[1], np.empty((0, 0)), np.empty(0)
    shifted, move, level, budget = (
        np.empty((2, size)),
        np.empty(size),
        np.empty(size),
        50 + 8 * size,
    )
    room, refine = workspace(d, size, size), np.bool_(False)  # a literal would compile it again
    for t in range(low, high):
        x, side, own = X[t], sides[t], limits[t if len(limits) > 1 else 0]
        if not len(R):
            begin(d, own, x, side)
            _pivot(K, root, B[t], own, x, side, room, budget, refine)
            continue
        for i in range(size):
            move[i], level[i] = x[i] if i < d else 0.0, 0.0
        if size > d:
            subtract_product(K, move, level)
        for i in range(size):
            at = x[i] if i < d else -level[i]
            shifted[0, i], shifted[1, i], move[i] = own[0, i] - at, own[1, i] - at, x[i] - move[i]
        steps = _pivot(K, root, R[t], shifted, move, side, room, budget, refine)
        change = longest = 0.0
        for i in range(size):
            if i < d:
                x[i] = x[i] + move[i] if side[i] == 0 else own[max(side[i], 0), i]
                change, longest = max(change, abs(move[i])), max(longest, abs(x[i]))
            else:
                x[i] = move[i]
        error, measured[t, 1], dubious = measure(K, B[t], own, units, x, none, Z[t], 1.0)
        measured[t, 0] = error if steps > 0 and not dubious else np.inf
        measured[t, 2] = change / longest if change else 0.0
