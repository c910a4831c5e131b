"""The numeric supernodal factor."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from scipy import sparse

from quadopt.linalg import memory
from quadopt.linalg.factor import CholeskyFactor, bad_pivot, eigenvalue_noise, root_diagonal
from quadopt.linalg.kernels.inversion import SMALL_FRONT, invert_fronts, look_up
from quadopt.linalg.kernels.lapack import scratch
from quadopt.linalg.kernels.multifrontal import Floors, factor_fronts
from quadopt.linalg.operators import USE_CG
from quadopt.linalg.sparse.analysis import Analysis
from quadopt.linalg.sparse.ordering import INDEX, inverse
from quadopt.linalg.sparse.substitution import in_blocks, substitute
from quadopt.linalg.threads import each, serial_blas
from quadopt.types import Array

_UNTHREADED_FRONT = 48  # BLAS wakes no threads for these, so it need not be held
_THREADED_FRONT = 500  # the height from which BLAS threads pay; they spin afterwards


def _on_shares(a: Analysis, work: Callable[[Array], object]) -> None:
    with serial_blas():
        each(work, a.shares)


def _on_top(a: Analysis, work: Callable[[Array], object], step: int) -> None:
    if not len(a.top):
        return
    if a.tallest < _THREADED_FRONT:
        with serial_blas():
            work(a.top)
        return
    for s in range(len(a.top))[::step]:  # one by one, so that Ctrl-C is heard
        work(a.top[s : s + 1])


def panels(a: Analysis, data: Array, diagonal: Array, floors: Floors = (0.0, 0.0)) -> Array:
    """Return the panels of L, for a CSR matrix with these values. See `Floors`."""
    memory.require(8 * (a.entries + a.update_entries), "The sparse Cholesky factor", USE_CG)
    L, updates = np.empty(a.entries), np.empty(a.update_entries)

    def work(chosen: Array) -> None:
        failed = factor_fronts(
            chosen, a.fronts, a.order, a.indptr, a.slots, a.in_parent, data, diagonal,
            L, updates, floors, scratch(),
        )  # fmt: skip
        if failed >= 0:
            raise bad_pivot(int(a.order[failed]))

    if not a.threaded and a.tallest < _THREADED_FRONT:
        with serial_blas() if a.tallest >= _UNTHREADED_FRONT else nullcontext():
            work(a.every)
    else:
        _on_shares(a, work)
        _on_top(a, work, 1)
    return L


class SupernodalFactor(CholeskyFactor):
    """The factor of a CSR matrix whose pattern has been analysed."""

    def __init__(self, analysis: Analysis, data: Array, diagonal: Array, terms: int) -> None:
        self.scale = root_diagonal(diagonal)
        self.analysis, self.order = analysis, analysis.order
        self.L = panels(analysis, data, diagonal)
        self.least_eigenvalue = self.least_eigenvalue_above(eigenvalue_noise(terms))

    def solve(self, b: Array) -> Array:
        return substitute(self.analysis, self.L, b)

    def back_substitute(self, z: Array) -> Array:
        return in_blocks(self.analysis, self.L, z, both=False)

    def _columns(self) -> tuple[Array, Array, Array]:
        """Return, for each column of L, where its diagonal is in `L` and `rows`, and its length."""
        fronts = self.analysis.fronts
        first, height, panel, rows = (
            np.repeat(fronts[name].astype(np.int64), fronts["width"])
            for name in ("first", "height", "panel", "rows")
        )
        j = np.arange(len(first)) - first
        return panel + j * (height + 1), rows + j, height - j

    def pivots(self) -> Array:
        return self.L.take(self._columns()[0])

    def triangle(self) -> sparse.csc_array:
        values, rows, lengths = self._columns()
        indptr = np.append(0, np.cumsum(lengths))
        memory.require(40 * indptr[-1], "A copy of L", "The factor's methods do not need one.")
        down = np.arange(indptr[-1]) - np.repeat(indptr[:-1], lengths)
        indices = self.analysis.rows.take(np.repeat(rows, lengths) + down).view(np.int32)
        data = self.L.take(np.repeat(values, lengths) + down)
        pointers = indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr
        L = sparse.csc_array((data, indices, pointers), shape=(len(lengths),) * 2)
        L.eliminate_zeros()  # which supernodes store
        return L

    def inverse_entries(self, rows: Array, columns: Array) -> Array:
        a, fronts = self.analysis, self.analysis.fronts
        memory.require(12 * a.entries, "Selected inversion", "Estimate it from samples.")
        Z, node = (
            np.empty(a.entries),
            np.repeat(np.arange(len(fronts), dtype=INDEX), fronts["width"]),
        )
        squares = fronts["height"].astype(np.int64) * (fronts["height"] - fronts["width"])

        def work(chosen: Array) -> None:
            square = np.empty(squares[chosen].max(initial=SMALL_FRONT**2))
            places = np.empty(a.tallest, INDEX)
            invert_fronts(chosen, fronts, a.rows, node, self.L, Z, square, places, scratch())

        _on_top(a, work, -1)
        _on_shares(a, work)
        rank, out = inverse(a.order), np.empty(len(rows))
        i, j = rank.take(rows), rank.take(columns)
        look_up(fronts, a.rows, node, Z, np.maximum(i, j), np.minimum(i, j), out)
        return out
