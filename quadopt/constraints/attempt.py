"""One attempt at a constrained problem: scale it, follow the methods, and judge their steps."""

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
from quadopt.inputs.controls import Controls
from quadopt.linalg.factor import DOUBLE
from quadopt.linalg.quadratic import Quadratic
from quadopt.linalg.threads import serial_blas
from quadopt.solution import Solution
from quadopt.solvers.verdict import Evidence
from quadopt.types import PROMISED, Array, Matrix

_UNTHREADED_SIZE = 2500  # the order of K
_REASONS = {
    ACTIVE_SET: "the problem is small or dense, has only equalities, or was warm-started",
    INTERIOR: "the active set was too large, or too far off, to find one limit at a time",
}


def saddle_of(quadratic: Quadratic, C: Matrix, limits: Array, reuse: bool) -> Saddle:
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


def attempt(
    quadratic: Quadratic,
    C: Matrix,
    limits: Array,
    controls: Controls,
    reuse: bool,
    y0: Array | None = None,
) -> Solution:
    """Follow the methods on the scaled K, and ask for a proof if there may be no optimum.

    `y0` goes with a warm start, as w alone gives no signs to multipliers that are not unique.
    """
    saddle = saddle_of(quadratic, C, limits, reuse)
    d, program = saddle.d, Program.scaled(saddle, quadratic.b, limits)
    if quadratic.refines:
        program = program._replace(original=quadratic)
    x0 = controls.w0
    if x0 is not None:
        x0 = x0 / saddle.x_units[:d] if y0 is None else np.append(x0, y0) / saddle.x_units
    suspected = False

    def suspect() -> None:
        nonlocal suspected
        if not suspected:
            suspected = True
            refuse_if_no_optimum(program, bounded_below=quadratic.semidefinite)

    def steps() -> Iterator[Iterate]:
        for proposal in proposals(program, x0, controls.tol or 0.0, suspect):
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
