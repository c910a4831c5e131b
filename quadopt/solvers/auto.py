"""From what the caller asked for to the methods to try, in order, each with its reason."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from quadopt.linalg.abilities import Costed, Effort, Factorable
from quadopt.linalg.factor import DOUBLE, SINGLE
from quadopt.linalg.operators import Operator
from quadopt.linalg.sparse.operator import DENSE_UP_TO, SparseOperator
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
KNOWN = "A's factor is already known"
REPAID = "CG's earlier solves with A would have paid for a factor"
GRAPH = "Jacobi was slow and A is like a graph Laplacian, so approximate elimination was used"
ASKED = "as requested"
FORMED_UP_TO = 2000  # the order up to which a matrix-free A may be formed, if CG is slow


class Attempt(NamedTuple):
    """One method to try."""

    solver: Solver
    reason: str
    rough: bool = False  # whether it may find A indefinite when A is not
    race: Race | None = None  # which may end it, if another method would be faster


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
    """Return the reason that `attempts` would give for plain Cholesky on A, if that is sure."""
    if not (A.small or DOUBLE in A.factors or (solver and isinstance(A, SparseOperator))):
        return None
    if solver is not None:
        return ASKED if solver == CHOLESKY else None
    if DOUBLE in A.factors and not A.dense and isinstance(A, Costed):
        return KNOWN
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
        yield Attempt(CHOLESKY, KNOWN)
    else:
        yield from _raced(A, columns, tol)


def _raced(A: Operator, columns: int, tol: float | None) -> Iterator[Attempt]:
    assert isinstance(A, Costed)
    race = Race(A, columns, tol, eliminating="elimination" in A.cache)
    if race.factor_is_cheap():
        yield from _direct(CHOLESKY, A, columns, REPAID if A.spent.columns else CHEAP)
        return
    if not race.eliminating:
        cg = ConjugateGradient(A.preconditioner())
        yield Attempt(cg, "CG's progress made it cheaper than a factor", race=race)
    if race.eliminating or race.elimination_is_next():
        race = Race(A, columns, tol, eliminating=True)
        yield Attempt(ConjugateGradient("elimination"), GRAPH, race=race)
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
