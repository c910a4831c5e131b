"""The compiled active-set method, as a quick guess at the active bounds of a dense problem."""

import numpy as np

from quadopt.constraints.methods import MOST_UPDATED, NO_ROOT
from quadopt.inputs.bounds import Bounds
from quadopt.linalg.kernels.pivoting import pivot
from quadopt.linalg.vectors import power_of_two
from quadopt.types import Array

_STORED = 2**24  # entries of A that may be made from its root


def by_updating(A: Array, b: Array, bounds: Bounds, diagonal: Array | None = None) -> Array | None:
    """Return a guess at the minimiser, or None if too many unknowns are free.

    With a `diagonal`, the matrix is AᵀA + diag(diagonal), and is never formed whole.
    """
    d = len(b)
    if diagonal is None:
        unit = 1 / power_of_two(np.sqrt(A.diagonal()))
        starts, values, root = d * np.arange(d + 1), (A * unit * unit[:, None]).ravel(), NO_ROOT
        rows = starts[:-1], starts[1:], np.empty(0, np.uint32), values
    else:
        unit = 1 / power_of_two(np.sqrt(np.einsum("ij,ij->j", A, A) + diagonal))
        values, root = np.empty(d + min(d * d, _STORED)), np.multiply(A.T, unit[:, None], order="C")
        values[:d] = diagonal * unit**2
        rows = np.zeros(d, np.int64), np.zeros(d, np.int64), np.empty(0, np.uint32), values
    limits = np.array(bounds) / unit
    x = np.clip(0.0, *limits)
    side = Bounds(*limits).active(x)
    pivot(rows, root, unit * b, limits, x, side, MOST_UPDATED, 50 + 8 * min(d, 2 * MOST_UPDATED))
    return unit * x if np.count_nonzero(side == 0) < MOST_UPDATED and np.isfinite(x).all() else None
