"""A large dense X with more columns than rows, read in panels of whole columns."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from quadopt.inputs.regression import Data
from quadopt.linalg.blas import PRECISION, add_gram, block_product, matmul, readable
from quadopt.linalg.least_squares.design import Design, near_zero, snapped
from quadopt.linalg.threads import over_blocks
from quadopt.linalg.vectors import scaled, summed
from quadopt.types import Array

Panels = Iterator[tuple[slice, Array]]


class WideDesign(Design):
    """`gram` says whether the first pass should also form ZZᵀ: None, or whether in float32."""

    def __init__(self, data: Data, centre: bool, gram: bool | None = None) -> None:
        super().__init__(data, centre)
        self._centre_targets()
        d, s = self.d, np.ones(self.n) if self.weights is None else self.weights
        share, heaviest, targets = s / self.total, self._heaviest(), self.weighted(self.targets())
        self.shift, self.offset, self._squares = np.zeros((3, d))
        self.cross = np.empty((d, *targets.shape[1:]))

        def measured(panels: Panels) -> Panels:
            buffer = None
            for columns, panel in panels:
                if centre:
                    mean = snapped(share @ panel, panel[heaviest], self.n)
                    buffer = _like(panel, buffer, np.float64)
                    panel = np.subtract(panel, mean, out=buffer)
                    self.shift[columns], self.offset[columns] = mean, share.dot(panel)
                self.cross[columns] = block_product(panel.T, targets)
                panel = self.weighted(panel)
                self._squares[columns] = np.einsum("ij,ij->j", panel, panel)
                yield columns, panel

        if gram is None:
            self._over_panels(lambda panels: sum(1 for _ in measured(panels)))
        else:
            self.row_grams.append((np.ones(d), self._outer(measured, gram)))
        if not np.isfinite(self._squares).all():
            data.table.check_finite()
        self.cross -= np.multiply.outer(self.offset, targets.sum(axis=0))
        self._squares = np.maximum(self._squares - self.total * self.offset**2, 0)
        self.near_zero = near_zero(self.shift, self._squares, self.total)
        self.implicit = self.shift + self.offset if self.near_zero else self.offset

    def _over_panels(self, work: Callable[[Panels], Any], most: int | None = None) -> list[Any]:
        """Hand each thread its columns of X, in float64, and in place if BLAS can read them so."""

        def read(slices: Iterator[slice]) -> Panels:
            for columns in slices:
                panel = self.raw(columns=columns)
                yield columns, panel if readable(panel) else panel.astype(np.float64, order="K")

        return over_blocks(lambda s: work(read(s)), self.d, max(512, 2**17 // self.n), most)

    def _outer(self, prepare: Callable[[Panels], Panels], single: bool) -> Array:
        """Return the lower triangle of Σ P·Pᵀ over the prepared panels."""

        def work(panels: Panels) -> Array:
            lower, buffer = np.zeros((self.n, self.n), PRECISION[single], "F"), None
            for _, panel in prepare(panels):
                if single or not panel.flags.forc:
                    buffer = _like(panel, buffer, lower.dtype)
                    buffer[...] = panel
                    panel = buffer
                add_gram(lower, panel.T)
            return lower

        # Each thread holds an n × n sum, so many threads are worth it only on very wide X.
        return summed(self._over_panels(work, max(2, self.d // (10 * self.n))))

    def row_gram(self, scale: Array, single: bool) -> Array:
        def prepared(panels: Panels) -> Panels:
            for columns, panel in panels:
                panel = panel - self.shift[columns]
                panel *= scale[columns]
                yield columns, self.weighted(panel)

        return self._outer(prepared, single)

    def squares(self) -> Array:
        return self._squares

    def _sweep(self, work: Callable[[slice, Array], Any]) -> Any:
        """Sum work(columns, panel) over panels in which only the implicit mean is left."""

        def run(panels: Panels) -> Any:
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

    def _transposed(self, v: Array, scale: Array | None) -> tuple[Array, Any]:
        """Return Zᵀv or, given a scale, scale·Zᵀv and each panel's product with that."""
        w, v = np.empty((self.d, *v.shape[1:])), self.weighted(v)
        sums = v.sum(axis=0)

        def work(columns: slice, panel: Array) -> Any:
            part = block_product(panel.T, v) - np.multiply.outer(self.implicit[columns], sums)
            w[columns] = part if scale is None else scaled(scale[columns], part)
            return 0.0 if scale is None else block_product(panel, w[columns])

        return w, self._sweep(work)


def _like(panel: Array, buffer: Array | None, dtype: Any) -> Array:
    """Reuse a buffer, since a new one would cost page faults."""
    fits = buffer is not None and buffer.shape == panel.shape
    return buffer if fits else np.empty_like(panel, dtype)  # type: ignore[return-value]
