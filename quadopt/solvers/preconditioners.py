"""Preconditioners for the iterative solvers."""

from typing import Any

import numpy as np

from quadopt.inputs.arrays import as_real
from quadopt.linalg.dense import root_diagonal
from quadopt.linalg.operators import Operator
from quadopt.linalg.workspace import Preconditioner
from quadopt.types import Array

NAMES = ("jacobi", "none")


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
    if choice is None or isinstance(choice, str):
        return 1 / diagonal if choice == "jacobi" and diagonal is not None else None
    if getattr(choice, "shape", A.shape) != A.shape:
        raise ValueError(f"preconditioner must have A's shape, {A.shape}, not {choice.shape}.")

    def apply(r: Array) -> Array:
        if r.ndim == 2:
            return np.column_stack([apply(column) for column in r.T])
        z = choice(r.copy()) if callable(choice) else choice @ r
        z = np.array(as_real(z, "The preconditioner's result"), dtype=np.float64).reshape(r.shape)
        if not (np.isfinite(z).all() and r.dot(z) >= 0) and np.isfinite(r).all():
            raise ValueError("preconditioner must be positive definite and give finite values.")
        return z

    return apply
