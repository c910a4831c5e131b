"""An approximate factor LDLᵀ of a graph Laplacian plus a non-negative diagonal."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from quadopt.errors import not_positive_definite
from quadopt.linalg.factor import eigenvalue_noise
from quadopt.linalg.kernels import elimination as kernels
from quadopt.linalg.sparse.operator import ENTRIES_PER_THREAD, unsigned
from quadopt.linalg.sparse.ordering import INDEX, inverse
from quadopt.linalg.threads import each, workers
from quadopt.types import Array

_DEFICIT = 1e-6  # the share of its diagonal by which rounding to float32 may leave a row short


def excess_shares(matrix: sparse.csr_array) -> Array | None:
    """Return each row's sum over its diagonal, or None unless it is a dominant M-matrix."""
    shares = np.empty(matrix.shape[0])
    signs = kernels.dominance(*unsigned(matrix), shares)
    return shares if signs and shares.min() > -_DEFICIT else None


class Elimination:
    """Applies the factor's inverse, given the matrix's `excess_shares`.

    The vertices are renumbered in `order`, a breadth-first one, and cut into a run for each thread.
    A thread eliminates those that have no neighbour outside its run. The rest come last.
    """

    def __init__(self, matrix: sparse.csr_array, shares: Array, order: Array, terms: int) -> None:
        n, self.order = len(order), order
        threads = max(1, min(workers(), matrix.nnz // ENTRIES_PER_THREAD))
        self.runs = list(pairwise(n * t // threads for t in range(threads + 1)))
        vertices, inside = np.zeros(n, kernels.VERTEX), np.empty(n, bool)
        excess = shares * (shares > eigenvalue_noise(terms) / 4) * matrix.diagonal()
        vertices["head"], vertices["excess"] = kernels.END, excess.take(order)

        # A run's own edges fill at most as many halves as it has entries; crossing ones follow.
        starts = np.append(0, np.cumsum(np.diff(matrix.indptr).take(order), dtype=np.int64)) & ~1
        halves = np.empty(2 * starts[-1] + 2, kernels.HALF)
        graph, rank = unsigned(matrix), inverse(order)

        def link(run: tuple[int, int], used: int, crossing: bool) -> int:
            return kernels.link(*run, graph, order, rank, vertices, halves, used, crossing, inside)

        each(lambda run: link(run, starts[run[0]], False), self.runs)
        used = starts[-1]
        for run in self.runs[:-1]:
            used = link(run, used, True)

        def eliminated(waiting: Array) -> Array:
            waiting, state = waiting.astype(INDEX), np.zeros(3, np.int64)
            entries = np.empty(2 * vertices["degree"][waiting].sum() + 1, kernels.ENTRY)
            while left := kernels.eliminate(waiting, vertices, halves, entries, state):
                waiting, entries = waiting[:left], np.concatenate([entries, entries])
            return entries[: state[0]]

        self.parts = each(
            lambda run: eliminated(run[0] + np.flatnonzero(inside[slice(*run)])), self.runs
        )
        self.shared = np.flatnonzero(~inside)
        self.top = eliminated(self.shared)
        if not vertices["excess"].min() > 0:
            lost = order[vertices["excess"].argmin()]
            raise not_positive_definite(f"the rows connected to unknown {lost} each sum to zero")
        self.weights = 1 / vertices["excess"]
        self.shared_weights, self.weights[self.shared] = self.weights[self.shared], 1.0

    def __call__(self, r: Array) -> Array:
        if r.ndim == 2:
            return np.column_stack([self(column) for column in np.ascontiguousarray(r.T)])
        x, z, parts = np.empty(len(r)), np.empty(len(r)), list(zip(self.parts, self.runs))
        each(lambda part: kernels.descend(part[0], self.order, r, x, *part[1]), parts)
        kernels.descend(self.top, self.order, r, x, 0, 0)
        x[self.shared] *= self.shared_weights
        kernels.ascend(self.top, self.weights, self.order, x, z, 0, 0)
        each(lambda part: kernels.ascend(part[0], self.weights, self.order, x, z, *part[1]), parts)
        return z
