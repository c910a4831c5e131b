"""Selected inversion: Z = A⁻¹ on the pattern of L (Takahashi, Fagan and Chen, 1973).

ZL = L⁻ᵀ is upper triangular, so each column of Z follows from later ones, and needs only entries
that are on the pattern too. Z is stored just as L is.
"""

import numpy as np

from quadopt.linalg.kernels import U, inlined, kernel
from quadopt.linalg.kernels.lapack import PLAIN, TRANSPOSED, Scratch, block, gemm, potri, symm, trsm
from quadopt.types import Array

SMALL_FRONT = 32  # the height up to which loops beat four BLAS calls


@inlined
def _position(rows: Array, front: np.void, row: int) -> int:
    """Return where a row is among a front's, which are sorted."""
    if row < front.first + front.width:
        return row - front.first
    low, count = front.rows + front.width, front.height - front.width + 0
    while count > 1:
        half = count >> 1
        low += half * (rows[U(low + half)] <= row)
        count -= half
    return low - front.rows


@inlined
def _column(L: Array, at: int, count: int, Z: Array, to: int, step: int) -> None:
    """Find a column of Z, from its diagonal at `to` down through `count` more rows.

    L's column begins at `at`. Each later column of Z has its diagonal `step` further on.
    """
    inverse = 1 / L[U(at)]
    for i in range(U(count)):
        Z[U(to + 1) + i] = 0.0
    for j in range(1, count + 1):
        later, entry = to + j * step - j, L[U(at + j)] * inverse
        across = Z[U(later + j)] * L[U(at + j)]
        for i in range(U(j + 1), U(count + 1)):
            Z[U(to) + i] -= Z[U(later) + i] * entry
            across += Z[U(later) + i] * L[U(at) + i]
        Z[U(to + j)] -= across * inverse
    diagonal = inverse
    for i in range(U(1), U(count + 1)):
        diagonal -= L[U(at) + i] * Z[U(to) + i]
    Z[U(to)] = diagonal * inverse


@kernel
def invert_band(L: Array, step: int, Z: Array) -> None:
    """Fill Z for a flat band factor, whose columns each take `step` entries."""
    order = len(L) // step
    for j in range(order - 1, -1, -1):
        _column(L, j * step, min(step, order - j) - 1, Z, j * step, step)


@kernel
def invert_fronts(
    chosen: Array,
    fronts: Array,
    rows: Array,
    node: Array,
    L: Array,
    Z: Array,
    square: Array,
    places: Array,
    room: Scratch,
) -> None:
    """Fill the chosen fronts' panels, last to first. `node` has each column's front."""
    for k in range(len(chosen) - 1, -1, -1):
        front = fronts[chosen[k]]
        height, width, panel = np.int64(front.height), np.int64(front.width), front.panel
        below, at, small = height - width, front.rows + width, height <= SMALL_FRONT

        # Gather Z on the rows below, from the panels of the fronts that own them.
        corner, step, end = width * (height + 1) if small else 0, height if small else below, -1
        for j in range(below):
            row = np.int64(rows[U(at + j)])
            above = fronts[node[U(row)]]
            if row >= end:
                end = above.first + above.width
                for i in range(j, below):
                    places[U(i)] = _position(rows, above, np.int64(rows[U(at + i)]))
            source = above.panel + (row - above.first) * above.height
            for i in range(U(j), U(below)):
                square[U(corner + j * step) + i] = Z[U(source) + places[i]]

        if small:
            for j in range(width - 1, -1, -1):
                diagonal = j * (height + 1)
                _column(L, panel + diagonal, height - j - 1, square, diagonal, height + 1)
                for i in range(U(diagonal), U(diagonal + height - j)):
                    Z[U(panel) + i] = square[i]
            continue

        # With Y = L₂₁L₁₁⁻¹: Z₂₁ = −Z₂₂Y, and Z₁₁ = (L₁₁L₁₁ᵀ)⁻¹ − YᵀZ₂₁.
        for j in range(width):
            for i in range(U(width)):
                Z[U(panel + j * height) + i] = L[U(panel + j * height) + i] if i >= U(j) else 0.0
            for i in range(U(below)):
                square[U((below + j) * below) + i] = L[U(panel + j * height + width) + i]
        top, rest = block(Z, panel, height), block(Z, panel + width, height)
        potri(room, width, top)
        if below:
            Y = block(square, below * below, below)
            trsm(room, PLAIN, below, width, 1.0, block(L, panel, height), Y)
            symm(room, below, width, -1.0, block(square, 0, below), Y, rest)
            gemm(room, (TRANSPOSED, PLAIN), (width, width, below), -1.0, Y, rest, 1.0, top)


@kernel
def look_up(
    fronts: Array, rows: Array, node: Array, Z: Array, lower: Array, upper: Array, out: Array
) -> None:
    """Set out to the entries of Z in rows `lower` and columns `upper`, which are no greater."""
    for p in range(len(out)):
        front = fronts[node[upper[p]]]
        column = front.panel + (np.int64(upper[p]) - front.first) * front.height
        out[p] = Z[column + _position(rows, front, np.int64(lower[p]))]
