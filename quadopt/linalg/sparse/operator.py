"""A sparse symmetric matrix as an operator."""

from typing import Any, Self

import numpy as np

from quadopt.inputs.sparse import with_values
from quadopt.linalg.dense import DenseFactor
from quadopt.linalg.factor import Factor, root_diagonal
from quadopt.linalg.operators import Operator
from quadopt.linalg.sparse.pattern import COMPILED_FROM, Pattern
from quadopt.linalg.threads import workers
from quadopt.types import Array

DENSE_UP_TO = 100  # the order below which a dense factor is quicker than any analysis


class SparseOperator(Operator):
    """A symmetric matrix in canonical CSR with 32-bit indices."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix.shape[0])
        self.matrix = matrix
        self.small = self.shape[0] < COMPILED_FROM
        self.terms = int((matrix.indptr[1:] - matrix.indptr[:-1]).max())
        self.known: list[Pattern] = []  # the last pattern seen, shared with related problems

    def __matmul__(self, x: Array) -> Array:
        return self.matrix @ x

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def toarray(self) -> Array:
        return self.matrix.toarray()

    def magnitudes(self, u: Array) -> Array:
        return with_values(self.matrix, np.abs(self.matrix.data)) @ u

    def with_same_pattern(self, A: Any) -> Self | None:
        """Wrap A at a glance if it is plainly symmetric, finite and of the known pattern."""
        if not (
            self.known and getattr(A, "format", "") in ("csr", "csc") and A.shape == self.shape
        ):
            return None
        pattern, data = self.known[0], A.data
        if not (pattern.matches(A) and data.shape == A.indices.shape and data.dtype == np.float64):
            return None
        if not (
            data.flags.c_contiguous
            and np.isfinite(data).all()
            and (data.take(pattern.mirror) == data).all()
        ):
            return None
        matrix = with_values(self.matrix, data)
        matrix.indptr, matrix.indices = (
            np.ascontiguousarray(A.indptr),
            np.ascontiguousarray(A.indices),
        )
        return type(self)(matrix)

    def pattern(self) -> Pattern:
        """Return the matrix's pattern, reusing the last one's analysis if it is the same."""
        for pattern in self.known[:]:
            if pattern.matches(self.matrix):
                return pattern
        root_diagonal(self.diagonal())
        pattern = Pattern(self.matrix)
        self.known[:] = [pattern]
        return pattern

    def extended_residual(self, b: Array, w: Array) -> Array:
        return (b - self.matrix @ w.astype(np.longdouble)).astype(np.float64)

    def restricted(self, free: Array) -> Operator:
        return SparseOperator(self.matrix[free][:, free])

    def plus_diagonal(self, extra: Array) -> Operator:
        matrix = with_values(self.matrix, self.matrix.data.copy())
        matrix.setdiag(self.diagonal() + extra)  # which is stored, so the pattern stays
        other = SparseOperator(matrix)
        other.follow(self)
        return other

    def step_cost(self, columns: int) -> float:
        return (self.matrix.nnz + 5.0 * self.shape[0]) * columns

    def factor_cost(self, effort: int) -> float:
        return 0.0 if self.shape[0] <= DENSE_UP_TO else self.pattern().factor_cost(effort)

    def diameter(self) -> int:
        return self.pattern().levels[1]

    def _factorise(self, single: bool) -> Factor:
        if self.shape[0] <= DENSE_UP_TO:
            return DenseFactor(self.toarray().T, overwrite=True)
        return self.pattern().factor(self.matrix.data, self.diagonal(), self.terms)

    def follow(self, old: Operator) -> None:
        if isinstance(old, SparseOperator):
            self.known = old.known

    def fresh(self) -> Self:
        return type(self)(self.matrix)


def balanced_cuts(matrix: Any, least: int) -> Array:
    """Return row boundaries that give each thread an equal share of at least `least` entries."""
    count = min(matrix.nnz // least, workers()) if matrix.nnz >= 2 * least else 1
    cuts = np.searchsorted(matrix.indptr, (matrix.nnz * np.arange(count + 1) // count).astype("i4"))
    cuts[0], cuts[-1] = 0, matrix.shape[0]
    return cuts
