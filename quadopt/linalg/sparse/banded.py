"""LAPACK's band factor: for small or narrow matrices, where it needs no compiler."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from quadopt.linalg.factor import Factor, bad_pivot, eigenvalue_noise, root_diagonal
from quadopt.types import Array, Index


def bandwidth(matrix: sparse.csr_array) -> int:
    """Return the number of sub-diagonals of a sorted CSR matrix with no empty row."""
    return int((np.arange(matrix.shape[0]) - matrix.indices.take(matrix.indptr[:-1])).max())


class Band:
    """An ordering with a narrow band, and where each stored entry goes in LAPACK's layout."""

    def __init__(self, matrix: sparse.csr_array, reorder: bool) -> None:
        n = matrix.shape[0]
        self.order: Index = slice(None)
        self.width = bandwidth(matrix)
        rows, columns = np.repeat(np.arange(n), np.diff(matrix.indptr)), matrix.indices
        if reorder and self.width > 40:  # a narrower band factors faster than it reorders
            order, rank = reverse_cuthill_mckee(matrix, True), np.empty(n, np.intp)
            rank[order] = np.arange(n)
            new_rows, new_columns = rank.take(rows), rank.take(columns)
            if (width := int((new_rows - new_columns).max())) < self.width:
                self.order, self.width, rows, columns = order, width, new_rows, new_columns
        # An entry and its mirror image are equal, so both may be written to one place.
        self.places = np.minimum(rows, columns) * self.width + np.maximum(rows, columns)
        self.flops = float(n * self.width**2)


class BandFactor(Factor):
    """The factor of a CSR matrix, given its `Band`."""

    def __init__(self, band: Band, data: Array, diagonal: Array, terms: int) -> None:
        n, self.order = len(diagonal), band.order
        self.scale = root_diagonal(diagonal)
        packed = np.zeros((n, band.width + 1))
        packed.ravel()[band.places] = data
        self.lower, failed = lapack.dpbtrf(packed.T, lower=1, overwrite_ab=1)
        if failed:
            raise bad_pivot(np.arange(n)[self.order][failed - 1])
        self.least_eigenvalue = self.least_eigenvalue_above(eigenvalue_noise(terms))

    def solve(self, b: Array) -> Array:
        out = np.empty(b.shape)
        out[self.order] = lapack.dpbtrs(self.lower, b[self.order], lower=1)[0]
        return out
