"""Newton's method for smooth convex functions: a quadratic at each step, and a line search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf, isfinite, sqrt
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from quadopt.display import progress_bar
from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.arrays import as_floats, as_real
from quadopt.inputs.controls import Controls, as_controls
from quadopt.linalg.given import as_operator
from quadopt.linalg.operators import MatrixFreeOperator, Operator
from quadopt.linalg.quadratic import Quadratic
from quadopt.linalg.vectors import dots, norms, probe, relative_size, worst_ratio
from quadopt.solution import Solution, Trace
from quadopt.solvers.auto import CHOLESKY, FORMED_UP_TO, as_solver
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.driver import checked, minimise, unattainable
from quadopt.solvers.protocol import Solver
from quadopt.solvers.verdict import Status
from quadopt.types import Array, Callback, MatrixLike

_FINISHED = 1e-11  # the relative size of a step that is not worth taking
_NOISE = 1e-6  # that of the largest step which rounding in grad may account for
_FINISHED_ITERATIVELY = 1e-9
_VANISHED = 1e-25  # a w that has shrunk so far is on its way to a minimum at zero
_LOCAL = 1e-3  # over a step of this size, the Hessian is taken not to have collapsed
_FAST = 30  # an old factor serves for as long as each step is so many times shorter
_ARMIJO = 1e-4  # the share of the promised fall that a step must deliver
_UNSEEN = 1e-13  # a relative fall in fun that its own rounding could fake
_LEVEL = 1e-9  # a relative rise that it could fake, after much cancellation
_IDLE_STEPS = 2  # that may pass without a fall which rounding lets fun or grad show
_NO_MINIMUM = "fun may be unbounded below, or have no minimum that it attains"


class _Stopped(Exception):
    pass


def newton(
    fun: Callable[[Array], ArrayLike],
    w0: ArrayLike,
    *,
    grad: Callable[[Array], ArrayLike],
    hess: Callable[[Array], MatrixLike] | None = None,
    hessp: Callable[[Array, Array], ArrayLike] | None = None,
    solver: str | Solver = "auto",
    tol: float | None = None,
    max_iter: int = 200,
    callback: Callback | None = None,
    progress: bool = False,
    check: bool = True,
) -> Solution:
    """Minimise a smooth, strictly convex function.

    Parameters
    ----------
    fun : callable
        ``fun(w)`` is a number. It may be infinite or NaN outside its domain.
    w0 : array_like of shape (d,)
        A start inside the domain.
    grad : callable
        ``grad(w)`` has shape (d,).
    hess : callable, optional
        ``hess(w)`` is a dense or sparse matrix, or a LinearOperator, of shape (d, d).
    hessp : callable, optional
        ``hessp(w, v)`` is the Hessian times v, of shape (d,). Used if there is no `hess`.
    solver : {"auto", "cholesky", "cg", "gd"} or Solver
        For each step's quadratic.
    tol : float, optional
        Stop at ‖grad(w)‖ ≤ tol·‖grad(w0)‖. By default, stop when the next step, solved in full,
        would change w by under 1e-11 of its size (1e-9 with an iterative solver), or when
        steps under 1e-6 gain nothing that rounding lets fun or grad show.
    max_iter, callback, progress, check
        As for `QuadraticProblem.solve`, counting Newton steps.

    Returns
    -------
    Solution
        Its `objective` is fun(w), and its `residual` is ‖grad(w)‖/‖grad(w0)‖.

    Raises
    ------
    NotPositiveDefiniteError
        If a Hessian is indefinite or singular.
    ConvergenceError
        If fun falls without end, or does not fall along a step.
    """
    start, w = perf_counter(), np.array(as_floats(w0, "w0"), ndmin=1)
    if w.ndim != 1 or not w.size:
        raise ValueError(f"w0 must have shape (d,), but has shape {w.shape}.")
    if hess is None and hessp is None:
        raise TypeError("newton needs hess or hessp.")
    second = {"hess": hess} if hess is not None else {"hessp": hessp}
    for name, given in {"fun": fun, "grad": grad, **second}.items():
        if not callable(given):
            raise TypeError(f"{name} must be a function of w, but is a {type(given).__name__}.")
    controls = as_controls(w.shape, tol, max_iter, None, callback, progress, check)
    run = _Newton(_Function(fun, grad, hess, hessp), as_solver(solver), w, controls.tol)
    failure = ""
    with progress_bar(progress, "step") as bar:
        try:
            for w in run.iterates(200 if max_iter is None else max_iter):
                if callback is not None:
                    callback(w.copy())
                if bar is not None:
                    bar.update()
        except _Stopped as error:
            failure = str(error)
    reason, (residual, value) = failure or f"each step by {run.inner}", run.trace[-1]
    seconds = perf_counter() - start
    solution = Solution(
        run.here.w, value, residual, not failure, "newton", reason, seconds, run.trace
    )
    return checked(solution, controls)


class _Iterate(NamedTuple):
    w: Array
    value: float
    gradient: Array


@dataclass(frozen=True)
class _Function:
    """The caller's functions, with their results checked."""

    fun: Callable[[Array], ArrayLike]
    grad: Callable[[Array], ArrayLike]
    hess: Callable[[Array], MatrixLike] | None
    hessp: Callable[[Array, Array], ArrayLike] | None

    def value(self, w: Array) -> float:
        with np.errstate(all="ignore"):  # a trial point may be outside the domain
            value = as_real(self.fun(w.copy()), "fun(w)")
        if value.size != 1:
            raise ValueError(f"fun must return one number, but returned shape {value.shape}.")
        return float(value.item())

    def gradient(self, w: Array) -> Array:
        return _as_vector(self.grad(w.copy()), "grad(w)", w)

    def hessian(self, w: Array) -> MatrixLike:
        d, hessp = len(w), self.hessp
        if self.hess is None and hessp is not None:
            return LinearOperator(
                (d, d), lambda v: _as_vector(hessp(w.copy(), v), "hessp(w, v)", w), dtype=float
            )
        assert self.hess is not None
        if (shape := np.shape(H := self.hess(w.copy()))) != (d, d):
            raise ValueError(f"hess(w) must have shape {d, d}, but has {shape}.")
        return H

    def search(
        self, here: _Iterate, step: Array, first_value: float
    ) -> tuple[float, Array, float] | None:
        """Return a length at which fun falls, with the point and its value."""
        slope, length = float(dots(here.gradient, step)), 1.0
        while not np.array_equal(w := here.w + length * step, here.w):
            value = self.value(w)
            if value < here.value + _ARMIJO * length * slope:
                if value == -inf or not norms(w) < 1e150:
                    raise _Stopped("fun is unbounded below")
                return length, w, value
            # Near the minimum the fall is lost in fun's rounding, but the slope still shows it.
            level = length == 1 and value <= here.value + _LEVEL * (
                abs(here.value) + abs(first_value)
            )
            if level and float(dots(self.gradient(w), step)) < -slope / 2:
                return length, w, value
            length /= 2
        return None


