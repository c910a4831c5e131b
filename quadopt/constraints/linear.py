"""One right-hand side, under linear constraints or with a semidefinite A."""

import numpy as np

from quadopt.constraints.attempt import attempt, saddle_of
from quadopt.constraints.parts import joined, only, overshadowed
from quadopt.constraints.program import Program
from quadopt.constraints.saddle import Saddle
from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import Controls
from quadopt.linalg.kernels.saddle import loosen
from quadopt.linalg.quadratic import Quadratic
from quadopt.linalg.vectors import peaks, worst_ratio
from quadopt.solution import Solution
from quadopt.types import EPS, PROMISED, Array, Matrix

_AS_IF_INFINITE = 1e7  # a limit so large may be left out, unless the answer turns out to need it
_NO_BOUNDS, _NO_UNITS = np.array([[-np.inf], [np.inf]]), np.empty(0)
_REACH = 1e3  # times its level in a rough answer, a limit that will hardly be met
_PROHIBITIVE = 1e4  # times all the smaller costs, one that may only be meant to forbid
_SPRING, _ROUNDS = 1e-4, 3  # in scaled units, a stiffness that is far above any pivot's floor


def minimise_constrained(
    quadratic: Quadratic, bounds: Bounds | None, constraints: Constraints | None, controls: Controls
) -> Solution:
    """Return the solution, unconverged if it failed. It raises if there is provably none."""
    return _by_parts(quadratic, *_stacked(len(quadratic.b), bounds, constraints), controls, True)


def _by_parts(
    quadratic: Quadratic, C: Matrix, limits: Array, controls: Controls, reuse: bool
) -> Solution:
    """Solve the whole and, if its size has hidden some independent parts, those apart."""
    solution = _by_attempts(quadratic, C, limits, controls, reuse)
    saddle = quadratic.A.cache["saddle"]
    assert isinstance(saddle, Saddle)
    rough = solution.converged and solution.residual > PROMISED + saddle.rounding
    if rough and controls.max_iter is None:  # a tol must not cut short the search for a proof
        sharper = _by_attempts(quadratic, C, limits, controls._replace(tol=None), reuse)
        solution = sharper if sharper.converged else solution
    if saddle.parts is None or not (solution.converged or controls.max_iter is None):
        return solution
    small = overshadowed(Program.scaled(saddle, quadratic.b, limits), solution, controls.tol or 0)
    if small is None:
        return solution
    solutions = []
    for kept in small, ~small:
        b, within = only(kept, quadratic.b, limits)
        part = Quadratic(quadratic.A, b)
        part.semidefinite = quadratic.semidefinite
        solutions.append(_by_parts(part, C, within, controls, reuse=False))
    return joined(*solutions)


def _by_attempts(
    quadratic: Quadratic, C: Matrix, limits: Array, controls: Controls, reuse: bool
) -> Solution:
    """Solve the problem as it is and, if that fails, milder ones that may have its answer."""
    loose = _loosened(limits, None)
    solution = None if loose is None else _relaxed(quadratic, C, limits, loose, controls, reuse)
    solution = solution or attempt(quadratic, C, limits, controls, reuse)
    if not solution.converged and controls.max_iter is None:
        # K's units may have been made for other vectors, or have been misled by far limits.
        units = saddle_of(quadratic, C, limits, reuse=False).level_units
        again = None
        for loose in _loosened(limits, units), _out_of_reach(C, limits, units, solution.w):
            if again is None and loose is not None:
                again = _relaxed(quadratic, C, limits, loose, controls, False)
        again = again or _with_lower_costs(quadratic, C, limits, controls)
        solution = again or attempt(quadratic, C, limits, controls, reuse=False)
        for w in solution.w, np.zeros(len(solution.w)):  # the first may have run far off
            if not solution.converged and np.isfinite(w).all():
                solution = _after_springs(quadratic, C, limits, controls, w) or solution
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
        solution = attempt(quadratic, C, loose, controls, reuse)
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
        solution = attempt(Quadratic(quadratic.A, milder), C, limits, controls, reuse=False)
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
    saddle = saddle_of(quadratic, C, limits, reuse=True)
    springs = _SPRING / saddle.weight / saddle.x_units[: len(w)] ** 2
    stiffened = quadratic.A.derived(np.arange(len(w)), springs)
    for _ in range(_ROUNDS):
        tied = Quadratic(stiffened, quadratic.b + springs * w)
        tied.semidefinite = True
        near = attempt(tied, C, limits, Controls(w0=w), reuse=True)
        warm = controls._replace(w0=(w := near.w), max_iter=2)
        solution = attempt(quadratic, C, limits, warm, reuse=True, y0=near.multipliers)
        if solution.converged:
            return solution
    return None


def unmet_conditions(
    quadratic: Quadratic, bounds: Bounds | None, constraints: Constraints | None, w: Array, y: Array
) -> float:
    """Return the error in the optimality conditions at any w, given the multipliers."""
    C, limits = _stacked(len(w), bounds, constraints)
    saddle = saddle_of(quadratic, C, limits, reuse=True)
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
