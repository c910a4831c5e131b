"""A wide X as a square one with the same ridge fits, since a rotation leaves the penalty alone."""

import numpy as np
from scipy.linalg import solve_triangular

from quadopt.errors import NotPositiveDefiniteError
from quadopt.linalg.blas import matmul
from quadopt.linalg.least_squares.design import Design
from quadopt.linalg.least_squares.dual import DualOperator
from quadopt.linalg.least_squares.qr import row_space
from quadopt.types import Array


class Reduction:
    """Features whose plain penalty is the penalty Σ metric·w² on an unweighted design.

    Attributes
    ----------
    features : ndarray of shape (n, m), with m ≤ n
    """

    def __init__(self, design: Design, metric: Array) -> None:
        self.basis: Array | None = None
        self.dual = DualOperator(design, np.zeros(design.d), metric)
        try:
            factor = self.dual.factor()
            # With an intercept, this has gained a constant feature, which changes no fit.
            self.features = np.tril(factor.lower)  # type: ignore[attr-defined]
            if factor.smallest_refined > 1e-6:
                return
        except NotPositiveDefiniteError:
            pass
        columns = np.flatnonzero(np.isfinite(metric))
        basis, self.features = row_space(design, columns, metric[columns], exact_rank=True)
        rank = basis.shape[1]
        self.basis = np.zeros((design.d, max(rank, 1)))
        self.basis[columns, :rank] = basis
        if not rank:
            self.features = np.zeros((design.n, 1))

    def expand(self, v: Array) -> Array:
        """Turn coefficients of the features, of shape (m, j), into those of X."""
        if self.basis is not None:
            return matmul(self.basis, v)
        return self.dual.lift(solve_triangular(self.features, v, "T", True, check_finite=False))
