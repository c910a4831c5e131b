"""A sparse symmetric matrix as an operator."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from quadopt.inputs.sparse import as_csr, with_values
from quadopt.linalg.abilities import Costed, Effort, Factorable
from quadopt.linalg.compensated import precise_residual
from quadopt.linalg.dense import DenseFactor
from quadopt.linalg.factor import Factor, root_diagonal
from quadopt.linalg.operators import HeldOperator, Operator
from quadopt.linalg.sparse.pattern import COMPILED_FROM, Pattern
from quadopt.linalg.threads import T, each, workers
from quadopt.types import Array, Unchecked

DENSE_UP_TO = 100  # the order below which a dense factor is quicker than any analysis
ENTRIES_PER_THREAD = 100_000  # fewer take less time than waking one
BLOCK_FROM = 2  # columns that share a compiled pass over A


class SparseOperator(HeldOperator, Factorable, Costed):
    """A symmetric matrix in canonical CSR with 32-bit indices."""

    matrix: sparse.csr_array

    def __init__(self, matrix: sparse.csr_array, known: list[Pattern] | None = None) -> None:
        super().__init__(matrix.shape[0])
        self.matrix = matrix
        self.small = self.shape[0] < COMPILED_FROM
        self.terms = int((matrix.indptr[1:] - matrix.indptr[:-1]).max())
        # The last pattern seen, shared with related problems.
        self.known = [] if known is None else known
        self._pattern: Pattern | None = None

    def __matmul__(self, x: Array) -> Array:
        return self._blocked(x, x[:0]) if self._blocks(x) else self.matrix @ x

    def residual(self, b: Array, w: Array) -> Array:
        return self._blocked(w, b) if self._blocks(w) else b - self.matrix @ w

    def _blocks(self, x: Array) -> bool:
        fits = type(x) is np.ndarray and x.ndim == 2 and x.dtype == np.float64
        return fits and not self.small and len(x) == self.shape[0] and x.shape[1] >= BLOCK_FROM

    def _blocked(self, x: Array, b: Array) -> Array:
        from quadopt.linalg.kernels.products import multiply  # loads Numba

        operands = unsigned(self.matrix), np.ascontiguousarray(x), np.ascontiguousarray(b)
        self.over_rows(multiply, x.shape[1], *operands, out := np.empty(x.shape))
        return out

    def over_rows(self, kernel: Callable[..., T], columns: int, *operands: object) -> list[T]:
        """Run kernel(low, high, *operands) on each thread's rows."""
        cuts = balanced_cuts(self.matrix, max(ENTRIES_PER_THREAD // columns, 1)).tolist()
        return each(lambda rows: kernel(*rows, *operands), list(pairwise(cuts)))

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def toarray(self) -> Array:
        return self.matrix.toarray()

    def entries(self) -> sparse.csr_array:
        return self.matrix

    def tosparse(self) -> sparse.csr_array:
        return self.matrix.copy()

    def magnitudes(self, u: Array) -> Array:
        return with_values(self.matrix, np.abs(self.matrix.data)) @ u

    def with_same_pattern(self, A: Unchecked) -> Self | None:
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
        return type(self)(matrix, self.known)

    def pattern(self) -> Pattern:
        """Return the matrix's pattern, reusing the last one's analysis if it is the same."""
        if self._pattern is None:
            self._pattern = next((old for old in self.known[:] if old.matches(self.matrix)), None)
        if self._pattern is None:
            root_diagonal(self.diagonal())
            self._pattern = Pattern(self.matrix)
            self.known[:] = [self._pattern]
        return self._pattern

    def precise_residual(self, b: Array, w: Array) -> Array:
        return precise_residual(self.matrix, b, w)

    def derived(self, free: Array, extra: Array | None = None) -> Operator:
        if len(free) < self.shape[0]:
            other = SparseOperator(self.matrix[free][:, free])
        else:
            other = SparseOperator(with_values(self.matrix, self.matrix.data.copy()), self.known)
        if extra is None:
            return other
        if not (diagonal := other.diagonal()).all():
            return SparseOperator(as_csr(other.matrix + sparse.diags_array(extra), "A"))
        other.matrix.setdiag(diagonal + extra)  # which is stored, so the pattern stays
        return other

    def step_cost(self, columns: int) -> float:
        return (self.matrix.nnz + 5.0 * self.shape[0]) * columns

    def factor_cost(self, effort: Effort) -> float:
        return 0.0 if self.shape[0] <= DENSE_UP_TO else self.pattern().factor_cost(effort)

    def substitution_cost(self, effort: Effort) -> float:
        return 0.0 if self.shape[0] <= DENSE_UP_TO else self.pattern().substitution_cost(effort)

    def charge(self, operations: float, columns: int) -> None:
        super().charge(operations, columns)
        self.pattern().spent += operations

    @cached_property
    def excess_shares(self) -> Array | None:
        """Each row's sum over its diagonal, or None unless A is a dominant M-matrix."""
        from quadopt.linalg.sparse.elimination import excess_shares  # loads Numba

        return excess_shares(self.matrix)

    def can_eliminate(self) -> bool:
        return not self.small and self.excess_shares is not None

    def diameter(self) -> int:
        return 0 if (pattern := self.pattern()).band else pattern.levels.diameter

    def factorise(self, single: bool) -> Factor:
        if self.shape[0] <= DENSE_UP_TO:
            return DenseFactor(self.toarray().T, overwrite=True)
        return self.pattern().factor(self.matrix.data, self.diagonal(), self.terms)

    def fresh(self) -> Self:
        return type(self)(self.matrix)


def balanced_cuts(matrix: sparse.csr_array, least: int) -> Array:
    """Return row boundaries that give each thread an equal share of at least `least` entries."""
    count = min(matrix.nnz // least, workers()) if matrix.nnz >= 2 * least else 1
    cuts = np.searchsorted(matrix.indptr, (matrix.nnz * np.arange(count + 1) // count).astype("i4"))
    cuts[0], cuts[-1] = 0, matrix.shape[0]
    return cuts


def unsigned(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    """Return a matrix's arrays as kernels take them."""
    return matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data
