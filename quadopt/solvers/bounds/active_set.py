"""The active-set method: block pivoting (Júdice and Pires, 1994), with descent as its safeguard.

Exchanging every wrong guess at once is fast, but may cycle. When it stops helping, the method
stays feasible and lowers the objective between face minima. None can recur, so it ends.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from time import perf_counter

import numpy as np

from quadopt.display import progress_bar
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.controls import Controls
from quadopt.linalg.system import System
from quadopt.linalg.vectors import dots, norms, worst_ratio
from quadopt.solution import Solution, side_by_side
from quadopt.solvers.bounds.guess import guess
from quadopt.types import Array

# Given the free unknowns, the whole of w and controls, minimises over the free ones.
FaceSolver = Callable[[Array, Array, Controls], Solution]
_PATIENCE = 4  # exchanges allowed without a new low in the number of wrong guesses


def measure(system: System, bounds: Bounds, w: Array, r: Array) -> tuple[float, float]:
    """Return the relative residual of the optimality conditions, and the objective."""
    return worst_ratio(norms(bounds.unexplained(w, r)), _size(system, r)), system.objective(w, r)


def _size(system: System, r: Array) -> Array:
    """‖b‖, or ‖Aw‖ where b is zero and the bounds alone drive the answer."""
    return system.size + (system.size == 0) * norms(r)


def minimise_within(
    column: Callable[[int | None], tuple[System, FaceSolver]], bounds: Bounds, controls: Controls
) -> Solution:
    """Solve for each right-hand side. `column(j)` gives its system; j is None if b is 1-D."""
    with np.errstate(all="ignore"):
        if bounds.lower.ndim == 1:
            return _ActiveSet(*column(None), bounds, controls).solve()
        w = np.clip(0.0 if controls.w0 is None else controls.w0, *bounds)
        parts = []
        for j in range(w.shape[1]):
            parts.append(_ActiveSet(*column(j), bounds.column(j), controls.narrowed(w, j)).solve())
            w[:, j] = parts[-1].w
    return replace(side_by_side(parts, w), active=bounds.active(w))


class _FaceFailed(Exception):
    pass


class _ActiveSet:
    def __init__(
        self, system: System, face: FaceSolver, bounds: Bounds, controls: Controls
    ) -> None:
        self.system, self.face, self.bounds, self.controls = system, face, bounds, controls
        self.last: Solution | None = None
        self.movable = bounds.lower < bounds.upper

    def solve(self) -> Solution:
        system, bounds, controls, start = self.system, self.bounds, self.controls, perf_counter()
        w = np.clip(0.0 if controls.w0 is None else controls.w0, *bounds)
        trace = [measure(system, bounds, w, system.residual(w))]
        budget = 100 + 10 * len(w) if controls.max_iter is None else controls.max_iter
        best, lowest, failure = w, trace[0], f"it reached max_iter={budget}"
        with progress_bar(controls.progress, "solve") as bar:
            try:
                for _, (w, r, done) in zip(range(budget), self._iterates(best)):
                    trace.append(measure(system, bounds, w, r))
                    if controls.callback is not None:
                        controls.callback(w.copy())
                    if bar is not None:
                        bar.update()
                    met = done if controls.tol is None else trace[-1][0] <= controls.tol
                    if met or trace[-1][1] <= lowest[1]:
                        best, lowest = w, trace[-1]
                    if met:
                        failure = ""
                        break
                    if done:
                        failure = f"a tol of about {trace[-1][0]:.0e} is attainable"
                        break
            except _FaceFailed as error:
                failure = str(error)
        name, why = (
            (self.last.solver, self.last.reason) if self.last else ("active set", "no solve ran")
        )
        reason = f"active set: {failure}" if failure else f"{why}; within an active-set method"
        seconds, active, (residual, value) = perf_counter() - start, bounds.active(best), lowest
        return Solution(best, value, residual, not failure, name, reason, seconds, trace, active)

    def _minimum(self, state: Array, w: Array, needed: bool = True) -> Array:
        """Return the minimum on the face where `state` holds unknowns at their bounds."""
        lower, upper = self.bounds
        w = np.where(state < 0, lower, np.where(state > 0, upper, w))
        free = np.flatnonzero(state == 0)
        if len(free):
            self.last = self.face(free, w, Controls(w0=w[free] if w[free].any() else None))
            if needed and not self.last.converged and self.controls.tol is None:
                raise _FaceFailed(f"a solve for the free unknowns failed ({self.last.reason})")
            w[free] = self.last.w
        return w

    def _pulled(self, state: Array, w: Array, r: Array, slack: float = 4) -> Array:
        """Say which held unknowns the gradient pulls off their bounds, beyond rounding."""
        pull = -state * r * self.movable
        if not (pull > 0).any():
            return pull > 0
        return pull > slack * self.system.rounding(w)

    def _iterates(self, w: Array) -> Iterator[tuple[Array, Array, bool]]:
        """Yield a feasible point, its residual and whether it is optimal, after each solve."""
        system, bounds = self.system, self.bounds
        if system.semidefinite and (state := bounds.active(w)).all():  # perhaps nothing moves
            r = system.residual(w)
            if np.isfinite(r).all() and np.all(state * r > 0, where=self.movable):
                yield w, r, True
        # The unbounded minimum may be the answer, and finding it tests all of A.
        unbounded = self._minimum(np.zeros(len(w), np.int8), w, needed=False)
        inside = np.clip(unbounded, *bounds)
        if self.last and self.last.converged and np.array_equal(inside, unbounded):
            yield inside, system.residual(inside), True
        if self.controls.w0 is None:
            w = guess(system, bounds, unbounded)
        state, fewest, patience = bounds.active(w), len(w) + 1, _PATIENCE
        while patience:
            w = self._minimum(state, w)
            r, inside = system.residual(w), np.clip(w, *bounds)
            outside, pulled = w != inside, self._pulled(state, w, r)
            wrong = int(np.count_nonzero(outside | pulled))
            yield inside, system.residual(inside) if outside.any() else r, not wrong
            state = np.where(outside, bounds.active(w), state * ~pulled)
            fewest, patience = (wrong, _PATIENCE) if wrong < fewest else (fewest, patience - 1)
        yield from self._descend(inside)

    def _descend(self, w: Array) -> Iterator[tuple[Array, Array, bool]]:
        system, bounds = self.system, self.bounds
        state, r, seen = bounds.active(w), system.residual(w), set()
        while True:
            target = self._minimum(state, w)
            if not np.array_equal(target, np.clip(target, *bounds)):
                w, r = self._search(w, r, target - w)
                now = bounds.active(w)
                state = np.where((now * (target - w) > 0) | (state != 0), now, 0).astype(np.int8)
                yield w, r, False
                continue
            w, r = target, system.residual(target)
            # Only rounding can bring a face back: its pulls are then noise, unless they are large.
            again = hash(state.tobytes()) in seen
            seen.add(hash(state.tobytes()))
            pulled = self._pulled(state, w, r, 1e8 if again else 4)
            yield w, r, not pulled.any()
            if again:
                raise _FaceFailed("rounding stopped all progress, as A is too ill-conditioned")
            state = state * ~pulled

    def _search(self, w: Array, r: Array, step: Array) -> tuple[Array, Array]:
        """Go down along the step, bent by the bounds: at least as far as the first of them."""
        bounds = self.bounds
        wall = np.where(step < 0, bounds.lower, bounds.upper)
        reach = np.where(step != 0, (wall - w) / step, np.inf)
        first = reach.min()
        for length in [t for t in 0.5 ** np.arange(8) if t > first > 0] + [first]:
            trial = np.where(reach <= length, wall, np.clip(w + length * step, *bounds))
            new = self.system.residual(trial)
            if dots(trial - w, r + new) > 0:  # twice the fall in the objective
                break
        return trial, new
