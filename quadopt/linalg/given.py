"""From the caller's matrix to an operator, and noticing if it is later changed in place."""

from typing import Any

import numpy as np
from scipy import sparse

from quadopt.inputs.matrices import as_symmetric
from quadopt.linalg.blas import matmul
from quadopt.linalg.operators import DenseOperator, MatrixFreeOperator, Operator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.vectors import probe


def as_operator(A: Any) -> Operator:
    """Check a caller's matrix and wrap it."""
    if type(A) is not np.ndarray and isinstance(A, Operator):
        return A
    A = as_symmetric(A)
    if type(A) is np.ndarray:
        return DenseOperator(A)
    return SparseOperator(A) if sparse.issparse(A) else MatrixFreeOperator(A)


class Watch:
    """Knows the caller's matrix by its product with a fixed vector."""

    def __init__(self, given: Any, operator: Operator) -> None:
        self.given = given
        self.state = self._print(), operator

    @classmethod
    def over(cls, given: Any, operator: Operator) -> "Watch | None":
        """Return a watch, unless the operator is ours or was copied from lists or a frame."""
        if isinstance(given, np.ndarray) and given.dtype.kind in "fiub":
            return cls(np.asarray(given), operator)
        if isinstance(given, Operator) or isinstance(operator, DenseOperator):
            return None
        return cls(given, operator)

    def _print(self) -> bytes:
        A, v = self.given, probe(self.given.shape[1])
        if type(A) is not np.ndarray:
            return np.asarray(A @ v.copy()).tobytes()
        if A.dtype == np.float64:
            return matmul(A, v).tobytes()
        return np.einsum("ij,j", A, v).tobytes()  # which makes no float64 copy

    def operator(self) -> Operator:
        """Return the operator, checked and wrapped afresh if the matrix has changed."""
        mark, (known, operator) = self._print(), self.state
        if mark != known:
            old, operator = operator, as_operator(self.given)
            if operator.shape != old.shape:
                raise ValueError(f"A has been resized from {old.shape}. Pose a new problem.")
            operator.follow(old)
            self.state = mark, operator
        return operator
