"""A preconditioner for K + shift·I, where K is positive semi-definite and nearly of low rank."""

from collections.abc import Callable, Iterator
from math import sqrt

import numpy as np

from quadopt.linalg.dense import DenseFactor
from quadopt.linalg.threads import over_blocks, serial_blas
from quadopt.linalg.vectors import summed
from quadopt.types import Array, Index

_PIVOTS = 128  # drawn at a time
_COLUMNS = 1024


class LowRankInverse:
    """Inverts FᵀF + σI, for a randomly pivoted Cholesky factor F (Chen et al., 2022).

    The arguments are as for `TiledOperator`, with K's diagonal.
    """

    def __init__(
        self, block: Callable[[Index, Index], Array], diagonal: Array, shift: float, threaded: bool
    ) -> None:
        n, rng = len(diagonal), np.random.default_rng(0)
        limit = int(min(n / 8, 8 * sqrt(n), 1.25e8 / n)) + _PIVOTS  # at most about 1 GB
        self.block, self.threaded = block, threaded
        self.storage, self.left = np.empty((limit, n)), np.maximum(diagonal, 0)
        self.F = self.storage[:0]
        first = trace = self.left.sum()
        with serial_blas():
            # CG copes with what is left once that is a modest multiple of the shift.
            while len(self.F) + _PIVOTS <= limit and trace > max(30 * shift, 1e-9 * first):
                self._extend(np.unique(rng.choice(n, _PIVOTS, p=self.left / trace)), first / n)
                before, trace = trace, self.left.sum()
                if trace > (1 - 3 * _PIVOTS / n) * before:  # the spectrum does not decay
                    break
            self.sigma = max(shift + trace / n, 1e-9 * first)
            if len(self.F):
                inner = self._summed(lambda part: self.F[:, part] @ self.F[:, part].T)
                self.inner = DenseFactor(inner.T + self.sigma * np.eye(len(self.F)))

    def _extend(self, pivots: Array, typical: float) -> None:
        old = self.F[:, pivots]
        values, vectors = np.linalg.eigh(self.block(pivots, pivots) - old.T @ old)
        kept = values > 1e-9 * max(values[-1], typical)
        mix = (vectors[:, kept] / np.sqrt(values[kept])).T
        new = self.storage[len(self.F) : len(self.F) + len(mix)]

        def work(parts: Iterator[slice]) -> None:
            for part in parts:
                new[:, part] = rows = mix @ (self.block(pivots, part) - old.T @ self.F[:, part])
                self.left[part] = np.maximum(self.left[part] - (rows * rows).sum(axis=0), 0)

        over_blocks(work, len(self.left), _COLUMNS, None if self.threaded else 1)
        self.F = self.storage[: len(self.F) + len(mix)]

    def _summed(self, term: Callable[[slice], Array]) -> Array:
        return summed(over_blocks(lambda s: summed(map(term, s)), len(self.left), 8 * _COLUMNS))

    def __call__(self, r: Array) -> Array:
        if not len(self.F):
            return r
        with serial_blas():  # idle BLAS threads would spin against the next product
            return (r - self.inner.solve(self.F.dot(r)).dot(self.F)) / self.sigma
