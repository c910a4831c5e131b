"""The pencil of a smoother, whose rows lie in a narrow band. It loads Numba."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from quadopt.errors import not_positive_definite
from quadopt.least_squares.penalty import MatrixPenalty
from quadopt.least_squares.pencil import Entries, Pencil, Root, least_freedom
from quadopt.least_squares.plan import WIDEST_BAND
from quadopt.least_squares.sparse import SparseDesign
from quadopt.linalg import memory
from quadopt.linalg.batch import aligned
from quadopt.linalg.kernels import band
from quadopt.linalg.kernels.lanes import WIDTH
from quadopt.linalg.sparse.operator import unsigned
from quadopt.linalg.threads import over_blocks, workers
from quadopt.linalg.vectors import reciprocal
from quadopt.types import Array

_COMPILED_WIDTHS = 2, 3, 4, 8, 16, WIDEST_BAND  # each takes a second or two to compile
_STIFFEST = 1e21  # times the balanced λ; beyond, even QR leaves a smoother under five digits


class BandPencil(Pencil):
    """`width` is the furthest that a row of X or D reaches beyond its first column."""

    orthogonal = True

    def __init__(self, design: SparseDesign, penalty: MatrixPenalty, width: int) -> None:
        super().__init__(design, penalty)
        self.X, self.rough = unsigned(design.shifted), unsigned(self.D)
        self.width = width = min(size for size in _COMPILED_WIDTHS if size >= width)
        self.band, self._spare = (0,) * (width + 1), list[Array]()
        self.order = band.by_first_column(self.X, self.rough, design.d)
        self.step = width + 1 + self.targets.shape[1]

    def rotated(self, lam: Array, R: Array) -> Array:
        """Fill an R of zeros, and return `Root.left`, with a last axis for any lanes."""
        k, lanes, weights = self.targets.shape[1], lam.shape[1:], self.design.row_weights
        left, y = np.zeros((2 * k, *lanes)), np.empty((k, *lanes))
        rows = self.X, weights, self.targets, self.rough, lam, self.order
        band.triangularise(*rows, self.band, R, left, y)
        return left.reshape(2, k, *lanes)

    def root(self, lam: float) -> Root:
        return _BandRoot(self, lam)

    def penalties(self, count: int) -> Array:
        # Differences of order q reach across all d columns at a λ of about d^2q.
        reach = 2 * np.diff(self.D.indptr).max() - 2
        return self.balance * np.geomspace(
            1e-4, min(1e4 * float(self.design.d) ** reach, _STIFFEST), count
        )

    def _in_lanes(self, lams: Array, finish: Callable[[Array, Array, Array], Array]) -> Array:
        """Join finish(R, left, freedom) for eight penalties at a time, along the last axis."""
        size, balanced = self.design.d * self.step, self.balanced
        memory.require(8 * WIDTH * size * workers(), "The search", "Use fewer targets or threads.")
        padded = np.resize(lams, (-(-len(lams) // WIDTH), 1, WIDTH))

        def work(blocks: Iterator[slice]) -> list[Array]:
            out = []
            try:  # new memory takes as long to touch as the rotations take
                R = self._spare.pop()
            except IndexError:
                R = aligned(size).reshape(size, WIDTH)
            for block in blocks:
                R.fill(0)
                left = self.rotated(padded[block.start], R)
                freedom = reciprocal(left[0, -1]) * bool(balanced and balanced.freedom)
                out.append(finish(R, left, freedom))
            self._spare.append(R)
            return out

        parts = [part for share in over_blocks(work, len(padded), 1) for part in share]
        out = np.concatenate(parts, axis=-1)[..., : len(lams)]
        out[..., ~np.isfinite(out.reshape(-1, len(lams))).all(axis=0)] = np.nan
        out[..., lams > 2 * _STIFFEST * self.balance] = np.nan
        return out

    def misfits(self, lams: Array) -> tuple[Array, Array]:
        if len(lams) == 1:
            return super().misfits(lams)

        def finish(R: Array, left: Array, freedom: Array) -> Array:
            pivots = np.log(R[:: self.step], out=np.empty((WIDTH, self.design.d)).T)
            logs = pivots.sum(axis=0) - np.log(np.where(freedom > 0, freedom, 1.0))
            return np.vstack([left[0, :-1] - left[1, :-1] ** 2 * freedom, logs])

        both = self._in_lanes(lams, finish)
        return both[:-1].T, both[-1]

    def held_out(self, lams: Array) -> Array:
        k, width, design = self.targets.shape[1], self.width, self.design

        def finish(R: Array, left: Array, freedom: Array) -> Array:
            band.back_substitute(R, width, k)
            band.invert(R, width, k, np.zeros(((width + 1) ** 2, WIDTH)))
            levels, sums = (
                np.vstack([left[1, :-1] * freedom, freedom]),
                np.zeros((2 * k + 1, WIDTH)),
            )
            band.leave_out(self.X, design.row_weights, self.targets, R, width, levels, sums)
            return sums

        found = self._in_lanes(lams, finish)
        sums, stiffness = (
            found[:-1].reshape(2, k, -1).swapaxes(1, 2),
            np.maximum(lams / self.balance, 1),
        )
        condition = self._condition(self.balanced) * stiffness**0.5 if self.balanced else np.inf
        if (doubtful := ~(1 / found[-1] > least_freedom(condition))).any():
            sums[:, doubtful] = super().held_out(lams[doubtful])
        return sums


class _BandRoot(Root):
    def __init__(self, pencil: BandPencil, lam: float) -> None:
        d, self.width, self.k = pencil.design.d, pencil.width, pencil.targets.shape[1]
        self.R, self.band = np.zeros((d, pencil.step)), pencil.band
        self.left = pencil.rotated(np.array([lam], float), self.R.ravel())
        if not self.R[:, 0].min() > 0:
            raise not_positive_definite("X and the penalty leave a coefficient undetermined")
        band.back_substitute(self.R.ravel(), self.width, self.k)
        self.coefs = self.R[:, self.width + 1 :]

    def solve(self, b: Array) -> Array:
        columns = np.ascontiguousarray(b.T)
        out = np.empty(columns.shape)
        for pair in zip(columns.reshape(-1, len(b)), out.reshape(-1, len(b))):
            band.solve(self.R.ravel(), self.band, *pair)
        return out.T

    def logdet(self) -> float:
        return float(np.log(self.R[:, 0]).sum())

    def inverse(self) -> Entries:
        Z, d, side = self.R.copy(), len(self.R), self.width + 1
        band.invert(Z.ravel(), self.width, self.k, np.zeros(side**2))
        side = min(side, d)  # or keys beyond the last column would be out of order
        keys = np.add.outer((d + 1) * np.arange(d), np.arange(side))
        return Entries(keys.ravel(), Z[:, :side].ravel())

    def triangle(self) -> tuple[sparse.csc_array, Array]:
        d, side = len(self.R), self.width + 1
        bands = self.R[:, :side].T * (root := np.sqrt(self.R[:, 0]))
        bands[0] = root
        return sparse.dia_array((bands, -np.arange(side)), shape=(d, d)).tocsc(), np.arange(d)
