"""Triangular solves with a supernodal factor."""

import numpy as np

from quadopt.linalg.kernels import U, kernel, short
from quadopt.linalg.kernels.lapack import PLAIN, TRANSPOSED, Scratch, block, gemm, trsm
from quadopt.types import Array

_VECTORISED_FROM_HEIGHT = 16
_BLAS_FROM_WIDTH = 12  # a narrower front is less work than two BLAS calls


@kernel
def forward(
    chosen: Array, fronts: Array, rows: Array, L: Array, b: Array, x: Array, local: Array
) -> None:
    """Solve Lx = b for the chosen fronts. x starts at zero, and gathers the updates."""
    for s in chosen:
        front = fronts[s]
        height, width, first, at = U(front.height), U(front.width), U(front.first), U(front.rows)
        if height < _VECTORISED_FROM_HEIGHT:
            for j in range(width):
                column = U(front.panel) + j * height
                x[first + j] = value = (b[first + j] + x[first + j]) * (1 / L[column + j])
                for i in range(j + U(1), height):
                    short()
                    x[rows[at + i]] -= L[column + i] * value
            continue
        for i in range(height):
            local[i] = 0.0
        for j in range(width):
            column = U(front.panel) + j * height
            x[first + j] = value = (b[first + j] + x[first + j] + local[j]) / L[column + j]
            for i in range(j + U(1), height):
                local[i] -= L[column + i] * value
        for i in range(width, height):
            x[rows[at + i]] += local[i]


@kernel
def backward(chosen: Array, fronts: Array, rows: Array, L: Array, x: Array, local: Array) -> None:
    """Apply L⁻ᵀS for the chosen fronts, last to first, in place."""
    for k in range(len(chosen) - 1, -1, -1):
        front = fronts[chosen[k]]
        height, width, first, at = U(front.height), U(front.width), U(front.first), U(front.rows)
        vectorised = height >= _VECTORISED_FROM_HEIGHT
        for i in range(width, height if vectorised else width):
            local[i] = x[rows[at + i]]
        for back in range(width):
            j = width - back - U(1)
            column = U(front.panel) + j * height
            value = x[first + j] if j < U(front.positive) else -x[first + j]
            if vectorised:
                for i in range(j + U(1), height):
                    value -= L[column + i] * local[i]
            else:  # from the bottom up, so that the newest entry is needed last
                for up in range(U(1), height - j):
                    short()
                    value -= L[column + height - up] * x[rows[at + height - up]]
            x[first + j] = local[j] = value * (1 / L[column + j])


@kernel
def both_ways(
    every: Array, fronts: Array, rows: Array, L: Array, order: Array, b: Array, out: Array
) -> None:
    """Solve on one thread, in the caller's ordering."""
    x, local = np.empty(len(b)), np.empty(len(b))
    for i in range(len(b)):
        out[i], x[i] = b[order[i]], 0.0
    forward(every, fronts, rows, L, out, x, local)
    backward(every, fronts, rows, L, x, local)
    for i in range(len(b)):
        out[order[i]] = x[i]


@kernel
def forward_block(
    fronts: Array, rows: Array, L: Array, x: Array, local: Array, room: Scratch
) -> None:
    """Apply L⁻¹ in place, to a C-ordered x of shape (d, k). To BLAS, its rows are columns."""
    k = x.shape[1]
    for front in fronts:
        height, width, first, at = front.height + 0, front.width + 0, front.first, front.rows
        if width < _BLAS_FROM_WIDTH:
            for j in range(width):
                column, own = front.panel + j * height, U(first + j)
                inverse = 1 / L[U(column + j)]
                for c in range(U(k)):
                    x[own, c] = local[0, c] = x[own, c] * inverse
                for i in range(j + 1, height):
                    row, entry = rows[U(at + i)], L[U(column + i)]
                    for c in range(U(k)):
                        x[row, c] -= entry * local[0, c]
            continue
        solved, below = block(x, first * k, k), height - width
        trsm(room, TRANSPOSED, k, width, 1.0, block(L, front.panel, height), solved)
        if below:
            gemm(room, (PLAIN, TRANSPOSED), (k, below, width), 1.0, solved,
                 block(L, front.panel + width, height), 0.0, block(local, 0, k))  # fmt: skip
        for i in range(below):
            row = rows[U(at + width + i)]
            for c in range(U(k)):
                x[row, c] -= local[U(i), c]


@kernel
def backward_block(
    fronts: Array, rows: Array, L: Array, x: Array, local: Array, room: Scratch
) -> None:
    """As `forward_block`, for L⁻ᵀ."""
    k = x.shape[1]
    for s in range(len(fronts) - 1, -1, -1):
        front = fronts[s]
        height, width, first, at = front.height + 0, front.width + 0, front.first, front.rows
        if width < _BLAS_FROM_WIDTH:
            for j in range(width - 1, -1, -1):
                column, own = front.panel + j * height, U(first + j)
                for c in range(U(k)):
                    local[0, c] = x[own, c]
                for i in range(j + 1, height):
                    row, entry = rows[U(at + i)], L[U(column + i)]
                    for c in range(U(k)):
                        local[0, c] -= entry * x[row, c]
                inverse = 1 / L[U(column + j)]
                for c in range(U(k)):
                    x[own, c] = local[0, c] * inverse
            continue
        solved, below = block(x, first * k, k), height - width
        for i in range(below):
            row = rows[U(at + width + i)]
            for c in range(U(k)):
                local[U(i), c] = x[row, c]
        if below:
            gemm(room, (PLAIN, PLAIN), (k, width, below), -1.0, block(local, 0, k),
                 block(L, front.panel + width, height), 1.0, solved)  # fmt: skip
        trsm(room, PLAIN, k, width, 1.0, block(L, front.panel, height), solved)


@kernel
def move_rows(order: Array, whole: Array, first: int, x: Array, back: bool) -> None:
    """Set x to whole[order], from column `first` on, or else copy it back."""
    for i in range(len(order)):
        for c in range(U(x.shape[1])):
            if back:
                whole[order[i], U(first) + c] = x[i, c]
            else:
                x[i, c] = whole[order[i], U(first) + c]
