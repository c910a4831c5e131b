"""Preconditioners for the iterative solvers."""

from typing import Any

import numpy as np

from quadopt.errors import not_positive_definite
from quadopt.inputs.arrays import as_real
from quadopt.linalg.dense import root_diagonal
from quadopt.linalg.operators import Operator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.vectors import dots
from quadopt.linalg.workspace import Preconditioner
from quadopt.types import Array

NAMES = ("jacobi", "amg", "none")


def check_preconditioner(choice: Any) -> None:
    """Refuse a setting that names no preconditioner."""
    if isinstance(choice, str):
        if choice not in NAMES:
            raise ValueError(f"preconditioner must be one of {NAMES}, but is {choice!r}.")
    elif not (choice is None or callable(choice) or len(getattr(choice, "shape", ())) == 2):
        raise TypeError(
            f"preconditioner must be one of {NAMES}, None, or a matrix, LinearOperator or "
            f"function that applies an approximate inverse of A, but is {choice!r}."
        )


def build_preconditioner(choice: Any, A: Operator) -> Preconditioner:
    """Turn a setting into something that a workspace can apply."""
    diagonal = A.diagonal()
    if diagonal is not None:
        root_diagonal(diagonal)
    if isinstance(choice, str) and choice == "amg":
        if "amg" not in A.cache:
            A.cache["amg"] = _multigrid(A)
        choice = A.cache["amg"]
    if choice is None or isinstance(choice, str):
        return 1 / diagonal if choice == "jacobi" and diagonal is not None else None
    if getattr(choice, "shape", A.shape) != A.shape:
        raise ValueError(f"preconditioner must have A's shape, {A.shape}, not {choice.shape}.")

    def apply(r: Array) -> Array:
        if r.ndim == 2:
            return np.column_stack([apply(column) for column in r.T])
        z = choice(r.copy()) if callable(choice) else choice @ r
        z = np.array(as_real(z, "The preconditioner's result"), dtype=np.float64).reshape(r.shape)
        if not (np.isfinite(z).all() and dots(r, z) >= 0) and np.isfinite(r).all():
            if choice is A.cache.get("amg"):
                raise not_positive_definite("its multigrid cycle is not positive")
            raise ValueError("preconditioner must be positive definite and give finite values.")
        return z

    return apply


def _multigrid(A: Operator) -> Any:
    if not isinstance(A, SparseOperator):
        raise ValueError('preconditioner="amg" needs A to be a sparse matrix. Use "jacobi".')
    import pyamg  # slow to import

    # Local weights need no spectral radius, for which PyAMG would draw on the global random state.
    smooth = "jacobi", {"omega": 4 / 3, "weighting": "local"}
    matrix = A.matrix.copy()
    matrix.eliminate_zeros()  # which would count as connections
    levels = pyamg.smoothed_aggregation_solver(matrix, smooth=smooth, coarse_solver="splu")
    return levels.aspreconditioner()
