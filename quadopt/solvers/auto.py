"""From what the caller asked for to the methods to try, in order, each with its reason."""

from collections.abc import Callable, Iterator
from math import inf
from typing import NamedTuple

from quadopt.linalg.abilities import Costed, Effort, Factorable
from quadopt.linalg.factor import DOUBLE, SINGLE
from quadopt.linalg.operators import Operator
from quadopt.linalg.sparse.operator import DENSE_UP_TO
from quadopt.solution import Trace
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.gd import GradientDescent
from quadopt.solvers.protocol import Solver
from quadopt.solvers.race import Race
from quadopt.types import Unchecked

CHOLESKY = Cholesky()
NAMED: dict[str, Solver] = {
    "cholesky": CHOLESKY,
    "cg": ConjugateGradient(),
    "gd": GradientDescent(),
}
DENSE = "A is dense, so a direct solve is fastest"
CHEAP = "a factor costs less than a few CG steps"
ASKED = "as requested"
FORMED_UP_TO = 2000  # the order up to which a matrix-free A may be formed, if CG is slow


class Attempt(NamedTuple):
    """One method to try."""

    solver: Solver
    reason: str
    rough: bool = False  # whether it may find A indefinite when A is not
    # Given the residual and objective so far, says at which step to ask again, or 0 to give up.
    watch: Callable[[Trace], int] | None = None


def as_solver(solver: Unchecked) -> Solver | None:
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


def quick_choice(solver: Solver | None, A: Operator) -> str | None:
    """Return the reason that `attempts` would give for plain Cholesky on a small A, if any."""
    if solver is not None:
        return ASKED if solver == CHOLESKY else None
    return DENSE if A.dense else CHEAP if A.shape[0] <= DENSE_UP_TO else None


def attempts(
    solver: Solver | None, A: Operator, columns: int, tol: float | None
) -> Iterator[Attempt]:
    """Yield the methods to try until one succeeds."""
    if isinstance(solver, Cholesky):
        yield from _direct(solver, A, columns, ASKED)
    elif solver is not None:
        yield Attempt(solver, ASKED)
    elif A.dense:
        yield from _direct(CHOLESKY, A, columns, DENSE)
    elif not isinstance(A, Costed):
        yield Attempt(NAMED["cg"], "A is matrix-free, so only its products can be used")
        if A.shape[0] <= FORMED_UP_TO:
            yield Attempt(CHOLESKY, "CG fell short, so A was formed from its products")
    elif DOUBLE in A.factors:
        yield Attempt(CHOLESKY, "A's factor is already known")
    elif (race := Race(A, columns, tol)).factor_is_cheap():
        yield from _direct(CHOLESKY, A, columns, CHEAP)
    else:
        cg = ConjugateGradient(A.preconditioner())
        yield Attempt(cg, "CG's progress made it cheaper than a factor", watch=race.watch)
        if A.factor_cost(Effort.ORDERING) < inf:
            yield from _direct(CHOLESKY, A, columns, "CG's progress made a factor the cheaper way")


def _direct(solver: Cholesky, A: Operator, columns: int, reason: str) -> Iterator[Attempt]:
    pays = DOUBLE not in A.factors and isinstance(A, Factorable) and A.single_pays(columns)
    if {"auto": pays, "mixed": A.dense, "double": False}[solver.precision]:
        yield Attempt(
            solver.having(precision="mixed"), f"{reason}; float32 factor, refined", rough=True
        )
        A.factors.pop(SINGLE, None)
        reason += "; float32 was not accurate enough, so the factor is float64"
    yield Attempt(solver.having(precision="double"), reason)