def _as_vector(value: ArrayLike, name: str, like: Array) -> Array:
    vector = np.array(as_floats(value, name), ndmin=1)
    if vector.shape != like.shape:
        raise ValueError(f"{name} must have shape {like.shape}, but has {vector.shape}.")
    return vector


class _Newton:
    """One run. Steps are solved loosely, but only one that was solved in full can end it."""

    def __init__(self, f: _Function, solver: Solver | None, w: Array, tol: float | None) -> None:
        self.f, self.solver, self.tol, self.inner = f, solver, tol, "no solver"
        if not isfinite(value := f.value(w)):
            raise ValueError(f"fun(w0) is {value}. Start inside the function's domain.")
        self.start = self.here = _Iterate(w, value, f.gradient(w))
        self.steepest = abs(self.here.gradient)  # each entry's largest so far
        self.trace: Trace = [(float(self.here.gradient.any()), value)]

    def iterates(self, budget: int) -> Iterator[Array]:
        """Yield w after each step, and return at the minimum."""
        H, in_full, size, last_fall, idle = None, False, inf, inf, 0
        while self.here.gradient.any():
            here = self.here
            if self.tol is not None and self.trace[-1][0] <= self.tol:
                return
            step = None if H is None else self._by_old_factor(H, size)
            if H is None or step is None:
                H = self._hessian(H)
                step = self._solve(H, -here.gradient, None if in_full else self._forcing(size))
            direct, size = self._is_factored(H), self._size(step, H)
            short = size <= (_FINISHED if direct else _FINISHED_ITERATIVELY)
            finished = self.tol is None and self._has_arrived(step, short)
            if not finished:
                self._check_budget(budget)
                fall = -float(dots(here.gradient, step))
                found = self.f.search(here, step, self.start.value)
                # A step is idle if fun cannot show its fall, and that neither shrinks nor swells.
                seen = found is not None and found[2] < here.value - _UNSEEN * abs(here.value)
                idle = 0 if seen else idle + (0.8 * last_fall < fall < _FAST**0.5 * last_fall)
                if found is not None and idle <= _IDLE_STEPS:
                    last_fall = fall
                    self._advance(H, step, *found)
                    yield self.here.w
                    continue
            if in_full or direct:
                return None if finished else self._check_settled(step, H)
            in_full, idle = True, 0
        # A maximum, or a gradient that has underflowed, is flat too.
        self._solve(self._hessian(H), probe(len(self.here.w)), _NOISE)

    def _gains_little(self, step: Array, share: float) -> bool:
        """Say whether the fall that a step promises is within a share of fun's own size."""
        _, value, gradient = self.here
        return bool(-dots(gradient, step) <= share * (abs(value) + abs(self.start.value - value)))

    def _has_arrived(self, step: Array, short: bool) -> bool:
        """Near a barrier the step is short only because H is huge, so shortness is not enough."""
        w, _, gradient = self.here
        if norms(w) < _VANISHED * norms(self.start.w) and self.trace[-1][0] < _VANISHED:
            return True
        calm = (abs(gradient) <= _NOISE * self.steepest) | (abs(step) <= _NOISE * abs(w))
        return short and self._gains_little(step, _FINISHED) and bool(calm.all())

    def _hessian(self, old: Operator | None) -> Operator:
        matrix = self.f.hessian(self.here.w)
        try:
            return as_operator(matrix, like=old)
        except ValueError as error:
            raise ValueError(
                f"The Hessian at step {len(self.trace) - 1} is unfit: {error}"
            ) from error

    def _is_factored(self, H: Operator) -> bool:
        chose = self.solver is None and not isinstance(H, MatrixFreeOperator)
        return bool(H.factors) and (chose or isinstance(self.solver, Cholesky))

    def _by_old_factor(self, H: Operator, last_size: float) -> Array | None:
        """The last factor costs nothing, and serves for as long as steps shrink fast."""
        if not self._is_factored(H):
            return None
        step = self._solve(H, -self.here.gradient, None)
        size = self._size(step, H)
        # An old Hessian may be far too stiff, so it ends the run only from close by.
        trusted = size > _FINISHED or last_size < _LOCAL
        return step if trusted and size < min(last_size, 1) / _FAST else None

    def _solve(self, H: Operator, b: Array, tol: float | None, w0: Array | None = None) -> Array:
        """Solve Hx = b. Products form H once CG has spent as many, and from then on."""
        may_form = (
            self.solver is None and isinstance(H, MatrixFreeOperator) and len(b) <= FORMED_UP_TO
        )
        try:
            controls = Controls(tol, max(len(b), 100) if may_form else None, w0)
            solution, status, *_ = minimise(Quadratic(H, b), self.solver, controls)
            if may_form and not solution.converged:
                self.solver = CHOLESKY
                return self._solve(H, b, tol)
            if tol and status is Status.STALLED:  # uneven units can keep a residual from falling
                return self._solve(H, b, None)
        except NotPositiveDefiniteError as error:
            raise NotPositiveDefiniteError(
                f"The Hessian at step {len(self.trace) - 1} is not positive definite, so fun is "
                f"not strictly convex there; {_NO_MINIMUM}. Check hess, or add a penalty."
            ) from error
        # Products by finite differences stall any solver, at about half of float64's digits.
        serves = solution.residual < (0.1 if tol else _NOISE * (status is Status.STALLED))
        if not (solution.converged or serves):
            raise _Stopped(f"{solution.solver} failed on a step: {solution.reason}")
        self.inner = solution.solver
        return solution.w

    def _size(self, step: Array, H: Operator) -> float:
        """Return a step's size against w. Scales that cost products wait until it is small."""
        plain = worst_ratio(norms(step), norms(self.here.w))
        if plain > _NOISE and isinstance(H, MatrixFreeOperator):
            return plain
        return relative_size(step, self.here.w, H.scale())

    def _forcing(self, size: float) -> float:
        """Return a step's tolerance: tighter as the gradient falls, until there is little left."""
        residual = self.trace[-1][0]
        expected = size * residual / self.trace[-2][0] if len(self.trace) > 1 else inf
        return min(0.1, max(sqrt(residual), 1e-4, min(worst_ratio(_FINISHED, expected), 0.01)))

    def _advance(self, H: Operator, step: Array, length: float, w: Array, value: float) -> None:
        """Move to the point that the search found."""
        g, before, first = self.f.gradient(w), self.here, norms(self.start.gradient)
        if length == 1 and (self.tol or 0) < norms(g) / first:
            # If H foretold the gradient, it is still exact, and worth solving in full.
            surprise = norms(g - before.gradient - H @ step)
            if surprise < max(1e-8 * norms(g), 1e-13 * norms(before.gradient)):
                w = before.w + self._solve(H, -before.gradient, None, step)
                value, g = self.f.value(w), self.f.gradient(w)
        self.here, self.steepest = _Iterate(w, value, g), np.maximum(self.steepest, abs(g))
        self.trace.append((float(norms(g) / first), value))

    def _check_budget(self, budget: int) -> None:
        if len(self.trace) > budget:
            growing = len(self.trace) > 20 and norms(self.here.w) > 10 * norms(self.start.w)
            raise _Stopped(f"it reached max_iter={budget}" + f": {_NO_MINIMUM}" * bool(growing))

    def _check_settled(self, step: Array, H: Operator) -> None:
        """Nothing gains any more. Raise unless that is only rounding, at the minimum."""
        residual = self.trace[-1][0]
        # A minimum at zero has no size of its own: the start's, or fun's, stands in.
        at_zero = residual < 1e-10 and relative_size(step, self.start.w, H.scale()) <= _NOISE
        size, flat = self._size(step, H), self._gains_little(step, _FINISHED**2)
        noise = size <= _FINISHED or (size <= _NOISE and self._gains_little(step, _NOISE))
        if not (noise or at_zero or flat):
            cause = _NO_MINIMUM if residual < 1e-8 else "check that grad is its gradient"
            raise _Stopped(f"fun does not fall along the step: {cause}")
        if self.tol is not None:
            raise _Stopped(f"rounding stopped all progress. {unattainable(residual, self.tol)}")
