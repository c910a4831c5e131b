"""Refinement in extended precision, where a backward error at rounding level is not enough.

Such an error is a few ε, which a small problem has no κ to spare for and no length to average
out. And where unknowns differ hugely in scale, it says little about the plain norm.
"""

from contextlib import suppress
from math import inf
from typing import Any

from quadopt.errors import NotPositiveDefiniteError
from quadopt.linalg.factor import Factor
from quadopt.linalg.system import relative_size
from quadopt.linalg.vectors import tilt
from quadopt.solvers.auto import Attempt, is_ours
from quadopt.solvers.descent import Descent
from quadopt.solvers.protocol import Diverged
from quadopt.solvers.stopping import DIRECT_ESTIMATE, ITERATIVE_ESTIMATE, Rule
from quadopt.types import EPS

_JUDGED_UP_TO = 64  # the order up to which a factor to measure the error costs next to nothing


def polish(descent: Descent, attempt: Attempt, prepared: Any) -> str | None:
    """Finish an answer that has passed the stopping rule. Say why, if that fails."""
    if descent.controls.tol is not None or descent.system.refines:
        return None
    if isinstance(prepared, Factor):
        _with_factor(descent, attempt, prepared)
        return None
    return _with_runs(descent, attempt, prepared)


def _with_factor(descent: Descent, attempt: Attempt, factor: Factor) -> None:
    system, allowed = descent.system, max(DIRECT_ESTIMATE, EPS / factor.smallest / 10)
    if len(descent.w) > 12:
        if tilt(descent.w, system.scale) <= 10:
            return
        error = system.estimated_error(descent.w, descent.r, factor)
        if error <= max(DIRECT_ESTIMATE, allowed / 10):
            return
    last = inf
    while descent.has_budget(attempt):
        r = system.A.extended_residual(system.b, descent.w)
        if (
            r is None
            or not allowed < (error := system.estimated_error(descent.w, r, factor)) < last
        ):
            return
        descent.take(descent.w + factor.correction(r), trusted=True)
        last = error / 1.2


def _with_runs(descent: Descent, attempt: Attempt, prepared: Any) -> str | None:
    """Run the solver again on the extended residual, until the error shows itself to be small."""
    system, judge, last = descent.system, None, inf
    if len(descent.w) <= _JUDGED_UP_TO:
        with suppress(NotPositiveDefiniteError):  # an iterative solver may still find a minimiser
            judge = system.A.factor()
    concentrated = len(descent.w) > _JUDGED_UP_TO and system.concentrated(descent.w)
    if not (judge or concentrated or tilt(descent.w, system.scale) > 30):
        return None
    if prepared is None and is_ours(attempt.solver):
        # Without Jacobi, the small unknowns would not move.
        prepared = (system.scale.min() / system.scale) ** 2
    fall = max(1e-4 * system.scale.min() / system.scale.max(), 1e-17)
    while (r := system.A.extended_residual(system.b, descent.w)) is not None and r.any():
        before = descent.w, descent.r
        if judge:
            error = system.estimated_error(descent.w, r, judge)
            if error <= max(ITERATIVE_ESTIMATE, EPS / judge.smallest_refined / 2):
                break
            if not error < last / 1.2:  # the promise is still kept if LAPACK does no better
                direct = judge.solve(system.b)
                r = system.A.extended_residual(system.b, direct)
                kept = r is not None and error <= system.estimated_error(direct, r, judge)
                return None if kept else descent.stalled()
        if not descent.has_budget(attempt):  # which fails only if an error has shown itself
            return descent.exhausted(attempt) if judge or last < inf else None
        descent.stand(descent.w, r)
        with suppress(Diverged):
            short = Rule(system, fall * system.relative_residual(r), None)
            descent.run(attempt._replace(watch=None), prepared, short, 1 / fall, again=False)
        if not judge:  # the correction itself is the only measure
            error = relative_size(descent.w - before[0], before[0], system.scale)
            if descent.r is r or Rule(system, None, None).excess(descent.w, descent.r) > 1:
                descent.stand(*before)
                error = 0.0
            if not ITERATIVE_ESTIMATE < error < last / 1.2:
                break
        last = error
    return None
