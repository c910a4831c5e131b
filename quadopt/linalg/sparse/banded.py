"""LAPACK's band factor: for small or narrow matrices, where it needs no compiler."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from quadopt.linalg.factor import CholeskyFactor, bad_pivot, eigenvalue_noise, root_diagonal
from quadopt.types import Array, Index


def bandwidth(matrix: sparse.csr_array) -> int:
    """Return the number of sub-diagonals of a sorted CSR matrix with no empty row."""
    return int((np.arange(matrix.shape[0]) - matrix.indices.take(matrix.indptr[:-1])).max())


def _places(rows: Array, columns: Array, width: int) -> Array:
    """An entry and its mirror image are equal, so both have one place in LAPACK's layout."""
    return np.minimum(rows, columns) * width + np.maximum(rows, columns)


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
        self.places = _places(rows, columns, self.width)
        self.flops = float(n * self.width**2)


class BandFactor(CholeskyFactor):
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

    def triangle(self) -> sparse.csc_array:
        bands, n = self.lower.shape
        return sparse.dia_array((self.lower, -np.arange(bands)), shape=(n, n)).tocsc()

    def pivots(self) -> Array:
        return self.lower[0]

    def back_substitute(self, z: Array) -> Array:
        out = np.empty(z.shape)
        out[self.order] = lapack.dtbtrs(self.lower, z[self.order], "L", "T")[0]
        return out

    def inverse_entries(self, rows: Array, columns: Array) -> Array:
        from quadopt.linalg.kernels.inversion import invert_band  # loads Numba

        (bands, n), Z = self.lower.shape, np.empty(self.lower.size)
        invert_band(self.lower.ravel("F"), bands, Z)
        rank = np.empty(n, np.intp)
        rank[self.order] = np.arange(n)
        return Z.take(_places(rank.take(rows), rank.take(columns), bands - 1))
