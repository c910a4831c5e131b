"""One right-hand side, under linear constraints or with a semidefinite A."""

from contextlib import suppress
from functools import cache, partial
from time import perf_counter

import numpy as np
from scipy import sparse

from quadopt.constraints.certificates import refuse_if_no_optimum
from quadopt.constraints.convexity import check_convex
from quadopt.constraints.methods import ACTIVE_SET, INTERIOR, proposals
from quadopt.constraints.program import PROMISED, Candidate, Program
from quadopt.constraints.saddle import Saddle
from quadopt.display import progress_bar
from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import Controls
from quadopt.linalg.factor import DOUBLE
from quadopt.linalg.quadratic import Quadratic
from quadopt.solution import Solution
from quadopt.solvers.driver import unattainable
from quadopt.types import Array, Matrix

_AS_IF_INFINITE = 1e15  # a limit so large is left out, unless the answer turns out to need it
_REASONS = {
    ACTIVE_SET: "the problem is small or dense, has only equalities, or was warm-started",
    INTERIOR: "the active set was too large, or too far off, to find one limit at a time",
}


def minimise_constrained(
    quadratic: Quadratic, bounds: Bounds | None, constraints: Constraints | None, controls: Controls
) -> Solution:
    """Return the solution, unconverged if it failed. It raises if there is provably none."""
    start, d = perf_counter(), len(quadratic.b)
    C, limits = _stacked(d, bounds, constraints)
    solution, far = None, np.abs(limits) >= _AS_IF_INFINITE
    if (limits[far] ** -1.0).any():  # some are finite
        far[0] &= limits[0] < 0
        far[1] &= limits[1] > 0
        with suppress(NotPositiveDefiniteError):
            solution = _solved(quadratic, C, np.where(far, limits * np.inf, limits), controls)
            levels = np.append(solution.w, C @ solution.w)
            solution = None if (far & (np.abs(levels) > np.abs(limits))).any() else solution
    solution = solution or _solved(quadratic, C, limits, controls)
    solution.active = bounds and bounds.active(solution.w)
    solution.seconds = perf_counter() - start
    return solution


def conditions(
    quadratic: Quadratic, bounds: Bounds | None, constraints: Constraints | None, w: Array, y: Array
) -> float:
    """Return the error in the optimality conditions at someone else's w, given the multipliers."""
    C, limits = _stacked(len(w), bounds, constraints)
    saddle, _ = _saddle(quadratic, C, limits, reuse=True)
    return Program.scaled(saddle, quadratic.b, limits).judge(np.append(w, y) / saddle.x_units).error


def _stacked(
    d: int, bounds: Bounds | None, constraints: Constraints | None
) -> tuple[Matrix, Array]:
    C, lower, upper = constraints or (np.empty((0, d)), 0.0, 0.0)
    limits = np.empty((2, d + C.shape[0]))
    limits[0, :d], limits[1, :d] = bounds or (-np.inf, np.inf)
    limits[0, d:], limits[1, d:] = lower, upper
    return C, limits


def _saddle(quadratic: Quadratic, C: Matrix, limits: Array, reuse: bool) -> tuple[Saddle, bool]:
    """Return K, and whether it is the last solve's. Its units were then chosen for other vectors."""
    A = quadratic.A
    known = A.cache.get("saddle")
    if reuse and isinstance(known, Saddle) and _equal(known.given, C):
        return known, True
    entries = A.entries()
    if not (known or quadratic.semidefinite or DOUBLE in A.factors):
        check_convex(entries)
    A.cache["saddle"] = saddle = Saddle(entries, C, quadratic.b, limits)
    return saddle, False


def _equal(C: Matrix, other: Matrix) -> bool:
    if C.shape != other.shape or type(C) is not type(other):
        return False
    return not (other != C).nnz if sparse.issparse(C) else C.tobytes() == other.tobytes()


def _solved(quadratic: Quadratic, C: Matrix, limits: Array, controls: Controls) -> Solution:
    saddle, reused = _saddle(quadratic, C, limits, reuse=True)
    solution = _follow(quadratic, saddle, limits, controls)
    if reused and not solution.converged and controls.max_iter is None:
        return _follow(quadratic, _saddle(quadratic, C, limits, reuse=False)[0], limits, controls)
    return solution


def _follow(quadratic: Quadratic, saddle: Saddle, limits: Array, controls: Controls) -> Solution:
    """Take the methods' steps until one is optimal, and put the best into the caller's units."""
    d, tol, program = saddle.d, controls.tol, Program.scaled(saddle, quadratic.b, limits)
    if quadratic.refines:
        program = program._replace(original=quadratic)
    w0 = None if controls.w0 is None else controls.w0 / saddle.x_units[:d]
    best, method, trace, failure = None, ACTIVE_SET, [(1.0, 0.0)], ""
    suspect, step = cache(partial(refuse_if_no_optimum, program)), None
    with progress_bar(controls.progress, "step") as bar:
        for step in proposals(program, w0, tol or 0.0, suspect) if controls.max_iter != 0 else ():
            trace.append((step.error, step.objective / saddle.weight))
            best, method = Candidate.better(best, step.candidate), step.method
            if controls.callback is not None:
                controls.callback(saddle.x_units[:d] * step.x[:d])
            if bar is not None:
                bar.update()
            if best and (best.exact if tol is None else best.error <= tol or best.exact):
                break
            if controls.max_iter is not None and len(trace) > controls.max_iter:
                break
    best = best or program.judge(step.x if step else program.start(w0)[0])
    if not best.error <= (PROMISED if tol is None else tol):
        failure = "; rounding stopped all progress, and no proof was found that there is no minimum"
        if controls.max_iter is not None and len(trace) > controls.max_iter:
            failure = f"; it reached max_iter={controls.max_iter}. Raise it"
        elif tol is not None and best.error <= PROMISED:
            failure = f"; {unattainable(best.error, tol)}"
    x, objective = saddle.x_units * best.x, best.objective / saddle.weight
    trace[-1] = best.error, objective
    evidence = "the optimality conditions" + ", on an exact active set" * best.exact
    return Solution(
        x[:d], objective, best.error, not failure, method, _REASONS[method] + failure, 0.0, trace,
        None, "" if failure else evidence, x[d:], best.z / saddle.gradient_units,
    )  # fmt: skip
