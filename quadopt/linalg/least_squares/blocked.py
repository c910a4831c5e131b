"""A large, tall, dense X, read in cache-sized blocks on every core and never copied whole."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.linalg.blas import dsyr, ssyr

from quadopt.inputs.regression import Data
from quadopt.linalg.blas import PRECISION, add_gram, readable
from quadopt.linalg.least_squares.design import near_zero
from quadopt.linalg.least_squares.streamed import Blocks, StreamedDesign
from quadopt.linalg.threads import over_blocks, serial_blas
from quadopt.linalg.vectors import scaled, summed
from quadopt.types import Array

_SAMPLE = 256  # rows that place the shift within a fraction of the spread
_UNPACKED = 900_000  # up to this many terms, OpenBLAS skips packing, and is 2 to 3 times as fast


class BlockedDesign(StreamedDesign):
    """`gram` says whether the first pass should also form ZᵀZ: None, or whether in float32."""

    _squares: Array
    _rough = False  # whether `_squares` is from a float32 product

    def __init__(self, data: Data, centre: bool, gram: bool | None = None) -> None:
        super().__init__(data, centre)
        self.offset = self.shift = np.zeros(self.d)
        if centre:
            rows = np.arange(0, self.n, max(1, self.n // _SAMPLE))[:_SAMPLE]
            rows[0] = self._heaviest()
            self.shift = self._sample_mean(rows, lambda: self.raw(rows[: 2**17 // self.d + 16]))
            self.y_shift = self._sample_mean(rows, lambda: self.y[rows])
        self._scan(gram)
        if np.any(self.total * self.offset**2 > 4 * self._squares):  # the sample misled us
            self.shift = self.shift + self.offset
            self._scan(gram)
        self.near_zero = near_zero(self.shift, self._squares, self.total)

    def _sample_mean(self, rows: Array, read: Callable[[], Array]) -> Any:
        """Average from the first row, so that a constant column's shift is exact."""
        sample = read().astype(np.float64)
        weights = None if self.weights is None else self.weights[rows[: len(sample)]]
        return sample[0] + np.average(sample - sample[0], axis=0, weights=weights)

    def _rows_at_a_time(self, columns: int) -> int:
        """Blocks stay in cache, but are deep enough for a product with many columns."""
        entries = min(2**18, max(2**16, self.n * self.d // 64))
        return max(min(4 * columns, 256), entries // self.d)

    def _read(
        self, work: Callable[[Blocks], Any], shifted: bool, step: int, most: int | None = None
    ) -> list[Any]:
        """Hand each thread float64 blocks of its rows: of X, or contiguous ones of X − shift."""
        X, d = self.X, self.d
        is_array = isinstance(X, np.ndarray)
        by_row = is_array and abs(X.strides[0]) >= abs(X.strides[1])
        ready = readable(X) and not (shifted and (self.centre or not X.flags.c_contiguous))
        if is_array and not by_row:  # each column must come in a long run
            step = max(step, 1024 if ready else min(1024, self.n // 30))
        shift = self.shift if shifted and self.centre else None
        if shift is not None and by_row and d < 200:  # NumPy broadcasts slowly along short rows
            shift = np.tile(shift, (step, 1))

        def read(slices: Iterator[slice]) -> Blocks:
            buffer = np.empty(step * d if is_array and not ready else 0)
            for rows in slices:
                out = block = X[rows]
                if len(buffer):
                    out = buffer[: block.size].reshape(block.shape, order="C" if by_row else "F")
                    if shift is None or block.dtype != np.float64:
                        np.copyto(out, block, casting="same_kind")
                        block = out
                if shift is not None:
                    np.subtract(block, shift if shift.ndim == 1 else shift[: len(out)], out=out)
                yield rows, out

        return over_blocks(lambda slices: work(read(slices)), self.n, step, most)

    def _scan(self, single: bool | None) -> None:
        """One pass for the means, ZᵀT, the diagonal and, unless `single` is None, ZᵀZ."""
        d, weights = self.d, self.weights
        order: Any = "C" if d < 400 else "F"  # OpenBLAS fills small triangles faster this way up

        def work(blocks: Blocks) -> tuple[Any, ...]:
            sums, y_sum, cross, squares = np.zeros(d), 0.0, 0.0, np.zeros(d)
            lower = np.zeros((d, d) if single is not None else 0, PRECISION[bool(single)], order)
            ones = None
            for rows, block in blocks:
                ones = np.ones(len(block)) if ones is None else ones[: len(block)]
                s = ones if weights is None else weights[rows]
                y = self.y[rows] - self.y_shift
                sums += s.dot(block)
                y_sum += s.dot(y)
                cross += block.T.dot(y if weights is None else scaled(s, y))
                block = self.weighted(block, rows)
                if single is None:
                    squares += np.einsum("ij,ij->j", block, block)
                else:
                    add_gram(lower, block.astype(lower.dtype, copy=False))
            return sums, y_sum, cross, squares, lower

        # Each thread holds a d × d sum, so many threads are worth it only on very tall X.
        least, most = (1, None) if single is None else (512, max(2, self.n // (10 * d)))
        parts = self._read(work, True, max(least, self._rows_at_a_time(self.y[0].size)), most)
        sums, y_sum, cross, squares, lower = map(summed, zip(*parts))
        if not np.isfinite(sums).all():
            self.data.table.check_finite()
        if self.centre:
            self.offset, self.y_offset = sums / self.total, y_sum / self.total
            cross -= np.multiply.outer(sums, self.y_offset)
            squares -= sums * self.offset
        self.cross = cross
        if single is not None:
            with serial_blas():  # or its threads would spin against the next pass
                syr = ssyr if single else dsyr
                lower = syr(-self.total, self.offset, 1, a=lower, overwrite_a=1)
            self.grams[single], squares = lower, lower.diagonal().astype(np.float64)
        self._squares = np.maximum(squares, 0)
        self._rough = bool(single)

    def _over(self, work: Callable[[Blocks], Any], columns: int) -> list[Any]:
        step, unpacked = self._rows_at_a_time(columns), _UNPACKED // (self.d * columns)
        return self._read(work, not self.near_zero, unpacked if 32 <= unpacked < step else step)

    def squares(self) -> Array:
        if self._rough:
            self._scan(None)
        return self._squares

    def _gram(self, single: bool) -> Array:
        self._scan(single)
        return self.grams[single]

    def _implicit(self) -> Array:
        return self.shift + self.offset if self.near_zero else self.offset
