"""Units for the unknowns and the rows of a constrained problem, as logarithms to base two."""

import numpy as np

from quadopt.linalg.kernels import kernel
from quadopt.types import Array

_SWEEPS = 6


@kernel
def balance(indptr: Array, indices: Array, logs: Array, curvature: Array, units: Array) -> None:
    """Bring the geometric means to 1 (Curtis and Reid, 1972), which undoes the caller's units.

    `logs` has the sizes of C's entries in CSR form, and `curvature` those of A's diagonal. NaN
    marks a zero. With no `indices`, C is dense.
    """
    d, size = len(curvature), len(units)
    sums, counts = np.empty(d), np.empty(d)
    for j in range(d):
        units[j] = -curvature[j] / 2 if curvature[j] == curvature[j] else 0.0
    for _ in range(_SWEEPS):
        for j in range(d):
            sums[j] = counts[j] = 0.0
        for i in range(size - d):
            total = count = 0.0
            for p in range(indptr[i], indptr[i + 1]):
                if logs[p] == logs[p]:
                    j = indices[p] if len(indices) else p - indptr[i]
                    total, count = total + logs[p] + units[j], count + 1
            units[d + i] = -total / max(count, 1.0)
            for p in range(indptr[i], indptr[i + 1]):
                if logs[p] == logs[p]:
                    j = indices[p] if len(indices) else p - indptr[i]
                    sums[j] += logs[p] + units[d + i]
                    counts[j] += 1
        for j in range(d):
            if curvature[j] == curvature[j]:
                share = 0.5 if counts[j] else 1.0
                units[j] = -share * curvature[j] / 2 - (1 - share) * sums[j] / max(counts[j], 1.0)
            else:
                units[j] = -sums[j] / max(counts[j], 1.0)


@kernel
def level(
    indptr: Array, indices: Array, logs: Array, curvature: Array, units: Array, sweeps: int
) -> None:
    """Bring each row's largest entry towards 1 (Ruiz, 2001). A's is on its diagonal."""
    d, size = len(curvature), len(units)
    tops = np.empty(size)
    for sweep in range(sweeps):
        for i in range(size):
            known = i < d and curvature[i] == curvature[i]
            tops[i] = curvature[i] + 2 * units[i] if known else -np.inf
        for i in range(size - d):
            for p in range(indptr[i], indptr[i + 1]):
                if logs[p] == logs[p]:
                    j = indices[p] if len(indices) else p - indptr[i]
                    entry = logs[p] + units[d + i] + units[j]
                    tops[d + i], tops[j] = max(tops[d + i], entry), max(tops[j], entry)
        for i in range(size):
            if tops[i] > -np.inf:  # the rows of C go first, and all the way
                units[i] -= tops[i] / 2 if sweep else tops[i] * (i >= d)
