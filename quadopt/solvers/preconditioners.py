"""Preconditioners for the iterative solvers."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.sparse.linalg import LinearOperator

from quadopt.errors import not_positive_definite, optional
from quadopt.inputs.arrays import as_real
from quadopt.linalg.operators import Operator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.vectors import dots
from quadopt.linalg.workspace import Preconditioner
from quadopt.types import Array, MatrixLike, Unchecked

Choice: TypeAlias = str | MatrixLike | Callable[[Array], Array] | None
NAMES = ("jacobi", "amg", "none")


def check_preconditioner(choice: Unchecked) -> None:
    """Refuse a setting that names no preconditioner."""
    if isinstance(choice, str):
        if choice not in NAMES:
            raise ValueError(f"preconditioner must be one of {NAMES}, but is {choice!r}.")
    elif not (choice is None or callable(choice) or len(getattr(choice, "shape", ())) == 2):
        raise TypeError(
            f"preconditioner must be one of {NAMES}, None, or a matrix, LinearOperator or "
            f"function that applies an approximate inverse of A, but is {choice!r}."
        )


def build_preconditioner(choice: Choice, A: Operator) -> Preconditioner:
    """Turn a setting into something that a workspace can apply."""
    if (diagonal := A.diagonal()) is not None and not diagonal.min() > 0:
        diagonal = A.scale() ** 2  # which refuses it, unless it is only an empty column of X
    multigrid = isinstance(choice, str) and choice == "amg"
    if not (multigrid or is_callers(choice)):
        return 1 / diagonal if choice == "jacobi" and diagonal is not None else None
    if multigrid and "amg" not in A.cache:
        A.cache["amg"] = _multigrid(A)
    apply = _checked(A.cache["amg"] if multigrid else choice, A.shape[0])

    def positive(r: Array) -> Array:
        if r.ndim == 2:
            return np.column_stack([positive(column) for column in r.T])
        z = apply(r)
        if not (np.isfinite(z).all() and dots(r, z) >= 0) and np.isfinite(r).all():
            if multigrid:
                raise not_positive_definite("its multigrid cycle is not positive")
            raise ValueError("preconditioner must be positive definite and give finite values.")
        return z

    return positive


def is_callers(choice: Choice) -> bool:
    """Say whether a setting is the caller's own operator, made for the problem as posed."""
    return not (choice is None or isinstance(choice, str))


def cut_to(choice: Choice, free: Array, order: int) -> Callable[[Array], Array]:
    """Return the caller's preconditioner for some of the unknowns."""
    apply = _checked(choice, order)

    def part(r: Array) -> Array:
        padded = np.zeros(order)
        padded[free] = r
        return apply(padded)[free]

    return part


def _checked(choice: Unchecked, order: int) -> Callable[[Array], Array]:
    if getattr(choice, "shape", (order, order)) != (order, order):
        raise ValueError(f"preconditioner must have A's shape, {order, order}, not {choice.shape}.")

    def apply(r: Array) -> Array:
        z = as_real(choice(r.copy()) if callable(choice) else choice @ r, "preconditioner's result")
        if z.size != order:
            raise ValueError(f"preconditioner must return shape ({order},), not {z.shape}.")
        return np.array(z, dtype=np.float64).ravel()

    return apply


def _multigrid(A: Operator) -> LinearOperator:
    if not isinstance(A, SparseOperator):
        raise ValueError('preconditioner="amg" needs A to be a sparse matrix. Use "jacobi".')
    pyamg = optional("pyamg", "amg")
    # Local weights need no spectral radius, for which PyAMG would draw on the global random state.
    smooth = "jacobi", {"omega": 4 / 3, "weighting": "local"}
    matrix = A.matrix.copy()
    matrix.eliminate_zeros()  # which would count as connections
    levels = pyamg.smoothed_aggregation_solver(matrix, smooth=smooth, coarse_solver="splu")
    return levels.aspreconditioner()
