"""One solver on one problem: a watched run for its curve, and plain runs for its time."""

from collections.abc import Callable
from math import inf
from time import perf_counter

import numpy as np

from quadopt.comparison.backends import Answer, Backend
from quadopt.comparison.judge import Judge, from_scratch
from quadopt.comparison.plots import Curve
from quadopt.comparison.report import Row
from quadopt.inputs.arrays import as_real
from quadopt.inputs.controls import Controls
from quadopt.problem import Posed
from quadopt.solution import Solution
from quadopt.solvers.auto import ASKED
from quadopt.solvers.protocol import Solver
from quadopt.types import Array, Unchecked

_TIMING_BUDGET, _MOST_RUNS = 0.2, 5  # seconds that a row may spend on plain runs, and how many
_GROWTH = 0.02  # of the steps so far, that may pass before another iterate is measured
_COMPILED = 0.05  # seconds lost in a first run, which show that it compiled or imported


def own_backend(solver: Solver | None) -> Backend:
    """Return one of our solvers, or the automatic choice, as a back end."""

    def prepare(problem: Posed, controls: Controls) -> Callable[[], Answer]:
        def run() -> Answer:
            solution = problem.minimise(solver, controls)
            return Answer(solution.w, solution.iterations, solution)

        return run

    return Backend(prepare, takes_w0=True)


class _OutOfTime(BaseException):
    """Not an `Exception`, which a solver might catch."""


class _Watch:
    """A callback that measures iterates, on a clock that stops while it does so."""

    def __init__(
        self, judge: Judge, start: Array, limit: float, tick: Callable[[], object]
    ) -> None:
        self.judge, self.limit, self.tick, self.latest = judge, limit, tick, start
        self.samples, self.iterates = list[tuple[float, ...]](), list[Array]()
        self.steps, self.seconds, self.longest, self.stopped = 0, 0.0, 0.0, False
        self.sample(start)

    def sample(self, w: Array) -> None:
        """Add a point to the curve, in place of any other for this step."""
        if self.samples and self.samples[-1][0] == self.steps:
            del self.samples[-1], self.iterates[-1:]
        figures = self.judge.measure(w)[0], *self.judge.distance(w)
        self.samples.append((self.steps, self.seconds, *figures))
        self.iterates += [w.copy()] * (w.size == len(w) == 2)
        self.tick()

    def __call__(self, w: Unchecked, *_: object) -> None:
        self._stop_clock()
        self.steps += 1
        if np.size(w) == self.latest.size:  # some of SciPy's solvers pass a residual's norm
            self.latest = np.array(w, float).reshape(self.latest.shape)
            if self.steps >= (1 + _GROWTH) * self.samples[-1][0]:
                self.sample(self.judge.answer(self.latest))
        if self.seconds > self.limit:
            raise _OutOfTime
        self.since = perf_counter()

    def _stop_clock(self) -> None:
        lap = perf_counter() - self.since
        self.seconds, self.longest = self.seconds + lap, max(self.longest, lap)

    def curve(self, seconds: float) -> Curve:
        """Return the samples, with times scaled to end at those of a run that nobody watched."""
        steps, times, residual, error, objective = np.transpose(self.samples)
        times = times * seconds / (self.seconds or inf)
        iterates = np.reshape(self.iterates, (-1, 2)) if self.iterates else None
        return Curve(steps.astype(int), times, residual, error, objective, iterates)

    def follow(self, run: Callable[[], Answer]) -> Answer:
        """Return the run's answer, or its latest iterate if time ran out."""
        self.since = perf_counter()
        try:
            answer = run()
        except _OutOfTime:
            self.stopped = True
            return Answer(self.latest, self.steps)
        self._stop_clock()
        return answer


def trial(
    label: str, backend: Backend, problem: Posed, controls: Controls, judge: Judge,
    limit: float, tick: Callable[[], object],
) -> Row:  # fmt: skip
    """Run a solver from scratch, a few times. A failure is a row with its cause."""
    shape = problem.quadratic.b.shape
    start = np.zeros(shape) if controls.w0 is None or not backend.takes_w0 else controls.w0
    start = np.clip(start, *problem.bounds) if problem.bounds else start

    def watched() -> tuple[_Watch, Answer]:
        watch = _Watch(judge, start, limit, tick)
        return watch, watch.follow(
            backend.prepare(from_scratch(problem), controls._replace(callback=watch))
        )

    def plain() -> float:
        run, began = backend.prepare(from_scratch(problem), controls), perf_counter()
        run()
        return perf_counter() - began

    try:
        watch, answer = watched()
        if watch.stopped and watch.longest > limit / 2:  # it may only have been compiling
            watch, answer = watched()
        seconds = watch.seconds if watch.stopped else plain()
        if not watch.stopped:
            more = min(int(_TIMING_BUDGET / seconds), _MOST_RUNS - 1)
            seconds = min(seconds, watch.seconds, *(plain() for _ in range(more)))
        if watch.steps > 1 and watch.longest > seconds + _COMPILED:
            watch, answer = watched()
        if np.squeeze(w := as_real(answer.w, "Its answer")).shape != np.squeeze(start).shape:
            raise ValueError(f"It must return w of shape {shape}, but gave shape {w.shape}.")
        if not np.isfinite(w := w.astype(np.float64)).all():
            raise ValueError("Its answer is not finite.")
    except Exception as error:
        return Row(label, False, f"{type(error).__name__}: {error}")
    w, solution = judge.answer(w.reshape(shape)), answer.solution
    w, steps = (
        w if solution else judge.snapped(w),
        (watch.steps or None) if answer.steps is None else answer.steps,
    )
    watch.steps = max(watch.steps, steps or 1)
    watch.sample(w)
    curve = watch.curve(seconds)
    residual, objective = last = judge.measure(w)
    complaint = judge.complaint(residual, error_in_w := float(curve.error[-1]))
    message = _message(complaint, solution, limit if watch.stopped else None)
    if solution is None:
        trace = [(1.0, 0.0), last]
        solution = Solution(w, objective, residual, not complaint, label, ASKED, seconds, trace)
    return Row(label, not complaint, message, seconds, steps, residual, error_in_w, solution, curve)


def _message(complaint: str, solution: Solution | None, limit: float | None) -> str:
    """The comparison's verdict comes first, so a solver's advice shows only where they agree."""
    if limit is not None:
        return f"stopped by time_limit={limit:g}" + ", though already accurate" * (not complaint)
    if solution is None or (solution.converged and complaint):
        return complaint
    if not (solution.converged or complaint):
        return "accurate, though the solver itself had not yet confirmed that"
    return solution.reason.removeprefix(ASKED).removeprefix("; ")
