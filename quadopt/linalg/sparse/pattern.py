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
from quadopt.linalg.vectors import probe
from quadopt.types import Array

if TYPE_CHECKING:
    from quadopt.linalg.sparse.analysis import Analysis
    from quadopt.linalg.sparse.ordering import Levels, Ordering

COMPILED_FROM = 2001  # the order from which kernels repay their loading
_BLAS = 1 / 20  # the cost of one operation in a dense block
_METIS = 1500  # for each entry of A, once equal rows have been merged
_MOST_MERGED = 0.3  # beyond this, merging the rows takes most of its time
_DEEP = 3000  # operations in a factor for each entry of A, from which it finds a better order
_BAND_RUN, _WIDE_BAND = 20, 100  # factors, and a band's operations for each entry of A
_METIS_SAVES = 0.6  # of the arithmetic, where it is worth running
_ENTRY, _SUBSTITUTION = 25, 3  # for each entry of L: storing it, and one solve
_LEAST_FILL = 2  # L has about so many times A's entries, or more, if it is no band


class Pattern:
    """The structure of a symmetric CSR matrix with a full diagonal, analysed on demand.

    `positive` is as for `Analysis`, and `expected` is how many factors will surely be made.

    Attributes
    ----------
    spent : float
        CG's work on all the matrices with this pattern, which counts towards analysing it.
    factored : int
        How many have been factored, which counts towards a better ordering.
    """

    def __init__(
        self, matrix: sparse.csr_array, positive: int | None = None, expected: int = 1
    ) -> None:
        # Copies, so that no later change to the caller's arrays can mislead a kernel.
        self.indptr, self.indices = (a.astype(np.uint32) for a in (matrix.indptr, matrix.indices))
        n, self.entries = matrix.shape[0], int(matrix.indptr[-1])
        self._ordering_cost = 40.0 * self.entries + 900 * n
        self.band, self.spent, self.factored = None, 0.0, expected - 1
        self.positive = n if positive is None else positive
        self._analyses: dict[bool, Analysis] = {}  # the latest, by whether METIS was tried
        if positive is None and (n < COMPILED_FROM or n * bandwidth(matrix) <= self.entries):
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

    @cached_property
    def _dissection_cost(self) -> float:
        if not find_spec("pymetis"):  # which has no wheel for some platforms
            return inf
        n = len(self.indptr) - 1
        marks = np.add.reduceat(probe(n).take(self.indices), self.indptr[:-1].view("i4"))
        return _METIS * self.entries * max(len(np.unique(marks)) / n, _MOST_MERGED) ** 2

    def _dissects(self) -> bool:
        """Say whether METIS will have paid for itself with the next factor."""
        saved = (self.factored + 1) * _METIS_SAVES * _BLAS * self._quick_ordering.flops
        # It gains little on the flat meshes, whose columns are short.
        deep = self._quick_ordering.flops > _DEEP * self.entries
        return deep and saved > self._dissection_cost

    def analysis(self) -> "Analysis":
        """Return the analysis for the next factor."""
        from quadopt.linalg.sparse.analysis import Analysis
        from quadopt.linalg.sparse.ordering import by_nested_dissection

        ordering, dissects = self._quick_ordering, self._dissects()
        if (analysis := self._analyses.get(dissects)) is None:
            if dissects:
                other = by_nested_dissection(self.indptr, self.indices)
                ordering = min(ordering, other, key=lambda candidate: candidate.flops)
            analysis = Analysis(self.indptr, self.indices, ordering, self.positive)
            self._analyses = {dissects: analysis}
        return analysis

    @cached_property
    def levels(self) -> "Levels":
        """What a breadth-first search finds."""
        from quadopt.linalg.sparse.ordering import levels

        return levels(self.indptr, self.indices)

    def _is_ordered(self, effort: Effort) -> bool:
        paid = self.spent > self._ordering_cost
        return effort is Effort.ORDERING or paid or "_quick_ordering" in vars(self)

    def _stored(self) -> float:
        return self._quick_ordering.entries * (_METIS_SAVES if self._dissects() else 1)

    def factor_cost(self, effort: Effort) -> float:
        """See `Costed.factor_cost`."""
        if self.band is not None:
            return 3 * _BLAS * self.band.flops + 10 * self.entries
        if not self._is_ordered(effort):
            # Nested dissection of a mesh takes about ten times the cube of its separator.
            arithmetic = _BLAS * 10 * self.levels.separator**3 if effort else 0
            return 2 * self._ordering_cost + arithmetic  # assembly costs as much again
        if not memory.fits(16 * self._stored()):
            return inf
        arithmetic = _BLAS * self._quick_ordering.flops
        if self._dissects():
            unpaid = 0 if True in self._analyses else max(self._dissection_cost - self.spent, 0)
            arithmetic = (1 - _METIS_SAVES) * arithmetic + unpaid
        return arithmetic + _ENTRY * self._stored()

    def substitution_cost(self, effort: Effort) -> float:
        """See `Costed.substitution_cost`."""
        if self.band is not None:
            return _SUBSTITUTION * len(self.indptr) * (self.band.width + 1)
        stored = self._stored() if self._is_ordered(effort) else _LEAST_FILL * self.entries
        return _SUBSTITUTION * stored

    def factor(self, data: Array, diagonal: Array, terms: int) -> Factor:
        """Factor the matrix that has these values."""
        # A band needs no compiler, but a long run of factors repays one if it is mostly zeros.
        if self.band is not None and (
            self.factored < _BAND_RUN or self.band.flops < _WIDE_BAND * self.entries
        ):
            self.factored += 1
            return BandFactor(self.band, data[: self.entries], diagonal, terms)
        from quadopt.linalg.sparse.factorisation import SupernodalFactor

        factor = SupernodalFactor(self.analysis(), data, diagonal, terms)
        self.factored += 1
        return factor
