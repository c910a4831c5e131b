"""The test that A is positive semidefinite, to within its rounding."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.sparse import triplets
from quadopt.linalg.sparse.factorisation import panels
from quadopt.linalg.sparse.pattern import Pattern
from quadopt.types import EPS, Array, Matrix

# The negative eigenvalue, at a unit diagonal, that rounding explains in float64 and in float32.
_ROUNDING, _SINGLE_ROUNDINGS = EPS**0.5, (1e-6, 3e-6, 1e-5, 1e-4)
_DENSE_UP_TO = 250  # rows that are not empty


def check_convex(A: Matrix) -> float:
    """Refuse an A that has no factor even when its diagonal is raised by its rounding.

    Return the share of the diagonal that it needed, if that was more than float64's rounding.
    """
    diagonal = A.diagonal()
    if diagonal.min() < -16 * EPS * diagonal.max():
        raise _indefinite()
    if not isinstance(A, np.ndarray):
        rows, columns, values = triplets(A)
        sums = np.bincount(rows, np.abs(values), len(diagonal))
        if np.all(sums <= (2 + _ROUNDING) * diagonal):  # Gershgorin's discs
            return 0.0
        if np.count_nonzero(touched := sums > 0) <= _DENSE_UP_TO:
            places, kept, diagonal = np.cumsum(touched) - 1, values != 0, diagonal[touched]
            A = np.zeros((len(diagonal),) * 2)
            A[places[rows[kept]], places[columns[kept]]] = values[kept]
    empty = (diagonal <= 0) * max(32 * EPS * diagonal.max(), np.finfo(float).tiny)
    if _has_factor(A, _ROUNDING * diagonal + empty):
        return 0.0
    values = A if isinstance(A, np.ndarray) else A.data
    for share in _SINGLE_ROUNDINGS if np.array_equal(values, values.astype(np.float32)) else ():
        if _has_factor(A, share * diagonal + empty):
            return share
    raise _indefinite()


def _indefinite() -> NotPositiveDefiniteError:
    return NotPositiveDefiniteError(
        "A is not positive definite, nor semidefinite: it is indefinite beyond rounding, so the "
        "problem is not convex. Check A's signs, or add a penalty to its diagonal."
    )


def _has_factor(A: Matrix, shift: Array) -> bool:
    if isinstance(A, np.ndarray):
        shifted = A.copy()
        shifted.ravel()[:: len(A) + 1] += shift
        return not lapack.dpotrf(shifted.T, 1, 0, 1)[1]
    try:
        shifted = A + sparse.diags_array(shift, format="csr")
        panels(Pattern(shifted, len(shift)).analysis(), shifted.data, shifted.diagonal())
    except NotPositiveDefiniteError:
        return False
    return True
