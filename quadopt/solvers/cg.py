"""Preconditioned conjugate gradient (Hestenes and Stiefel, 1952)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from quadopt.errors import not_positive_definite
from quadopt.linalg.operators import Operator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.sparse.pattern import COMPILED_FROM
from quadopt.linalg.vectors import quotient
from quadopt.linalg.workspace import Preconditioner, Workspace
from quadopt.solvers.preconditioners import Choice, check_preconditioner
from quadopt.solvers.protocol import Preconditioned, Step
from quadopt.types import Array, PerColumn


@dataclass(frozen=True)
class ConjugateGradient(Preconditioned):
    """Conjugate gradient: about √κ products with A, and no factor.

    Parameters
    ----------
    preconditioner : {"jacobi", "elimination", "amg", "none"}, None, matrix or callable
        An approximate inverse of A, of shape (d, d), as SciPy's ``M``. It must be symmetric
        positive definite. Jacobi is skipped where A's diagonal is unknown. "elimination" is
        for graph Laplacians and the like: no entry off the diagonal may be positive, and no row
        may have a negative sum. "amg" is PyAMG's smoothed aggregation, for sparse A.
    near_null : array_like of shape (d,) or (d, r), optional
        For "amg", vectors that A nearly annihilates, such as an elastic body's rigid motions. By
        default, the problem's `null_space` or else a constant.
    """

    preconditioner: Choice = "jacobi"
    near_null: ArrayLike | None = None
    name: ClassVar[str] = "cg"

    def __post_init__(self) -> None:
        check_preconditioner(self.preconditioner, self.near_null)

    def max_steps(self, order: int) -> int:
        """Exact arithmetic would need `order` steps, and rounding delays the end."""
        return 1000 + 20 * order

    def steps(self, A: Operator, prepared: Preconditioner, b: Array) -> Iterator[Step]:
        return conjugate_gradient(A, prepared, b)


def conjugate_gradient(A: Operator, M: Preconditioner, b: Array) -> Iterator[Step]:
    """Yield each step. Each column of b has its own recurrence."""
    space = workspace(A, M, b)
    while True:
        rz = space.rz
        step = quotient(rz, positive_curvature(space))
        space.advance(step)
        yield Step(space.w, space.r, space.rr, 0.5 * step * rz)
        space.redirect(quotient(space.rz, rz))


def workspace(A: Operator, M: Preconditioner, b: Array) -> Workspace:
    """Return the fastest workspace for these operands."""
    if not isinstance(A, SparseOperator) or len(b) < COMPILED_FROM:
        return Workspace(A, M, b)
    from quadopt.linalg.sparse import workspace as compiled  # loads Numba

    if b.ndim == 2:
        return compiled.BlockWorkspace(A, M, b)
    return compiled.AppliedWorkspace(A, M, b) if callable(M) else compiled.FusedWorkspace(A, M, b)


def positive_curvature(space: Workspace) -> PerColumn:
    """Return pᵀAp, or zero for a finished column. Refuse A where it is not positive."""
    curvature = space.curvature()
    if isinstance(curvature, float) and curvature > 0:
        return curvature
    # A column that has all but underflowed has finished, and must stand still.
    moving = (space.rr > 1e-200) & (space.rz > 1e-290)
    if np.any(moving & (curvature <= 0)):
        raise not_positive_definite("the solver met a direction p with p @ A @ p <= 0")
    return curvature * moving
