"""The one loop: correct w from its residual until `certify` passes it.

A solver only approximates A⁻¹r from zero, so warm starts, restarts and iterative refinement are
all this loop. Where the verdict is in doubt, it looks more closely: first with a factor, if one is
cheap, and then with a compensated residual.
"""

from collections.abc import Callable
from math import inf, isfinite

import numpy as np

from quadopt.display import Bar
from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.controls import Controls, Scrutiny
from quadopt.linalg.compensated import two_sum
from quadopt.linalg.factor import Factor
from quadopt.linalg.operators import TINY_ORDER, factor_of, is_indefinite
from quadopt.linalg.quadratic import Point, Quadratic
from quadopt.linalg.vectors import norms, power_of_two, total, worst_ratio
from quadopt.solvers.auto import Attempt
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.cholesky import PLAIN_REFINEMENT
from quadopt.solvers.protocol import Preconditioned, Step, default_budget
from quadopt.solvers.verdict import (
    DIRECT_FLOOR,
    ITERATIVE_FLOOR,
    Standard,
    Status,
    Verdict,
    certify,
    running_excess,
)
from quadopt.types import Array

_WORST_START = 1e12  # a warm start whose residual is so many times b's would swamp b
_PLAINLY_WORSE = 1e-3  # a rise in the objective that is no rounding
_FAR_OFF = 1e9  # an excess that is the solver's doing, and not rounding's
_SWAMPED = 1e6  # an excess hidden by a backward error, which puts κ(A) beyond what CG resolves
_PATIENCE = 1000  # runs without halving the excess, for a solver that ends each run itself
_SAFE_RANGE = 1e20  # a solver's squares stay in range if ‖b‖ is within this factor of 1
_LONGEST_FALL = 1e6  # judging costs a few steps, so it waits for the residual to fall: this far
_LONGEST_WAIT = 50  # at most, and for at most this many steps more than were already taken
_RESTART_MARGIN = 4  # a run that follows one which fell short aims this much lower
_NOISE = 1e-18  # a running residual that has fallen so far says nothing about the true one
_CORRECTION_FALL = 1e-4  # enough of a solve to measure a correction, if all scales are equal
_STRICT_FALL = 1e-13  # the same for least squares, whose weak directions A has squared


