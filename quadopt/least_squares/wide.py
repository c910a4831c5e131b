"""A large dense X with more columns than rows, read in panels of whole columns."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from quadopt.inputs.regression import Data
from quadopt.least_squares.design import MANY_TARGETS
from quadopt.least_squares.stored import StoredDesign, near_zero, snapped
from quadopt.linalg.blas import PRECISION, add_gram, block_product, matmul, readable
from quadopt.linalg.threads import T, over_blocks
from quadopt.linalg.vectors import scaled, summed
from quadopt.types import Array

Panels: TypeAlias = Iterator[tuple[slice, Array]]


class WideDesign(StoredDesign):
    """`gram` says whether the first pass should also form ZZᵀ: None, or whether in float32."""

    def __init__(self, data: Data, centre: bool, gram: bool | None = None) -> None:
        super().__init__(data, centre)
        self.y_shift, self.y_offset = self.target_means()
        d, s = self.d, self.row_weights
        share, heaviest, few = s / self.total, self.heaviest, self.y[0].size < MANY_TARGETS
        targets = self.weighted(self.targets()) if few else np.empty((self.n, 0))
        self.shift, self.offset, self.squares = np.zeros((3, d))
        cross, sums = np.empty((d, *targets.shape[1:])), targets.sum(axis=0)

        def moments(panel: Array) -> tuple[Array, Array]:
            mean, rows = centre * (share @ panel), self.weighted(panel)
            return mean, np.einsum("ij,ij->j", rows, rows) - self.total * mean**2

        def measured(panels: Panels) -> Panels:
            centred = buffer = None
            for columns, panel in panels:
                mean, squares = moments(panel)
                self.shift[columns] = mean
                if centre and not near_zero(mean, squares, self.total):  # they have cancelled
                    self.shift[columns] = shift = snapped(mean, panel[heaviest], self.n)
                    panel = np.subtract(panel, shift, out=(centred := _like(panel, centred, "d")))
                    mean, squares = moments(panel)
                    self.offset[columns] = mean
                self.squares[columns] = np.maximum(squares, 0)
                cross[columns] = block_product(panel.T, targets) - np.multiply.outer(mean, sums)
                if gram is not None:  # what is left of the mean can come off after rounding
                    buffer = _like(panel, buffer, PRECISION[gram])
                    buffer[...] = panel
                    buffer -= mean.astype(buffer.dtype)
                    panel = self.weighted(buffer)
                yield columns, panel

        if gram is None:
            self._over_panels(lambda panels: sum(1 for _ in measured(panels)))
        else:
            self.row_grams.append((np.ones(d), self._outer(measured, gram)))
        if not np.isfinite(self.squares).all():
            data.table.check_finite()
        if few:
            self.cross = cross
        self.near_zero = near_zero(self.shift, self.squares, self.total)
        self.implicit = self.shift + self.offset if self.near_zero else self.offset

    def _over_panels(self, work: Callable[[Panels], T], most: int | None = None) -> list[T]:
        """Hand each thread its columns of X, in float64, and in place if BLAS can read them so."""

        def read(slices: Iterator[slice]) -> Panels:
            buffer = None
            for columns in slices:
                if not readable(panel := self.raw(columns=columns)):
                    buffer = _like(panel, buffer, np.float64)
                    buffer[...] = panel
                    panel = buffer
                yield columns, panel

        return over_blocks(lambda s: work(read(s)), self.d, max(512, 2**17 // self.n), most)

    def _outer(self, prepare: Callable[[Panels], Panels], single: bool) -> Array:
        """Return the lower triangle of Σ P·Pᵀ over the prepared panels."""

        def work(panels: Panels) -> Array:
            lower, buffer = np.zeros((self.n, self.n), PRECISION[single], "F"), None
            for _, panel in prepare(panels):
                if panel.dtype != lower.dtype or not panel.flags.forc:
                    buffer = _like(panel, buffer, lower.dtype)
                    buffer[...] = panel
                    panel = buffer
                add_gram(lower, panel.T)
            return lower

        # Each thread holds an n × n sum, so many threads are worth it only on very wide X.
        return summed(self._over_panels(work, max(2, self.d // (10 * self.n))))

    def row_gram(self, scale: Array, single: bool) -> Array:
        def prepared(panels: Panels) -> Panels:
            buffer = None
            for columns, panel in panels:
                buffer = np.subtract(panel, self.shift[columns], out=_like(panel, buffer, "d"))
                buffer *= scale[columns]
                yield columns, self.weighted(buffer)

        return self._outer(prepared, single)

    def _sweep(self, work: Callable[[slice, Array], Array]) -> Array:
        """Sum work(columns, panel) over panels in which only the implicit mean is left."""

        def run(panels: Panels) -> Array:
            return summed(
                work(columns, panel if self.near_zero else panel - self.shift[columns])
                for columns, panel in panels
            )

        return summed(self._over_panels(run))

    def times(self, w: Array) -> Array:
        fitted = self._sweep(lambda columns, panel: block_product(panel, w[columns]))
        return self.weighted(fitted - matmul(self.implicit, w))

    def transposed(self, v: Array) -> Array:
        return self._transposed(v, None)[0]

    def round_trip(self, v: Array, scale: Array) -> tuple[Array, Array]:
        w, fitted = self._transposed(v, scale)
        return w, self.weighted(fitted - matmul(self.implicit, w))

    def _transposed(self, v: Array, scale: Array | None) -> tuple[Array, Array]:
        """Return Zᵀv or, given a scale, scale·Zᵀv and each panel's product with that."""
        w, v = np.empty((self.d, *v.shape[1:])), self.weighted(v)
        sums = v.sum(axis=0)

        def work(columns: slice, panel: Array) -> Array:
            part = block_product(panel.T, v) - np.multiply.outer(self.implicit[columns], sums)
            w[columns] = part if scale is None else scaled(scale[columns], part)
            return np.zeros(()) if scale is None else block_product(panel, w[columns])

        return w, self._sweep(work)


def _like(panel: Array, buffer: Array | None, dtype: DTypeLike) -> Array:
    """Reuse a buffer, since a new one would cost page faults."""
    if buffer is not None and buffer.shape == panel.shape:
        return buffer
    return np.empty_like(panel, dtype)
