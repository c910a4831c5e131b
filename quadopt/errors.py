"""The library's exceptions."""

from importlib import import_module
from types import ModuleType

import numpy as np

from quadopt.solution import Solution


class NotPositiveDefiniteError(np.linalg.LinAlgError):
    """The matrix is indefinite, or singular to working precision."""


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
