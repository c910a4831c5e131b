"""A symmetric matrix given by a function of its blocks: stored as far as memory allows."""

from collections.abc import Callable, Iterator
from math import ceil, inf, isqrt
from typing import TypeAlias

import numpy as np

from quadopt.display import progress_bar
from quadopt.linalg import memory
from quadopt.linalg.abilities import Costed, Effort, Factorable
from quadopt.linalg.blas import symmetrised
from quadopt.linalg.compensated import Doubled, product
from quadopt.linalg.dense import DenseFactor, SingleFactor
from quadopt.linalg.factor import Factor
from quadopt.linalg.low_rank import LowRankInverse
from quadopt.linalg.operators import Operator, gram_magnitudes, require_dense
from quadopt.linalg.threads import T, over_blocks
from quadopt.types import Array, Index

Tiles: TypeAlias = Iterator[tuple[slice, slice, Array]]

TILE = 320  # a tile stays in cache through the few passes that compute it
DIRECT_UP_TO = 2000  # the order up to which a factor beats building a preconditioner
_STORE_ALL_UP_TO, _STORE_OTHERWISE = 8e9, 1e9  # bytes


class TiledOperator(Operator, Factorable, Costed):
    """K + shift·I for a positive semi-definite K, where `block(rows, columns)` gives a new array.

    `threaded` says that `block` may run on several threads at once.
    """

    def __init__(
        self,
        block: Callable[[Index, Index], Array],
        order: int,
        shift: float,
        threaded: bool,
        progress: bool,
    ) -> None:
        super().__init__(order)
        self.block, self.shift, self.threaded = block, shift, threaded
        self.dense = order <= DIRECT_UP_TO
        self.small = order <= TILE
        self.cuts = [slice(start, min(start + TILE, order)) for start in range(0, order, TILE)]
        size = 4.0 * order * (order + TILE)
        whole = size <= _STORE_ALL_UP_TO and memory.fits(2 * size)
        self.share = share = (
            1.0 if whole else min(_STORE_OTHERWISE / size, 1) * memory.fits(4 * _STORE_OTHERWISE)
        )
        self.progress = progress and not whole
        self.tiles: dict[int, Array] = {}
        self.count = len(self.cuts) * (len(self.cuts) + 1) // 2
        # Stored tiles are spread evenly over the threads. One allocation gets huge pages.
        self.stride = ceil(1 / share) if share else 0
        self.store = np.empty(
            (ceil(self.count / self.stride) if share else 0, min(order, TILE) ** 2)
        )
        self._diagonal: Array | None = None

    def _over_tiles(self, work: Callable[[Tiles], T]) -> list[T]:
        """Hand each thread its tiles of the lower triangle of K."""
        count = self.count

        def tiles(runs: Iterator[slice]) -> Tiles:
            for run in runs:
                t = run.start
                i = (isqrt(8 * t + 1) - 1) // 2
                rows, columns = self.cuts[i], self.cuts[t - i * (i + 1) // 2]
                tile = self.tiles.get(t)
                if tile is None:
                    tile = self.block(rows, columns)
                    if self.stride and not t % self.stride:
                        place = self.store[t // self.stride, : tile.size].reshape(tile.shape)
                        place[:] = tile
                        self.tiles[t] = place
                if bar is not None:
                    bar.update()
                yield rows, columns, tile

        with progress_bar(self.progress, "tile", count, leave=False) as bar:
            if count == 1 or not (self.threaded or len(self.tiles) == count):
                return [work(tiles(slice(t, t + 1) for t in range(count)))]
            return over_blocks(lambda runs: work(tiles(runs)), count, 1)

    def __matmul__(self, x: Array) -> Array:
        # BLAS multiplies by a few columns faster one at a time.
        whole = x.ndim == 1 or x.shape[1] > 3
        parts = [x] if whole else list(np.ascontiguousarray(x.T))

        def work(tiles: Tiles) -> Array:
            sums = np.zeros((len(parts), *parts[0].shape))
            for rows, columns, tile in tiles:
                for out, v in zip(sums, parts):
                    out[rows] += tile.dot(v[columns])
                    if rows != columns:
                        out[columns] += tile.T.dot(v[rows])
            return sums

        sums = np.sum(self._over_tiles(work), axis=0)
        return (sums[0] if whole else sums.T) + self.shift * x

    def precise_residual(self, b: Array, w: Array) -> Array:
        def work(tiles: Tiles) -> Doubled:
            out = Doubled.of(np.zeros(w.shape))
            for rows, columns, tile in tiles:
                mirror = [(columns, rows, tile.T)] if rows != columns else []
                for to, source, block in (rows, columns, tile), *mirror:
                    part = out[to] + product(block, w[source], levels=1)
                    out.high[to], out.low[to] = part.high, part.low
            return out

        return (-sum(self._over_tiles(work), Doubled.of(w) * self.shift) + b).rounded()

    def diagonal(self) -> Array:
        if self._diagonal is None:
            pieces = [slice(start, start + 64) for start in range(0, self.terms, 64)]
            self._diagonal = np.concatenate([self.block(s, s).diagonal().copy() for s in pieces])
        return self._diagonal + self.shift

    magnitudes = gram_magnitudes  # an exact answer would cost a whole product

    def _lower(self, dtype: type[np.floating]) -> Array:
        lower = np.zeros(self.shape, dtype, "F")

        def work(tiles: Tiles) -> None:
            for rows, columns, tile in tiles:
                lower[rows, columns] = tile

        self._over_tiles(work)
        lower.ravel("F")[:: self.terms + 1] += self.shift
        return lower

    def toarray(self) -> Array:
        return symmetrised(self._lower(np.float64))

    def single_pays(self, columns: int) -> bool:
        return self.share == 1 and self.terms >= max(DIRECT_UP_TO, 100 * columns)

    def factorise(self, single: bool) -> Factor:
        require_dense(self, 1 + self.share / 2)
        if single:
            return SingleFactor(self._lower(np.float32))
        return DenseFactor(self._lower(np.float64), overwrite=True)

    def step_cost(self, columns: int) -> float:
        return self.terms**2 * (0.4 + columns / 20 + 3 * (1 - self.share))

    def factor_cost(self, effort: Effort) -> float:
        return self.terms**2 * (self.terms / 250 + 10) if memory.fits(16.0 * self.terms**2) else inf

    def preconditioner(self) -> Callable[[Array], Array]:
        return LowRankInverse(self.block, self.diagonal() - self.shift, self.shift, self.threaded)
