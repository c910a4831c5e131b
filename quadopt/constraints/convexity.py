"""The test that A is positive semidefinite, to within its rounding."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.sparse import as_csr
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.types import EPS, Array, Matrix

# The negative eigenvalue, at a unit diagonal, that rounding explains in float64 and in float32.
_ROUNDING, _SINGLE_ROUNDING = EPS**0.5, 1e-4


def check_convex(A: Matrix) -> None:
    """Refuse an A that has no factor even when its diagonal is raised by its rounding."""
    diagonal = A.diagonal()
    if not isinstance(A, np.ndarray):
        sums = abs(A) @ np.ones(len(diagonal))
        if np.all(sums <= (2 + _ROUNDING) * diagonal):  # Gershgorin's discs
            return
        touched = np.flatnonzero(sums)
        A, diagonal = A[touched][:, touched], diagonal[touched]
    empty = (diagonal <= 0) * max(16 * EPS * diagonal.max(), np.finfo(float).tiny)
    if _has_factor(A, _ROUNDING * diagonal + empty):
        return
    values = A if isinstance(A, np.ndarray) else A.data
    single = np.array_equal(values, values.astype(np.float32))
    if not (single and _has_factor(A, _SINGLE_ROUNDING * diagonal + empty)):
        raise NotPositiveDefiniteError(
            "A is not positive definite, nor semidefinite: it is indefinite beyond rounding, so "
            "the problem is not convex. Check A's signs, or add a penalty to its diagonal."
        )


def _has_factor(A: Matrix, shift: Array) -> bool:
    if isinstance(A, np.ndarray):
        shifted = A.copy()
        shifted.ravel()[:: len(A) + 1] += shift
        return not lapack.dpotrf(shifted.T, 1, 0, 1)[1]
    try:
        SparseOperator(as_csr(A + sparse.diags_array(shift), "A")).factorise(single=False)
    except NotPositiveDefiniteError:
        return False
    return True
