"""A penalty for each of many targets, solved together behind one eigendecomposition."""

from typing import Any

import numpy as np
from scipy.linalg import eigh

from quadopt.errors import not_positive_definite
from quadopt.linalg.blas import matmul
from quadopt.linalg.dense import DenseFactor
from quadopt.linalg.factor import Factor, root_diagonal
from quadopt.linalg.least_squares.design import Design
from quadopt.linalg.least_squares.primal import GramOperator
from quadopt.linalg.vectors import scaled
from quadopt.types import Array


class PerTargetOperator(GramOperator):
    """Column j is multiplied by ZᵀZ + lams[j]·diag(units). Only its factor may solve it."""

    def __init__(self, design: Design, lams: Array, units: Any) -> None:
        self.lams, self.units = lams, np.broadcast_to(units, design.d)
        super().__init__(design, lams.min() * self.units)

    def penalised(self, w: Array) -> Array:
        return scaled(self.units, w) * self.lams

    def _factorise(self, single: bool) -> Factor:
        self._require_dense(4)
        return _EigenFactor(self)


class _EigenFactor(Factor):
    def __init__(self, A: PerTargetOperator) -> None:
        gram, inverse = A.design.gram(), A.units**-0.5
        self.scale = root_diagonal(gram.diagonal() + A.penalty)
        # The least penalty is the worst conditioned, and speaks for all.
        self.smallest = self.smallest_refined = DenseFactor(A.lower(False), True).smallest_refined
        product = scaled(inverse, gram) * inverse
        if not np.isfinite(product).all():
            raise not_positive_definite("its entries overflow")
        values, vectors = eigh(product, driver="evd", check_finite=False)
        self.V, self.values = scaled(inverse, vectors), values[:, None] + A.lams
        if not self.values.min() > 1e-12 * values.max():
            raise not_positive_definite("its small eigenvalues are lost in rounding")

    def solve(self, b: Array) -> Array:
        return matmul(self.V, matmul(self.V.T, b) / self.values)
