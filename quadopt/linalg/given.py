"""From the caller's matrix to an operator, and noticing if it is later changed in place."""

from typing import Any

import numpy as np
from scipy import sparse

from quadopt.inputs.matrices import as_symmetric
from quadopt.linalg.blas import matmul
from quadopt.linalg.least_squares.primal import GramOperator
from quadopt.linalg.operators import DenseOperator, MatrixFreeOperator, Operator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.vectors import norms, probe, quotient, scaled, worst_ratio
from quadopt.types import Array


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
        self.state = self._fingerprint(), operator

    @classmethod
    def over(cls, given: Any, operator: Operator) -> "Watch | None":
        """Return a watch, unless the operator is ours or was copied from lists or a frame."""
        if isinstance(given, np.ndarray) and given.dtype.kind in "fiub":
            return cls(np.asarray(given), operator)
        if isinstance(given, Operator) or isinstance(operator, DenseOperator):
            return None
        return cls(given, operator)

    def _fingerprint(self) -> bytes:
        A, v = self.given, probe(self.given.shape[1])
        if type(A) is not np.ndarray:
            return np.asarray(A @ v.copy()).tobytes()
        if A.dtype == np.float64:
            return matmul(A, v).tobytes()
        return np.einsum("ij,j", A, v).tobytes()  # which makes no float64 copy

    def operator(self) -> Operator:
        """Return the operator, checked and wrapped afresh if the matrix has changed."""
        mark, (known, operator) = self._fingerprint(), self.state
        if mark != known:
            old, operator = operator, as_operator(self.given)
            if operator.shape != old.shape:
                raise ValueError(f"A has been resized from {old.shape}. Pose a new problem.")
            operator.follow(old)
            self.state = mark, operator
        return operator


class RowWatch:
    """Knows a regression's rows by their gradient at a fixed point."""

    def __init__(self, operator: GramOperator) -> None:
        self.watched, self.inverse = operator, quotient(1.0, np.sqrt(operator.design.squares()))
        self.known = self._fingerprint()

    @np.errstate(all="ignore")
    def _fingerprint(self) -> Array:
        design = self.watched.design
        point = np.multiply.outer(self.inverse * probe(design.d), design.target_size + 1e-100)
        return np.nan_to_num(scaled(self.inverse, design.normal(point, True)), posinf=0, neginf=0)

    def operator(self) -> Operator:
        """Return the operator, whose means and b would be stale if the rows had changed."""
        # The rounding depends on the number of threads, which may change.
        if worst_ratio(norms(self._fingerprint() - self.known), norms(self.known)) > 1e-11:
            raise ValueError("X, y or sample_weight has been changed in place. Pose a new problem.")
        return self.watched
