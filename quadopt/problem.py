"""The problem: minimise ½wᵀAw − bᵀw."""

from types import EllipsisType
from typing import NamedTuple, Unpack

from numpy.typing import ArrayLike

from quadopt.constraints.active_set import measure
from quadopt.constraints.faces import Faces
from quadopt.constraints.region import check_solver, minimise_within
from quadopt.inputs.arrays import as_vectors, is_single
from quadopt.inputs.bounds import Bounds, as_bounds
from quadopt.inputs.constraints import Constraints, as_constraints
from quadopt.inputs.controls import DEFAULTS, Controls, Keywords, as_controls
from quadopt.inputs.regression import shared_labels
from quadopt.inputs.stacks import as_stack, given
from quadopt.inputs.tables import Labels
from quadopt.linalg.given import MatrixWatch, Watch, as_operator
from quadopt.linalg.null_space import Grounded, NullSpace
from quadopt.linalg.operators import HeldOperator, Operator
from quadopt.linalg.quadratic import Quadratic
from quadopt.solution import Solution
from quadopt.solvers.auto import as_solver
from quadopt.solvers.driver import checked, minimise
from quadopt.solvers.protocol import Solver, grounded
from quadopt.stacks import solve_stacked
from quadopt.types import Array, Callback, ConstraintsLike, MatrixLike, Names


