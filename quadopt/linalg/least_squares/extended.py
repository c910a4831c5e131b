"""QR in the platform's long double, for summaries small enough to afford it.

Rows that are gone cannot refine a fit, and a few rows do not average their rounding out.
"""

import numpy as np

from quadopt.types import Array

LONG = np.longdouble


def affordable(rows: int, columns: int) -> bool:
    """Say whether `triangular` takes under about two milliseconds."""
    return rows * columns**2 <= 250_000


def triangular(M: Array, d: int) -> tuple[Array, Array, Array]:
    """Return R, U and rest, as `compress` does, for M = [Z, T] with d columns of Z, in place."""
    height = min(len(M), d)
    for j in range(height):
        v = M[j:, j].copy()
        if length := np.sqrt(v.dot(v)):
            length = -length if v[0] < 0 else length
            v[0] += length
            block = M[j:, j + 1 :]
            block -= v[:, None] * (v.dot(block) / (length * v[0]))
            M[j:, j], M[j, j] = 0, -length
    return M[:height, :d].copy(), M[:height, d:].copy(), np.square(M[height:, d:]).sum(axis=0)
