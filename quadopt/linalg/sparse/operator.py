"""A sparse symmetric matrix as an operator."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from quadopt.linalg.dense import DenseFactor, Factor, root_diagonal
from quadopt.linalg.operators import Operator
from quadopt.linalg.sparse.pattern import Pattern
from quadopt.types import Array

_DENSE_UP_TO = 100  # the order below which a dense factor is quicker than any analysis


class SparseOperator(Operator):
    """A symmetric matrix in canonical CSR with 32-bit indices."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix.shape[0])
        self.matrix = matrix
        self.small = self.shape[0] <= _DENSE_UP_TO
        self.terms = int((matrix.indptr[1:] - matrix.indptr[:-1]).max())
        self.known: list[Pattern] = []  # the last pattern seen, shared with related problems

    def __matmul__(self, x: Array) -> Array:
        return self.matrix @ x

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def toarray(self) -> Array:
        return self.matrix.toarray()

    def magnitudes(self, u: Array) -> Array:
        A = self.matrix
        return sparse.csr_array((np.abs(A.data), A.indices, A.indptr), shape=A.shape) @ u

    def pattern(self) -> Pattern:
        """Return the matrix's pattern, reusing the last one's analysis if it is the same."""
        for pattern in self.known[:]:
            if pattern.matches(self.matrix):
                return pattern
        root_diagonal(self.diagonal())
        pattern = Pattern(self.matrix)
        self.known[:] = [pattern]
        return pattern

    def step_cost(self) -> float:
        return self.matrix.nnz + 5.0 * self.shape[0]

    def factor_cost(self, effort: int) -> float:
        return 0.0 if self.small else self.pattern().factor_cost(effort)

    def _factorise(self, single: bool) -> Factor:
        if self.small:
            return DenseFactor(self.toarray().T, overwrite=True)
        return self.pattern().factor(self.matrix.data, self.diagonal(), self.terms)

    def fresh(self) -> Self:
        return type(self)(self.matrix)
