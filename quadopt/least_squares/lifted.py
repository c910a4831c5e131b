"""A large sparse smoother under limits, with u = Dw as unknowns of their own.

λ‖u‖² and the equalities Dw = u never form DᵀD, whose condition number is the square of D's.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from quadopt.constraints.linear import minimise_constrained
from quadopt.errors import InfeasibleError
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import DEFAULTS
from quadopt.inputs.sparse import as_csr
from quadopt.least_squares.penalty import MatrixPenalty
from quadopt.least_squares.sparse import SparseDesign
from quadopt.linalg.quadratic import Quadratic
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.solution import Solution


def solve_lifted(
    design: SparseDesign, penalty: MatrixPenalty, bounds: Bounds | None, rows: Constraints | None
) -> Solution:
    """Solve for one target. The unknowns are w, any intercept, and u."""
    (p, d), c = penalty.D.shape, int(design.centre)
    X = sparse.hstack([design.weighted_rows(), design.weighted(np.ones((design.n, c)))], "csr")
    A = sparse.block_diag([X.T @ X, penalty.lam * sparse.eye_array(p)], "csr")
    quadratic = Quadratic(
        SparseOperator(as_csr((A + A.T) / 2, "X.T @ X")),
        np.append(X.T @ design.targets(), np.zeros(p)),
    )
    quadratic.semidefinite = True
    C, lower, upper = rows or Constraints.none(d)
    link = sparse.block_diag([sparse.csr_array((len(lower), c)), sparse.eye_array(p)])
    C = as_csr(sparse.hstack([sparse.vstack([sparse.csr_array(C), penalty.D]), -link]), "C")
    widened = bounds and Bounds(
        *(np.append(side, np.full(c + p, none)) for side, none in zip(bounds, (-np.inf, np.inf)))
    )
    limits = Constraints(C, np.append(lower, np.zeros(p)), np.append(upper, np.zeros(p)))
    try:
        found = minimise_constrained(quadratic, widened, limits, DEFAULTS)
    except InfeasibleError as error:
        error.certificate, error.bound_certificate = (
            error.certificate[: len(lower)],
            error.bound_certificate[:d],
        )
        raise
    assert found.multipliers is not None and found.bound_multipliers is not None
    return replace(
        found, w=found.w[:d],
        multipliers=found.multipliers[: len(lower)], bound_multipliers=found.bound_multipliers[:d],
    )  # fmt: skip
