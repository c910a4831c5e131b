"""Products with Z as threaded passes over blocks of X, dense or sparse."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from quadopt.least_squares.stored import StoredDesign
from quadopt.linalg.blas import block_product, matmul
from quadopt.linalg.threads import T
from quadopt.linalg.vectors import scaled, summed
from quadopt.types import Array, Matrix

Blocks: TypeAlias = Iterator[tuple[slice, Matrix]]


class StreamedDesign(StoredDesign):
    """Takes the weights, and what is left of the mean, into account implicitly."""

    @abstractmethod
    def _over(self, work: Callable[[Blocks], T], columns: int) -> list[T]:
        """Hand each thread its blocks, sized for products with so many columns."""

    @abstractmethod
    def _implicit(self) -> Array:
        """Return the part of the mean that is still in the blocks."""

    def normal(self, w: Array, fit: bool) -> Array:
        mean = self._implicit()
        constant = matmul(mean, w) - (self.y_offset if fit else 0.0)

        def work(blocks: Blocks) -> tuple[Array, Array]:
            out, sums = np.zeros(w.shape), np.zeros(w.shape[1:])
            for rows, block in blocks:
                t = constant - block_product(block, w)
                if fit:
                    t += self.y[rows] - self.y_shift
                if self.weights is not None:
                    t = scaled(self.weights[rows], t)
                out += block_product(block.T, t)
                sums += t.sum(axis=0)
            return out, sums

        out, sums = map(summed, zip(*self._over(work, w[0].size)))
        return out - np.multiply.outer(mean, sums)

    def times(self, w: Array) -> Array:
        out = np.empty((self.n, *w.shape[1:]))

        def work(blocks: Blocks) -> None:
            for rows, block in blocks:
                out[rows] = block_product(block, w)

        self._over(work, w[0].size)
        out -= matmul(self._implicit(), w)
        return self.weighted(out)

    def transposed(self, v: Array) -> Array:
        v = self.weighted(v)
        parts = self._over(
            lambda blocks: summed(block_product(block.T, v[rows]) for rows, block in blocks),
            v[0].size,
        )
        return summed([*parts, np.multiply.outer(self._implicit(), -v.sum(axis=0))])
