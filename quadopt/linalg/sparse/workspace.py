"""A descent method's operations on a large sparse matrix: fused, and on every core."""

from typing import Any

import numpy as np

from quadopt.linalg.kernels import descent
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.threads import each, workers
from quadopt.linalg.workspace import Workspace
from quadopt.types import Array

_COST_PER_THREAD = (
    600_000  # below this, waking a thread three times a step costs more than it saves
)


class FusedWorkspace(Workspace):
    """For one right-hand side and a diagonal preconditioner, or none. z is never stored."""

    def __init__(self, A: SparseOperator, inverse: Array | None, b: Array) -> None:
        super().__init__(A, inverse, b)
        self.inverse = np.ones(len(b)) if inverse is None else inverse
        matrix = A.matrix
        self.csr = matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data
        count = int(np.clip(A.step_cost() // _COST_PER_THREAD, 1, workers()))
        cuts = np.searchsorted(matrix.indptr, np.linspace(0, matrix.nnz, count + 1)[1:-1]).tolist()
        self.parts = list(zip([0, *cuts], [*cuts, len(b)]))

    def _run(self, kernel: Any, *arguments: Any) -> list[Any]:
        if len(self.parts) == 1:
            return [kernel(*self.parts[0], *arguments)]
        return each(lambda part: kernel(*part, *arguments), self.parts)

    def curvature(self) -> float:
        return sum(self._run(descent.curvature, *self.csr, self.p, self.q))

    def advance(self, step: float) -> None:
        sums = self._run(descent.advance, step, self.p, self.q, self.inverse, self.w, self.r)
        self.rr, self.rz = map(sum, zip(*sums))

    def turn(self, keep: float) -> None:
        self._run(descent.turn, keep, self.inverse, self.r, self.p)
