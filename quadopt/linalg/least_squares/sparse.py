"""A sparse X, centred and weighted implicitly."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from quadopt.inputs.regression import Data
from quadopt.inputs.sparse import with_values
from quadopt.linalg.least_squares.design import ALL
from quadopt.linalg.least_squares.streamed import Blocks, StreamedDesign
from quadopt.linalg.sparse.operator import balanced_cuts
from quadopt.linalg.threads import each
from quadopt.linalg.vectors import scaled
from quadopt.types import Array

_ENTRIES_PER_THREAD = 300_000


class _Rows:
    """A run of CSR rows that keeps its transpose, which SciPy would build for every product."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.T = matrix, matrix.T

    def __matmul__(self, v: Array) -> Array:
        return self.matrix @ v


class SparseDesign(StreamedDesign):
    """`shifted` is X − shift, where the shift is zero except on columns that need one."""

    dense = False

    def __init__(self, data: Data, centre: bool) -> None:
        super().__init__(data, centre)
        s = np.ones(self.n) if self.weights is None else self.weights
        self.shift = np.zeros(self.d)
        self.shifted = self.X
        self._measure(s)
        # Implicit centring cancels where the mean dwarfs the spread. Such a column is nearly full,
        # so shifting it adds few entries. Many rows average some of the loss out.
        ratio = min(max(self.n / 16, 4), 64)
        steep = np.flatnonzero(self.total * self.offset**2 > ratio * self._squares)
        if len(steep):
            self._shift(steep)
            self._measure(s)
        self._centre_targets()
        self.parts = self._cut(self.shifted)
        self.cross = self.transposed(self.targets())

    def _measure(self, s: Array) -> None:
        X = self.shifted
        self.offset = (X.T @ s) / self.total if self.centre else np.zeros(self.d)
        squares = with_values(X, X.data * X.data).T @ s
        self._squares = np.maximum(squares - self.total * self.offset**2, 0)

    def _shift(self, columns: Array) -> None:
        full = self.X[:, columns].toarray()
        first = full[self._heaviest()]
        self.shift[columns] = first + np.average(full - first, axis=0, weights=self.weights)
        pointers = len(columns) * np.arange(self.n + 1)
        parts = np.tile(self.shift[columns], self.n), np.tile(columns, self.n), pointers
        self.shifted = self.X - sparse.csr_array(parts, shape=self.X.shape)

    def _cut(self, X: Any) -> list[tuple[slice, Any]]:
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

    def _over(self, work: Callable[[Blocks], Any], columns: int) -> list[Any]:
        return each(lambda part: work(iter([part])), self.parts)

    def _implicit(self) -> Array:
        return self.offset

    def raw(self, rows: Any = ALL, columns: Any = ALL) -> Array:
        block = self.X if rows is ALL else self.X[rows]
        return (block if columns is ALL else block[:, columns]).toarray()

    def rotated(self, rows: slice, V: Array) -> Array:
        return self.weighted(self.shifted[rows] @ V - self.offset @ V, rows)

    def squares(self) -> Array:
        return self._squares

    def _weighted_rows(self) -> Any:
        X = self.shifted
        if self.weights is None:
            return X
        return with_values(X, X.data * np.repeat(np.sqrt(self.weights), np.diff(X.indptr)))

    def _gram(self, single: bool) -> Array:
        X = self._weighted_rows()
        product = (X.T @ X).toarray(order="F")
        product -= np.outer(self.total * self.offset, self.offset).T
        return product

    def row_gram(self, scale: Array, single: bool) -> Array:
        X = self._weighted_rows()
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
