"""What a solver is."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from quadopt.inputs.arrays import as_vectors
from quadopt.linalg.null_space import NullSpace
from quadopt.linalg.operators import Operator
from quadopt.linalg.vectors import dots, norms, probe
from quadopt.linalg.workspace import Preconditioner
from quadopt.solvers.preconditioners import (
    Choice,
    build_preconditioner,
    checked,
    cut_to,
    is_callers,
    is_named,
)
from quadopt.types import Array, PerColumn

MAX_STEPS = 100_000  # for a solver that does not say
_ASYMMETRY = 1e-4  # in uᵀMv, against ‖Mv‖, that no rounding explains


@dataclass(slots=True, eq=False)
class Step:
    """An iterate that comes with its running residual, which saves the loop a product with A.

    ``numpy.asarray(step)`` is `w`. The solver may overwrite the arrays in its next step.

    Attributes
    ----------
    w, r : ndarray of shape (d,) or (d, k)
        The iterate, and b − Aw.
    rr : float or ndarray of shape (k,)
        rᵀr.
    gain : float or ndarray of shape (k,)
        How far this step lowered the objective.
    """

    w: Array
    r: Array
    rr: PerColumn
    gain: PerColumn

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.w, dtype)


@runtime_checkable
class Solver(Protocol):
    """Settings with two phases, one for A and one for b.

    The library owns the loop: it applies warm starts, counts steps, keeps the history, judges
    each answer and calls `steps` again on the residual if that is not yet good enough.
    A solver may also have ``max_steps(d)``, which gives the default for `max_iter`.

    Attributes
    ----------
    name : str
        Shown as `Solution.solver`.
    """

    @property
    def name(self) -> str: ...

    def prepare(self, A: Operator) -> object:
        """Do the work that depends on A alone, and return it for `steps`.

        Parameters
        ----------
        A : Operator of shape (d, d)
            Offers ``A @ x``, ``A.diagonal()``, ``A.tosparse()`` and ``numpy.asarray(A)``.
        """

    def steps(self, A: Operator, prepared: Any, b: Array) -> Iterable[Array | Step]:
        """Yield ever better approximations to A⁻¹b, starting from zero.

        A direct method yields once. An iterative one yields without end, and is stopped.

        Parameters
        ----------
        A : Operator of shape (d, d)
        prepared : object
            What `prepare` returned.
        b : ndarray of shape (d,) or (d, k)
            The solver's own copy.

        Yields
        ------
        ndarray of b's shape, or Step
        """


class Diverged(Exception):
    """Raised by `steps` when going on would make things worse."""


class Configured:
    """A solver whose settings are frozen."""

    def having(self, **settings: object) -> Self:
        """Return a copy with other settings. A subclass keeps its class, whatever its __init__."""
        other = copy(self)
        vars(other).update(settings)
        return other


class Preconditioned(Configured):
    """What the iterative solvers share."""

    preconditioner: Choice
    near_null: ArrayLike | None = None

    def prepare(self, A: Operator) -> Preconditioner:
        return build_preconditioner(self.preconditioner, A, self.near_null)

    def is_symmetric(self, prepared: object, order: int) -> bool:
        """Say whether the caller's own preconditioner, if there is one, is symmetric."""
        if not (is_callers(self.preconditioner) and callable(prepared)):
            return True
        u, v = probe(order), probe(order)[::-1].copy()
        Mu, Mv = prepared(u), prepared(v)
        return bool(np.abs(dots(u, Mv) - dots(v, Mu)) <= _ASYMMETRY * (norms(Mu) + norms(Mv)))


def default_budget(solver: Solver, order: int) -> int:
    """Return the most steps that a solver takes unless the caller says otherwise."""
    return solver.max_steps(order) if hasattr(solver, "max_steps") else MAX_STEPS


def has_callers_preconditioner(solver: object) -> bool:
    """Say whether a solver is tied to the problem as the caller posed it."""
    return isinstance(solver, Preconditioned) and is_callers(solver.preconditioner)


def restricted(solver: Solver | None, free: Array, order: int) -> Solver | None:
    """Return the solver for some of the unknowns, with the caller's preconditioner cut to fit."""
    if isinstance(solver, Preconditioned) and is_callers(solver.preconditioner):
        return solver.having(preconditioner=cut_to(solver.preconditioner, free, order))
    if isinstance(solver, Preconditioned) and solver.near_null is not None:
        return solver.having(near_null=as_vectors(solver.near_null, "near_null", order)[free])
    return solver


def grounded(solver: Solver | None, null: NullSpace) -> Solver | None:
    """Return the solver for the grounded matrix, given one for the singular A."""
    if not isinstance(solver, Preconditioned):
        return solver
    if is_callers(choice := solver.preconditioner):
        return solver.having(preconditioner=null.extended(checked(choice, len(null.basis))))
    unset = is_named(choice, "amg") and solver.near_null is None
    return solver.having(near_null=null.basis) if unset else solver
