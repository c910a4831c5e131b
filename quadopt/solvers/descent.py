"""The one loop: it owns the budget, the history and the verdict."""

from math import inf, isfinite
from typing import Any

import numpy as np

from quadopt.inputs.controls import Controls
from quadopt.linalg.factor import Factor
from quadopt.linalg.system import System
from quadopt.linalg.vectors import norms, power_of_two, total, worst_ratio
from quadopt.linalg.workspace import Workspace
from quadopt.solvers.auto import Attempt, is_ours
from quadopt.solvers.protocol import Diverged
from quadopt.solvers.stopping import Rule
from quadopt.types import Array

STALLED = "rounding stopped all progress"
OVERFLOWED = "it diverged to values that are not finite"


class Descent:
    """The state of one solve. Each run of a solver corrects w from its recomputed residual."""

    def __init__(self, system: System, controls: Controls, bar: Any) -> None:
        self.system = system
        self.controls = controls
        self.trace: list[tuple[float, float]] = [(0.0, 0.0)]
        self.stand(np.zeros(system.b.shape), system.b)
        if controls.w0 is not None:
            w = controls.w0 * (system.size != 0)  # where b is zero, so is the answer
            r = system.residual(w)
            if system.relative_residual(r) < 1e12:  # a start any worse would swamp b
                self.stand(w, r)
        self.bar = bar
        self.watched = bar is not None or controls.callback is not None

    def stand(self, w: Array, r: Array) -> None:
        """Make w the iterate of the latest step."""
        self.w, self.r = w, r
        self.trace[-1] = self.system.relative_residual(r), self.system.objective(w, r)

    def _budget(self, attempt: Attempt) -> int:
        if self.controls.max_iter is not None:
            return self.controls.max_iter
        return 1000 + 20 * len(self.w) if attempt.solver.name == "cg" else 100_000

    def has_budget(self, attempt: Attempt) -> bool:
        """Say whether the method may take another step."""
        return len(self.trace) <= self._budget(attempt)

    def attempt(self, attempt: Attempt, prepared: Any) -> str | None:
        """Run one method. Return None on success, or else why it stopped."""
        factor = prepared if isinstance(prepared, Factor) else None
        rule = Rule(self.system, self.controls.tol, factor)
        excess, previous = rule.excess(self.w, self.r), inf
        # Our solvers halve the excess in each run, or never will. Others may need many runs.
        patience = full_patience = 1 if is_ours(attempt.solver) else 1000
        while excess > 1:
            if not self.has_budget(attempt):
                return self.exhausted(attempt)
            before = self.w, self.r
            try:
                stopped = self.run(attempt, prepared, rule, excess, previous < inf)
            except Diverged as error:
                return str(error)
            excess = rule.excess(self.w, self.r)
            if excess > 1 and stopped:
                return stopped
            if excess > max(1, previous / 2) or excess == inf:
                if not self.has_budget(attempt) or (patience := patience - 1) > 0:
                    continue
                if excess > previous:
                    self.stand(*before)
                if rule.excess(self.w, self.r, final=True) > 1:
                    return self.stalled()
                break
            previous, patience = excess, full_patience
        return None

    def exhausted(self, attempt: Attempt) -> str:
        """Explain a stop for want of steps."""
        return (
            f"it reached max_iter={self._budget(attempt)}. Raise max_iter, loosen tol, "
            'precondition it or use solver="cholesky"'
        )

    def stalled(self) -> str:
        """Explain a stop for want of progress."""
        if self.controls.tol is None:
            return f"{STALLED}: A is too ill-conditioned for this solver, or out of float64's range"
        residual = self.system.reported(self.w, self.r)[0]
        return f"{STALLED}: a tol of about {residual:.0e} is attainable, not {self.controls.tol:g}"

    def run(
        self, attempt: Attempt, prepared: Any, rule: Rule, excess: float, again: bool
    ) -> str | None:
        """Follow a solver until its correction seems good enough. Say why, if it gave up."""
        system, trace, start = self.system, self.trace, self.w
        b, unit = self.r, norms(self.r)
        if np.any((unit > 1e20) | ((unit < 1e-20) & (unit > 0))):
            unit = power_of_two(unit)  # so that the solver's squares stay in range
            b = b / unit
        else:
            unit = 1.0
        b.flags.writeable = False
        budget, size = self._budget(attempt), system.size / unit
        # Judging costs a few steps, so it waits until the residual has fallen far enough.
        margin = 4 if again else 1
        eager = 1 if rule.tol is not None else 2
        look_below = trace[-1][0] / min(margin * excess, 1e6)
        noise = 1e-18 * trace[-1][0] if rule.tol is not None else -1.0
        look_at = len(trace) + 50
        watch_at = attempt.watch(trace) if attempt.watch else inf
        space = None
        try:
            steps = attempt.solver.steps(system.A, prepared, b)
            direct = isinstance(prepared, Factor) and isinstance(steps, list)
            for step in steps:
                if isinstance(step, Workspace):
                    space = step
                    residual = worst_ratio(space.rr**0.5, size)
                    trace.append((residual, trace[-1][1] - total(space.gain * unit * unit)))
                    if self.watched:
                        self._announce(start + unit * space.w)
                else:
                    residual = self.take(start + unit * _as_step(step, b), direct)
                if not isfinite(residual):
                    raise Diverged(OVERFLOWED)
                if len(trace) > budget or residual < noise or direct:
                    break
                if attempt.watch and len(trace) > watch_at:
                    watch_at = attempt.watch(trace)
                    if not watch_at:
                        return "a factor would be faster"
                if residual <= look_below or len(trace) >= look_at:
                    if space is None:
                        excess = rule.excess(self.w, self.r)
                    else:
                        excess = margin * rule.running_excess(
                            start + unit * space.w, unit * space.r
                        )
                    if excess <= 1:
                        break
                    look_below = residual / min(eager * excess, 1e6)
                    look_at = 2 * len(trace) + 50
        finally:
            if space is not None and np.isfinite(space.w).all():
                w = start + unit * space.w
                self.stand(w, system.residual(w))
        return None

    def take(self, w: Array, trusted: bool = False) -> float:
        """Record an iterate that comes without a residual, and keep it unless it is worse."""
        system = self.system
        r = system.residual(w)
        self.trace.append((system.relative_residual(r), system.objective(w, r)))
        if self.watched:
            self._announce(w.copy())
        best = system.objective(self.w, self.r)
        worse = self.trace[-1][1] > best + 1e-3 * abs(best)
        if isfinite(self.trace[-1][0]) and (trusted or not worse):
            self.w, self.r = w, r
        return self.trace[-1][0]

    def _announce(self, w: Array) -> None:
        if self.controls.callback is not None:
            self.controls.callback(self.system.answer(w))
        if self.bar is not None:
            self.bar.set_postfix_str(f"residual {self.trace[-1][0]:.1e}", refresh=False)
            self.bar.update()


def _as_step(step: Any, b: Array) -> Array:
    if np.shape(step) != b.shape:
        raise ValueError(f"A solver's steps must yield arrays of b's shape, {b.shape}.")
    return np.asarray(step, dtype=np.float64)
