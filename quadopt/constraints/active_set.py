"""The active-set method: block pivoting (Júdice and Pires, 1994), with descent as its safeguard.

Exchanging every wrong guess at once is fast, but may cycle. When it stops helping, the method
stays feasible and lowers the objective between face minima. None can recur, so it ends.

The search runs in float64. Unless its answer is plainly right, it is then repeated from there with
compensated residuals, which show each multiplier at the face's exact minimum.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from quadopt.constraints.driver import Iterate, Stuck, concluded, follow
from quadopt.constraints.faces import Faces, filled, restriction
from quadopt.constraints.guess import guess
from quadopt.constraints.projected import projected
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.controls import Controls, Scrutiny
from quadopt.linalg.operators import factor_of
from quadopt.linalg.quadratic import Point, Quadratic
from quadopt.linalg.vectors import dots, norm_ratio, norms, relative_size, worst_ratio
from quadopt.solution import Solution
from quadopt.solvers.driver import Outcome, settled
from quadopt.solvers.verdict import DIRECT_FLOOR, ITERATIVE_FLOOR, Evidence, Status
from quadopt.types import EPS, Array

PATIENCE = 4  # exchanges allowed without a new low in the number of wrong guesses
_SLACK = 4  # a pull counts if it is this many times its own rounding
_PLAINLY = EPS**-0.5  # the most that a face's conditioning can magnify a multiplier's rounding
_HIDDEN_MOVE = 1e-3  # a share of w that rounding hides only from a condition number of 1e11
_PROJECTED, _PROJECTED_STEPS = 1e-10, 3000  # the residual that projected CG aims for, and its steps
_HALVINGS = 8  # of a step, before stopping at the first bound that it meets


class _Visit(NamedTuple):
    """A point that the search has reached."""

    point: Point  # within the bounds
    optimal: bool
    face: Outcome | None  # the solve that found it


def measure(quadratic: Quadratic, bounds: Bounds, point: Point) -> tuple[float, float]:
    """Return the relative residual of the optimality conditions, and the objective."""
    size = quadratic.size
    if not np.all(size):  # where b is zero, ‖Aw‖ stands in, or its terms if they cancel
        pressure, noise = norms(point.r), norms(quadratic.rounding(point.w))
        size = size + (size == 0) * np.where(pressure > _PLAINLY * noise, pressure, noise / EPS)[()]
    unexplained = norms(bounds.unexplained(point.w, point.r))
    return worst_ratio(unexplained, size), quadratic.progress(point)[1]


def minimise_bounded(
    quadratic: Quadratic, faces: Faces, bounds: Bounds, controls: Controls
) -> Solution:
    """Search for one right-hand side, solving each face with the caller's solver."""
    start = quadratic.point(np.clip(0.0 if controls.w0 is None else controls.w0, *bounds))
    method, reason = "bounds", "no solve ran"

    def measured(visit: _Visit) -> Iterate:
        nonlocal method, reason
        (w, r, _), face = visit.point, visit.face
        if face is not None:
            method = face.solution.solver
            reason = f"{face.solution.reason}; within an active-set method"
        residual, objective = measure(quadratic, bounds, visit.point)
        evidence = Evidence.ACTIVE_SET if visit.optimal else Evidence.RESIDUAL
        z = r - bounds.unexplained(w, r)
        return Iterate(method, reason, w, np.zeros(0), z, residual, objective, evidence, objective)

    steps = map(measured, _Search(quadratic, faces, bounds, controls).visits(start))
    budget = 100 + 10 * len(start.w) if controls.max_iter is None else controls.max_iter
    first = measured(_Visit(start, False, None))
    course = follow(first, steps, controls, budget)
    return concluded(course._replace(best=course.best._replace(method=method)), controls)


