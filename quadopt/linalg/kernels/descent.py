"""The operations of a descent method on rows low:high, each in one pass over memory."""

import numpy as np

from quadopt.linalg.kernels import kernel
from quadopt.types import Array

U = np.uint64  # unsigned indices spare Numba a check for negative ones


@kernel
def curvature(
    low: int, high: int, indptr: Array, indices: Array, data: Array, p: Array, q: Array
) -> float:
    """Set q = A·p and return pᵀq."""
    out = 0.0
    for i in range(U(low), U(high)):
        value = 0.0
        for k in range(indptr[i], indptr[i + U(1)]):
            value += data[k] * p[indices[k]]
        q[i] = value
        out += value * p[i]
    return out


@kernel
def advance(
    low: int, high: int, step: float, p: Array, q: Array, inverse: Array, w: Array, r: Array
) -> tuple[float, float]:
    """Move w by step·p, and return rᵀr and rᵀz."""
    rr = rz = 0.0
    for i in range(U(low), U(high)):
        w[i] += step * p[i]
        r[i] = value = r[i] - step * q[i]
        rr += value * value
        rz += value * inverse[i] * value
    return rr, rz


@kernel
def turn(low: int, high: int, keep: float, inverse: Array, r: Array, p: Array) -> None:
    """Set p = z + keep·p."""
    for i in range(U(low), U(high)):
        p[i] = inverse[i] * r[i] + keep * p[i]
