"""A whole solve: each method in turn, and the result in words."""

from math import ceil, floor, isfinite, log10
from time import perf_counter
from typing import NamedTuple

import numpy as np

from quadopt.display import progress_bar
from quadopt.errors import ConvergenceError, NotPositiveDefiniteError
from quadopt.inputs.controls import Controls, Scrutiny
from quadopt.linalg.operators import MatrixFreeOperator, factor_of
from quadopt.linalg.quadratic import Point, Quadratic
from quadopt.linalg.vectors import probe
from quadopt.solution import Solution
from quadopt.solvers.auto import ASKED, Attempt, attempts, quick_choice
from quadopt.solvers.protocol import Diverged, Preconditioned, Solver
from quadopt.solvers.refinement import Refinement
from quadopt.solvers.verdict import DIRECT_FLOOR, Standard, Status, certify
from quadopt.types import Array


class Outcome(NamedTuple):
    """A solution, with what other layers need to carry on from it. See `Refinement`."""

    solution: Solution
    status: Status
    point: Point
    remainder: Array | None = None


def minimise(
    quadratic: Quadratic, solver: Solver | None, controls: Controls, proposal: Array | None = None
) -> Outcome:
    """Run a solver, or the automatic choice. A failure is returned unconverged; see `checked`.

    `proposal` is an answer found some other way. It counts as the first step.
    """
    start, A = perf_counter(), quadratic.A
    if controls.plain and proposal is None and (reason := quick_choice(solver, A)):
        # The loop's first step, without its bookkeeping.
        factor = factor_of(A)
        point = quadratic.point(factor.solve(quadratic.b))
        residual, objective = last = quadratic.reported(point)
        verdict = residual < 1 and certify(quadratic, point, Standard(None, DIRECT_FLOOR, factor))
        if verdict and verdict.status is Status.CERTIFIED:
            solution = Solution(
                quadratic.answer(point), objective, residual, True, "cholesky",
                reason, perf_counter() - start, [(1.0, 0.0), last], None, verdict.evidence.value,
            )  # fmt: skip
            return Outcome(solution, Status.CERTIFIED, point)
        proposal = point.w if isfinite(residual) else None
    with np.errstate(all="ignore"), progress_bar(controls.progress, "step") as bar:
        loop = Refinement(quadratic, controls, bar, proposal)
        for attempt in attempts(solver, A, quadratic.b[0].size, controls.tol):
            try:
                prepared = attempt.solver.prepare(A)
                status, evidence, *_ = loop.follow(attempt, prepared)
                failure = _explained(status, loop, attempt, prepared)
            except Diverged as error:
                status, failure = Status.DIVERGED, f"; {error}"
            except NotPositiveDefiniteError:
                if not attempt.rough:
                    raise
                continue
            spent = status is Status.OUT_OF_STEPS and controls.max_iter is not None
            if spent or settled(status, controls):
                if attempt.race:
                    attempt.race.finish(loop.trace)
                break
        residual, objective = quadratic.reported(loop.point)
        solution = Solution(
            quadratic.answer(loop.point), objective, residual, status is Status.CERTIFIED,
            attempt.solver.name, attempt.reason + failure, perf_counter() - start, loop.trace,
        )  # fmt: skip
    solution.evidence = evidence.value if solution.converged else ""
    return Outcome(solution, status, loop.point, loop.remainder)


def settled(status: Status, controls: Controls) -> bool:
    """Say whether an answer is all that was asked for."""
    steers = controls.scrutiny is Scrutiny.NEVER
    return status is Status.CERTIFIED or (steers and status is Status.DOUBTFUL)


def _explained(status: Status, loop: Refinement, attempt: Attempt, prepared: object) -> str:
    """Return the clause that a failure adds to the reason. It names only causes that it checks."""
    if status in (Status.CERTIFIED, Status.OVERTAKEN):
        return "; the check of its error refined the last digits" * loop.helped
    if status is Status.OVERFLOWED:
        return "; it diverged to values that are not finite"
    A, tol, solver = loop.quadratic.A, loop.controls.tol, attempt.solver
    stop, remedy = "rounding stopped all progress", "The error could not be shown to be small"
    if status is Status.OUT_OF_STEPS:
        stop = f"it reached max_iter={loop.budget(attempt)}"
        remedy = 'Raise max_iter, loosen tol, use a better preconditioner or use solver="cholesky"'
    elif status is Status.SPENT:
        stop, remedy = "it stopped making progress, far from the answer", 'Try solver="cholesky"'
    elif tol is not None:
        remedy = unattainable(loop.quadratic.reported(loop.point)[0], tol)
    if isinstance(solver, Preconditioned) and not solver.is_symmetric(prepared, A.shape[0]):
        remedy = "The preconditioner is not symmetric, as it must be"
    elif isinstance(A, MatrixFreeOperator) and status is not Status.OUT_OF_STEPS:
        v = probe(A.shape[0])
        if np.array_equal(A @ v, A @ (v + 1e-14 * v)) or np.all(A @ v == np.float32(A @ v)):
            remedy = (
                "A's products have only float32's digits: compute them in float64, or raise tol"
            )
    return f"; {stop}. {remedy}"


def unattainable(residual: float, tol: float) -> str:
    """Name a tol that was reached, with room for rounding to fall otherwise next time."""
    if isfinite(residual := 2 * residual) and residual > 0:
        unit = 10.0 ** floor(log10(residual))
        residual = ceil(residual / unit) * unit
    return f"A tol of {residual:.0e} is attainable, not {tol:g}"


def checked(solution: Solution, controls: Controls) -> Solution:
    """Return the solution, or raise if it failed and the caller wants that checked."""
    if solution.converged or not controls.check:
        return solution
    reason = solution.reason.removeprefix(f"{ASKED}; ")
    raise ConvergenceError(
        f"{solution.solver} did not converge ({reason}). The best iterate, at relative "
        f"residual {solution.residual:.1e}, is this error's .solution.",
        solution,
    )
