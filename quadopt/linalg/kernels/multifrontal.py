"""The multifrontal factorisation (Duff and Reid, 1983).

Each supernode has a column-major panel of L, height × width, and leaves its parent a square
update matrix, of which the lower triangle is used.
"""

import numpy as np

from quadopt.linalg.kernels import U, kernel
from quadopt.linalg.kernels.lapack import TRANSPOSED, Scratch, block, potrf, syrk, trsm
from quadopt.types import Array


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
    room: Scratch,
) -> int:
    """Factor the chosen fronts, and return the column of a bad pivot, or -1."""

    def subtract(out: Array, to: int, source: int, factor: float, count: int) -> None:
        for i in range(U(count)):
            out[U(to) + i] -= factor * L[U(source) + i]

    def add_children(s: int, to_panel: bool) -> None:
        """Add the children's columns that fall in the panel, or else those beyond it."""
        front = fronts[s]
        skip = 0 if to_panel else front.width
        out, base = (L, front.panel) if to_panel else (updates, front.update)
        c = front.child
        while c >= 0:
            child = fronts[c]
            size, places = child.height - child.width, child.rows + child.width
            for j in range(size):
                column = np.int64(in_parent[U(places + j)])
                if (column < front.width) == to_panel:
                    to = base + (column - skip) * (front.height - skip) - skip
                    source = child.update + j * size
                    for i in range(j, size):
                        out[U(to + in_parent[U(places + i)])] += updates[U(source + i)]
            c = child.sibling

    for s in chosen:
        front = fronts[s]
        height, width = np.int64(front.height), np.int64(front.width)
        panel, update = front.panel, front.update
        below = height - width
        for j in range(width):
            column, source = panel + j * height, order[front.first + j]
            for i in range(U(j), U(height)):
                L[U(column) + i] = 0.0
            for p in range(indptr[source], indptr[source + 1]):
                L[U(column + slots[p])] = data[p]
            L[column + j] = diagonal[source]
        add_children(s, True)

        if width * height * height < 3000:  # less work than three BLAS calls
            for j in range(width):
                column = panel + j * height
                for k in range(j):
                    source = panel + k * height + j
                    subtract(L, column + j, source, L[source], height - j)
                if not L[column + j] > 0:
                    return front.first + j
                inverse = 1 / np.sqrt(L[column + j])
                for i in range(U(j), U(height)):
                    L[U(column) + i] *= inverse
            for j in range(below):
                for i in range(j, below):
                    product = 0.0
                    for k in range(width):
                        source = panel + k * height + width
                        product += L[U(source + i)] * L[U(source + j)]
                    updates[U(update + j * below + i)] = -product
        else:
            top, rest = block(L, panel, height), block(L, panel + width, height)
            failed = potrf(room, width, top)
            if failed:
                return front.first + failed - 1
            if below:
                trsm(room, TRANSPOSED, below, width, top, rest)
                syrk(room, below, width, -1.0, rest, 0.0, block(updates, update, below))
        add_children(s, False)
    return -1
