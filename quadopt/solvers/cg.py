"""Preconditioned conjugate gradient (Hestenes and Stiefel, 1952)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from quadopt.errors import not_positive_definite
from quadopt.linalg.operators import Operator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.sparse.pattern import COMPILED_FROM
from quadopt.linalg.vectors import quotient
from quadopt.linalg.workspace import Preconditioner, Workspace
from quadopt.solvers.preconditioners import build_preconditioner, check_preconditioner
from quadopt.types import Array, PerColumn


@dataclass(frozen=True)
class ConjugateGradient:
    """Conjugate gradient: about √κ products with A, and no factor.

    Parameters
    ----------
    preconditioner : {"jacobi", "amg", "none"}, None, matrix, LinearOperator or callable
        An approximate inverse of A, of shape (d, d), as SciPy's ``M``. It must be symmetric
        positive definite. Jacobi is skipped where A's diagonal is unknown. "amg" is PyAMG's
        smoothed aggregation, for sparse A.
    """

    preconditioner: Any = "jacobi"
    name: ClassVar[str] = "cg"

    def __post_init__(self) -> None:
        check_preconditioner(self.preconditioner)

    def prepare(self, A: Operator) -> Preconditioner:
        return build_preconditioner(self.preconditioner, A)

    def steps(self, A: Operator, prepared: Preconditioner, b: Array) -> Iterator[Workspace]:
        return conjugate_gradient(A, prepared, b)


def conjugate_gradient(A: Operator, M: Preconditioner, b: Array) -> Iterator[Workspace]:
    """Yield the workspace after each step. Each column of b has its own recurrence."""
    space = workspace(A, M, b)
    while True:
        rz = space.rz
        step = quotient(rz, positive_curvature(space))
        space.advance(step)
        space.gain = 0.5 * step * rz
        yield space
        space.turn(quotient(space.rz, rz))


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
        raise not_positive_definite("the solver met a direction p with pᵀAp ≤ 0")
    return curvature * moving
