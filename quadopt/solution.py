"""What a solve returns."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from quadopt.types import Array

Trace: TypeAlias = list[tuple[float, float]]  # the relative residual and the objective, by step


class History(NamedTuple):
    """The course of a solve, from step 0.

    Attributes
    ----------
    residual, objective : ndarray of shape (iterations + 1,)
        The first and last entries are recomputed; those between are the solver's running values.
    """

    residual: Array
    objective: Array


@dataclass(eq=False, repr=False)
class Solution:
    """A minimiser, and how it was found.

    Attributes
    ----------
    w : ndarray of shape (d,) or (d, k)
        The minimiser, in float64.
    objective : float
        ½wᵀAw − bᵀw, summed over the columns of b.
    residual : float
        ‖b − Aw‖/‖b‖, recomputed, for the worst column.
    converged : bool
        False only under ``check=False``, or inside a `ConvergenceError`. For a stack it has
        shape (m,), and `objective` and `residual` are the sum and the worst over its members.
    solver : str
        The name of what really ran.
    reason : str
        Why it was chosen, any fallback, and why it stopped if it did not converge.
    evidence : str
        What a converged answer was accepted on.
    seconds : float
        Wall-clock time of the solve.
    iterations : int
        Steps taken. For Cholesky, the first solve and each refinement.
    history : History
        The residual and objective at each step.
    active : ndarray of w's shape, or None without bounds
        −1 where w is at its lower bound, 1 at its upper, and 0 where it is free. With bounds,
        `residual` leaves out what only presses w against one, and a step is a whole solve.
    multipliers, bound_multipliers : ndarray of shape (m,) and (d,), or with b's columns
        y and z with Aw − b + Cᵀy + z = 0: positive at an upper limit, and negative at a lower one.
        None without bounds or constraints. With constraints, `residual` is the largest relative
        error in feasibility, stationarity and the duality gap.
    """

    w: Array
    objective: float
    residual: float
    converged: bool
    solver: str
    reason: str
    seconds: float
    _trace: Trace
    active: Array | None = None
    evidence: str = ""
    multipliers: Array | None = None
    bound_multipliers: Array | None = None

    @property
    def iterations(self) -> int:
        return len(self._trace) - 1

    @property
    def history(self) -> History:
        return History(*np.array(self._trace).T)

    def __repr__(self) -> str:
        state = "converged" if np.all(self.converged) else "NOT converged"
        return (
            f"<Solution of shape {self.w.shape}: {self.solver}, {state}, "
            f"iterations={self.iterations}, residual={self.residual:.1e}; {self.reason}>"
        )


def side_by_side(parts: list[Solution], w: Array) -> Solution:
    """Join the solutions for groups of columns, with the history of the one that did worst."""
    return replace(
        max(parts, key=lambda part: (not part.converged, part.iterations)),
        w=w,
        objective=sum(part.objective for part in parts),
        residual=max(part.residual for part in parts),
        seconds=sum(part.seconds for part in parts),
    )
