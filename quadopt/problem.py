"""The problem: minimise ½wᵀAw − bᵀw."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from quadopt.inputs.arrays import as_vectors
from quadopt.inputs.bounds import Bounds, as_bounds
from quadopt.inputs.controls import Controls, as_controls
from quadopt.inputs.regression import shared_labels
from quadopt.linalg.given import RowWatch, Watch, as_operator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.system import System
from quadopt.solution import Solution
from quadopt.solvers.bounds.active_set import FaceSolver, measure, minimise_within
from quadopt.solvers.bounds.faces import solve_face
from quadopt.solvers.driver import checked, minimise
from quadopt.solvers.protocol import Solver
from quadopt.types import Array


class QuadraticProblem:
    """Minimise ½wᵀAw − bᵀw for a symmetric positive definite A.

    Parameters
    ----------
    A : array_like, sparse matrix or LinearOperator, of shape (d, d)
        Asymmetry at the level of rounding is averaged away; any more is an error.
    b : array_like of shape (d,) or (d, k)
        One or many right-hand sides.
    lower, upper : float or array_like of shape (d,) or b's shape, optional
        Bounds on w, which may be infinite or equal.

    Attributes
    ----------
    A : ndarray, sparse array or operator, of shape (d, d)
        The matrix solved, in float64. It shares the caller's memory where it can.
    b : ndarray of shape (d,) or (d, k)
        A copy of the right-hand side.
    lower, upper : ndarray of b's shape, or None

    Examples
    --------
    >>> QuadraticProblem([[4, 1], [1, 3]], [1, 2]).solve().w.round(4)
    array([0.0909, 0.6364])
    """

    _watch: Watch | RowWatch | None
    _labels: Any  # the unknowns' pandas index, or None

    def __init__(
        self,
        A: Any,
        b: ArrayLike,
        *,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
    ) -> None:
        self._system, self._bounds, self._labels = _posed(A, b, lower, upper)
        self._watch = Watch.over(A, self._system.A)

    @classmethod
    def _of(
        cls, system: System, bounds: Bounds | None = None, watch: Any = None, labels: Any = None
    ) -> "QuadraticProblem":
        problem = cls.__new__(cls)
        problem._system, problem._bounds, problem._watch = system, bounds, watch
        problem._labels = labels
        return problem

    def _current(self) -> System:
        """Return the system, remade if the caller has changed A in place."""
        if self._watch is not None and (A := self._watch.operator()) is not self._system.A:
            self._system = System(A, self._system.b)
        return self._system

    @property
    def lower(self) -> Array | None:
        return None if self._bounds is None else self._bounds.lower

    @property
    def upper(self) -> Array | None:
        return None if self._bounds is None else self._bounds.upper

    @property
    def A(self) -> Any:
        return self._current().A.given()

    @property
    def b(self) -> Array:
        view = self._system.b.view()
        view.flags.writeable = False
        return view

    def objective(self, w: ArrayLike) -> float:
        """Return ½wᵀAw − bᵀw, summed over columns, for w of b's shape."""
        return self._measure(self._point(w))[1]

    def gradient(self, w: ArrayLike) -> Array:
        """Return Aw − b, for w of b's shape."""
        return -self._current().residual(self._point(w))

    def _point(self, w: ArrayLike) -> Array:
        point = as_vectors(w, "w", len(self.b))
        if point.shape != self.b.shape:
            raise ValueError(f"w must have b's shape, {self.b.shape}, but has {point.shape}.")
        return point

    def with_rhs(self, b: ArrayLike) -> "QuadraticProblem":
        """Return the problem for another b, of shape (d,) or (d, k), sharing A's factor."""
        labels = shared_labels(self._labels, b=b)
        b, bounds = as_vectors(b, "b", len(self._system.b)).copy(), self._bounds
        if bounds is not None and b.shape != self.b.shape:
            shared = [side.reshape(len(b), -1) for side in bounds]
            if any((side != side[:, :1]).any() for side in shared):
                raise ValueError(
                    f"The bounds differ by column, so b must keep shape {self.b.shape}."
                )
            bounds = as_bounds(shared[0][:, 0], shared[1][:, 0], b.shape)
        return self._of(System(self._system.A, b), bounds, self._watch, labels)

    def with_matrix(self, A: Any) -> "QuadraticProblem":
        """Return the problem for another A of shape (d, d), with the same b.

        A sparse A with an unchanged pattern reuses the ordering and analysis.
        """
        old = self._system.A
        new = (isinstance(old, SparseOperator) and old.with_same_pattern(A)) or as_operator(A)
        if new.shape != old.shape:
            raise ValueError(f"A must keep its shape, {old.shape}, but has shape {new.shape}.")
        new.follow(old)
        labels = shared_labels(self._labels, A=A)
        return self._of(System(new, self._system.b), self._bounds, Watch.over(A, new), labels)

    def solve(
        self,
        solver: str | Solver = "auto",
        *,
        tol: float | None = None,
        max_iter: int | None = None,
        w0: ArrayLike | None = None,
        callback: Callable[[Array], Any] | None = None,
        progress: bool = False,
        check: bool = True,
    ) -> Solution:
        """Find the minimiser.

        Parameters
        ----------
        solver : {"auto", "cholesky", "cg", "gd"} or Solver
        tol : float, optional
            Stop at ‖b − Aw‖ ≤ tol·‖b‖ for every column. By default, stop only when the error in
            w is as small as the accuracy promise says.
        max_iter : int, optional
            The most steps. By default 1,000 + 20d for CG, and otherwise 100,000.
        w0 : array_like of b's shape, optional
            A warm start.
        callback : callable, optional
            Called with a copy of each iterate.
        progress : bool
            Show a progress bar.
        check : bool
            If False, return an unconverged solution in place of raising `ConvergenceError`.

        Returns
        -------
        Solution

        Raises
        ------
        NotPositiveDefiniteError, ConvergenceError, MemoryError
        """
        controls = as_controls(
            self._current().b.shape, tol, max_iter, w0, callback, progress, check
        )
        return checked(self._minimise(solver, controls), controls)

    def _minimise(self, solver: Any, controls: Controls) -> Solution:
        if self._bounds is None:
            return minimise(self._system, solver, controls)

        def column(j: int | None) -> tuple[System, FaceSolver]:
            system = self._system if j is None else self._system.column(j)
            return system, partial(solve_face, system, solver)

        return minimise_within(column, self._bounds, controls)

    def _measure(self, w: Array) -> tuple[float, float]:
        """Return the relative residual and the objective."""
        system = self._current()
        r = system.residual(w)
        return (
            system.reported(w, r) if self._bounds is None else measure(system, self._bounds, w, r)
        )

    def __repr__(self) -> str:
        kind = type(self._system.A).__name__
        return f"<QuadraticProblem: {kind} of order {len(self.b):,}, b of shape {self.b.shape}>"


def solve(
    A: Any,
    b: ArrayLike,
    solver: str | Solver = "auto",
    *,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    **keywords: Any,
) -> Solution:
    """Minimise ½wᵀAw − bᵀw in one call.

    Parameters
    ----------
    A : array_like, sparse matrix or LinearOperator, of shape (d, d)
    b : array_like of shape (d,) or (d, k)
    solver : {"auto", "cholesky", "cg", "gd"} or Solver
    lower, upper : optional
        As for `QuadraticProblem`.
    **keywords
        Those of `QuadraticProblem.solve`.

    Returns
    -------
    Solution
    """
    system, bounds, _ = _posed(A, b, lower, upper)
    problem = QuadraticProblem._of(system, bounds)  # too short-lived to need a watch
    controls = as_controls(system.b.shape, **keywords)
    return checked(problem._minimise(solver, controls), controls)


def _posed(A: Any, b: Any, lower: Any, upper: Any) -> tuple[System, Bounds | None, Any]:
    labels = shared_labels(None, A=A, b=b, lower=lower, upper=upper)
    operator = as_operator(A)
    b = as_vectors(b, "b", operator.shape[0]).copy()
    return System(operator, b), as_bounds(lower, upper, b.shape), labels
