"""Gradient descent, plain or with Nesterov momentum (restart: O'Donoghue and Candès, 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from quadopt.inputs.controls import as_number
from quadopt.linalg.operators import Operator
from quadopt.linalg.vectors import dots, quotient, worst_ratio
from quadopt.linalg.workspace import Preconditioner, Workspace
from quadopt.solvers.cg import positive_curvature, workspace
from quadopt.solvers.preconditioners import build_preconditioner, check_preconditioner
from quadopt.solvers.protocol import Diverged
from quadopt.types import Array, PerColumn


@dataclass(frozen=True)
class GradientDescent:
    """Gradient descent: about κ steps, or √κ with momentum.

    Parameters
    ----------
    step : float, optional
        A fixed step length, below 2/λmax. By default, exact line search; with momentum, the
        inverse of the largest curvature met so far.
    momentum : bool
        Nesterov's acceleration, restarted whenever it points uphill.
    preconditioner : optional
        As for `ConjugateGradient`, but none by default.
    """

    step: float | None = None
    momentum: bool = False
    preconditioner: Any = None
    name: ClassVar[str] = "gd"

    def __post_init__(self) -> None:
        if self.step is not None:
            as_number(self.step, "step", positive=True)
        check_preconditioner(self.preconditioner)

    def prepare(self, A: Operator) -> Preconditioner:
        return build_preconditioner(self.preconditioner, A)

    def steps(self, A: Operator, prepared: Preconditioner, b: Array) -> Iterator[Workspace]:
        space = workspace(A, prepared, b)
        return self._accelerated(space) if self.momentum else self._plain(space)

    def _descend(self, space: Workspace, steepest: PerColumn) -> PerColumn:
        """Step along the gradient, and return the larger of its curvature and `steepest`."""
        rz, curvature = space.rz, positive_curvature(space)
        if self.momentum:
            steepest = np.maximum(steepest, quotient(curvature, rz))
        if self.step is None:
            step = quotient(1.0, steepest) if self.momentum else quotient(rz, curvature)
        else:
            step = float(self.step)
            if step * (met := worst_ratio(curvature, rz)) > 2:
                raise Diverged(
                    f"the fixed step {step:g} diverges: it must be below 2/λmax, which is at "
                    f"most {2 / met:.3g}. Use a smaller step, or step=None"
                )
        space.advance(step)
        space.gain = step * (rz - 0.5 * step * curvature)
        return steepest

    def _plain(self, space: Workspace) -> Iterator[Workspace]:
        while True:
            self._descend(space, 0.0)
            yield space
            space.turn(0.0)

    def _accelerated(self, space: Workspace) -> Iterator[Workspace]:
        steepest, age, coasting_gain = 0.0, 0, 0.0
        last_w, last_r = space.w.copy(), space.r.copy()
        while True:
            ahead_r = space.r.copy()
            steepest = self._descend(space, steepest)
            space.gain += coasting_gain
            yield space
            move, change = space.w - last_w, space.r - last_r
            last_w, last_r = space.w.copy(), space.r.copy()
            age = (age + 1) * (dots(ahead_r, move) > 0)
            keep = age / (age + 3)
            coasting_gain = keep * (dots(move, space.r) + 0.5 * keep * dots(move, change))
            space.w += keep * move
            space.r += keep * change
            space.precondition()
            space.turn(0.0)
