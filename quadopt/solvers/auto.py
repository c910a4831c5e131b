"""From what the caller asked for to the methods to try, in order, each with its reason."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any, NamedTuple

from quadopt.linalg.operators import MatrixFreeOperator, Operator
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.gd import GradientDescent
from quadopt.solvers.protocol import Solver
from quadopt.solvers.race import Race

NAMED: dict[str, Solver] = {
    "cholesky": Cholesky(),
    "cg": ConjugateGradient(),
    "gd": GradientDescent(),
}
DENSE = "A is dense, so a direct solve is fastest"
CHEAP = "a factor costs less than a few CG steps"
ASKED = "as requested"


class Attempt(NamedTuple):
    """One method to try."""

    solver: Solver
    reason: str
    rough: bool = False  # whether it may find A indefinite when A is not
    # Given the residual and objective so far, says at which step to ask again, or 0 to give up.
    watch: Callable[[list[tuple[float, float]]], int] | None = None


def as_solver(solver: Any) -> Solver | None:
    """Return the solver meant, or None for the automatic choice."""
    if isinstance(solver, str):
        if solver != "auto" and solver not in NAMED:
            raise ValueError(f"solver must be one of {['auto', *NAMED]}, but is {solver!r}.")
        return NAMED.get(solver)
    if isinstance(solver, type):
        raise TypeError(f"solver must be an instance: write {solver.__name__}().")
    if not all(hasattr(solver, part) for part in ("name", "prepare", "steps")):
        raise TypeError(
            f"solver must be a name, or have name, prepare and steps (see quadopt.Solver), "
            f"but is {solver!r}."
        )
    return solver


def is_ours(solver: Any) -> bool:
    """Say whether a solver is one of the library's own."""
    return type(solver) in map(type, NAMED.values())


def attempts(
    solver: Solver | None, A: Operator, columns: int, tol: float | None
) -> Iterator[Attempt]:
    """Yield the methods to try until one succeeds."""
    if isinstance(solver, Cholesky):
        yield from _direct(solver.precision, A, columns, ASKED)
    elif solver is not None:
        yield Attempt(solver, ASKED)
    elif A.dense:
        yield from _direct("auto", A, columns, DENSE)
    elif isinstance(A, MatrixFreeOperator):
        yield Attempt(NAMED["cg"], "A is matrix-free, so only its products can be used")
    elif A.exact_factor:
        yield Attempt(Cholesky("double"), "A's factor is already known")
    else:
        race = Race(A, columns, tol)
        if race.factor_is_cheap():
            yield from _direct("auto", A, columns, CHEAP)
            return
        cg = ConjugateGradient(A.preconditioner())
        yield Attempt(cg, "CG's progress made it cheaper than a factor", watch=race.watch)
        if A.factor_cost(2) < inf:
            yield from _direct("auto", A, columns, "CG's progress made a factor the cheaper way")


def _direct(precision: str, A: Operator, columns: int, reason: str) -> Iterator[Attempt]:
    pays = precision == "auto" and not A.exact_factor and A.single_pays(columns)
    if pays or (A.dense and precision == "mixed"):
        yield Attempt(Cholesky("mixed"), f"{reason}; float32 factor, refined", rough=True)
        A.cache.pop("rough", None)
        reason += "; float32 was not accurate enough, so the factor is float64"
    yield Attempt(Cholesky("double"), reason)
