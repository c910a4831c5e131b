"""Which methods propose an optimum for a `Program`, and in what order."""

from collections.abc import Callable, Iterator
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from quadopt.constraints.finish import finish
from quadopt.constraints.interior import Interior, Style
from quadopt.constraints.program import Candidate, Program
from quadopt.linalg.kernels.pivoting import pivot
from quadopt.types import Array

ACTIVE_SET, INTERIOR = "active set", "interior point"
MOST_UPDATED = 400  # free unknowns or held rows; with more, a new factor at each step is quicker
NO_ROOT = np.empty((0, 0))

_STYLES = Style(1e-10, False), Style(1e-9, True), Style(1e-12, True)
_FINISH_FROM, _FINISH_AGAIN = 1e-7, 30  # the distance, and its fall before the next try
_SUSPECT, _STALLED, _MOST_STEPS = 8, 30, 250  # steps without halving the distance, and in all
_CLOSEST = 1e-15


class Proposal(NamedTuple):
    """One step. Only a `candidate` has been judged; the other figures may be running ones."""

    method: str
    x: Array
    error: float
    objective: float
    candidate: Candidate | None = None


def _proposed(method: str, candidate: Candidate) -> Proposal:
    return Proposal(method, candidate.x, candidate.error, candidate.objective, candidate)


def proposals(
    program: Program, w0: Array | None, tol: float, suspect: Callable[[], None]
) -> Iterator[Proposal]:
    """Yield steps until the caller is content. `suspect` is called if there may be no optimum."""
    saddle, (x, side) = program.saddle, program.start(w0)
    near = w0 is not None
    if saddle.dense:
        moved, found = x.copy(), side.copy()
        budget = 50 + 8 * min(saddle.size, 2 * MOST_UPDATED)
        steps = pivot(
            saddle.rows, NO_ROOT, program.b, program.limits, moved, found, MOST_UPDATED, budget
        )
        if steps > 0:
            x, side, near = moved, found, True
            if program.original is None:
                yield _proposed(ACTIVE_SET, program.judge(x, settled=True))
    lower, upper = program.limits
    walled = (np.isfinite(program.limits) & (lower < upper)).any()
    if near or not walled:
        yield from (_proposed(ACTIVE_SET, found) for found in finish(program, x, side))
    if not walled:
        suspect()
        return
    for style in _STYLES:
        yield from _from_inside(program, style, tol, suspect)
        suspect()


def _from_inside(
    program: Program, style: Style, tol: float, suspect: Callable[[], None]
) -> Iterator[Proposal]:
    path, least, idle, due = Interior(program, style), inf, 0, _FINISH_FROM
    for _ in range(_MOST_STEPS):
        path.step()
        if not (isfinite(distance := path.distance) and path.gap > 0):
            return
        least, idle = (distance, 0) if distance < least / 2 else (least, idle + 1)
        if distance <= max(_FINISH_FROM, tol):
            yield _proposed(INTERIOR, program.judge(path.x))
        else:
            yield Proposal(INTERIOR, path.x, distance, path.objective)
        if distance <= due or idle in (_SUSPECT, _STALLED):
            yield from (
                _proposed(INTERIOR, found) for found in finish(program, path.x, path.side())
            )
            due = min(due, distance / _FINISH_AGAIN)
        if idle == _SUSPECT:
            suspect()
        if idle == _STALLED or distance < _CLOSEST:
            return
