"""What is known of a sparsity pattern: which factor suits it, and at what cost.

Costs are counted in the operations of a sparse product, so that choices repeat. The modules
imported inside methods load Numba, which small problems never need.
"""

import sys
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from quadopt.linalg import memory
from quadopt.linalg.dense import Factor
from quadopt.linalg.sparse.banded import Band, BandFactor, bandwidth
from quadopt.types import Array

COMPILED_FROM = 2001  # the order from which kernels repay their loading
_BLAS = 1 / 50  # the cost of one operation in a dense block
_MINIMUM_DEGREE = 100  # ordering and analysis, for each entry of A
_METIS = 2000  # likewise
_ENTRY = 15  # storing an entry of L and solving with it


class Pattern:
    """The structure of a symmetric CSR matrix with a full diagonal, analysed on demand."""

    def __init__(self, matrix: Any) -> None:
        # Copies, so that no later change to the caller's arrays can mislead a kernel.
        self.indptr, self.indices = (a.astype(np.uint32) for a in (matrix.indptr, matrix.indices))
        n, self.entries = matrix.shape[0], int(matrix.indptr[-1])
        self.band = None
        if n < COMPILED_FROM or n * bandwidth(matrix) <= self.entries:
            self.band = Band(matrix, reorder=n < COMPILED_FROM)

    def matches(self, matrix: Any) -> bool:
        """Say whether a matrix has this pattern."""
        pairs = (self.indptr, matrix.indptr), (self.indices, matrix.indices)
        return all(np.array_equal(ours, theirs.view(np.uint32)) for ours, theirs in pairs)

    @cached_property
    def _quick_ordering(self) -> Any:
        from quadopt.linalg.sparse.ordering import by_minimum_degree

        return by_minimum_degree(self.indptr, self.indices)

    def _dissection_saves(self) -> float:
        """Where it is worth running, METIS removes about 60% of the arithmetic."""
        if sys.platform == "win32":  # pymetis has no wheel there
            return 0.0
        return 0.6 * _BLAS * self._quick_ordering.flops - _METIS * self.entries

    @cached_property
    def analysis(self) -> Any:
        from quadopt.linalg.sparse.analysis import Analysis
        from quadopt.linalg.sparse.ordering import by_nested_dissection

        ordering = self._quick_ordering
        if self._dissection_saves() > 0:
            other = by_nested_dissection(self.indptr, self.indices)
            ordering = min(ordering, other, key=lambda candidate: candidate.flops)
        return Analysis(self.indptr, self.indices, ordering)

    @cached_property
    def _guess(self) -> float:
        from quadopt.linalg.sparse.ordering import separator_guess

        # Nested dissection of a mesh takes about ten times the cube of its separator.
        blocks = 10.0 * separator_guess(self.indptr, self.indices) ** 3
        return 2 * _MINIMUM_DEGREE * self.entries + _BLAS * blocks

    def factor_cost(self, effort: int) -> float:
        """See `Operator.factor_cost`."""
        if self.band is not None:
            return 3 * _BLAS * self.band.flops + _ENTRY * self.entries
        if "_quick_ordering" not in self.__dict__ and effort < 2:
            return self._guess if effort else 2 * _MINIMUM_DEGREE * self.entries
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
