"""Preconditioned conjugate gradient (Hestenes and Stiefel, 1952)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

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
    preconditioner : {"jacobi", "amg", "none"}, None, matrix, LinearOperator or callable
        An approximate inverse of A, of shape (d, d), as SciPy's ``M``. It must be symmetric
        positive definite. Jacobi is skipped where A's diagonal is unknown. "amg" is PyAMG's
        smoothed aggregation, for sparse A.
    """

    preconditioner: Choice = "jacobi"
    name: ClassVar[str] = "cg"

    def __post_init__(self) -> None:
        check_preconditioner(self.preconditioner)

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
    if (
        isinstance(A, SparseOperator)
        and len(b) >= COMPILED_FROM
        and b.ndim == 1
        and not callable(M)
    ):
        from quadopt.linalg.sparse.workspace import FusedWorkspace  # loads Numba

        return FusedWorkspace(A, M, b)
    return Workspace(A, M, b)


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