class Refinement:
    """The state of one solve.

    Attributes
    ----------
    point : Point
        The best iterate.
    trace : list of (float, float)
        The relative residual and the objective at each step.
    remainder : ndarray or None
        What a compensated refinement would add to w, if float64 could hold it.
    helped : bool
        Whether an iterative solver's last digits came from the corrections that judged them.
    """

    def __init__(
        self, quadratic: Quadratic, controls: Controls, bar: Bar, proposal: Array | None
    ) -> None:
        self.quadratic, self.controls, self.bar = quadratic, controls, bar
        self.watched = bar is not None or controls.callback is not None
        self.point = Point(np.zeros(quadratic.b.shape), quadratic.b)
        if controls.w0 is not None:
            warm = quadratic.point(controls.w0 * (quadratic.size != 0))  # b = 0 has w = 0
            if quadratic.progress(warm)[0] < _WORST_START:
                self.point = warm
        self.trace = [quadratic.progress(self.point)]
        self.remainder: Array | None = None
        self.helped = False
        if proposal is not None:
            self.point = quadratic.point(proposal)
            self.trace.append(quadratic.progress(self.point))

    def budget(self, attempt: Attempt) -> int:
        """Return the number of steps that the solve may reach with this method."""
        given = self.controls.max_iter
        return default_budget(attempt.solver, len(self.point.w)) if given is None else given

    def follow(self, attempt: Attempt, prepared: object) -> Verdict:
        """Run one method to a final verdict. It may raise `Diverged`."""
        quadratic, factor = self.quadratic, prepared if isinstance(prepared, Factor) else None
        floor, warm = DIRECT_FLOOR if factor else ITERATIVE_FLOOR, self.controls.w0 is not None
        standard = Standard(self.controls.tol, floor, factor, warm=warm)
        verdict = self._improve(attempt, prepared, standard)
        far_off = standard.tol is None and verdict.excess > _FAR_OFF
        if verdict.status is Status.STALLED and far_off and not factor:
            return verdict._replace(status=Status.SPENT)
        if factor and not factor.exact and verdict.status is Status.STALLED:
            verdict = self._last_word(verdict, standard)
            if verdict.status is Status.STALLED:
                return verdict  # a float64 factor is the quicker remedy
        if self._unsettled(verdict) and factor is None and (factor := self._judge()):
            standard = standard._replace(factor=factor)
            verdict = self._improve(attempt, prepared, standard)
        # With no better residual to look by, a strict quadratic's doubt is for the next route.
        last_route = factor is not None and factor.reference
        blind = quadratic.strict and quadratic.precise_gain == 1 and not last_route
        if not self._unsettled(verdict) or self.controls.scrutiny is Scrutiny.NEVER or blind:
            return verdict
        standard = standard._replace(precise=True)
        self._move_to(quadratic.at(self.point.w, standard.precise))
        verdict = self._improve(attempt, prepared, standard)
        if verdict.correction is not None and isfinite(verdict.excess):
            # A sure iterative answer stays the solver's own. A correction that failed is noise.
            iterative = not isinstance(prepared, Factor)
            keep_w = (iterative and verdict.status is Status.CERTIFIED) or verdict.excess > 1
            self.helped |= iterative and not keep_w
            self._absorb(verdict.correction, keep_w)
        if (
            verdict.status is Status.DOUBTFUL
            and not factor
            and len(self.trace) > self.budget(attempt)
        ):
            verdict = verdict._replace(status=Status.OUT_OF_STEPS)
        unsure = verdict.status in (Status.DOUBTFUL, Status.STALLED)
        return self._last_word(verdict, standard) if unsure else verdict

    def _unsettled(self, verdict: Verdict) -> bool:
        """Say whether a closer look is called for."""
        if self.controls.tol is not None:
            return False
        if verdict.status is Status.CERTIFIED:
            return self.controls.scrutiny is Scrutiny.ALWAYS and self.quadratic.precise_gain < 1
        if verdict.status is Status.OUT_OF_STEPS and self.controls.max_iter is None:
            # w may be right already. And a strict quadratic may be singular, and so for QR.
            return self.trace[-1][0] < DIRECT_FLOOR or self.quadratic.strict
        return verdict.status in (Status.DOUBTFUL, Status.STALLED)

    def _last_word(self, unsure: Verdict, standard: Standard) -> Verdict:
        verdict = certify(self.quadratic, self.point, standard, final=True)
        return unsure if verdict.status is Status.INACCURATE else verdict

    def _judge(self) -> Factor | None:
        """Return a factor to measure an iterative answer by, if one is cheap."""
        if len(self.point.w) > self.quadratic.judged_up_to:
            return None
        try:
            return factor_of(self.quadratic.A)
        except NotPositiveDefiniteError:
            if self.quadratic.strict or is_indefinite(self.quadratic.A):
                raise
            return None  # if A is only singular, an iterative solver may still have a minimiser

    def _improve(self, attempt: Attempt, prepared: object, standard: Standard) -> Verdict:
        """Correct w for as long as it is inaccurate and each correction halves the excess."""
        quadratic, factor = self.quadratic, standard.factor
        verdict = self._certify(attempt, prepared, standard)
        least, idle, again, start, first = verdict.excess, 0, False, self.point, verdict
        while verdict.status is Status.INACCURATE:
            if len(self.trace) > self.budget(attempt):
                return verdict._replace(status=Status.OUT_OF_STEPS)
            before, earlier, ending = self.point, verdict, None
            needs_cg = factor is not None and factor.contraction >= PLAIN_REFINEMENT
            if verdict.correction is not None and not needs_cg:
                self._record(
                    quadratic.at(before.w + verdict.correction, standard.precise), trusted=True
                )
                self.helped |= not isinstance(prepared, Factor)
            else:
                ending = self._run(attempt, prepared, standard, verdict.excess, again)
            verdict, again = self._certify(attempt, prepared, standard), True
            if verdict.status is not Status.INACCURATE:
                break
            if ending in (Status.OVERTAKEN, Status.OVERFLOWED) and not factor:
                return verdict._replace(status=ending)
            # The excess is relative to w, so it stays large while w sheds an error that dwarfs it.
            shed = standard.precise and np.any(norms(self.point.w) < norms(before.w) / 2)
            if verdict.excess < least / 2 or shed:
                least, idle = verdict.excess, 0
            elif len(self.trace) <= self.budget(attempt):
                idle += 1
                if factor or ending is not Status.SPENT or idle >= _PATIENCE:
                    if standard.precise and not verdict.excess < first.excess / 2:
                        self._move_to(start)  # every correction was noise
                        verdict = first
                    elif not verdict.excess <= earlier.excess:
                        self._move_to(before)
                        verdict = earlier
                    return verdict._replace(status=Status.STALLED)
        return verdict

    def _certify(self, attempt: Attempt, prepared: object, standard: Standard) -> Verdict:
        """Judge w. For a close look with no factor, a short run of CG finds the correction."""
        if standard.factor or not standard.precise:
            return certify(self.quadratic, self.point, standard)
        A, scale = self.quadratic.A, self.quadratic.scale
        if A.diagonal() is None and len(scale) > TINY_ORDER:
            scale = np.sqrt(scale)  # a row's size is like its diagonal entry, not the root of it
        if prepared is None or not isinstance(attempt.solver, Preconditioned):
            prepared = (scale.min() / scale) ** 2  # or the small unknowns would not move
        fall = max(_CORRECTION_FALL * scale.min() / scale.max(), _NOISE)
        fall = _STRICT_FALL if self.quadratic.strict else fall
        inner = Refinement(Quadratic(A, self.point.r), Controls(fall), None, None)
        cg = Attempt(ConjugateGradient(), "")
        if self.point.r.any():
            inner._run(cg, prepared, Standard(fall, standard.floor, None), 1 / fall, again=False)
        verdict = certify(self.quadratic, self.point, standard, inner.point.w)
        unfinished = len(inner.trace) > inner.budget(cg) and verdict.status is Status.CERTIFIED
        swamped = self.quadratic.strict and verdict.excess > _SWAMPED
        return verdict._replace(status=Status.DOUBTFUL) if unfinished or swamped else verdict

    def _run(
        self, attempt: Attempt, prepared: object, standard: Standard, excess: float, again: bool
    ) -> Status | None:
        """Follow a solver on the present residual until its correction seems good enough.

        Return why, if it ended sooner.
        """
        quadratic, trace, (start, b, _) = self.quadratic, self.trace, self.point
        unit = norms(b)
        wild = np.any((unit > _SAFE_RANGE) | ((unit < 1 / _SAFE_RANGE) & (unit > 0)))
        unit = power_of_two(unit) if wild else 1.0
        b = b / unit  # a copy, as LAPACK's wrappers overwrite even a read-only array if asked to
        budget, size, running = self.budget(attempt), quadratic.size / unit, None
        margin = _RESTART_MARGIN if again else 1
        noise = -1.0 if standard.tol is None else _NOISE * trace[-1][0]
        due = _judging_due(trace[-1][0], margin * excess, len(trace) + _LONGEST_WAIT)
        watch_at = race.begin(trace) if (race := attempt.race) else inf
        try:
            for step in attempt.solver.steps(quadratic.A, prepared, b):
                if isinstance(step, Step):
                    running, gain = step, total(step.gain * unit * unit)
                    trace.append((worst_ratio(step.rr**0.5, size), trace[-1][1] - gain))
                    if self.watched:
                        self._announce(quadratic.point(start + unit * step.w, unit * step.r))
                elif np.shape(step) == b.shape:
                    self._record(
                        quadratic.at(start + unit * step, standard.precise), bool(standard.factor)
                    )
                else:
                    raise ValueError(f"A solver's steps must yield arrays of b's shape, {b.shape}.")
                residual = trace[-1][0]
                if not isfinite(residual):
                    return Status.OVERFLOWED
                if len(trace) > budget or residual < noise:
                    return None
                if race and len(trace) > watch_at and not (watch_at := race.watch(trace)):
                    return Status.OVERTAKEN
                if due(residual, len(trace)) and (running or not standard.factor):
                    if running is None:
                        excess = certify(quadratic, self.point, standard).excess
                    else:
                        now = quadratic.point(start + unit * running.w, unit * running.r)
                        excess = margin * running_excess(quadratic, now, standard)
                    if excess <= 1:
                        return None
                    fall = excess if standard.tol is not None else 2 * excess
                    due = _judging_due(residual, fall, 2 * len(trace) + _LONGEST_WAIT)
            return Status.SPENT
        finally:
            if running is not None and np.isfinite(running.w).all():
                self._move_to(quadratic.at(start + unit * running.w, standard.precise))

    def _move_to(self, point: Point) -> None:
        """Make a point the iterate of the latest step."""
        self.point, self.trace[-1] = point, self.quadratic.progress(point)

    def _record(self, point: Point, trusted: bool) -> None:
        """Count a step, and keep its iterate unless that is plainly worse."""
        residual, objective = latest = self.quadratic.progress(point)
        self.trace.append(latest)
        if self.watched:
            self._announce(point)
        if not trusted:
            best = self.quadratic.progress(self.point)[1]
            trusted = objective <= best + _PLAINLY_WORSE * abs(best)
        if trusted and isfinite(residual):
            self.point = point

    def _absorb(self, correction: Array, keep_w: bool) -> None:
        """Add the last correction, which is free, or else hold it as the remainder."""
        w, r, _ = self.point
        self.remainder = correction
        if not keep_w:
            better = two_sum(w, correction)
            self.remainder = better.low
            self._move_to(Point(better.high, r - self.quadratic.A @ (better.high - w)))

    def _announce(self, point: Point) -> None:
        if self.controls.callback is not None:
            self.controls.callback(self.quadratic.answer(point).copy())
        if self.bar is not None:
            self.bar.set_postfix_str(f"residual {self.trace[-1][0]:.1e}", refresh=False)
            self.bar.update()


def _judging_due(residual: float, fall: float, step: int) -> Callable[[float, int], bool]:
    """Return a test of whether the residual has fallen so far, or this step has come."""
    below = residual / min(fall, _LONGEST_FALL)
    return lambda now, steps: now <= below or steps >= step
