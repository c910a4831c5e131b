"""A descent method's operations on a large sparse matrix: fused, and on every core."""

from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from quadopt.linalg.kernels import products
from quadopt.linalg.kernels.descent import ADVANCE, CURVATURE, LINE, REDIRECT, assist, lead, operate
from quadopt.linalg.sparse.operator import (
    ENTRIES_PER_THREAD,
    SparseOperator,
    balanced_cuts,
    unsigned,
)
from quadopt.linalg.threads import each, submit
from quadopt.linalg.vectors import dots
from quadopt.linalg.workspace import Preconditioner, Workspace
from quadopt.types import Array, PerColumn

_ENTRIES_PER_SPINNER = 20_000  # a thread that spins need not be woken, so it pays sooner


class FusedWorkspace(Workspace):
    """For one right-hand side and a diagonal preconditioner, or none. z is never stored."""

    def __init__(self, A: SparseOperator, inverse: Array | None, b: Array) -> None:
        super().__init__(A, inverse, b)
        cuts = balanced_cuts(A.matrix, _ENTRIES_PER_SPINNER)
        inverse = np.ones(len(b)) if inverse is None else inverse
        operands = cuts, *unsigned(A.matrix), inverse, self.w, self.r, self.p, self.q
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


class AppliedWorkspace(Workspace):
    """For one right-hand side and a function M⁻¹, which may need the cores, so that none spins."""

    def __init__(self, A: SparseOperator, apply: Callable[[Array], Array], b: Array) -> None:
        super().__init__(A, apply, b)
        self.apply, self.cuts = apply, balanced_cuts(A.matrix, ENTRIES_PER_THREAD)
        self.fixed = self.cuts, *unsigned(A.matrix), np.ones(len(b))

    def _operate(self, operation: int, scalar: PerColumn, residual: Array) -> float:
        sums = np.zeros(LINE * len(self.cuts))
        operands = *self.fixed, self.w, residual, self.p, self.q
        each(
            lambda part: operate(part, operation, float(scalar), sums, operands),
            range(len(self.cuts) - 1),
        )
        return float(sums[::LINE].sum())

    def curvature(self) -> float:
        return self._operate(CURVATURE, 0.0, self.r)

    def advance(self, step: PerColumn) -> None:
        self.rr = self._operate(ADVANCE, step, self.r)
        self.z = self.apply(self.r)
        self.rz = dots(self.r, self.z)

    def redirect(self, keep: PerColumn) -> None:
        self._operate(REDIRECT, keep, self.z)


class BlockWorkspace(Workspace):
    """For many right-hand sides, which share each pass over A."""

    A: SparseOperator

    def __init__(self, A: SparseOperator, preconditioner: Preconditioner, b: Array) -> None:
        super().__init__(A, preconditioner, b)
        self.inverse = preconditioner if isinstance(preconditioner, np.ndarray) else np.ones(len(b))

    def curvature(self) -> Array:
        operands = unsigned(self.A.matrix), self.p, self.p[:0], self.q
        return np.sum(self.A.over_rows(products.multiply, self.p.shape[1], *operands), axis=0)

    def advance(self, step: PerColumn) -> None:
        steps, vectors = np.full(self.p.shape[1], step), (self.w, self.r, self.p, self.q)
        sums = self.A.over_rows(products.advance, len(steps), steps, self.inverse, vectors)
        self.rr, self.rz = np.sum(sums, axis=0)
        if callable(self.preconditioner):
            self.precondition()

    def redirect(self, keep: PerColumn) -> None:
        keeps, z = (
            np.full(self.p.shape[1], keep),
            self.z if callable(self.preconditioner) else self.r,
        )
        self.A.over_rows(products.redirect, len(keeps), keeps, self.inverse, z, self.p)
