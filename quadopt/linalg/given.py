"""From the caller's matrix to an operator, and noticing if it is later changed in place."""

from typing import Protocol

import numpy as np
from scipy import sparse

from quadopt.inputs.matrices import as_symmetric
from quadopt.linalg.blas import matmul
from quadopt.linalg.operators import DenseOperator, MatrixFreeOperator, Operator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.vectors import probe
from quadopt.types import Unchecked


def as_operator(A: Unchecked, like: Operator | None = None) -> Operator:
    """Check a caller's matrix and wrap it. If sparse, it shares the analysis of one `like` it."""
    if type(A) is not np.ndarray and isinstance(A, Operator):
        return A
    known = like.known if isinstance(like, SparseOperator) else None
    if isinstance(like, SparseOperator) and (same := like.with_same_pattern(A)):
        return same
    matrix = as_symmetric(A)
    if type(matrix) is np.ndarray:
        return DenseOperator(matrix)
    return SparseOperator(matrix, known) if sparse.issparse(matrix) else MatrixFreeOperator(matrix)


def snapshot(A: Operator) -> DenseOperator | SparseOperator:
    """Return a copy that shares no memory with the caller's matrix."""
    if isinstance(A, SparseOperator):
        return SparseOperator(A.tosparse(), A.known)
    if isinstance(A, MatrixFreeOperator):
        raise TypeError(
            "A factor needs A's entries, which a LinearOperator does not show. Pass an array or a "
            "sparse matrix, or use quadopt.solve."
        )
    return DenseOperator(np.asarray(A))


class Watch(Protocol):
    """Notices if the caller changes a problem's data in place."""

    def replacement(self) -> Operator | None:
        """Return an operator for the data as they are now, if they have ever changed."""


class MatrixWatch:
    """Knows the caller's matrix by its product with a fixed vector."""

    def __init__(self, given: Unchecked, operator: Operator) -> None:
        self.given = given
        self.state = self._fingerprint(), operator, False

    @classmethod
    def over(cls, given: Unchecked, operator: Operator) -> "MatrixWatch | None":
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

    def replacement(self) -> Operator | None:
        mark, (known, operator, changed) = self._fingerprint(), self.state
        if mark != known:
            old, operator = operator, as_operator(self.given, operator)
            if operator.shape != old.shape:
                raise ValueError(f"A has been resized from {old.shape}. Pose a new problem.")
            self.state = mark, operator, (changed := True)
        return operator if changed else None
