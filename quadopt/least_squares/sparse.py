"""A sparse X, centred and weighted implicitly."""

from collections.abc import Callable
from copy import copy
from itertools import pairwise

import numpy as np
from scipy import sparse

from quadopt.inputs.regression import Data
from quadopt.inputs.sparse import as_csr, with_values
from quadopt.least_squares.design import ALL
from quadopt.least_squares.streamed import Blocks, StreamedDesign
from quadopt.linalg.compensated import Doubled, two_sum
from quadopt.linalg.sparse.operator import balanced_cuts
from quadopt.linalg.threads import T, each
from quadopt.linalg.vectors import scaled
from quadopt.types import Array, Index, Matrix

_ENTRIES_PER_THREAD = 300_000


class _Rows:
    """A run of CSR rows that keeps its transpose, which SciPy would build for every product."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix, self.T = matrix, matrix.T

    def __matmul__(self, v: Array) -> Array:
        return self.matrix @ v


class SparseDesign(StreamedDesign):
    """`shifted` is X − shift, where the shift is zero except on columns that need one."""

    dense = False
    X: sparse.csr_array

    def __init__(self, data: Data, centre: bool) -> None:
        super().__init__(data, centre)
        # Kernels need 32-bit indices, which taking rows or columns may have widened.
        self.shifted = self.X if self.X.indices.dtype == np.int32 else as_csr(self.X, "X")
        self.lost: sparse.csr_array | None = None  # by rounding that
        self.offset, self.squares = self._moments()
        # Implicit centring cancels where the mean dwarfs the spread. Such a column is nearly full,
        # so shifting it adds few entries. Many rows average some of the loss out.
        ratio = min(max(self.n / 16, 4), 64)
        steep = np.flatnonzero(self.total * self.offset**2 > ratio * self.squares)
        if len(steep):
            full = self.X[:, steep].toarray()
            first = full[self.heaviest]
            self.shift = np.zeros(self.d)
            self.shift[steep] = shift = first + np.average(full - first, 0, self.weights)
            shifts = self._in_columns(np.broadcast_to(shift, full.shape), steep)
            self.shifted = as_csr(self.X - shifts, "X")
            self.lost = self._in_columns(two_sum(full, -shift).low, steep)
            self.offset, self.squares = self._moments()
        self.y_shift, self.y_offset = self.target_means()
        self.parts = self._cut(self.shifted)

    def _moments(self) -> tuple[Array, Array]:
        """Return the offset and the squares."""
        X, s = self.shifted, self.row_weights
        offset = (X.T @ s) / self.total if self.centre else np.zeros(self.d)
        squares = with_values(X, X.data * X.data).T @ s
        return offset, np.maximum(squares - self.total * offset**2, 0)

    def _in_columns(self, values: Array, columns: Array) -> sparse.csr_array:
        parts = values.ravel(), np.tile(columns, self.n), len(columns) * np.arange(self.n + 1)
        return sparse.csr_array(parts, shape=self.X.shape)

    def _cut(self, X: sparse.csr_array) -> list[tuple[slice, _Rows]]:
        """Give each thread a run of rows, sharing X's memory."""
        parts = []
        for low, high in pairwise(balanced_cuts(X, _ENTRIES_PER_THREAD).tolist()):
            entries = slice(X.indptr[low], X.indptr[high])
            # Through a buffer, as SciPy copies a view that is less than half of its base.
            data, indices = (np.asarray(a[entries].data) for a in (X.data, X.indices))
            arrays = data, indices, X.indptr[low : high + 1] - X.indptr[low]
            rows = _Rows(sparse.csr_array(arrays, shape=(high - low, self.d)))
            parts.append((slice(low, high), rows))
        return parts

    def _over(self, work: Callable[[Blocks], T], columns: int) -> list[T]:
        return each(lambda part: work(iter([part])), self.parts)

    def _implicit(self) -> Array:
        return self.offset

    def raw(self, rows: Index = ALL, columns: Index = ALL) -> Array:
        block = self.X if isinstance(rows, slice) and rows == ALL else self.X[rows]
        return block[:, columns].toarray()

    def unrounded(self, rows: slice) -> Doubled | Matrix:
        shifted = self.shifted if rows == slice(0, self.n) else self.shifted[rows]
        return shifted if self.lost is None else Doubled(shifted, self.lost[rows])

    def rotated(self, rows: slice, V: Array) -> Array:
        return self.weighted(self.shifted[rows] @ V - self.offset @ V, rows)

    def muted(self, row: int) -> "SparseDesign":
        """Return the design with one row's weight at zero. Its means stay, unless they vanish."""
        twin = copy(self)
        twin.weights = twin.row_weights = self.row_weights * (np.arange(self.n) != row)
        twin.total = float(twin.weights.sum())
        twin.offset = self.offset * (self.shifted.T @ twin.weights != 0)
        twin.squares = with_values(self.shifted, self.shifted.data**2).T @ twin.weights
        return twin

    def weighted_rows(self) -> sparse.csr_array:
        """Return Z with the offset left in."""
        X = self.shifted
        if self.weights is None:
            return X
        return with_values(X, X.data * np.repeat(np.sqrt(self.weights), np.diff(X.indptr)))

    def _gram(self, single: bool) -> Array:
        X = self.weighted_rows()
        product = (X.T @ X).toarray(order="F")
        product -= np.outer(self.total * self.offset, self.offset).T
        return product

    def row_gram(self, scale: Array, single: bool) -> Array:
        X = self.weighted_rows()
        X = with_values(X, X.data * scale[X.indices])
        return (X @ X.T).toarray(order="F")

    def row_squares(self, scale: Array) -> Array:
        X, mean = self.shifted, scale**2 * self.offset
        squares = with_values(X, X.data**2) @ scale**2 - 2 * (X @ mean) + mean @ self.offset
        squares = np.maximum(squares, 0)
        return squares if self.weights is None else scaled(self.weights, squares)

    def step_cost(self) -> float:
        return 2.0 * self.shifted.nnz + 5 * (self.n + self.d)

    def product_cost(self, dual: bool) -> float:
        X = self.shifted
        lengths = np.bincount(X.indices) if dual else np.diff(X.indptr)
        return 8 * float(np.square(lengths, dtype=float).sum()) + 20 * X.nnz
