"""Passes over rows low..high of a CSR matrix and of C-ordered arrays of shape (d, k)."""

import numpy as np

from quadopt.linalg.kernels import U, fused_scalar, kernel, unreordered
from quadopt.types import Array

_VECTORISED_FROM = 16  # columns; a shorter loop over them takes longer to enter than to run


@kernel
def multiply(
    low: int, high: int, matrix: tuple[Array, Array, Array], x: Array, b: Array, out: Array
) -> Array:
    """Set out to Ax, or to b − Ax unless b is empty. Return xᵀ·out for each column."""
    (indptr, indices, data), k = matrix, U(x.shape[1])
    sums, row, last = np.zeros(k), np.empty(k + U(3)), k - U(1)
    for i in range(U(low), U(high)):
        if k < _VECTORISED_FROM:  # four sums at a time stay in registers
            for c in range(U(0), k, U(4)):
                c1, c2, c3 = min(c + U(1), last), min(c + U(2), last), min(c + U(3), last)
                s0 = s1 = s2 = s3 = 0.0
                for p in range(indptr[i], indptr[i + U(1)]):
                    j, entry = indices[p], data[p]
                    s0, s1 = s0 + entry * x[j, c], s1 + entry * x[j, c1]
                    s2, s3 = s2 + entry * x[j, c2], s3 + entry * x[j, c3]
                row[c], row[c + U(1)], row[c + U(2)], row[c + U(3)] = s0, s1, s2, s3
        else:
            for c in range(k):
                row[c] = 0.0
            for p in range(indptr[i], indptr[i + U(1)]):
                j, entry = indices[p], data[p]
                for c in range(k):
                    row[c] += entry * x[j, c]
        if len(b):
            for c in range(k):
                row[c] = b[i, c] - row[c]
        for c in range(k):
            out[i, c] = row[c]
            sums[c] += row[c] * x[i, c]
    return sums


@kernel
def advance(low: int, high: int, step: Array, inverse: Array, vectors: tuple[Array, ...]) -> Array:
    """Move w by step·p. Return rᵀr and rᵀ(inverse·r), of shape (2, k)."""
    w, r, p, q = vectors
    sums = np.zeros((2, len(step)))
    for i in range(U(low), U(high)):
        for c in range(U(len(step))):
            w[i, c] += step[c] * p[i, c]
        for c in range(U(len(step))):
            r[i, c] = value = r[i, c] - step[c] * q[i, c]
            sums[0, c] += value * value
            sums[1, c] += value * inverse[i] * value
    return sums


@kernel
def redirect(low: int, high: int, keep: Array, inverse: Array, z: Array, p: Array) -> None:
    """Set p to inverse·z + keep·p."""
    for i in range(U(low), U(high)):
        for c in range(U(len(keep))):
            p[i, c] = inverse[i] * z[i, c] + keep[c] * p[i, c]


@unreordered
def multiply_precisely(
    A: tuple[Array, Array, Array], by_column: bool, x: Array, high: Array, low: Array
) -> None:
    """Add Ax to high + low, in doubled precision (Ogita, Rump and Oishi, 2005). A is CSR or CSC."""
    indptr, indices, values = A
    for outer in range(U(len(indptr) - 1)):
        for p in range(indptr[outer], indptr[outer + U(1)]):
            i, j = (U(indices[p]), outer) if by_column else (outer, U(indices[p]))
            for c in range(U(x.shape[1])):
                term, before = values[p] * x[j, c], high[i, c]
                high[i, c] = after = before + term
                share, lost = after - before, fused_scalar(values[p], x[j, c], -term)
                low[i, c] += (before - (after - share)) + (term - share) + lost
