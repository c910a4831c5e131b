"""The loop that all methods for bounds or constraints share, and its `Solution`."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from quadopt.display import progress_bar
from quadopt.inputs.controls import Controls
from quadopt.solution import Solution, Trace
from quadopt.solvers.driver import unattainable
from quadopt.solvers.verdict import Evidence, Status, certify_optimum
from quadopt.types import Array


class Iterate(NamedTuple):
    """A point that a method has reached, in the caller's units. Methods only measure."""

    method: str
    reason: str
    w: Array
    y: Array
    z: Array | None  # None while the figures are only running ones
    error: float
    objective: float
    evidence: Evidence
    merit: float  # if none is certified, the lowest wins: the objective if all are feasible
    dubious: bool = False  # whether it could pass even if there were no optimum


class Stuck(Exception):
    """A method has no more steps, for this reason."""


class Course(NamedTuple):
    """Where the steps led."""

    best: Iterate
    trace: Trace
    stop: str  # why they ended, if they had to


def follow(
    start: Iterate, steps: Iterator[Iterate], controls: Controls, budget: int | None
) -> Course:
    """Take steps until one is certified, or is on the active set and so cannot be bettered."""
    best, trace, stop = start, [(start.error, start.objective)], ""
    with progress_bar(controls.progress, "step") as bar:
        try:
            for step in islice(steps, budget):
                trace.append((step.error, step.objective))
                if controls.callback is not None:
                    controls.callback(step.w.copy())
                if bar is not None:
                    bar.update()
                sure = step.z is not None and not step.dubious
                if step.evidence is Evidence.ACTIVE_SET or (sure and _passes(step, controls.tol)):
                    return Course(step, trace, "")
                if best.z is None or (step.z is not None and step.merit <= best.merit):
                    best = step
            stop = f"it reached max_iter={budget}. Raise it"
        except Stuck as error:
            stop = str(error)
    return Course(best, trace, stop)


def concluded(course: Course, controls: Controls) -> Solution:
    """Return the best step, unconverged if it fails the verdict."""
    (best, trace, stop), tol = course, controls.tol
    converged = _passes(best, tol, final=True)
    if not converged and tol is not None:
        spent = controls.max_iter is not None and len(trace) > controls.max_iter
        if not stop or (_passes(best, None, final=True) and not spent):
            stop = unattainable(best.error, tol)
    reason = best.reason if converged else f"{best.reason}; {stop}"
    trace[-1] = best.error, best.objective
    return Solution(
        best.w, best.objective, best.error, converged, best.method, reason, 0.0, trace,
        None, best.evidence.value if converged else "", best.y, best.z,
    )  # fmt: skip


def _passes(step: Iterate, tol: float | None, final: bool = False) -> bool:
    return certify_optimum(step.evidence, step.error, tol, final).status is Status.CERTIFIED
