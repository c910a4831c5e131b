"""Triangular solves with a supernodal factor."""

from quadopt.linalg.kernels import U, kernel
from quadopt.types import Array


@kernel
def forward(
    chosen: Array, fronts: Array, rows: Array, L: Array, b: Array, x: Array, local: Array
) -> None:
    """Solve Lx = b for the chosen fronts. x starts at zero, and gathers the updates."""
    for s in chosen:
        front = fronts[s]
        height, width, first, at = U(front.height), U(front.width), U(front.first), U(front.rows)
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
    """Apply L⁻ᵀ for the chosen fronts, last to first, in place."""
    for k in range(len(chosen) - 1, -1, -1):
        front = fronts[chosen[k]]
        height, width, first, at = U(front.height), U(front.width), U(front.first), U(front.rows)
        for i in range(width, height):
            local[i] = x[rows[at + i]]
        for back in range(width):
            j = width - back - U(1)
            column = U(front.panel) + j * height
            value = x[first + j]
            for i in range(j + U(1), height):
                value -= L[column + i] * local[i]
            x[first + j] = local[j] = value / L[column + j]
