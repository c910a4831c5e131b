"""Which methods propose an optimum for a `Program`, and in what order."""

from collections.abc import Callable, Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from quadopt.constraints import ACTIVE_SET, INTERIOR
from quadopt.constraints.finish import finish, persist
from quadopt.constraints.interior import Interior, Style
from quadopt.constraints.program import Candidate, Program
from quadopt.linalg.kernels.pivoting import pivot
from quadopt.types import PROMISED, Array

MOST_UPDATED = 400  # free unknowns or held rows; with more, a new factor at each step is quicker
NO_ROOT = np.empty((0, 0))

_STYLES = [
    Style(1e-9, together=False, damped=False),
    Style(1e-8, together=False, damped=True),
    Style(1e-13, together=True, damped=False),
    Style(1e-7, together=True, damped=True),
]
_FINISH_FROM, _FINISH_AGAIN = 1e-7, 30  # the distance, and its fall before the next try
# Steps without halving the distance: to try the finish anyway, to look for a proof, and to give up.
_IDLE, _SUSPECT, _STALLED = 12, 24, 48
_MOST_STEPS = 300
_CLOSEST = 1e-15
_CONTRADICTORY = 1e-4  # an error that is left on an active set which nothing would change


class Proposal(NamedTuple):
    """One step. Only a `candidate` has been measured; the other figures may be running ones."""

    method: str
    x: Array
    error: float
    objective: float
    candidate: Candidate | None = None


def proposed(method: str, candidate: Candidate) -> Proposal:
    """Return the step for a point that has been measured."""
    return Proposal(method, candidate.x, candidate.error, candidate.objective, candidate)


def proposals(
    program: Program, x0: Array | None, tol: float, suspect: Callable[[], None]
) -> Iterator[Proposal]:
    """Yield steps until the caller is content. `suspect` is called if there may be no optimum."""
    saddle, (x, side) = program.saddle, program.start(x0)
    near = x0 is not None
    if saddle.dense:
        moved, found = x.copy(), side.copy()
        budget = 50 + 8 * min(saddle.size, 2 * MOST_UPDATED)
        steps = pivot(
            saddle.rows, NO_ROOT, program.b, program.limits, moved, found, MOST_UPDATED, budget
        )
        if steps > 0:
            x, side, near = moved, found, True
            if program.original is None:
                yield proposed(ACTIVE_SET, program.measure(x, settled=True))
    lower, upper = program.limits
    walled = (np.isfinite(program.limits) & (lower < upper)).any()
    if (near or not walled) and (optimum := finish(program, x, side)):
        yield proposed(ACTIVE_SET, optimum)
    if not walled:
        suspect()
        return
    least = inf
    for tried, style in enumerate(_STYLES):
        for proposal in _from_inside(program, style, tol, suspect):
            least = min(least, proposal.error) if proposal.candidate else least
            yield proposal
        if tried:  # the first may only have had the wrong floor
            suspect()
            if least <= PROMISED and style.together:
                return


def _from_inside(
    program: Program, style: Style, tol: float, suspect: Callable[[], None]
) -> Iterator[Proposal]:
    path, least, idle, due = Interior(program, style), inf, 0, _FINISH_FROM
    closest = None
    for _ in range(_MOST_STEPS):
        path.step()
        if path.spoilt or not path.gap > 0:
            break
        distance = path.distance
        least, idle = (distance, 0) if distance < least / 2 else (least, idle + 1)
        if distance <= tol:
            yield proposed(INTERIOR, program.measure(path.x))
        else:
            yield Proposal(INTERIOR, path.x, distance, path.objective)
        if distance <= due or (idle and not idle % _IDLE):
            if optimum := finish(program, path.x, path.side(), style.damped):
                if optimum.error > _CONTRADICTORY:
                    suspect()
                yield proposed(INTERIOR, optimum)
            if distance <= _FINISH_FROM:  # in case no active set is ever found
                closest = path.x.copy(), path.side()
                yield proposed(INTERIOR, program.measure(path.x))
            due = min(due, distance / _FINISH_AGAIN)
        if idle == _SUSPECT:
            suspect()
        if idle >= (_STALLED if least > _FINISH_FROM else _IDLE) or distance < _CLOSEST:
            break
    if closest and style.together and (optimum := persist(program, *closest)):
        yield proposed(INTERIOR, optimum)
