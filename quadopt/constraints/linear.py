"""One right-hand side, under linear constraints or with a semidefinite A."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np

from quadopt.constraints import ACTIVE_SET, INTERIOR
from quadopt.constraints.certificates import refuse_if_no_optimum
from quadopt.constraints.convexity import check_convex
from quadopt.constraints.driver import Course, Iterate, Stuck, concluded, follow
from quadopt.constraints.methods import Proposal, proposals, proposed
from quadopt.constraints.program import Program
from quadopt.constraints.saddle import Saddle
from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import Controls
from quadopt.linalg.factor import DOUBLE
from quadopt.linalg.kernels.saddle import loosen
from quadopt.linalg.quadratic import Quadratic
from quadopt.linalg.threads import serial_blas
from quadopt.linalg.vectors import peaks, worst_ratio
from quadopt.solution import Solution
from quadopt.solvers.verdict import Evidence
from quadopt.types import EPS, PROMISED, Array, Matrix

_AS_IF_INFINITE = 1e7  # a limit so large may be left out, unless the answer turns out to need it
_NO_BOUNDS, _NO_UNITS = np.array([[-np.inf], [np.inf]]), np.empty(0)
_REACH = 1e3  # times its level in a rough answer, a limit that will hardly be met
_UNTHREADED_SIZE = 2500
_PROHIBITIVE = 1e4  # times all the smaller costs, one that may only be meant to forbid
_SPRING, _ROUNDS = 1e-4, 3  # in scaled units, a stiffness that is far above any pivot's floor
_REASONS = {
    ACTIVE_SET: "the problem is small or dense, has only equalities, or was warm-started",
    INTERIOR: "the active set was too large, or too far off, to find one limit at a time",
}


def minimise_constrained(
    quadratic: Quadratic, bounds: Bounds | None, constraints: Constraints | None, controls: Controls
) -> Solution:
    """Return the solution, unconverged if it failed. It raises if there is provably none."""
    C, limits = _stacked(len(quadratic.b), bounds, constraints)
    loose = _loosened(limits, None)
    solution = None if loose is None else _relaxed(quadratic, C, limits, loose, controls, True)
    solution = solution or _solved(quadratic, C, limits, controls, reuse=True)
    if not solution.converged and controls.max_iter is None:
        # K's units may have been made for other vectors, or have been misled by far limits.
        units = _saddle(quadratic, C, limits, reuse=False).level_units
        again = None
        for loose in _loosened(limits, units), _out_of_reach(C, limits, units, solution.w):
            if again is None and loose is not None:
                again = _relaxed(quadratic, C, limits, loose, controls, False)
        again = again or _with_lower_costs(quadratic, C, limits, controls)
        solution = again or _solved(quadratic, C, limits, controls, reuse=False)
        if not solution.converged and np.isfinite(solution.w).all():
            solution = _after_springs(quadratic, C, limits, controls, solution.w) or solution
    return solution


def _loosened(limits: Array, units: Array | None) -> Array | None:
    """Leave out the limits that seem to stand for infinity, if there are any.

    They are judged as the caller gave them, or else in `units` against the least of the limits.
    """
    least, loose = _AS_IF_INFINITE, limits.copy()
    if units is not None:
        sizes = np.abs(limits * units)
        least = 2 * sizes[sizes > 0].min(initial=np.inf)
    return loose if loosen(limits, _NO_UNITS if units is None else units, least, loose) else None


def _out_of_reach(C: Matrix, limits: Array, units: Array, w: Array) -> Array | None:
    """As `_loosened`, for the limits that lie far beyond a rough answer."""
    size = np.maximum(np.abs(w), np.median(np.abs(w) * units[: len(w)]) / units[: len(w)])
    outward = np.array([[-1], [1]])
    far = np.isfinite(limits) & (outward * limits > _REACH * np.append(size, abs(C) @ size))
    return np.where(far, outward * np.inf, limits) if far.any() else None


def _relaxed(
    quadratic: Quadratic, C: Matrix, limits: Array, loose: Array, controls: Controls, reuse: bool
) -> Solution | None:
    """Solve within looser limits. None unless that gives the answer."""
    try:
        solution = _solved(quadratic, C, loose, controls, reuse)
    except NotPositiveDefiniteError as error:
        if (ray := error.certificate) is not None:  # which a far limit may stop
            moves, terms = np.append(ray, C @ ray), np.append(0 * ray + EPS, abs(C) @ np.abs(ray))
            if (np.array([-moves, moves]) > PROMISED * terms)[loose != limits].any():
                return None
        raise
    levels = np.append(solution.w, C @ solution.w)
    outside = np.array([levels < limits[0], levels > limits[1]])[loose != limits].any()
    return solution if solution.converged and not outside else None


def _with_lower_costs(
    quadratic: Quadratic, C: Matrix, limits: Array, controls: Controls
) -> Solution | None:
    """Lower the costs that dwarf the others. None unless they still hold their unknowns down."""
    b, sizes = quadratic.b, np.unique(np.abs(quadratic.b[quadratic.b != 0]))
    gaps = np.flatnonzero(sizes[1:] > _PROHIBITIVE * sizes[:-1])
    if quadratic.refines or not len(gaps):
        return None
    milder = np.clip(b, -(most := _PROHIBITIVE * sizes[gaps[-1]]), most)
    try:
        solution = _solved(Quadratic(quadratic.A, milder), C, limits, controls, reuse=False)
    except NotPositiveDefiniteError:
        return None
    held = solution.w == np.where(b > 0, limits[1, : len(b)], limits[0, : len(b)])
    if not (solution.converged and np.all(held | (milder == b))):
        return None
    solution.bound_multipliers = solution.bound_multipliers + (b - milder)
    solution.objective -= float((b - milder) @ solution.w)
    return solution


def _after_springs(
    quadratic: Quadratic, C: Matrix, limits: Array, controls: Controls, w: Array
) -> Solution | None:
    """Tie w to a rough answer, which makes the minimiser unique, and start again from that one.

    This is the proximal point method (Rockafellar, 1976).
    """
    saddle = _saddle(quadratic, C, limits, reuse=True)
    springs = _SPRING / saddle.weight / saddle.x_units[: len(w)] ** 2
    stiffened = quadratic.A.derived(np.arange(len(w)), springs)
    for _ in range(_ROUNDS):
        tied = Quadratic(stiffened, quadratic.b + springs * w)
        tied.semidefinite = True
        w = _solved(tied, C, limits, Controls(w0=w), reuse=True).w
        solution = _solved(quadratic, C, limits, controls._replace(w0=w, max_iter=2), reuse=True)
        if solution.converged:
            return solution
    return None


def unmet_conditions(
    quadratic: Quadratic, bounds: Bounds | None, constraints: Constraints | None, w: Array, y: Array
) -> float:
    """Return the error in the optimality conditions at any w, given the multipliers."""
    C, limits = _stacked(len(w), bounds, constraints)
    saddle = _saddle(quadratic, C, limits, reuse=True)
    x = np.append(w, y) / saddle.x_units
    judged = Program.scaled(saddle, quadratic.b, limits).measure(x)
    return max(judged.error, worst_ratio(peaks(judged.x - x), peaks(x[: len(w)])))  # it clips w


def _stacked(
    d: int, bounds: Bounds | None, constraints: Constraints | None
) -> tuple[Matrix, Array]:
    C, lower, upper = constraints or Constraints.none(d)
    limits = np.empty((2, d + C.shape[0]))
    limits[:, :d] = _NO_BOUNDS if bounds is None else bounds
    limits[0, d:], limits[1, d:] = lower, upper
    return C, limits


def _saddle(quadratic: Quadratic, C: Matrix, limits: Array, reuse: bool) -> Saddle:
    """Return K, which may be the last solve's if C is the same."""
    A = quadratic.A
    known = A.cache.get("saddle")
    if reuse and isinstance(known, Saddle) and _equal(known.given, C):
        return known
    entries = A.entries()
    rounding = known.rounding if isinstance(known, Saddle) else 0.0
    if not (known or quadratic.semidefinite or DOUBLE in A.factors):
        rounding = check_convex(entries)
    A.cache["saddle"] = saddle = Saddle(entries, C, quadratic.b, limits, rounding)
    return saddle


