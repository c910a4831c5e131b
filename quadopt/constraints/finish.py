"""The optimum on one active set, to every digit, and exchanges of those that were guessed wrongly.

The refinement starts from a nearby point and moves no further than it must. So where w or y is not
unique, it keeps the signs and the slack that an interior-point method has found.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from quadopt.constraints.program import EXACT, Candidate, Program, floors
from quadopt.constraints.saddle import Solve
from quadopt.linalg.compensated import two_sum
from quadopt.linalg.kernels.multifrontal import Floors
from quadopt.linalg.kernels.saddle import HELD, review
from quadopt.linalg.vectors import dots, norms, peaks, probe, worst_ratio
from quadopt.types import EPS, PROMISED, Array

_FLOOR, _DAMPED_FLOOR = 1e-8, 1e-7  # higher than on the way here, as an active set may be singular
_GENTLE = 1e-14, 1e-11  # floors that raise little but rounding
_STEADY = 1e-14, 1e-5  # the same for w, where a row's tiny pivot has magnified the rounding
_LAST_STEPS = 100
_LOPSIDED = 1e4
_PROGRESS = 0.5  # the share of the wrong guesses that an exchange may leave
_REFINEMENTS = 8
_SETTLED = 1e-13  # a correction that leaves nothing to gain
_KRYLOV_STEPS, _KRYLOV_FALL, _KRYLOV_STALL = 12, 1e-5, 0.03
_ROUNDING = 1e-14
_ALIKE = 10  # errors at rounding level that are within this factor cannot be told apart
_FIRST_PASS = 1e-4  # of the first correction, the error that may be left after it


class _Face(NamedTuple):
    """The optimum with some sides held."""

    x: Array
    remainder: Array
    side: Array  # those that x calls for
    wrong: int  # how many of them differ
    sharp: bool  # whether the factor resolved every direction of w


def finish(program: Program, x: Array, side: Array, damped: bool = False) -> Candidate | None:
    """Return the optimum on this active set or a near one; None if exchanges stop helping.

    `damped` is as for the interior-point method's `Style`.
    """
    length, force = _sizes(x, len(program.b))
    least = floors(_DAMPED_FLOOR if damped else _FLOOR, length, max(force, float(peaks(program.b))))
    best, face = _exchanged(program, x, side, least, damped)
    if not (best and best.exact) and max(least) > _LOPSIDED * _FLOOR:  # w or y may be only dust
        other, second = _exchanged(program, x, side, (_FLOOR, _FLOOR), damped)
        best, face = Candidate.better(best, other), second if other else face
    for gentle in _GENTLE, _STEADY:
        if best is None or face.sharp:
            break
        # Either w is not unique, or the floor has hidden its weakest directions.
        other, second = _exchanged(program, face.x, face.side, gentle)
        if other and other.error <= max(best.error, min(_ALIKE * best.error, EXACT), _ROUNDING):
            best, face = other, second
    return best


def persist(program: Program, x: Array, side: Array) -> Candidate | None:
    """A last resort, where the objective is too flat for exchanges: change one limit at a time."""
    (lower, upper), is_w, side = program.limits, program.saddle.signs > 0, side.copy()
    for _ in range(_LAST_STEPS):
        face = _on_face(program, x, side, _GENTLE)
        if not face.wrong:
            return _cleaned(program, face)
        if len(crossed := np.flatnonzero((side == 0) & (face.side != 0))):
            here, there = (np.where(is_w, v, program.times(v))[crossed] for v in (x, face.x))
            wall = np.where(face.side > 0, upper, lower)[crossed]
            shares = np.nan_to_num((wall - here) / (there - here)).clip(0, 1)
            x, change = x + shares.min() * (face.x - x), crossed[shares.argmin()]
        else:
            force = np.where(is_w, program.pull(face.x)[0], face.x)
            x, change = face.x, np.argmax(np.abs(force) * (face.side != side))
        side[change] = face.side[change]
    return None


def _exchanged(
    program: Program, x: Array, side: Array, least: Floors, damped: bool = False
) -> tuple[Candidate | None, _Face]:
    before, face = inf, _on_face(program, x, side, least, damped)
    while face.wrong:
        if face.wrong > _PROGRESS * before + 1 or face.wrong >= before:
            return None, face
        before, face = face.wrong, _on_face(program, face.x, face.side, least, damped)
    return _cleaned(program, face), face


def _cleaned(program: Program, face: _Face) -> Candidate:
    """Judge x. Where w or y should be zero, its dust has nothing to be small against."""
    best, is_y = program.measure(face.x, True, face.remainder), program.saddle.signs < 0
    if best.exact:
        return best
    length, force = _sizes(face.x, len(program.b))
    dust, lost = np.abs(face.x) < EPS * length, length < EPS * force
    for zero, allowed in (
        (is_y | dust, EXACT),
        (~is_y, (EXACT if best.error <= PROMISED else PROMISED) if lost else _ROUNDING),
        (True, _ROUNDING),
    ):
        x, remainder = (np.where(zero, 0.0, part) for part in face[:2])
        if (other := program.measure(x, True, remainder)).error <= allowed:
            return other
    return best


def _on_face(program: Program, x: Array, side: Array, least: Floors, damped: bool = False) -> _Face:
    """Refine x with these sides held."""
    d, (lower, upper), now = len(program.b), program.limits, np.empty_like(side)
    held = (side == 0) == (program.saddle.signs < 0)
    x = np.where(held, np.where(side > 0, upper, np.where(side < 0, lower, 0.0)), x)
    damping = np.where(program.saddle.signs > 0, *least) if damped else 0.0
    solve = program.saddle.factor(HELD * held + damping, least)
    moving, last, doubt, dust = 1.0 - held, inf, np.zeros(2), np.zeros(2)

    def times(v: Array) -> Array:
        return moving * program.times(v)

    review(d, program.limits, x, side, pulled := program.pull(x), doubt, now)
    for count in range(_REFINEMENTS):
        dx = moving * (_krylov(times, solve, pulled[0]) if count else solve(pulled[0]))
        moved, moves = two_sum(x, dx), _sizes(dx, d)
        x, dust = moved.high, np.maximum(dust, _SETTLED * moves)
        doubt = dust if count else _FIRST_PASS * moves
        if wrong := review(d, program.limits, x, side, pulled := program.pull(x), doubt, now):
            return _Face(x, moved.low, now, wrong, False)
        change = worst_ratio(moves[0], peaks(x[:d]))
        if count and (change <= _SETTLED or change > last / 2):
            break
        last = change
    v = moving * probe(len(x)) * (program.saddle.signs > 0)
    if program.saddle.curvatures[side[:d] == 0].all():  # or else w is seldom unique
        return _Face(x, moved.low, now, 0, float(peaks((solve(times(v)) - v)[:d])) < _FIRST_PASS)
    return _Face(x, moved.low, now, 0, True)


def _sizes(x: Array, d: int) -> Array:
    """Return the largest entries of w and y."""
    return np.array([peaks(x[:d]), peaks(x[d:]) if len(x) > d else 0.0])


def _krylov(times: Callable[[Array], Array], solve: Solve, r: Array) -> Array:
    """Solve by generalised conjugate residuals, which soon mend the few pivots that were raised."""
    size, dx = norms(r), np.zeros(len(r))
    done: list[tuple[Array, Array]] = []
    for _ in range(_KRYLOV_STEPS):
        q = times(z := solve(r))
        for z_old, q_old in done:
            overlap = dots(q, q_old)
            z, q = z - overlap * z_old, q - overlap * q_old
        length = float(norms(q))
        if not length > 0:
            break
        done.append((z / length, q / length))
        step, before = float(dots(done[-1][1], r)), float(norms(r))
        if abs(step) < _KRYLOV_STALL * before:  # what is left is not in the range
            break
        dx, r = dx + step * done[-1][0], r - step * done[-1][1]
        if norms(r) <= _KRYLOV_FALL * size:
            break
    return dx
