"""ZᵀZ + Λ for a sparse X whose product may itself be sparse, with a cheap factor."""

from functools import cached_property

import numpy as np
from scipy import sparse

from quadopt.errors import not_positive_definite
from quadopt.inputs.sparse import as_csr
from quadopt.least_squares.design import Design
from quadopt.least_squares.penalty import MatrixPenalty, Penalty
from quadopt.least_squares.pencil import Pencil
from quadopt.least_squares.plan import PENCIL_FROM, WIDEST_BAND
from quadopt.least_squares.primal import GramOperator
from quadopt.least_squares.sparse import SparseDesign
from quadopt.linalg import memory
from quadopt.linalg.abilities import Effort
from quadopt.linalg.factor import Factor, eigenvalue_noise
from quadopt.linalg.operators import factor_of
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.sparse.pattern import COMPILED_FROM
from quadopt.linalg.vectors import dots
from quadopt.types import Array, Matrix

_SAMPLE = 64  # columns of the product that show how full it is
_PER_ENTRY = 300  # the cost of sorting, mirroring and ordering it
_FULLEST = 0.05  # the share of its entries above which a sparse factor would fill in anyway


def gram_operator(design: Design, penalty: Penalty) -> GramOperator:
    """Return ZᵀZ + Λ, in the form whose factor is the cheapest."""
    thin = not isinstance(penalty, MatrixPenalty) or sparse.issparse(penalty.D)
    if isinstance(design, SparseDesign) and design.d >= COMPILED_FROM and thin:
        return SparseGramOperator(design, penalty)
    return GramOperator(design, penalty)


class SparseGramOperator(GramOperator):
    """Centring would fill the product, so the means are taken out after it has been factored."""

    design: SparseDesign

    @cached_property
    def stored(self) -> float:
        """An estimate of how many entries the product has."""
        X, d = self.design.shifted, self.design.d
        sample = np.random.default_rng(0).choice(d, min(d, _SAMPLE), replace=False)
        terms: list[sparse.csr_array] = (
            [X, self.penalty.D] if isinstance(self.penalty, MatrixPenalty) else [X]
        )
        return d * sum((M[:, sample].T.tocsr() @ M).nnz for M in terms) / len(sample)

    def is_thin(self) -> bool:
        """Say whether the product is sparse enough for a sparse factor, and fits in memory."""
        d = self.design.d
        return self.stored <= d * max(_FULLEST * d, _SAMPLE) and memory.fits(100 * self.stored)

    @cached_property
    def uncentred(self) -> SparseOperator | None:
        """The product, unless it is too full or too large."""
        if not self.is_thin():
            return None
        X = self.design.weighted_rows()
        if isinstance(penalty := self.penalty, MatrixPenalty):
            X = sparse.vstack([X, np.sqrt(penalty.lam) * penalty.D], "csr")
        upper = sparse.triu(X.T @ X, 1)  # mirrored, so that it is exactly symmetric
        diagonal = self.diagonal() + self.design.total * self.design.offset**2
        return SparseOperator(as_csr(upper + upper.T + sparse.diags_array(diagonal), "X.T @ X"))

    @cached_property
    def least_cost(self) -> float:
        """That of the product, and of ordering it or else of a dense factor."""
        ordered = self.design.product_cost(dual=False) + _PER_ENTRY * self.stored
        return min(ordered, super().factor_cost(Effort.LOWER_BOUND))

    def entries(self) -> Matrix:
        return (
            super().entries() if self.design.centre or not self.uncentred else self.uncentred.matrix
        )

    def factor_cost(self, effort: Effort) -> float:
        if effort is Effort.LOWER_BOUND:
            return self.least_cost
        if self.uncentred is None:
            return super().factor_cost(effort)
        return self.uncentred.factor_cost(effort)

    def substitution_cost(self, effort: Effort) -> float:
        if effort is Effort.LOWER_BOUND:
            return 0.0
        if self.uncentred is None:
            return super().substitution_cost(effort)
        return self.uncentred.substitution_cost(effort)

    def factorise(self, single: bool) -> Factor:
        if self.uncentred is None:
            return super().factorise(single)
        mean, whole = self.design.total**0.5 * self.design.offset, factor_of(self.uncentred)
        return self.resolved(_Downdated(whole, mean, self.scale(), self.uncentred.terms))


class _Downdated(Factor):
    """The inverse of G − uuᵀ from a factor of G (Sherman and Morrison, 1950)."""

    def __init__(self, whole: Factor, u: Array, scale: Array, terms: int) -> None:
        self.whole, self.z, self.scale = whole, whole.solve(u), scale
        self.gap = 1 - dots(u, self.z)
        if not self.gap > 0:
            raise not_positive_definite("its columns add up to a constant")
        noise = eigenvalue_noise(terms) * (whole.scale / self.scale).max() ** 2
        self.least_eigenvalue = self.least_eigenvalue_above(noise)

    def solve(self, b: Array) -> Array:
        return self.whole.solve(b) + np.multiply.outer(self.z, self.z @ b / self.gap)


def pencil_of(design: Design, penalty: Penalty) -> Pencil | None:
    """Return that of a large sparse problem with a matrix penalty, or with a band and none."""
    if not isinstance(design, SparseDesign) or design.d < PENCIL_FROM:
        return None
    given = isinstance(penalty, MatrixPenalty)
    if not (given or penalty.unpenalised == design.d):
        return None
    if not isinstance(penalty, MatrixPenalty):
        penalty = MatrixPenalty.of(as_csr(sparse.csr_array((1, design.d)), "penalty"))
    if not sparse.issparse(penalty.D):
        return None
    # A coefficient that nothing touches is zero in the shortest fit, and a penalty keeps it so.
    free = np.asarray(penalty.units) == 0
    if given and (idle := free & (design.squares == 0) & (design.shift + design.offset == 0)).any():
        rows = sparse.eye_array(design.d, format="csr")[np.flatnonzero(idle)]
        penalty, free = (
            MatrixPenalty.of(as_csr(sparse.vstack([penalty.D, rows]), "penalty")),
            free & ~idle,
        )
    if (width := max(_width(design.shifted), _width(penalty.D))) <= WIDEST_BAND:
        from quadopt.least_squares.band import BandPencil  # loads Numba

        return BandPencil(design, penalty, width)
    if 0 < np.count_nonzero(free) <= min(WIDEST_BAND, design.d - 1):
        width = max(_width(M[:, np.flatnonzero(~free)]) for M in (design.shifted, penalty.D))
        if width <= WIDEST_BAND:
            from quadopt.least_squares.bordered import BorderedPencil  # loads Numba

            return BorderedPencil(design, penalty, free, width)
    thin = given and SparseGramOperator(design, penalty).is_thin()
    return Pencil(design, penalty) if thin else None


def _width(M: sparse.csr_array) -> int:
    """Return the furthest that a row reaches beyond its first column."""
    starts, ends = M.indptr[:-1], M.indptr[1:]
    if not (filled := starts < ends).all():
        starts, ends = starts[filled], ends[filled]
    return int((M.indices.take(ends - 1) - M.indices.take(starts)).max(initial=0))
