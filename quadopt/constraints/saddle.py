"""The matrix K = [[A, Cᵀ], [C, 0]] of the optimality conditions: scaled, and factored on demand."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from quadopt.constraints.scaling import equilibrate
from quadopt.inputs.arrays import dense
from quadopt.inputs.sparse import triplets
from quadopt.linalg import memory
from quadopt.linalg.kernels.lapack import scratch
from quadopt.linalg.kernels.multifrontal import Floors, factor_panel
from quadopt.linalg.kernels.parts import connect
from quadopt.linalg.kernels.saddle import HELD, Rows
from quadopt.linalg.sparse.analysis import Analysis
from quadopt.linalg.sparse.factorisation import panels
from quadopt.linalg.sparse.pattern import Pattern
from quadopt.linalg.sparse.substitution import substitute
from quadopt.types import Array, Matrix

Solve: TypeAlias = Callable[[Array], Array]

_SMALL = 30_000  # entries of K below which its zeros cost less than an analysis
_FULL = 0.25  # the share of its entries from which BLAS beats a sparse factor
_FACTORS = 15  # that an interior-point method makes, as a rule


class Saddle:
    """K in scaled units, which are all powers of two, so that nothing rounds.

    Attributes
    ----------
    given : ndarray or sparse array of shape (m, d)
        The caller's C.
    curvatures : ndarray of shape (d,)
        The diagonal of the caller's A.
    steepest : float
        The largest entry of the scaled A.
    rounding : float
        The share of its diagonal that is added to a float32 A which rounding has left indefinite.
    weight : float
        What multiplies the objective.
    x_units : ndarray of shape (d + m,)
        What multiplies x to give the caller's (w, y).
    gradient_units, level_units : ndarray of shape (d,) and (d + m,)
        What multiplies the caller's b and limits.
    rows : Rows
        K, as kernels take it.
    """

    def __init__(
        self, A: Matrix, C: Matrix, b: Array, limits: Array, rounding: float = 0.0
    ) -> None:
        m, d = C.shape
        self.d, self.size, self.given = d, d + m, C
        stored = [
            np.count_nonzero(M) if M is C and not sparse.issparse(M) else M.size for M in (A, C)
        ]
        self.dense = (area := d * (d + 2 * m)) <= max(_SMALL, (stored[0] + 2 * stored[1]) / _FULL)
        C = dense(C) if self.dense else C if sparse.issparse(C) else sparse.csr_array(C)
        self.curvatures = A.diagonal().copy()
        if rounding:
            A = A + (sparse.diags_array if sparse.issparse(A) else np.diag)(
                rounding * self.curvatures
            )
        units, self.weight = equilibrate(self.curvatures, C, b, limits)
        columns, rows = units[:d], units[d:, None]
        self.gradient_units = self.weight * columns
        diagonal = self.gradient_units * columns * self.curvatures
        self.steepest, self.rounding = float(diagonal.max()), rounding
        self.x_units = np.append(columns, rows / self.weight)
        self.level_units = np.append(1 / columns, rows)
        if self.dense:
            memory.require(24 * area, "The constrained problem", "Give A and C as sparse matrices.")
            values = np.empty(area)
            self.top, self.C = (
                values[: d * (d + m)].reshape(d, -1),
                values[d * (d + m) :].reshape(m, d),
            )
            np.multiply(C * rows, columns, out=self.C)
            np.multiply(dense(A), self.weight * columns, out=self.top[:, :d])
            self.top[:, :d] *= columns[:, None]
            self.top[:, d:] = self.C.T
            starts = np.append((d + m) * np.arange(d), d * (d + m) + d * np.arange(m + 1))
            self.rows: Rows = starts[:-1], starts[1:], np.empty(0, np.uint32), values
            return
        (Ai, Aj, Av), (Ci, Cj, Cv), every = triplets(A), triplets(C), np.arange(d + m, dtype="i4")
        i = np.concatenate([Ai, Cj, Ci + d, every])  # a factor needs the whole diagonal
        j = np.concatenate([Aj, Ci + d, Cj, every])
        values = np.concatenate([self.weight * Av, Cv, Cv, np.zeros(d + m)]) * units[i] * units[j]
        self.K = sparse.coo_array((values, (i, j)), shape=(d + m, d + m)).tocsr()
        starts = self.K.indptr.astype(np.int64)
        self.rows = starts[:-1], starts[1:], self.K.indices.view(np.uint32), self.K.data

    def blocks(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Return the scaled A and C."""
        if self.dense:
            return sparse.csr_array(self.top[:, : self.d]), sparse.csr_array(self.C)
        return self.K[: self.d, : self.d], self.K[self.d :, : self.d]

    @cached_property
    def signs(self) -> Array:
        """Those of the pivots: 1 for w, and −1 for y."""
        return np.where(np.arange(self.size) < self.d, 1.0, -1.0)

    @cached_property
    def parts(self) -> Array | None:
        """For each entry of x, a label for the independent problem that it is in. None if one."""
        connect(self.rows, labels := np.empty(self.size, np.int64))
        return labels if labels[: self.d].any() else None

    @cached_property
    def _analysed(self) -> tuple[Analysis, Array]:
        return Pattern(self.K, positive=self.d, expected=_FACTORS).analysis(), self.K.diagonal()

    def factor(self, extra: Array, floors: Floors) -> Solve:
        """Factor K + diag(signs·extra), with extra ≥ 0, raising any pivot below the floor.

        Such a matrix needs no pivoting, in any order (Vanderbei, 1995). The floor makes the result
        only a preconditioner, which is exact wherever the floor was not met.
        """
        if self.dense:
            return self._dense_factor(extra, floors)
        analysis, diagonal = self._analysed
        L = panels(analysis, self.K.data, diagonal + self.signs * extra, floors)
        return partial(substitute, analysis, L)

    def _dense_factor(self, extra: Array, floors: Floors) -> Solve:
        """Rows with a diagonal of their own are eliminated first, as there may be very many."""
        d, give = self.d, extra[self.d :]
        free, hard = np.flatnonzero(extra[:d] < HELD), np.flatnonzero(give == 0)
        soft = np.flatnonzero((give > 0) & (give < HELD))
        n, kept, root = (
            len(free),
            np.append(free, d + hard),
            np.maximum(give[soft], floors[1]) ** -0.5,
        )
        L = np.zeros((len(kept), len(kept)), order="F")
        L[:, :n] = self.top.take(free, axis=0).take(kept, axis=1).T
        G = self.C.take(soft, axis=0).take(free, axis=1) * root[:, None]
        if G.size:
            L[:n, :n] += blas.dsyrk(1.0, G.T, lower=1)
        L.ravel("F")[: n * (len(L) + 1) : len(L) + 1] += extra[free]
        factor_panel(L.ravel("F"), 0, len(L), len(L), n, floors, scratch())
        signs = self.signs[kept]

        def solve(r: Array) -> Array:
            out, part, rest = np.zeros(len(r)), r[kept], root * r[d + soft]
            if G.size:
                part[:n] += blas.dgemv(1.0, G.T, rest)
            if len(kept):
                part = blas.dtrsv(L, signs * blas.dtrsv(L, part, lower=1), lower=1, trans=1)
            out[kept] = part
            out[d + soft] = root * (
                (blas.dgemv(1.0, G.T, part[:n], trans=1) if G.size else 0) - rest
            )
            return out

        return solve