class Posed(NamedTuple):
    """A problem whose input has been checked."""

    quadratic: Quadratic
    bounds: Bounds | None = None
    labels: "Labels | Names" = None  # of the unknowns
    constraints: Constraints | None = None

    @property
    def limited(self) -> bool:
        """Whether it has bounds or constraints."""
        return self.bounds is not None or self.constraints is not None

    def minimise(self, solver: Solver | None, controls: Controls) -> Solution:
        """Solve it. A failure is returned unconverged."""
        if isinstance(self.quadratic, Grounded):
            solver = grounded(solver, self.quadratic.null)
        if not self.limited:
            return minimise(self.quadratic, solver, controls).solution

        check_solver(solver, self.constraints)

        def column(j: int | None) -> tuple[Quadratic, Faces]:
            own = self.quadratic if j is None else self.quadratic.column(j)
            return own, Faces(own, solver)

        shape = self.quadratic.b.shape
        return minimise_within(
            column,
            None if solver else self.quadratic,
            shape,
            self.bounds,
            self.constraints,
            controls,
        )

    def solve(self, solver: str | Solver, **keywords: Unpack[Keywords]) -> Solution:
        """As `QuadraticProblem.solve`."""
        controls = DEFAULTS
        if keywords:
            shared_labels(self.labels, w0=keywords.get("w0"))
            controls = as_controls(self.quadratic.b.shape, **keywords)
        return checked(self.minimise(as_solver(solver), controls), controls)

    def measure(self, w: Array) -> tuple[float, float]:
        """Return the relative residual and the objective."""
        quadratic, point = self.quadratic, self.quadratic.point(w)
        return measure(quadratic, self.bounds, point) if self.bounds else quadratic.reported(point)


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
    constraints : LinearConstraint, tuple (C, lo, hi) or list of them, optional
        lo ≤ Cw ≤ hi, as for ``scipy.optimize.milp``. C is dense or sparse, of shape (m, d) or (d,).
        Equal limits make an equality. With bounds or constraints, A may be semidefinite.
    null_space : array_like of shape (d,) or (d, r), optional
        For a singular A, vectors that span its whole null space. b must be orthogonal to them,
        and w is then the minimiser that is orthogonal to them too.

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

    def __init__(
        self,
        A: MatrixLike,
        b: ArrayLike,
        *,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        constraints: ConstraintsLike = None,
        null_space: ArrayLike | None = None,
    ) -> None:
        self._posed = _checked(A, b, lower, upper, constraints, null_space)
        self._watch: Watch | None = MatrixWatch.over(A, self._posed.quadratic.given)

    @property
    def lower(self) -> Array | None:
        return self._posed.bounds and self._posed.bounds.lower

    @property
    def upper(self) -> Array | None:
        return self._posed.bounds and self._posed.bounds.upper

    @property
    def A(self) -> MatrixLike | Operator:
        A = posed(self).quadratic.given
        return A.matrix if isinstance(A, HeldOperator) else A

    @property
    def b(self) -> Array:
        view = self._posed.quadratic.b.view()
        view.flags.writeable = False
        return view

    def objective(self, w: ArrayLike) -> float:
        """Return ½wᵀAw − bᵀw, summed over columns, for w of b's shape."""
        return posed(self).measure(self._point(w))[1]

    def gradient(self, w: ArrayLike) -> Array:
        """Return Aw − b, for w of b's shape."""
        return -posed(self).quadratic.residual(self._point(w))

    def _point(self, w: ArrayLike) -> Array:
        shared_labels(self._posed.labels, w=w)
        point = as_vectors(w, "w", len(self.b))
        if point.shape != self.b.shape:
            raise ValueError(f"w must have b's shape, {self.b.shape}, but has {point.shape}.")
        return point

    def with_rhs(self, b: ArrayLike) -> "QuadraticProblem":
        """Return the problem for another b, of shape (d,) or (d, k), sharing A's factor."""
        labels, single = shared_labels(self._posed.labels, b=b), is_single(b)
        b, bounds = as_vectors(b, "b", len(self._posed.quadratic.b)).copy(), self._posed.bounds
        if bounds is not None and b.shape != self.b.shape:
            shared = [side.reshape(len(b), -1) for side in bounds]
            if any((side != side[:, :1]).any() for side in shared):
                raise ValueError(
                    f"The bounds differ by column, so b must keep shape {self.b.shape}."
                )
            bounds = as_bounds(shared[0][:, 0], shared[1][:, 0], b.shape)
        quadratic = self._posed.quadratic.with_rhs(b, single)
        return as_problem(Posed(quadratic, bounds, labels, self._posed.constraints), self._watch)

    def with_constraints(
        self,
        constraints: ConstraintsLike = ...,
        *,
        lower: ArrayLike | EllipsisType | None = ...,
        upper: ArrayLike | EllipsisType | None = ...,
    ) -> "QuadraticProblem":
        """Return the problem with other limits, sharing the work on A, and on C if it is the same.

        Parameters
        ----------
        constraints, lower, upper : optional
            As for `QuadraticProblem`. One that is not given is kept, and None removes it.
        """
        quadratic, bounds, labels, rows = self._posed
        if lower is not ... or upper is not ...:
            lower = self.lower if isinstance(lower, EllipsisType) else lower
            upper = self.upper if isinstance(upper, EllipsisType) else upper
            labels = shared_labels(labels, lower=lower, upper=upper)
            bounds = as_bounds(lower, upper, quadratic.b.shape)
        if constraints is not ...:
            rows = as_constraints(constraints, len(quadratic.b), labels)
        return as_problem(_consistent(Posed(quadratic, bounds, labels, rows)), self._watch)

    def with_matrix(self, A: MatrixLike) -> "QuadraticProblem":
        """Return the problem for another A of shape (d, d), with the same b.

        A sparse A with an unchanged pattern reuses the ordering and analysis.
        """
        old = self._posed.quadratic.given
        new = as_operator(A, like=old)
        if new.shape != old.shape:
            raise ValueError(f"A must keep its shape, {old.shape}, but has shape {new.shape}.")
        labels = shared_labels(self._posed.labels, A=A)
        other = self._posed._replace(
            quadratic=self._posed.quadratic.with_operator(new), labels=labels
        )
        return as_problem(other, MatrixWatch.over(A, new))

    def solve(
        self,
        solver: str | Solver = "auto",
        *,
        tol: float | None = None,
        max_iter: int | None = None,
        w0: ArrayLike | None = None,
        callback: Callback | None = None,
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
            With bounds a step is a whole solve, and the default is 100 + 10d.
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
        NotPositiveDefiniteError, InfeasibleError, ConvergenceError, MemoryError
        """
        return posed(self).solve(
            solver,
            tol=tol,
            max_iter=max_iter,
            w0=w0,
            callback=callback,
            progress=progress,
            check=check,
        )

    def __repr__(self) -> str:
        kind = type(self._posed.quadratic.given).__name__
        return f"<QuadraticProblem: {kind} of order {len(self.b):,}, b of shape {self.b.shape}>"


def solve(
    A: MatrixLike,
    b: ArrayLike,
    solver: str | Solver = "auto",
    *,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    constraints: ConstraintsLike = None,
    null_space: ArrayLike | None = None,
    **keywords: Unpack[Keywords],
) -> Solution:
    """Minimise ½wᵀAw − bᵀw in one call.

    Parameters
    ----------
    A : array_like, sparse matrix or LinearOperator, of shape (d, d)
        Or a stack of m dense ones, of shape (m, d, d).
    b : array_like of shape (d,) or (d, k)
        For a stack, (m, d) or (m, d, k).
    solver : {"auto", "cholesky", "cg", "gd"} or Solver
    lower, upper, constraints, null_space : optional
        As for `QuadraticProblem`.
    **keywords
        Those of `QuadraticProblem.solve`.

    Returns
    -------
    Solution
    """
    if getattr(A, "ndim", 0) != 2 and (stack := as_stack(A, "A")) is not None:
        limits = {
            "lower": lower,
            "upper": upper,
            "constraints": constraints,
            "null_space": null_space,
        }
        return solve_stacked(stack, b, solve, given(limits | keywords | {"solver": solver}))
    return _checked(A, b, lower, upper, constraints, null_space).solve(solver, **keywords)


def _checked(
    A: MatrixLike,
    b: ArrayLike,
    lower: ArrayLike | None,
    upper: ArrayLike | None,
    constraints: ConstraintsLike,
    null_space: ArrayLike | None,
) -> Posed:
    labels = shared_labels(None, A=A, b=b, lower=lower, upper=upper, null_space=null_space)
    operator = as_operator(A)
    rhs = as_vectors(b, "b", operator.shape[0]).copy()
    bounds = as_bounds(lower, upper, rhs.shape)
    rows = None if constraints is None else as_constraints(constraints, len(rhs), labels)
    if null_space is None:
        return Posed(Quadratic(operator, rhs), bounds, labels, rows)
    null = NullSpace(operator, null_space, is_single(A))
    held = _consistent(Posed(Grounded(null, rhs), bounds, labels, rows))
    null.check(rhs, is_single(b))
    return held


def _consistent(held: Posed) -> Posed:
    if isinstance(held.quadratic, Grounded) and held.limited:
        raise ValueError(
            "null_space cannot be combined with bounds or constraints. Leave it out: with them, "
            "A may be singular anyway."
        )
    return held


def posed(problem: QuadraticProblem) -> Posed:
    """Return what a problem holds, for the caller's data as they are now."""
    A = problem._watch.replacement() if problem._watch else None
    if A is not None and A is not problem._posed.quadratic.given:
        problem._posed = problem._posed._replace(
            quadratic=problem._posed.quadratic.with_operator(A)
        )
    return problem._posed


def as_problem(held: Posed, watch: Watch | None) -> QuadraticProblem:
    """Return the public face of a problem that has been checked."""
    problem = QuadraticProblem.__new__(QuadraticProblem)
    problem._posed, problem._watch = held, watch
    return problem
