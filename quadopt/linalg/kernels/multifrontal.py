"""The multifrontal factorisation (Duff and Reid, 1983).

Each supernode has a column-major panel of L, height × width, and leaves its parent a square
update matrix, of which the lower triangle is used.

With positive `floors`, the factor is LSLᵀ: S is 1 for a front's first `positive` columns and −1
for the rest, and no pivot fails. One that has the wrong sign is turned, and a small one raised
to the floor for its sign.
"""

from typing import TypeAlias

import numpy as np

from quadopt.linalg.kernels import U, inlined, kernel, short
from quadopt.linalg.kernels.lapack import PLAIN, TRANSPOSED, Scratch, block, gemm, potrf, syrk, trsm
from quadopt.types import Array

Floors: TypeAlias = tuple[float, float]

_SMALL = 3000  # operations in a front that take less time than three BLAS calls
_BLOCK = 48  # columns that loops factor between BLAS calls


@inlined
def _by_loops(
    L: Array, panel: int, step: int, height: int, width: int, positive: int, floors: Floors
) -> int:
    """Factor a block whose columns are `step` apart. Return as `potrf` does."""
    for j in range(width):
        column = panel + j * step
        for k in range(j):
            source = panel + k * step
            factor = L[U(source + j)] if k < positive else -L[U(source + j)]
            if factor != 0:  # as many are, in a front that has been merged
                for i in range(U(j), U(height)):
                    short()
                    L[U(column) + i] -= factor * L[U(source) + i]
        pivot, floor = L[U(column + j)], floors[0] if j < positive else floors[1]
        if floor:
            pivot = max(abs(pivot), floor)
        elif not pivot > 0:
            return j + 1
        L[U(column + j)] = root = np.sqrt(pivot)
        inverse = (1 if j < positive else -1) / root
        for i in range(U(j + 1), U(height)):
            short()
            L[U(column) + i] *= inverse
    return 0


@kernel
def factor_panel(
    L: Array, panel: int, height: int, width: int, positive: int, floors: Floors, room: Scratch
) -> int:
    """Factor a large panel, a block of columns at a time. Return as `potrf` does."""
    first = 0
    while first < width:
        last = min(first + _BLOCK, positive if first < positive else width) if floors[0] else width
        count, corner = last - first, panel + first * (height + 1)
        for low, high, sign in (0, min(first, positive), -1.0), (positive, first, 1.0):
            if low < high:
                done = block(L, panel + low * height + first, height)
                gemm(room, (PLAIN, TRANSPOSED), (height - first, count, high - low), sign,
                     done, done, 1.0, block(L, corner, height))  # fmt: skip
        if floors[0]:
            _by_loops(L, corner, height, count, count, positive - first, floors)
        else:
            failed = potrf(room, count, block(L, corner, height))
            if failed:
                return failed
        if last < height:
            trsm(room, TRANSPOSED, height - last, count, 1.0 if first < positive else -1.0,
                 block(L, corner, height), block(L, corner + count, height))  # fmt: skip
        first = last
    return 0


@kernel
def factor_fronts(
    chosen: Array,
    fronts: Array,
    order: Array,
    indptr: Array,
    slots: Array,
    in_parent: Array,
    data: Array,
    diagonal: Array,
    L: Array,
    updates: Array,
    floors: Floors,
    room: Scratch,
) -> int:
    """Factor the chosen fronts, and return the column of a bad pivot, or -1."""

    def add_children(s: int, out: Array, base: int, skip: int, stop: int) -> None:
        """Add the children's columns skip..stop of the front, to a block that starts at skip."""
        front = fronts[s]
        c = front.child
        while c >= 0:
            child = fronts[c]
            size, places = child.height - child.width, child.rows + child.width
            lone = child.width == 1 and child.child < 0
            for j in range(size):
                column = np.int64(in_parent[U(places + j)])
                if skip <= column < stop:
                    to = base + (column - skip) * (front.height - skip) - skip
                    if lone:
                        source = child.panel + 1
                        factor = -L[U(source + j)] if child.positive else L[U(source + j)]
                        for i in range(j, size):
                            short()
                            out[U(to + in_parent[U(places + i)])] += factor * L[U(source + i)]
                        continue
                    source = child.update + j * size
                    for i in range(j, size):
                        out[U(to + in_parent[U(places + i)])] += updates[U(source + i)]
            c = child.sibling

    for s in chosen:
        front = fronts[s]
        height, width = np.int64(front.height), np.int64(front.width)
        panel, update = front.panel, front.update
        below = height - width
        small = width * height * height < _SMALL
        for i in range(U(height * width if small else 0)):
            L[U(panel) + i] = 0.0
        for j in range(width):
            column, source = panel + j * height, order[U(front.first + j)]
            for i in range(U(height if small else j), U(height)):
                L[U(column) + i] = 0.0
            for p in range(indptr[source], indptr[source + 1]):
                L[U(column + slots[p])] = data[p]
            L[U(column + j)] = diagonal[source]
        add_children(s, L, panel, 0, width)

        positive = np.int64(front.positive)
        if width == 1 and front.child < 0:  # its parent makes its update, straight from its column
            if _by_loops(L, panel, height, height, 1, positive, floors):
                return front.first
            continue
        if small:
            failed = _by_loops(L, panel, height, height, width, positive, floors)
            for j in range(below):
                to, source = U(update + j * below), U(panel + width)
                factor = -L[source + U(j)] if positive else L[source + U(j)]
                for i in range(U(j), U(below)):
                    short()
                    updates[to + i] = factor * L[source + i]
                for k in range(1, width):
                    source += U(height)
                    factor = -L[source + U(j)] if k < positive else L[source + U(j)]
                    for i in range(U(j), U(below if factor != 0 else j)):
                        short()
                        updates[to + i] += factor * L[source + i]
        else:
            failed = factor_panel(L, panel, height, width, positive, floors, room)
            for low, high, sign in (0, positive, -1.0), (positive, width, 1.0):
                if below and low < high:
                    start = panel + low * height + width
                    syrk(room, below, high - low, sign, block(L, start, height),
                         1.0 if low else 0.0, block(updates, update, below))  # fmt: skip
        if failed:
            return front.first + failed - 1
        add_children(s, updates, update, width, height)
    return -1
