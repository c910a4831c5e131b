"""Preconditioners for the iterative solvers."""

from collections.abc import Callable
from hashlib import sha256
from typing import TypeAlias, cast

import numpy as np
from scipy.sparse.linalg import LinearOperator

from quadopt.errors import not_positive_definite, optional
from quadopt.inputs.arrays import as_real, as_vectors
from quadopt.inputs.sparse import as_csr
from quadopt.linalg.operators import Operator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.vectors import dots
from quadopt.linalg.workspace import Preconditioner
from quadopt.types import Array, MatrixLike, Unchecked

Choice: TypeAlias = str | MatrixLike | Callable[[Array], Array] | None
NAMES = ("jacobi", "elimination", "amg", "none")
_COARSEST = 100  # nodes in the multigrid level that is solved directly


def check_preconditioner(choice: Unchecked, near_null: Unchecked = None) -> None:
    """Refuse a setting that names no preconditioner."""
    if near_null is not None and not is_named(choice, "amg"):
        raise ValueError('near_null is only for preconditioner="amg".')
    if isinstance(choice, str):
        if choice not in NAMES:
            raise ValueError(f"preconditioner must be one of {NAMES}, but is {choice!r}.")
    elif not (choice is None or callable(choice) or len(getattr(choice, "shape", ())) == 2):
        raise TypeError(
            f"preconditioner must be one of {NAMES}, None, or a matrix, LinearOperator or "
            f"function that applies an approximate inverse of A, but is {choice!r}."
        )


def build_preconditioner(
    choice: Choice, A: Operator, near_null: Unchecked = None
) -> Preconditioner:
    """Turn a setting into something that a workspace can apply."""
    if (diagonal := A.diagonal()) is not None and not diagonal.min() > 0:
        diagonal = A.scale() ** 2  # which refuses it, unless it is only an empty column of X
    if is_named(choice, "elimination"):
        if choice not in A.cache:
            A.cache[choice] = _elimination(A)
        return cast(Preconditioner, A.cache[choice])
    multigrid = is_named(choice, "amg")
    if not (multigrid or is_callers(choice)):
        return 1 / diagonal if choice == "jacobi" and diagonal is not None else None
    apply = checked(_multigrid(A, near_null) if multigrid else choice, A.shape[0])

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


def is_named(choice: Choice, name: str) -> bool:
    """Say whether a setting is this name. A matrix cannot simply be compared with one."""
    return isinstance(choice, str) and choice == name


def is_callers(choice: Choice) -> bool:
    """Say whether a setting is the caller's own operator, made for the problem as posed."""
    return not (choice is None or isinstance(choice, str))


def cut_to(choice: Choice, free: Array, order: int) -> Callable[[Array], Array]:
    """Return the caller's preconditioner for some of the unknowns."""
    apply = checked(choice, order)

    def part(r: Array) -> Array:
        padded = np.zeros(order)
        padded[free] = r
        return apply(padded)[free]

    return part


def checked(choice: Unchecked, order: int) -> Callable[[Array], Array]:
    """Return the caller's preconditioner as a function, which checks what it gives."""
    if getattr(choice, "shape", (order, order)) != (order, order):
        raise ValueError(f"preconditioner must have A's shape, {order, order}, not {choice.shape}.")

    def apply(r: Array) -> Array:
        z = as_real(choice(r.copy()) if callable(choice) else choice @ r, "preconditioner's result")
        if z.size != order:
            raise ValueError(f"preconditioner must return shape ({order},), not {z.shape}.")
        return np.array(z, dtype=np.float64).ravel()

    return apply


def _elimination(A: Operator) -> Callable[[Array], Array]:
    from quadopt.linalg.sparse.elimination import Elimination  # loads Numba

    if not (A.has_entries and A.diagonal() is not None):
        raise ValueError('preconditioner="elimination" needs the entries of A. Use "jacobi".')
    graph = A if isinstance(A, SparseOperator) else SparseOperator(as_csr(A.tosparse(), "A"))
    if graph.excess_shares is None:
        raise ValueError(
            'preconditioner="elimination" needs an A like a graph Laplacian, but an entry off its '
            'diagonal is positive, or a row has a negative sum. Use "amg" or "jacobi".'
        )
    return Elimination(graph.matrix, graph.excess_shares, graph.pattern().levels.order, graph.terms)


def _multigrid(A: Operator, near_null: Unchecked) -> LinearOperator:
    if not isinstance(A, SparseOperator):
        raise ValueError('preconditioner="amg" needs A to be a sparse matrix. Use "jacobi".')
    d = A.shape[0]
    B = (
        np.ones((d, 1))
        if near_null is None
        else as_vectors(near_null, "near_null", d).reshape(d, -1)
    )
    key = "amg", sha256(B.tobytes()).digest()
    if key not in A.cache:
        matrix = A.matrix.copy()
        matrix.eliminate_zeros()  # which would count as connections
        # Rigid motions in two or three dimensions: a node's unknowns must share an aggregate.
        size = {3: 2, 6: 3}.get(B.shape[1], 1)
        if (
            size > 1
            and not d % size
            and (nodes := matrix.tobsr((size, size))).nnz < 1.5 * matrix.nnz
        ):
            matrix = nodes
        # Local weights need no spectral radius, for which PyAMG would draw on global random state.
        smooth = "jacobi", {"omega": 4 / 3, "weighting": "local"}
        levels = optional("pyamg", "amg").smoothed_aggregation_solver(
            matrix, B.copy(), smooth=smooth, max_coarse=_COARSEST, coarse_solver="splu"
        )
        A.cache[key] = levels.aspreconditioner()
    return A.cache[key]
