"""A sparse symmetric matrix as an operator."""

from typing import Any

import numpy as np

from quadopt.linalg.operators import Operator
from quadopt.types import Array


class SparseOperator(Operator):
    """A symmetric matrix in canonical CSR."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix.shape[0])
        self.matrix = matrix
        self.terms = int(np.diff(matrix.indptr).max())

    def __matmul__(self, x: Array) -> Array:
        return self.matrix @ x

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def toarray(self) -> Array:
        return self.matrix.toarray()

    def magnitudes(self, u: Array) -> Array:
        return abs(self.matrix) @ u
