"""The library's exceptions."""

from importlib import import_module
from types import ModuleType

import numpy as np

from quadopt.solution import Solution
from quadopt.types import Array


class NotPositiveDefiniteError(np.linalg.LinAlgError):
    """The matrix is indefinite, or singular to working precision.

    With bounds or constraints, it is raised only if A is indefinite or there is no minimum.

    Attributes
    ----------
    certificate : ndarray of shape (d,), or None
        Where a constrained objective is unbounded below, a direction in which it falls for ever.
    """

    certificate: Array | None = None


class InfeasibleError(ValueError):
    """No w satisfies all the bounds and constraints.

    Attributes
    ----------
    certificate, bound_certificate : ndarray of shape (m,) and (d,)
        Weights y for the rows and z for the bounds, with Cᵀy + z = 0. Take the upper limit where
        a weight is positive and the lower where it is negative: their weighted sum is negative,
        which no w allows. The rows in conflict are those where y is not zero.
    """

    certificate: Array
    bound_certificate: Array


class ConvergenceError(RuntimeError):
    """A solver stopped short of the accuracy asked for.

    Attributes
    ----------
    solution : Solution
        The best iterate, with ``converged=False``.
    """

    def __init__(self, message: str, solution: Solution | None = None) -> None:
        super().__init__(message)
        self.solution = solution


def not_positive_definite(evidence: str) -> NotPositiveDefiniteError:
    """Return the error for a matrix that `evidence` shows to be unfit."""
    return NotPositiveDefiniteError(
        f"A is not positive definite: {evidence}. The quadratic has no unique minimum. "
        "Check A's signs, fix enough unknowns, or add a penalty to its diagonal. If A is "
        "meant to be singular, give solve its whole null_space."
    )


def optional(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This feature needs {module.partition('.')[0]}: install quadopt's "
            f"'{extra}' extra, for example with `pip install \".[{extra}]\"` in a clone."
        ) from error
