"""A descent method's operations on a large sparse matrix: fused, and on every core."""

from concurrent.futures import Future

import numpy as np

from quadopt.linalg.kernels.descent import ADVANCE, CURVATURE, LINE, REDIRECT, assist, lead
from quadopt.linalg.sparse.operator import SparseOperator, balanced_cuts
from quadopt.linalg.threads import submit
from quadopt.linalg.workspace import Workspace
from quadopt.types import Array, PerColumn

_ENTRIES_PER_THREAD = 20_000


class FusedWorkspace(Workspace):
    """For one right-hand side and a diagonal preconditioner, or none. z is never stored."""

    def __init__(self, A: SparseOperator, inverse: Array | None, b: Array) -> None:
        super().__init__(A, inverse, b)
        matrix = A.matrix
        cuts = balanced_cuts(matrix, _ENTRIES_PER_THREAD)
        operands = (
            cuts, matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data,
            np.ones(len(b)) if inverse is None else inverse, self.w, self.r, self.p, self.q,
        )  # fmt: skip
        self.team = np.zeros(LINE * len(cuts), np.int64), np.zeros(LINE * len(cuts)), operands
        self.helpers: list[Future[None] | None] = [None] * (len(cuts) - 2)

    def curvature(self) -> float:
        for i, helper in enumerate(self.helpers):
            if helper is None or helper.done():
                self.helpers[i] = submit(lambda part: assist(part, *self.team), i + 1)
        return lead(CURVATURE, 0.0, *self.team)[0]

    def advance(self, step: PerColumn) -> None:
        self.rr, self.rz = lead(ADVANCE, float(step), *self.team)

    def redirect(self, keep: PerColumn) -> None:
        lead(REDIRECT, float(keep), *self.team)
