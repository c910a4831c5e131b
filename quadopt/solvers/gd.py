"""Gradient descent, plain or with Nesterov momentum (restart: O'Donoghue and Candès, 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from quadopt.inputs.controls import as_number
from quadopt.linalg.operators import Operator
from quadopt.linalg.vectors import dots, quotient
from quadopt.linalg.workspace import Preconditioner, Workspace
from quadopt.solvers.cg import positive_curvature, workspace
from quadopt.solvers.preconditioners import Choice, check_preconditioner
from quadopt.solvers.protocol import Diverged, Preconditioned, Step
from quadopt.types import Array, PerColumn

_RUNAWAY = 1e20  # the growth in rᵀr that restarts of the momentum would not allow if it were stable


@dataclass(frozen=True)
class GradientDescent(Preconditioned):
    """Gradient descent: about κ steps, or √κ with momentum.

    Parameters
    ----------
    step : float, optional
        A fixed step length, below 2/λmax, or 4/(3λmax) with momentum. By default, exact line
        search; with momentum, the inverse of the largest curvature met so far.
    momentum : bool
        Nesterov's acceleration, restarted whenever it points uphill.
    preconditioner : optional
        As for `ConjugateGradient`, but none by default.
    """

    step: float | None = None
    momentum: bool = False
    preconditioner: Choice = None
    name: ClassVar[str] = "gd"

    def __post_init__(self) -> None:
        if self.step is not None:
            as_number(self.step, "step", positive=True)
        check_preconditioner(self.preconditioner)

    def steps(self, A: Operator, prepared: Preconditioner, b: Array) -> Iterator[Step]:
        space = workspace(A, prepared, b)
        return self._accelerated(space) if self.momentum else self._plain(space)

    def _descend(self, space: Workspace, steepest: PerColumn) -> tuple[PerColumn, PerColumn]:
        """Step along the gradient. Return the gain, and the largest curvature met so far."""
        rz, curvature = space.rz, positive_curvature(space)
        if self.momentum or self.step is not None:
            steepest = np.maximum(steepest, quotient(curvature, rz))
        if self.step is None:
            step = quotient(1.0, steepest) if self.momentum else quotient(rz, curvature)
        elif (step := float(self.step)) * np.max(steepest) > 2:
            raise self._too_long(steepest)
        space.advance(step)
        return step * (rz - 0.5 * step * curvature), steepest

    def _too_long(self, steepest: PerColumn) -> Diverged:
        limit, name = (4 / 3, "4/3") if self.momentum else (2, "2")
        return Diverged(
            f"the fixed step {self.step:g} diverges: it must be below {name} over the largest "
            f"eigenvalue, which makes at most {limit / np.max(steepest):.3g}. Use a smaller step, "
            "or step=None"
        )

    def _plain(self, space: Workspace) -> Iterator[Step]:
        while True:
            gain, _ = self._descend(space, 0.0)
            yield Step(space.w, space.r, space.rr, gain)
            space.redirect(0.0)

    def _accelerated(self, space: Workspace) -> Iterator[Step]:
        steepest: PerColumn = 0.0
        age = coasting_gain = 0 * space.rr
        last_w, last_r, runaway = space.w.copy(), space.r.copy(), _RUNAWAY * space.rr
        while True:
            ahead_r = space.r.copy()
            gain, steepest = self._descend(space, steepest)
            if self.step and np.any((space.rr > runaway) & (self.step * steepest > 4 / 3)):
                raise self._too_long(steepest)
            yield Step(space.w, space.r, space.rr, gain + coasting_gain)
            move, change = space.w - last_w, space.r - last_r
            last_w, last_r = space.w.copy(), space.r.copy()
            age = (age + 1) * (dots(ahead_r, move) > 0)
            keep = age / (age + 3)
            coasting_gain = keep * (dots(move, space.r) + 0.5 * keep * dots(move, change))
            space.w += keep * move
            space.r += keep * change
            space.precondition()
            space.redirect(0.0)
