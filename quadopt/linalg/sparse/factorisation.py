"""The numeric supernodal factor."""

import numpy as np

from quadopt.linalg import memory
from quadopt.linalg.blas import integer
from quadopt.linalg.factor import Factor, bad_pivot, eigenvalue_noise, root_diagonal
from quadopt.linalg.kernels.multifrontal import factor_fronts
from quadopt.linalg.operators import USE_CG
from quadopt.linalg.sparse.analysis import Analysis
from quadopt.linalg.sparse.substitution import substitute
from quadopt.linalg.threads import each, serial_blas
from quadopt.types import Array

_CONSTANTS, _LETTERS = np.array([1.0, -1.0, 0.0]), np.array(list(b"LRTN"), np.uint8)


class SupernodalFactor(Factor):
    """The factor of a CSR matrix whose pattern has been analysed."""

    def __init__(self, analysis: Analysis, data: Array, diagonal: Array, terms: int) -> None:
        self.scale = root_diagonal(diagonal)
        self.analysis = a = analysis
        memory.require(8 * (a.entries + a.update_entries), "The sparse Cholesky factor", USE_CG)
        self.L, updates = np.empty(a.entries), np.empty(a.update_entries)

        def work(chosen: Array) -> int:
            return factor_fronts(
                chosen, a.fronts, a.order, a.indptr, a.slots, a.in_parent, data, diagonal,
                self.L, updates, np.zeros(4, integer()), _CONSTANTS, _LETTERS,
            )  # fmt: skip

        with serial_blas():
            failed = max(each(work, a.shares))
            # BLAS threads pay only on large fronts, and spin afterwards.
            if failed < 0 and a.tallest < 500:
                failed = work(a.top)
        for s in range(len(a.top) if a.tallest >= 500 else 0):  # one by one, so Ctrl-C is heard
            if failed < 0:
                failed = work(a.top[s : s + 1])
        if failed >= 0:
            raise bad_pivot(int(a.order[failed]))
        self.least_eigenvalue = self.least_eigenvalue_above(eigenvalue_noise(terms))

    def solve(self, b: Array) -> Array:
        return substitute(self.analysis, self.L, b)