def _equal(C: Matrix, other: Matrix) -> bool:
    if C.shape != other.shape or type(C) is not type(other):
        return False
    return not (other != C).nnz if type(C) is not np.ndarray else C.tobytes() == other.tobytes()


def _solved(
    quadratic: Quadratic, C: Matrix, limits: Array, controls: Controls, reuse: bool
) -> Solution:
    """Follow the methods on the scaled K, and ask for a proof if there may be no optimum."""
    saddle = _saddle(quadratic, C, limits, reuse)
    d, program = saddle.d, Program.scaled(saddle, quadratic.b, limits)
    if quadratic.refines:
        program = program._replace(original=quadratic)
    w0 = None if controls.w0 is None else controls.w0 / saddle.x_units[:d]
    suspected = False

    def suspect() -> None:
        nonlocal suspected
        if not suspected:
            suspected = True
            refuse_if_no_optimum(program, bounded_below=quadratic.semidefinite)

    def steps() -> Iterator[Iterate]:
        for proposal in proposals(program, w0, controls.tol or 0.0, suspect):
            yield _measured(saddle, proposal, controls.tol)
        cause = ", and no proof was found that there is no minimum"
        if quadratic.semidefinite:
            cause = ", as the problem is too ill-conditioned"
        raise Stuck(f"rounding stopped all progress{cause}")

    w, y = np.zeros(d) if controls.w0 is None else controls.w0, np.zeros(saddle.size - d)
    start = Iterate(ACTIVE_SET, "", w, y, None, 1.0, 0.0, Evidence.RESIDUAL, np.inf)
    # Holding BLAS to one thread once is quicker than doing so for each small factor.
    with serial_blas() if not saddle.dense and saddle.size < _UNTHREADED_SIZE else nullcontext():
        best, trace, stop = follow(start, steps(), controls, controls.max_iter)
    if best.z is None:
        judged = program.measure(np.append(best.w, best.y) / saddle.x_units)
        best = _measured(saddle, proposed(best.method, judged), controls.tol)
    if best.dubious and best.merit <= max(PROMISED, controls.tol or 0.0):
        suspect()
    solution = concluded(Course(best, trace, stop), controls)
    if saddle.rounding:
        solution.residual = error = best.merit + saddle.rounding
        solution.objective -= saddle.rounding / 2 * float(saddle.curvatures @ best.w**2)
        solution.reason += (
            f"; A is indefinite by float32's rounding, so the conditions hold to {error:.0e}"
        )
        trace[-1] = error, solution.objective
    return solution


def _measured(saddle: Saddle, proposal: Proposal, tol: float | None) -> Iterate:
    """Put a proposal into the caller's units. A tol must also cover the shift of a float32 A."""
    method, x, error, objective, judged = proposal
    x = saddle.x_units * x
    return Iterate(
        method, _REASONS[method], x[: saddle.d], x[saddle.d :],
        judged and judged.z / saddle.gradient_units,
        error if tol is None else error + saddle.rounding, objective / saddle.weight,
        Evidence.ACTIVE_SET if judged and judged.exact else Evidence.CONDITIONS,
        error, error > PROMISED or bool(judged and judged.dubious),
    )  # fmt: skip
