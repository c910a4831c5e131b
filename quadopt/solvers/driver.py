"""A whole solve: each method in turn, and the result."""

from time import perf_counter
from typing import Any

import numpy as np

from quadopt.display import progress_bar
from quadopt.errors import ConvergenceError, NotPositiveDefiniteError
from quadopt.inputs.controls import DEFAULTS, Controls
from quadopt.linalg.sparse.operator import DENSE_UP_TO
from quadopt.linalg.system import System
from quadopt.solution import Solution
from quadopt.solvers.auto import ASKED, CHEAP, DENSE, as_solver, attempts
from quadopt.solvers.descent import Descent
from quadopt.solvers.polish import polish
from quadopt.solvers.stopping import direct_limit


def minimise(system: System, solver: Any, controls: Controls) -> Solution:
    """Solve a system. A failure is returned unconverged; see `checked`."""
    start = perf_counter()
    A = system.A
    direct = solver == "cholesky" or (solver == "auto" and (A.dense or A.shape[0] <= DENSE_UP_TO))
    if direct and A.small and controls is DEFAULTS:  # the loop's first step, without its cost
        factor = A.factor()
        w = factor.solve(system.b)
        r = system.residual(w)
        residual, objective = last = system.reported(w, r)
        if residual < 1e-3 and system.estimated_error(w, r, factor) <= direct_limit(system, factor):
            reason = ASKED if solver != "auto" else DENSE if A.dense else CHEAP
            return Solution(
                system.answer(w), objective, residual, True, "cholesky",
                reason, perf_counter() - start, [(1.0, 0.0), last],
            )  # fmt: skip
    with np.errstate(all="ignore"), progress_bar(controls.progress, "step") as bar:
        descent = Descent(system, controls, bar)
        for attempt in attempts(as_solver(solver), A, system.b[0].size, controls.tol):
            try:
                prepared = attempt.solver.prepare(A)
                failure = descent.attempt(attempt, prepared) or polish(descent, attempt, prepared)
            except NotPositiveDefiniteError:
                if not attempt.rough:
                    raise
                continue
            if failure is None or not (controls.max_iter is None or descent.has_budget(attempt)):
                break
        residual, objective = system.reported(descent.w, descent.r)
        answer = system.answer(descent.w)
    reason = attempt.reason if failure is None else f"{attempt.reason}; {failure}"
    return Solution(
        answer, objective, residual, failure is None, attempt.solver.name, reason,
        perf_counter() - start, descent.trace,
    )  # fmt: skip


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
