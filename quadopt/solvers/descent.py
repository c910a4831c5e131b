"""The one loop: it owns the budget, the history and the verdict."""

from contextlib import suppress
from math import inf, isfinite
from typing import Any

import numpy as np

from quadopt.inputs.controls import Controls
from quadopt.linalg.factor import Factor
from quadopt.linalg.system import System
from quadopt.linalg.vectors import norms, power_of_two, total, worst_ratio
from quadopt.linalg.workspace import Workspace
from quadopt.solvers.auto import NAMED, Attempt
from quadopt.solvers.protocol import Diverged
from quadopt.solvers.stopping import DIRECT_ESTIMATE, Rule
from quadopt.types import EPS, Array

STALLED = "rounding stopped all progress"


class Descent:
    """The state of one solve. Each run of a solver corrects w from its recomputed residual."""

    def __init__(self, system: System, controls: Controls, bar: Any) -> None:
        self.system = system
        self.controls = controls
        self.trace: list[tuple[float, float]] = [(0.0, 0.0)]
        self._stand(np.zeros(system.b.shape), system.b)
        if controls.w0 is not None:
            w = controls.w0 * (system.size != 0)  # where b is zero, so is the answer
            r = system.residual(w)
            if system.relative_residual(r) < 1e12:  # a start any worse would swamp b
                self._stand(w, r)
        self.bar = bar
        self.watched = bar is not None or controls.callback is not None

    def _stand(self, w: Array, r: Array) -> None:
        self.w, self.r = w, r
        self.trace[-1] = self.system.relative_residual(r), self.system.objective(w, r)

    def _budget(self, attempt: Attempt) -> int:
        if self.controls.max_iter is not None:
            return self.controls.max_iter
        return 1000 + 20 * len(self.w) if attempt.solver.name == "cg" else 100_000

    def spent(self, attempt: Attempt) -> bool:
        """Say whether the caller's own limit on steps is used up."""
        return self.controls.max_iter is not None and len(self.trace) > self._budget(attempt)

    def attempt(self, attempt: Attempt) -> str | None:
        """Run one method. Return None on success, or else why it stopped."""
        A, solver = self.system.A, attempt.solver
        prepared = solver.prepare(A)
        factor = prepared if isinstance(prepared, Factor) else None
        rule = Rule(self.system, self.controls.tol, factor)
        budget = self._budget(attempt)
        excess, previous = rule.excess(self.w, self.r), inf
        # Our solvers halve the excess in each run, or never will. Others may need many runs.
        patience = full_patience = 1 if _is_ours(solver) else 1000
        while excess > 1:
            if len(self.trace) > budget:
                return (
                    f"it reached max_iter={budget}. Raise max_iter, loosen tol, precondition it "
                    'or use solver="cholesky"'
                )
            before = self.w, self.r
            try:
                stopped = self._run(attempt, prepared, rule, excess, previous < inf)
            except Diverged as error:
                return str(error)
            excess = rule.excess(self.w, self.r)
            if excess > 1 and stopped:
                return stopped
            if excess > max(1, previous / 2) or excess == inf:
                if len(self.trace) > budget or (patience := patience - 1) > 0:
                    continue
                if excess > previous:
                    self._stand(*before)
                if rule.excess(self.w, self.r, final=True) > 1:
                    return self._stalled()
                break
            previous, patience = excess, full_patience
        if rule.tol is None and not self.system.refines:
            if factor is not None:
                self._polish(factor, budget)
            elif len(self.trace) <= budget and self.system.lopsided(self.w, 30):
                self._polish_by_run(attempt, prepared, rule)
        return None

    def _polish(self, factor: Factor, budget: int) -> None:
        """Refine in extended precision, where a backward error at rounding level is not enough.

        That is where w's scaled size hides its plain error, or where κ leaves no factor to spare.
        """
        system, allowed = self.system, max(DIRECT_ESTIMATE, EPS / factor.smallest / 10)
        if len(self.w) > 12:
            if not system.lopsided(self.w, 10):
                return
            if system.estimated_error(self.w, self.r, factor) <= max(DIRECT_ESTIMATE, allowed / 10):
                return
        last = inf
        while len(self.trace) <= budget:
            r = system.A.extended_residual(system.b, self.w)
            if (
                r is None
                or not allowed < (error := system.estimated_error(self.w, r, factor)) < last
            ):
                return
            self._take(self.w + factor.correction(r), trusted=True)
            last = error / 1.2

    def _polish_by_run(self, attempt: Attempt, prepared: Any, rule: Rule) -> None:
        """As `_polish`, with no factor: one more short run, kept if it passes the rule too."""
        system, before = self.system, (self.w, self.r)
        r = system.A.extended_residual(system.b, self.w)
        if r is not None and r.any():
            self._stand(self.w, r)
            if prepared is None and _is_ours(attempt.solver):
                prepared = system.scale**-2  # without Jacobi, the small unknowns would not move
            with suppress(Diverged):
                fall = max(1e-4 * system.scale.min() / system.scale.max(), 1e-17)
                short = Rule(system, fall * system.relative_residual(r), None)
                self._run(attempt._replace(watch=None), prepared, short, 1 / fall, False)
            if self.r is r or rule.excess(self.w, self.r) > 1:
                self._stand(*before)

    def _stalled(self) -> str:
        if self.controls.tol is None:
            return f"{STALLED}: A is too ill-conditioned for this solver, or out of float64's range"
        residual = self.system.reported(self.w, self.r)[0]
        return f"{STALLED}: a tol of about {residual:.0e} is attainable, not {self.controls.tol:g}"

    def _run(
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
                    residual = self._take(start + unit * _as_step(step, b), direct)
                if not isfinite(residual):
                    raise Diverged("it diverged to values that are not finite")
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
                self._stand(w, system.residual(w))
        return None

    def _take(self, w: Array, trusted: bool = False) -> float:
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


def _is_ours(solver: Any) -> bool:
    return type(solver) in map(type, NAMED.values())


def _as_step(step: Any, b: Array) -> Array:
    if np.shape(step) != b.shape:
        raise ValueError(f"A solver's steps must yield arrays of b's shape, {b.shape}.")
    return np.asarray(step, dtype=np.float64)
