"""What is known of a sparsity pattern: which factor suits it, and at what cost.

Costs are counted in the operations of a sparse product, so that choices repeat. The modules
imported inside methods load Numba, which small problems never need.
"""

from functools import cached_property
from importlib.util import find_spec
from math import inf
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from quadopt.linalg import memory
from quadopt.linalg.abilities import Effort
from quadopt.linalg.factor import Factor
from quadopt.linalg.sparse.banded import Band, BandFactor, bandwidth
from quadopt.types import Array

if TYPE_CHECKING:
    from quadopt.linalg.sparse.analysis import Analysis
    from quadopt.linalg.sparse.ordering import Ordering

COMPILED_FROM = 2001  # the order from which kernels repay their loading
_BLAS = 1 / 25  # the cost of one operation in a dense block
_METIS = 4000  # for each entry of A
_ENTRY = 30  # storing an entry of L and solving with it


class Pattern:
    """The structure of a symmetric CSR matrix with a full diagonal, analysed on demand."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        # Copies, so that no later change to the caller's arrays can mislead a kernel.
        self.indptr, self.indices = (a.astype(np.uint32) for a in (matrix.indptr, matrix.indices))
        n, self.entries = matrix.shape[0], int(matrix.indptr[-1])
        self.band = None
        if n < COMPILED_FROM or n * bandwidth(matrix) <= self.entries:
            self.band = Band(matrix, reorder=n < COMPILED_FROM)

    def matches(self, matrix: sparse.csr_array) -> bool:
        """Say whether a matrix has this pattern."""
        pairs = (self.indptr, matrix.indptr), (self.indices, matrix.indices)
        return all(
            a.shape == b.shape and b.dtype == np.int32 and (a.view(np.int32) == b).all()
            for a, b in pairs
        )

    @cached_property
    def mirror(self) -> Array:
        """For each stored entry, the place of its mirror image."""
        parts = np.arange(len(self.indices)), self.indices.view("i4"), self.indptr.view("i4")
        return sparse.csr_array(parts).tocsc().data

    @cached_property
    def _quick_ordering(self) -> "Ordering":
        from quadopt.linalg.sparse.ordering import by_minimum_degree

        return by_minimum_degree(self.indptr, self.indices)

    def _dissection_saves(self) -> float:
        """Where it is worth running, METIS removes about 60% of the arithmetic."""
        if not find_spec("pymetis"):  # which has no wheel for some platforms
            return 0.0
        return 0.6 * _BLAS * self._quick_ordering.flops - _METIS * self.entries

    @cached_property
    def analysis(self) -> "Analysis":
        from quadopt.linalg.sparse.analysis import Analysis
        from quadopt.linalg.sparse.ordering import by_nested_dissection

        ordering = self._quick_ordering
        if self._dissection_saves() > 0:
            other = by_nested_dissection(self.indptr, self.indices)
            ordering = min(ordering, other, key=lambda candidate: candidate.flops)
        return Analysis(self.indptr, self.indices, ordering)

    @cached_property
    def levels(self) -> tuple[int, int]:
        """Guesses at a separator's size and the graph's diameter."""
        if self.band is not None:
            return self.band.width, 0
        from quadopt.linalg.sparse.ordering import levels

        return levels(self.indptr, self.indices)

    def factor_cost(self, effort: Effort) -> float:
        """See `Costed.factor_cost`."""
        if self.band is not None:
            return 3 * _BLAS * self.band.flops + 10 * self.entries
        if "_quick_ordering" not in self.__dict__ and effort < Effort.ORDERING:
            least = 80.0 * self.entries + 1800 * len(self.indptr)  # half of it is the analysis
            # Nested dissection of a mesh takes about ten times the cube of its separator.
            return least + _BLAS * 10 * self.levels[0] ** 3 if effort else least
        ordering, saved = self._quick_ordering, max(self._dissection_saves(), 0)
        stored = float(ordering.counts.sum()) / (2 if saved else 1)
        if not memory.fits(16 * stored):
            return inf
        return _BLAS * ordering.flops - saved + _ENTRY * stored

    def factor(self, data: Array, diagonal: Array, terms: int) -> Factor:
        """Factor the matrix that has these values."""
        if self.band is not None:
            return BandFactor(self.band, data[: self.entries], diagonal, terms)
        from quadopt.linalg.sparse.factorisation import SupernodalFactor

        return SupernodalFactor(self.analysis, data, diagonal, terms)
