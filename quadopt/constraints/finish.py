"""The optimum on one active set, to every digit, and exchanges of those that were guessed wrongly.

The refinement starts from a nearby point and moves no further than it must. So where w or y is not
unique, it keeps the signs and the slack that an interior-point method has found.
"""

from collections.abc import Callable, Iterator
from math import inf

import numpy as np

from quadopt.constraints.program import Candidate, Program
from quadopt.constraints.saddle import HELD, Solve
from quadopt.linalg.vectors import dots, norms, peaks, worst_ratio
from quadopt.types import EPS, Array

_FLOOR = 1e-8  # higher than on the way here, as an active set may be singular
_PATIENCE, _PROGRESS = 2, 0.7  # exchanges that may leave this share of the wrong guesses
_REFINEMENTS = 8
_SETTLED = 1e-13  # a correction that leaves nothing to gain
_KRYLOV_STEPS, _KRYLOV_FALL, _KRYLOV_STALL = 12, 1e-5, 0.03
_SLACK = 64 * EPS  # of the largest of their kind, by which a level or a sign must be wrong to count


def finish(program: Program, x: Array, side: Array) -> Iterator[Candidate]:
    """Yield each active set's optimum, for as long as exchanges lessen the errors."""
    d, (lower, upper), fewest = len(program.b), program.limits, inf
    is_row, patience = program.saddle.signs < 0, _PATIENCE
    while True:
        held, value = (side == 0) == is_row, np.where(side > 0, upper, lower)
        x = np.where(held, np.where(is_row, 0.0, value), x)
        moving, target = ~held, np.where(is_row & ~held, value, 0.0)
        solve, last, pulled = (
            program.saddle.factor(HELD * held, program.floors(x, _FLOOR)),
            inf,
            program.pull(x),
        )
        for count in range(_REFINEMENTS):
            r = moving * ((target + pulled[0]) + pulled[1])
            if count:
                dx = _krylov(lambda v, moving=moving: moving * program.times(v), solve, r) * moving
            else:
                dx = solve(r) * moving
            x = x + dx
            pulled, change = program.pull(x), worst_ratio(peaks(dx[:d]), peaks(x[:d]))
            now = _exchanged(program, x, side, pulled)
            wrong = int(np.count_nonzero(now != side))
            if count and (change <= _SETTLED or change > last / 2 or wrong):
                break
            last = change
        yield program.judge(x, settled=not wrong)
        patience -= wrong >= _PROGRESS * fewest
        if not wrong or patience <= 0:
            return
        side, fewest = now, min(fewest, wrong)


def _exchanged(program: Program, x: Array, side: Array, pulled: Array) -> Array:
    """Hold each level that is outside its limits, and let go each one that is pulled inside."""
    d, (lower, upper), (high, low, terms) = len(program.b), program.limits, pulled
    level, force = np.append(x[:d], -high[d:] - low[d:]), np.append(high[:d] + low[:d], x[d:])
    far = _SLACK * np.append(np.abs(x[:d]), terms[d:]) + EPS * peaks(x[:d])
    strong = _SLACK * np.append(terms[:d], np.abs(x[d:])) + EPS * peaks(terms[:d])
    outside = (level > upper + far).view(np.int8) - (level < lower - far).view(np.int8)
    return np.where(side == 0, outside, side * ((side * force >= -strong) | (lower == upper)))


def _krylov(times: Callable[[Array], Array], solve: Solve, r: Array) -> Array:
    """Solve by generalised conjugate residuals, which soon mend the few pivots that were raised."""
    size, dx = norms(r), np.zeros(len(r))
    done: list[tuple[Array, Array]] = []
    for _ in range(_KRYLOV_STEPS):
        q = times(z := solve(r))
        for z_old, q_old in done:
            overlap = dots(q, q_old)
            z, q = z - overlap * z_old, q - overlap * q_old
        if not (length := norms(q)) > 0:
            break
        done.append((z / length, q / length))
        step, before = dots(done[-1][1], r), norms(r)
        if abs(step) < _KRYLOV_STALL * before:  # what is left is not in the range
            break
        dx, r = dx + step * done[-1][0], r - step * done[-1][1]
        if norms(r) <= _KRYLOV_FALL * size:
            break
    return dx
