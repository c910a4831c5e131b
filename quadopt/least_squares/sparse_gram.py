"""ZᵀZ + Λ for a sparse X with short rows, whose product is itself sparse and so has a factor."""

from functools import cached_property

import numpy as np
from scipy import sparse

from quadopt.errors import not_positive_definite
from quadopt.inputs.sparse import as_csr
from quadopt.least_squares.design import Design
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.primal import GramOperator
from quadopt.least_squares.sparse import SparseDesign
from quadopt.linalg.abilities import Effort
from quadopt.linalg.factor import Factor, eigenvalue_noise
from quadopt.linalg.operators import factor_of
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.sparse.pattern import COMPILED_FROM
from quadopt.linalg.vectors import dots
from quadopt.types import Array

_SHORT_ROW = 12  # entries, on average by entry; the product then has at most so many times X's


def gram_operator(design: Design, penalty: Penalty) -> GramOperator:
    """Return ZᵀZ + Λ, in the form whose factor is the cheapest."""
    if isinstance(design, SparseDesign) and design.d >= COMPILED_FROM and penalty.is_diagonal:
        lengths = np.diff(design.shifted.indptr)
        if np.square(lengths, dtype=float).sum() <= _SHORT_ROW * lengths.sum():
            return SparseGramOperator(design, penalty)
    return GramOperator(design, penalty)


class SparseGramOperator(GramOperator):
    """Centring would fill the product, so the means are taken out after it has been factored."""

    design: SparseDesign

    @cached_property
    def uncentred(self) -> SparseOperator:
        X = self.design.weighted_rows()
        upper = sparse.triu(X.T @ X, 1)  # mirrored, so that it is exactly symmetric
        diagonal = self.diagonal() + self.design.total * self.design.offset**2
        return SparseOperator(as_csr(upper + upper.T + sparse.diags_array(diagonal), "X.T @ X"))

    def factor_cost(self, effort: Effort) -> float:
        if effort is Effort.LOWER_BOUND:
            return self.least_cost
        return max(self.least_cost, self.uncentred.factor_cost(effort))

    @cached_property
    def least_cost(self) -> float:
        """Ordering the product costs about ten times as much as forming it."""
        return 12 * self.design.product_cost(dual=False)

    def factorise(self, single: bool) -> Factor:
        mean = self.design.total**0.5 * self.design.offset
        return self.resolved(_Downdated(factor_of(self.uncentred), mean, self))


class _Downdated(Factor):
    """The inverse of G − uuᵀ from a factor of G (Sherman and Morrison, 1950)."""

    def __init__(self, whole: Factor, u: Array, A: SparseGramOperator) -> None:
        self.whole, self.z, self.scale = whole, whole.solve(u), A.scale()
        self.gap = 1 - dots(u, self.z)
        if not self.gap > 0:
            raise not_positive_definite("its columns add up to a constant")
        noise = eigenvalue_noise(A.uncentred.terms) * (whole.scale / self.scale).max() ** 2
        self.least_eigenvalue = self.least_eigenvalue_above(noise)

    def solve(self, b: Array) -> Array:
        return self.whole.solve(b) + np.multiply.outer(self.z, self.z @ b / self.gap)
