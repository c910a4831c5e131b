"""A large, tall, dense X, read in cache-sized blocks on every core and never copied whole."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg.blas import dsyr, ssyr

from quadopt.inputs.columns import Columns
from quadopt.inputs.regression import Data
from quadopt.least_squares.stored import less, near_zero
from quadopt.least_squares.streamed import Blocks, StreamedDesign
from quadopt.linalg.blas import PRECISION, add_gram, readable
from quadopt.linalg.factor import DOUBLE
from quadopt.linalg.threads import T, over_blocks, serial_blas
from quadopt.linalg.vectors import quotient, scaled, summed
from quadopt.types import Array, PerColumn

_SAMPLE = 256  # rows that place the shift within a fraction of the spread
_BLOCK = 2**18  # entries; with fewer, threads spend much of their time waiting for the GIL
_UNPACKED = 900_000  # up to this many terms, OpenBLAS skips packing, and is 2 to 3 times as fast
_SHORTEST_RUN = 1024  # rows; where columns are apart in memory, each must come in a long run


class _Scan(NamedTuple):
    """What one pass over X finds."""

    offset: Array
    y_offset: PerColumn
    cross: Array
    squares: Array  # rough, if the product was formed in float32
    gram: Array  # empty unless it was asked for
    y_squares: PerColumn
    y_peak: PerColumn


class BlockedDesign(StreamedDesign):
    """`gram` says whether the first pass should also form ZᵀZ: None, or whether in float32."""

    def __init__(self, data: Data, centre: bool, gram: bool | None = None) -> None:
        super().__init__(data, centre)
        if centre:
            rows = np.arange(0, self.n, max(1, self.n // _SAMPLE))[:_SAMPLE]
            rows[0] = self.heaviest
            self.shift = self._sample_mean(rows, lambda: self.raw(rows[: 2**17 // self.d + 16]))
            self.y_shift = self._sample_mean(rows, lambda: self.y[rows])
        scan = self._scan(gram)
        pairs = (scan.offset, scan.squares), (scan.y_offset, scan.y_squares)
        if any(np.any(self.total * mean**2 > 4 * squares) for mean, squares in pairs):
            # The sample misled us.
            self.shift, self.y_shift = self.shift + scan.offset, self.y_shift + scan.y_offset
            scan = self._scan(gram)
        self.offset, self.y_offset, self.cross = scan.offset, scan.y_offset, scan.cross
        self.near_zero = near_zero(self.shift, scan.squares, self.total)
        if gram is not None:
            self.grams[gram] = scan.gram
        if not gram:
            self.squares = scan.squares
        if np.all((scan.y_squares > 1e-280) & (scan.y_squares < 1e280)):
            self.target_sizes = (size := scan.y_squares**0.5), quotient(scan.y_peak, size)

    def _sample_mean(self, rows: Array, read: Callable[[], Array]) -> Array:
        """Average from the first row, so that a constant column's shift is exact."""
        sample = read().astype(np.float64)
        weights = None if self.weights is None else self.weights[rows[: len(sample)]]
        return sample[0] + np.average(sample - sample[0], axis=0, weights=weights)

    def _rows_at_a_time(self, columns: int) -> int:
        """Blocks stay in cache, but are deep enough for a product with many columns."""
        return max(min(4 * columns, 256), _BLOCK // self.d)

    def _read(
        self, work: Callable[[Blocks], T], shifted: bool, step: int, most: int | None = None
    ) -> list[T]:
        """Hand each thread float64 blocks of its rows: of X, or contiguous ones of X − shift."""
        X, d = self.X, self.d
        is_array = isinstance(X, np.ndarray)
        by_row = isinstance(X, np.ndarray) and abs(X.strides[0]) >= abs(X.strides[1])
        as_it_lies = isinstance(X, np.ndarray) and X.flags.c_contiguous and not self.centre
        ready = readable(X) and (as_it_lies or not shifted)
        if isinstance(X, Columns):
            step = max(step, 2 * _SHORTEST_RUN)
        elif is_array and not by_row:
            step = max(step, _SHORTEST_RUN if ready else min(_SHORTEST_RUN, self.n // 30))
        shift = self.shift if shifted and self.centre else None

        def read(slices: Iterator[slice]) -> Blocks:
            buffer = np.empty(step * d if is_array and not ready else 0)
            for rows in slices:
                out = block = X[rows]
                if len(buffer):
                    out = buffer[: block.size].reshape(block.shape, order="C" if by_row else "F")
                    if shift is None or block.dtype != np.float64:
                        np.copyto(out, block, casting="same_kind")
                        block = out
                elif not is_array:  # a new array, of any real dtype
                    out = block = block.astype(np.float64, copy=False)
                if shift is not None:
                    less(block, shift, out)
                yield rows, out

        return over_blocks(lambda slices: work(read(slices)), self.n, step, most)

    def _scan(self, single: bool | None) -> _Scan:
        """One pass for the means, ZᵀT, the diagonal and, unless `single` is None, ZᵀZ."""
        d, weights = self.d, self.weights
        # OpenBLAS fills small triangles faster this way up.
        order: Literal["C", "F"] = "C" if d < 400 else "F"

        def work(blocks: Blocks) -> tuple[Array, ...]:
            sums, squares, cross = np.zeros(d), np.zeros(d), np.zeros((d, *self.y.shape[1:]))
            y_sum, y_squares, y_peak = (np.zeros(self.y.shape[1:]) for _ in range(3))
            lower = np.zeros((d, d) if single is not None else 0, PRECISION[bool(single)], order)
            ones = None
            for rows, block in blocks:
                ones = np.ones(len(block)) if ones is None else ones[: len(block)]
                s = ones if weights is None else weights[rows]
                y = self.y[rows] - self.y_shift
                sums += s.dot(block)
                y_sum += s.dot(y)
                cross += block.T.dot(y if weights is None else scaled(s, y))
                block, y = self.weighted(block, rows), self.weighted(y, rows)
                y_squares += np.einsum("i...,i...->...", y, y)
                y_peak = np.maximum(y_peak, np.abs(y, out=y).max(axis=0))
                if single is None:
                    squares += np.einsum("ij,ij->j", block, block)
                else:
                    add_gram(lower, block.astype(lower.dtype, copy=False))
            return sums, y_sum, cross, squares, lower, y_squares, y_peak

        # Each thread holds a d × d sum, so many threads are worth it only on very tall X.
        least, most = (1, None) if single is None else (512, max(2, self.n // (10 * d)))
        parts = self._read(work, True, max(least, self._rows_at_a_time(self.y[0].size)), most)
        *additive, peaks = zip(*parts)
        sums, y_sum, cross, squares, lower, y_squares = map(summed, additive)
        if not np.isfinite(sums).all():
            self.data.table.check_finite()
        offset, y_offset = self.centre * sums / self.total, self.centre * y_sum / self.total
        if self.centre:
            cross -= np.multiply.outer(sums, y_offset)
            squares -= sums * offset
        if single is not None:
            with serial_blas():  # or its threads would spin against the next pass
                lower = (ssyr if single else dsyr)(-self.total, offset, 1, a=lower, overwrite_a=1)
            squares = lower.diagonal().astype(np.float64)
        squares, y_squares = np.maximum(squares, 0), np.maximum(y_squares - y_sum * y_offset, 0)
        return _Scan(offset, y_offset, cross, squares, lower, y_squares, np.max(peaks, axis=0))

    def _over(self, work: Callable[[Blocks], T], columns: int) -> list[T]:
        step, unpacked = self._rows_at_a_time(columns), _UNPACKED // (self.d * columns)
        return self._read(work, not self.near_zero, unpacked if 32 <= unpacked < step else step)

    @cached_property
    def squares(self) -> Array:
        known = self.grams.get(DOUBLE)
        return self._scan(None).squares if known is None else np.maximum(known.diagonal(), 0)

    def _gram(self, single: bool) -> Array:
        return self._scan(single).gram

    def _implicit(self) -> Array:
        return self.shift + self.offset if self.near_zero else self.offset
