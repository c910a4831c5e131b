"""Newton's method for smooth convex functions: a quadratic at each step, and a line search."""

from collections.abc import Callable
from math import inf, isfinite, sqrt
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from quadopt.display import progress_bar
from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.arrays import as_floats, as_real
from quadopt.inputs.controls import as_controls
from quadopt.linalg.system import relative_size
from quadopt.linalg.vectors import dots, norms, probe, worst_ratio
from quadopt.problem import QuadraticProblem
from quadopt.solution import Solution
from quadopt.solvers.auto import as_solver
from quadopt.solvers.driver import checked
from quadopt.solvers.protocol import Solver
from quadopt.types import Array

_FINISHED = 1e-11  # the relative size of a step that is not worth taking
_NOISE = 1e-6  # that of the largest step which rounding in grad may account for
_NO_MINIMUM = "fun may be unbounded below, or have no minimum that it attains"


class _Stopped(Exception):
    pass


def newton(
    fun: Callable[[Array], Any],
    w0: ArrayLike,
    *,
    grad: Callable[[Array], Any],
    hess: Callable[[Array], Any] | None = None,
    hessp: Callable[[Array, Array], Any] | None = None,
    solver: str | Solver = "auto",
    tol: float | None = None,
    max_iter: int = 200,
    callback: Callable[[Array], Any] | None = None,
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
        Stop at ‖grad(w)‖ ≤ tol·‖grad(w0)‖. By default, stop when the next step would change w by
        under 1e-11 of its size (1e-9 with an iterative solver), or when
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
    for name, given in {"fun": fun, "grad": grad, "hess": hess, "hessp": hessp}.items():
        if not (callable(given) or (given is None and name.startswith("hess"))):
            raise TypeError(f"{name} must be a function of w, but is a {type(given).__name__}.")
    as_solver(solver)
    controls = as_controls(w.shape, tol, max_iter, None, callback, progress, check)
    run = _Newton(fun, grad, hess, hessp, solver, w, controls.tol)
    failure = ""
    with progress_bar(progress, "step") as bar:
        try:
            while (step := run.next_step()) is not None:
                if len(run.trace) > (200 if max_iter is None else max_iter):
                    growing = len(run.trace) > 20 and norms(run.w) > 10 * run.origin
                    raise _Stopped(f"it reached max_iter={max_iter}" + f": {_NO_MINIMUM}" * growing)
                if not run.take(step):
                    break
                if callback is not None:
                    callback(run.w.copy())
                if bar is not None:
                    bar.update()
        except _Stopped as error:
            failure = str(error)
    reason = failure or f"each step by {run.inner}"
    residual, value = run.trace[-1]
    seconds = perf_counter() - start
    solution = Solution(run.w, value, residual, not failure, "newton", reason, seconds, run.trace)
    return checked(solution, controls)


class _Newton:
    def __init__(
        self, fun: Any, grad: Any, hess: Any, hessp: Any, solver: Any, w: Array, tol: float | None
    ) -> None:
        self.fun, self.grad, self.hess, self.hessp = fun, grad, hess, hessp
        self.solver, self.tol, self.inner = solver, tol, "no solver"
        self.w, self.origin, self.value = w, norms(w), self._value(w)
        if not isfinite(self.value):
            raise ValueError(f"fun(w0) is {self.value}. Start inside the function's domain.")
        self.g = self._gradient(w)
        self.first = norms(self.g)
        self.trace = [(float(self.first > 0), self.value)]
        self.decrement, self.idle = inf, 0  # the least promised fall, and the steps since it
        self.model: QuadraticProblem | None = None
        self.size = inf  # of the latest step, relative to w

    def _value(self, w: Array) -> float:
        with np.errstate(all="ignore"):  # a trial point may be outside the domain
            value = as_real(self.fun(w.copy()), "fun(w)")
        if value.size != 1:
            raise ValueError(f"fun must return one number, but returned shape {value.shape}.")
        return float(value.item())

    def _gradient(self, w: Array) -> Array:
        return self._vector(self.grad(w.copy()), "grad(w)")

    def _vector(self, value: Any, name: str) -> Array:
        vector = np.array(as_floats(value, name), ndmin=1)
        if vector.shape != self.w.shape:
            raise ValueError(f"{name} must have shape {self.w.shape}, but has {vector.shape}.")
        return vector

    def _renew(self, b: Array) -> QuadraticProblem:
        w, d = self.w, len(self.w)
        if self.hess is None:
            H = LinearOperator(
                (d, d), lambda v: self._vector(self.hessp(w.copy(), v), "hessp(w, v)"), dtype=float
            )
        else:
            H = self.hess(w.copy())
            if (shape := np.shape(H)) != (d, d):
                raise ValueError(f"hess(w) must have shape {d, d}, but has {shape}.")
        try:
            self.model = (
                self.model.with_matrix(H).with_rhs(b) if self.model else QuadraticProblem(H, b)
            )
        except ValueError as error:
            raise ValueError(
                f"The Hessian at step {len(self.trace) - 1} is unfit: {error}"
            ) from error
        return self.model

    def _solve(self, model: QuadraticProblem, **keywords: Any) -> Solution:
        try:
            solution = model.solve(self.solver, check=False, **keywords)
        except NotPositiveDefiniteError as error:
            raise NotPositiveDefiniteError(
                f"The Hessian at step {len(self.trace) - 1} is not positive definite, so fun is "
                f"not strictly convex there; {_NO_MINIMUM}. Check hess, or add a penalty."
            ) from error
        if not (solution.converged or solution.residual < 0.1):
            raise _Stopped(f"{solution.solver} failed on a step: {solution.reason}")
        self.inner = solution.solver
        return solution

    def _relative(self, step: Array) -> float:
        assert self.model is not None
        diagonal = self.model._system.A.diagonal()
        return relative_size(
            step, self.w, np.ones(len(step)) if diagonal is None else diagonal**0.5
        )

    def _forcing(self) -> float:
        """Return a step's tolerance: tighter as the gradient falls, until there is little left."""
        residual = self.trace[-1][0]
        expected = self.size * residual / self.trace[-2][0] if len(self.trace) > 1 else inf
        return min(0.1, max(sqrt(residual), 1e-4, min(worst_ratio(_FINISHED, expected), 0.01)))

    def next_step(self) -> Array | None:
        """Return the Newton step, or None at the minimum."""
        if not self.g.any():  # which a maximum, or a gradient that has underflowed, gives too
            self._solve(self._renew(probe(len(self.w))), tol=1e-6)
            return None
        if self.tol is not None and self.trace[-1][0] <= self.tol:
            return None
        last_size = self.size
        if self.model is not None and self.inner == "cholesky":
            # The last factor costs nothing, and serves for as long as steps shrink fast.
            step = self._solve(self.model.with_rhs(-self.g)).w
            self.size = self._relative(step)
            if self.size <= _FINISHED and self.tol is None:
                return None
            if self.size < min(last_size, 1) / 30:
                return step
        model = self._renew(-self.g)
        step = self._solve(model, tol=self._forcing()).w
        self.size = self._relative(step)
        if self.tol is None and self.size <= _FINISHED * (1 if self.inner == "cholesky" else 100):
            return None
        return None if self.tol is None and norms(self.w) < 1e-25 * self.origin else step

    def _search(self, step: Array) -> tuple[float, Array, float] | None:
        """Return a length at which fun falls, with the point and its value."""
        slope, length = dots(self.g, step), 1.0
        while not np.array_equal(w := self.w + length * step, self.w):
            value = self._value(w)
            if value < self.value + 1e-4 * length * slope:
                if value == -inf or not norms(w) < 1e150:
                    raise _Stopped("fun is unbounded below")
                return length, w, value
            # Near the minimum the fall is lost in fun's rounding, but the slope still shows it.
            level = length == 1 and value <= self.value + 1e-9 * (
                abs(self.value) + abs(self.trace[0][1])
            )
            if level and abs(dots(self._gradient(w), step)) < -slope / 2:
                return length, w, value
            length /= 2
        return None

    def _settle(self, step: Array) -> None:
        """Nothing gains any more. Raise unless that is only rounding, at the minimum."""
        residual = self.trace[-1][0]
        if norms(step) > _NOISE * max(norms(self.w), self.origin * (residual < 1e-10), 1e-7):
            cause = _NO_MINIMUM if residual < 1e-8 else "check that grad is its gradient"
            raise _Stopped(f"fun does not fall along the step: {cause}")
        if self.tol is not None:
            raise _Stopped(f"rounding stopped all progress at a tol of {residual:.0e}")

    def take(self, step: Array) -> bool:
        """Move along the step, as far as fun falls. False if w is as good as rounding allows."""
        decrement, found = -dots(self.g, step), self._search(step)
        unmeasurable = found and found[2] > self.value - 1e-13 * abs(self.value)
        self.idle = self.idle + 1 if unmeasurable and decrement > 0.9 * self.decrement else 0
        if found is None or self.idle > 2:
            self._settle(step)
            return False
        length, w, value = found
        self.decrement = min(decrement, self.decrement if unmeasurable else inf)
        g = self._gradient(w)
        if length == 1 and self.model is not None and (self.tol or 0) < norms(g) / self.first:
            # If the model foretold the gradient, it is still exact, and worth solving in full.
            surprise = norms(g - self.model.gradient(step))
            exact = surprise < max(1e-8 * norms(g), 1e-13 * norms(self.g))
            if exact and (full := self._solve(self.model, w0=step)).iterations:
                w = self.w + full.w
                value, g = self._value(w), self._gradient(w)
        self.w, self.value, self.g = w, value, g
        self.trace.append((norms(g) / self.first, value))
        return True
