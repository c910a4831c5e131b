"""Arithmetic with more digits than float64 has, alike on every platform.

Sums and products of numbers are Knuth's and Dekker's. For a matrix product, each operand is cut
into slices of so few bits that BLAS multiplies the leading ones exactly (Ozaki, Ogita, Oishi and
Rump, 2012).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from quadopt.inputs.sparse import with_values
from quadopt.linalg.threads import over_blocks
from quadopt.linalg.vectors import power_of_two
from quadopt.types import Array, Index, Matrix, PerColumn

GAIN_PER_SLICE = 2.0**-18  # each level of slices cuts a product's rounding by at least this
BLOCK = 2**15  # entries whose slices all stay in cache
COMPILED_FROM = 50_000  # entries of a sparse matrix, for which a kernel repays its loading
_UPPER_HALF = np.int64(-(2**27))  # a mask that keeps 26 bits of a float64's significand


@dataclass(slots=True)
class Doubled:
    """An array held as the unrounded sum high + low, where low is far the smaller."""

    high: Array
    low: Array

    __array_ufunc__ = None  # an ndarray on the left must not treat this as a scalar

    @classmethod
    def of(cls, value: "Doubled | PerColumn") -> "Doubled":
        """Return a value as it is, or with a low part of zero."""
        if isinstance(value, Doubled):
            return value
        return cls(np.asarray(value, np.float64), np.zeros(np.shape(value)))

    def rounded(self) -> Array:
        """Return the nearest float64 array."""
        return self.high + self.low

    def transposed(self) -> "Doubled":
        """Return the transpose of a matrix."""
        return Doubled(self.high.T, self.low.T)

    def summed(self) -> "Doubled":
        """Return the sum over the first axis."""
        unit = power_of_two(np.abs(self.high).max(axis=0))
        first, _, second, rest = _slices(self.high, unit, 51 - len(self.high).bit_length(), 2)
        return two_sum(first.sum(axis=0), second.sum(axis=0)) + (rest + self.low).sum(axis=0)

    def __getitem__(self, key: Index | int | tuple[Index | int | None, ...]) -> "Doubled":
        return Doubled(self.high[key], self.low[key])

    def __neg__(self) -> "Doubled":
        return Doubled(-self.high, -self.low)

    def __add__(self, other: "Doubled | PerColumn") -> "Doubled":
        if isinstance(other, Doubled):
            leading, low = two_sum(self.high, other.high), self.low + other.low
        else:
            leading, low = two_sum(self.high, other), self.low
        return two_sum(leading.high, leading.low + low)

    def __sub__(self, other: "Doubled | PerColumn") -> "Doubled":
        return self + -other

    def __mul__(self, other: "Doubled | PerColumn") -> "Doubled":
        other = Doubled.of(other)
        (a, a_rest), (b, b_rest) = _halves(self.high), _halves(other.high)
        high = self.high * other.high
        low = ((a * b - high) + a * b_rest + a_rest * b) + a_rest * b_rest
        return Doubled(high, low + (self.high * other.low + self.low * other.high))

    def __truediv__(self, other: "Doubled") -> "Doubled":
        first = self.high / other.high
        return two_sum(first, (self - other * first).rounded() / other.high)


def transposed(M: Matrix | Doubled) -> Matrix | Doubled:
    """Return the transpose in a form that `product` takes."""
    return M.transposed() if isinstance(M, Doubled) else M.T


def two_sum(a: PerColumn, b: PerColumn) -> Doubled:
    """Return a + b exactly."""
    high = np.add(a, b)
    share = high - a
    low = a - (high - share)
    low += b - share
    return Doubled(high, low)


def _halves(values: Array) -> tuple[Array, Array]:
    upper = (np.asarray(values).view(np.int64) & _UPPER_HALF).view(np.float64)
    return upper, values - upper


def _slices(values: Array, unit: PerColumn, bits: int, levels: int) -> Iterator[Array]:
    """Yield, for each level, the next `bits` bits of values below `unit`, and what is left."""
    for level in range(1, levels + 1):
        magic = unit * (1.5 * 2.0 ** (52 - level * bits))
        piece = values + magic
        piece -= magic
        values = values - piece
        yield piece
        yield values


def _compiled_product(A: sparse.csr_array | sparse.csc_array, x: Array) -> Doubled:
    from quadopt.linalg.kernels.products import multiply_precisely  # loads Numba

    v, entries = np.array(x.reshape(len(x), -1), order="C"), (A.indptr, A.indices, A.data)
    high, low = np.zeros((2, A.shape[0], v.shape[1]))
    multiply_precisely(entries, A.format == "csc", v, high, low)
    return two_sum(*(part.reshape(-1, *x.shape[1:]) for part in (high, low)))


def product(A: Matrix | Doubled, x: Array | Doubled, levels: int = 2) -> Doubled:
    """Return A @ x, for A dense, CSR or CSC, and x of shape (d,) or (d, k).

    Each entry's error is about ε·GAIN_PER_SLICE**levels times the largest term in its own sum.
    The columns of x share their slices, so the worst of them sets that size.
    """
    if isinstance(x, Doubled):
        return product(A, x.high, levels) + (A.high if isinstance(A, Doubled) else A) @ x.low
    if isinstance(A, Doubled):
        return product(A.high, x, levels) + A.low @ x
    if not isinstance(A, np.ndarray):
        if A.nnz >= COMPILED_FROM and levels <= 2:
            return _compiled_product(A, x)
        A = A.tocsr()
    # Powers of two move x's sizes into A, so that a row's largest entry is its largest term.
    v = x.reshape(len(x), -1)
    if isinstance(A, np.ndarray) and 0 < 2 * np.count_nonzero(v) < len(
        v
    ):  # as bounds often leave it
        used = np.flatnonzero(v.any(axis=1))
        return product(A[:, used], x[used], levels)
    size, column_unit = np.abs(v), np.ones(())
    if v.shape[1] > 1:
        column_unit = power_of_two(size.max(axis=0))
        size /= column_unit
    unit = power_of_two(size := size.max(axis=1))
    v = v / column_unit / unit[:, None]
    unit *= size > 0
    if not isinstance(A, np.ndarray):
        values, lengths = A.data * unit[A.indices], np.diff(A.indptr)
        largest = np.maximum.reduceat(np.append(np.abs(values), 0), A.indptr[:-1])
        row_unit, terms = np.repeat(power_of_two(largest), lengths), int(lengths.max())
    else:
        values = A * unit
        row_unit, terms = power_of_two(np.abs(values).max(axis=1, keepdims=True)), len(x)

    def times(entries: Array, operand: Array) -> Array:
        return with_values(A, entries) @ operand if sparse.issparse(A) else entries.dot(operand)

    bits = (52 - terms.bit_length()) // 2
    left, right = list(_slices(values, row_unit, bits, levels)), list(_slices(v, 1.0, bits, levels))
    exact, low = [], times(left[-1], v)
    for level, piece in enumerate(left[::2]):
        exact += [times(piece, other) for other in right[: 2 * (levels - level) : 2]]
        low += times(piece, right[2 * (levels - level) - 1])
    high = exact[0]
    for part in exact[1:]:
        both = two_sum(high, part)
        high, low = both.high, low + both.low
    shape = A.shape[0], *x.shape[1:]
    return two_sum((high * column_unit).reshape(shape), (low * column_unit).reshape(shape))


def precise_residual(A: Matrix, b: Array, w: Array) -> Array:
    """Return b − Aw, rounded once."""
    out, levels = np.empty(b.shape), 2 if A.size <= BLOCK else 1  # one is enough for the promise

    def work(blocks: Iterator[slice]) -> None:
        for rows in blocks:
            out[rows] = (-product(A[rows], w, levels) + b[rows]).rounded()

    # Each block slices all of w again, so a sparse A is taken whole.
    step = len(b) if sparse.issparse(A) else max(64, 8 * b[0].size, 4 * BLOCK // len(w))
    if len(b) <= step:
        return (-product(A, w, levels) + b).rounded()
    over_blocks(work, len(b), step)
    return out