class _Search(NamedTuple):
    """The method. A `state` holds −1 for each unknown at its lower bound, 1 at its upper, or 0."""

    quadratic: Quadratic
    faces: Faces
    bounds: Bounds
    controls: Controls
    precise: bool = False

    def visits(self, start: Point) -> Iterator[_Visit]:
        """Yield a visit after each solve. Every stage ends when its caller stops at an optimum."""
        for visit in self._from_afar(start):
            if visit.optimal and not self._plainly_right(visit):
                break
            yield visit
        w = visit.point.w
        yield from self._replace(precise=True)._exchange(self.bounds.active(w), w)

    def _from_afar(self, start: Point) -> Iterator[_Visit]:
        quadratic, bounds, w = self.quadratic, self.bounds, start.w
        state = bounds.active(w)
        pressed = np.all(state * start.r > 0, where=bounds.lower < bounds.upper)
        if quadratic.semidefinite and state.all() and pressed:  # perhaps nothing moves
            yield _Visit(start, True, None)
        if quadratic.A.opaque and not quadratic.A.has_entries:
            yield from self._project(start)
        # A bound that presses shows that the unbounded minimum is no answer.
        elif self.faces.wide and (near := self.faces.by_updating(bounds)) is not None:
            state, point = bounds.active(near), quadratic.point(near)
            if np.any(state * point.r > _SLACK * quadratic.rounding(near)):
                yield from self._exchange(state, near, guessed=True)
        # The minimum with only the fixed unknowns held may be the answer, and finding it tests A
        # as far as the solver can.
        free = np.flatnonzero(bounds.lower < bounds.upper)
        if not len(free):
            free = np.arange(len(w))
        face = self.faces.solve(free, w, self._face_controls(w[free]))
        unbounded = filled(w, free, face.solution.w)
        if settled(face.status, self._face_controls(w)) and bounds.hold(unbounded):
            yield _Visit(quadratic.point(unbounded), True, face)
        if not (settled(face.status, self._face_controls(w)) or quadratic.semidefinite):
            self._check_definite(free)
        if self.controls.w0 is None:
            w = guess(quadratic, bounds, unbounded)
        yield from self._exchange(bounds.active(w), w)

    def _check_definite(self, free: Array) -> None:
        """An iterative solver has failed, so ask a factor whether that is because A is singular."""
        if self.quadratic.A.has_entries:
            with suppress(MemoryError):
                factor_of(restriction(self.quadratic.A, free))

    def _project(self, start: Point) -> Iterator[_Visit]:
        """Descend by products alone, and go on to exchanges if that comes close."""
        quadratic, bounds, point = self.quadratic, self.bounds, start
        goal = max(self.controls.tol or 0, _PROJECTED)
        for point in islice(projected(quadratic, bounds, start), _PROJECTED_STEPS):
            if measure(quadratic, bounds, point)[0] <= goal:
                break
            yield _Visit(point, False, None)
        else:
            if bounds.unexplained(point.w, point.r).any():
                return
        yield _Visit(quadratic.point(point.w), False, None)
        yield from self._exchange(bounds.active(point.w), point.w)

    def _plainly_right(self, visit: _Visit) -> bool:
        """Say whether float64 has settled the face's minimum, and the sign of each multiplier."""
        if self.controls.scrutiny is Scrutiny.ALWAYS:
            return False
        (w, r, _), scale = visit.point, self.quadratic.scale
        state = self.bounds.active(w)
        if visit.face is not None:
            # What is held moves into b, whose rounding the face's own verdict has not seen.
            heavier = norm_ratio(w, scale) > _SLACK * norm_ratio(w * (state == 0), scale)
            if visit.face.status is not Status.CERTIFIED or (heavier and w.any()):
                return False
        held = (state != 0) & (self.bounds.lower < self.bounds.upper)
        if not held.any():
            return True
        noise = scale * (self.quadratic.rounding(w) / scale).max()
        return bool(np.all(state * r > _PLAINLY * noise, where=held))

    def _face_controls(self, w: Array) -> Controls:
        scrutiny = Scrutiny.ALWAYS if self.precise else Scrutiny.NEVER
        return Controls(w0=w if w.any() else None, scrutiny=scrutiny)

    def _minimum(self, state: Array, w: Array) -> tuple[Array, Outcome | None]:
        """Return the minimum on a face, and the solve that found it."""
        w = np.where(state < 0, self.bounds.lower, np.where(state > 0, self.bounds.upper, w))
        free = np.flatnonzero(state == 0)
        if not len(free):
            return w, None
        face = self.faces.solve(free, w, self._face_controls(w[free]))
        if face.solution.objective > 0:  # worse than zero: doubt has let a wild start stand
            face = self.faces.solve(free, w, self._face_controls(0 * w[free]))
        # In float64 a face only steers the search, so one that stalled will do.
        steers = not self.precise and face.status in (Status.DOUBTFUL, Status.STALLED)
        if not (steers or face.solution.converged or self.controls.tol is not None):
            failure = f"{face.solution.solver} failed on the free unknowns: {face.solution.reason}"
            raise Stuck(failure)
        return filled(w, free, face.solution.w), face

    def _pulled(self, state: Array, point: Point, face: Outcome | None) -> Array:
        """Say which held unknowns the gradient pulls off their bounds, beyond its own rounding."""
        quadratic, (w, r, _) = self.quadratic, point
        sign, free = -state * (self.bounds.lower < self.bounds.upper), np.flatnonzero(state == 0)
        if not self.precise or (face is not None and face.remainder is None):
            if not (sign * r > 0).any():
                return sign * r > 0
            return sign * r > _SLACK * quadratic.rounding(w)
        noise = quadratic.indifference(point)
        if face is not None and face.remainder is not None:  # w is rounded; the minimum is not
            rest = filled(0 * w, free, face.remainder)
            r = r - quadratic.A @ rest
            noise = noise + EPS * quadratic.A.magnitudes(np.abs(rest))
        pulled, unknown = sign * r > _SLACK * noise, (sign != 0) & (np.abs(r) < _SLACK * noise)
        # Where a tiny penalty alone curves the objective, even so small a pull could move w far.
        if not pulled.any() and quadratic.reach(Point(w, noise * unknown)) > _HIDDEN_MOVE:
            raise Stuck("rounding hides which bounds are active. Raise the penalty")
        return pulled

    def _exchange(self, state: Array, w: Array, guessed: bool = False) -> Iterator[_Visit]:
        """Hold every unknown that is outside, and free every one that is pulled.

        If the compiled method has `guessed` the state, it is too near for that to help.
        """
        fewest, patience = 0 if guessed else len(w) + 1, 1 if guessed else PATIENCE
        while patience:
            w, face = self._minimum(state, w)
            point, inside = self.quadratic.at(w, self.precise), np.clip(w, *self.bounds)
            outside, pulled = w != inside, self._pulled(state, point, face)
            wrong = int(np.count_nonzero(outside | pulled))
            yield _Visit(self.quadratic.point(inside) if outside.any() else point, not wrong, face)
            state = np.where(outside, self.bounds.active(w), state * ~pulled)
            fewest, patience = (wrong, PATIENCE) if wrong < fewest else (fewest, patience - 1)
        if (
            not (guessed or self.precise)
            and (near := self.faces.by_updating(self.bounds)) is not None
        ):
            yield from self._exchange(self.bounds.active(near), near, guessed=True)
        yield from self._descend(self.quadratic.at(inside, self.precise))

    def _descend(self, point: Point) -> Iterator[_Visit]:
        """Move towards each face's minimum as far as the bounds allow, and free only there."""
        bounds, state, seen = self.bounds, self.bounds.active(point.w), set()
        cycle: dict[int, Array] = {}
        while True:
            target, face = self._minimum(state, point.w)
            if not bounds.hold(target):
                point = self._bent_step(point, target - point.w)
                now = bounds.active(point.w)
                state = np.where((now * (target - point.w) > 0) | (state != 0), now, 0).astype(
                    np.int8
                )
                yield _Visit(point, False, face)
                continue
            point, key = self.quadratic.at(target, self.precise), hash(state.tobytes())
            pulled = self._pulled(state, point, face)
            # Only rounding can bring a face back. Going round once more shows if that matters.
            if key in cycle:
                moves = [
                    relative_size(w - target, target, self.quadratic.scale) for w in cycle.values()
                ]
                exact = face is None or face.remainder is not None
                moving = np.any([w != target for w in cycle.values()], axis=0)
                unique = not self.faces.is_flat(np.flatnonzero(moving))
                if unique and max(moves) > (DIRECT_FLOOR if exact else ITERATIVE_FLOOR):
                    raise Stuck("rounding stopped all progress among nearly equal faces")
                pulled[:] = False
            elif key in seen:
                cycle[key] = target
                pulled &= self.precise
            seen.add(key)
            yield _Visit(point, not pulled.any(), face)
            state = state * ~pulled

    def _bent_step(self, point: Point, step: Array) -> Point:
        """Go down along the step, bent by the bounds: at least as far as the first of them."""
        bounds, (w, r, _) = self.bounds, point
        wall = np.where(step < 0, bounds.lower, bounds.upper)
        reach = np.where(step != 0, (wall - w) / step, np.inf)
        first = reach.min()
        for length in [t for t in 0.5 ** np.arange(_HALVINGS) if t > first > 0] + [first]:
            moved = np.where(reach <= length, wall, np.clip(w + length * step, *bounds))
            trial = self.quadratic.at(moved, self.precise)
            if dots(trial.w - w, r + trial.r) > 0:  # twice the fall in the objective
                break
        return trial
