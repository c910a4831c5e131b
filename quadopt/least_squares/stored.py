"""Designs whose entries are at hand, and the form that small ones take."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Self

import numpy as np

from quadopt.inputs.regression import Data
from quadopt.inputs.tables import Table
from quadopt.least_squares.design import ALL, Behind, Design, Original, sizes_of
from quadopt.linalg.blas import gram, matmul
from quadopt.linalg.compensated import BLOCK, Doubled, product, transposed, two_sum
from quadopt.linalg.threads import over_blocks
from quadopt.linalg.vectors import as_rows
from quadopt.types import EPS, Array, Index, Matrix, PerColumn

_RUN = 8192  # entries, as many as NumPy handles at a time
_IMPLICIT_MEAN = 32  # mean² over variance, up to which products may centre implicitly


class StoredDesign(Design):
    """It reads the caller's own X, so a fit can be refined against that."""

    def __init__(self, data: Data, centre: bool) -> None:
        self.data, self.X = data, data.table.values
        Design.__init__(self, self.X.shape[1], data.y, data.weights, centre)

    def raw(self, rows: Index = ALL, columns: Index = ALL) -> Array:
        """Return part of X as a dense array, which must not be changed."""
        return self.X[rows, columns]

    def part(self, rows: Index = ALL, columns: Index = ALL) -> Array:
        block = np.subtract(self.raw(rows, columns), self.shift[columns], dtype=np.float64)
        block -= self.offset[columns]
        return self.weighted(block, rows)

    def original(self) -> Original | None:
        return self.behind.original if self.behind else self

    def summed_precisely(self, term: Callable[[slice], Doubled], least: int = 16) -> Doubled:
        """Add a term for each block of at least so many rows, on every core."""

        def work(blocks: Iterator[slice]) -> Doubled:
            return sum(map(term, blocks), Doubled.of(0.0))

        step = max(least, BLOCK // self.d) if self.dense or least > 16 else self.n
        first, *others = over_blocks(work, self.n, step, 1 if self.small else None)
        return sum(others, first)

    def unrounded(self, rows: slice) -> Doubled | Matrix:
        """Return rows of X − shift, exactly."""
        block = self.raw(rows).astype(np.float64, copy=False)
        return two_sum(block, -self.shift) if self.centre else block

    def _misfit(self, B: Doubled | Matrix, rows: slice, w: Array) -> Doubled:
        """Return the weighted residuals. Rounding in their common level cancels later."""
        level = self.y_offset - matmul(self.offset, w)
        t = two_sum(self.y[rows], -self.y_shift) - product(B, w) - level
        return t if self.weights is None else t * as_rows(self.weights[rows], w)

    def precise_normal(self, w: Array) -> Doubled:
        """Return Zᵀ(T − Zw) by compensated arithmetic."""

        def term(rows: slice) -> Doubled:
            t = self._misfit(B := self.unrounded(rows), rows, w)
            out = product(transposed(B), t)
            if not self.centre:
                return out
            return out - t.summed() * as_rows(self.offset, w)

        return self.summed_precisely(term)

    def precise_intercept(self, w: Array, remainder: Array) -> PerColumn:
        """Return the intercept for w + remainder, with the digits that large means would cancel."""
        sums = self.summed_precisely(
            lambda rows: self._misfit(self.unrounded(rows), rows, w).summed()
        )
        level = two_sum(self.y_shift, self.y_offset - matmul(self.offset, w))
        small = sums.rounded() / self.total - (self.shift + self.offset).dot(remainder)
        return (level - product(self.shift[None], w)[0] + small).rounded()[()]


def near_zero(shift: Array, squares: Array, total: float) -> bool:
    """Say whether the means are so small that products may take them into account implicitly."""
    return bool(np.all(total * shift**2 <= _IMPLICIT_MEAN * squares))


def snapped(mean: Array, row: Array, terms: int) -> Array:
    """Return the means, with a constant column's made exact, given any row."""
    return np.where(abs(mean - row) < terms * EPS * abs(row), row, mean)


def less(X: Array, row: Array, out: Array | None = None) -> Array:
    """Return X − row. NumPy broadcasts slowly along short rows, so they are taken in runs."""
    (n, d), run = X.shape, _RUN // len(row)
    if not X.flags.c_contiguous or run < 2:
        return np.subtract(X, row, out=out)
    out, whole = np.empty((n, d)) if out is None else out, n - n % run
    np.subtract(
        X[:whole].reshape(-1, run * d), np.tile(row, run), out=out[:whole].reshape(-1, run * d)
    )
    np.subtract(X[whole:], row, out=out[whole:])
    return out


class SmallDesign(StoredDesign):
    """Z and T held whole, because they are no larger than a few blocks."""

    small = True
    Z: Array
    T: Array

    def __init__(self, data: Data, centre: bool) -> None:
        StoredDesign.__init__(self, data, centre)
        self.X = X = np.asarray(self.X[:], dtype=np.float64)
        y = self.y
        if centre:
            if self.weights is None:
                share = np.empty(self.n)
                share.fill(1 / self.n)
            else:
                share = self.weights / self.total
            # Shifting by a row of the data makes a constant column exactly zero. Shifting by the
            # mean takes longer to prepare, but rounds less in long sums and saves a subtraction.
            first, long = self.heaviest, self.n > 1000 or X.size > 50_000
            self.shift = snapped(matmul(X.T, share), X[first], self.n) if long else X[first]
            self.y_shift = y[first]
            X, y = less(X, self.shift) if long else X - self.shift, y - self.y_shift
            self.offset, self.y_offset = matmul(X.T, share), matmul(y.T, share)
            # Only its square reaches the fit, so a tiny offset can stay.
            if not (long and np.all(abs(self.offset) <= 1e-11 * abs(X[first]))):
                X -= self.offset
            y -= self.y_offset
        self.Z, self.T = (X, y) if self.weights is None else (self.weighted(X), self.weighted(y))
        self.cross, self.target_sizes = matmul(self.Z.T, self.T), sizes_of(self.T)

    @classmethod
    def of(cls, Z: Array, T: Array, behind: Behind | None = None) -> "SmallDesign":
        """Return the design of rows that need no centring and no weights."""
        design = cls(Data(Table(Z), T, None), False)
        design.behind = behind
        return design

    def normal(self, w: Array, fit: bool) -> Array:
        fitted = matmul(self.Z, w)
        return matmul(self.Z.T, self.T - fitted if fit else -fitted)

    def times(self, w: Array) -> Array:
        return matmul(self.Z, w)

    def transposed(self, v: Array) -> Array:
        return matmul(self.Z.T, v)

    @cached_property
    def squares(self) -> Array:
        return np.einsum("ij,ij->j", self.Z, self.Z)

    def _gram(self, single: bool) -> Array:
        return gram(self.Z)

    def row_gram(self, scale: Array, single: bool) -> Array:
        return gram((self.Z if np.all(scale == 1) else self.Z * scale).T)

    def select(self, targets: Index | int) -> Self:
        twin = super().select(targets)
        twin.T = self.T.reshape(self.n, -1)[:, targets]
        return twin
