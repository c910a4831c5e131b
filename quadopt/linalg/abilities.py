"""What only some operators can do: make their own factor, and count what it would cost."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from quadopt.linalg.factor import Factor
from quadopt.types import Array


class Factorable(ABC):
    """An operator with a better way to its factor than forming the dense matrix."""

    @abstractmethod
    def factorise(self, single: bool) -> Factor:
        """Return a new Cholesky factor, perhaps only as accurate as float32."""

    def single_pays(self, columns: int) -> bool:
        """Say whether to try a float32 factor for this many right-hand sides."""
        return False


class Effort(IntEnum):
    """How hard to look into a factor's cost."""

    LOWER_BOUND = 0
    GUESS = 1
    ORDERING = 2


class Spent(NamedTuple):
    """The work of the automatic choice's earlier runs of CG, and how many columns they solved."""

    operations: float = 0.0
    columns: int = 0


class Costed(ABC):
    """An operator for which CG races a factor. Costs are in operations of a sparse product."""

    spent = Spent()

    def charge(self, operations: float, columns: int) -> None:
        """Add to what has been spent."""
        self.spent = Spent(self.spent.operations + operations, self.spent.columns + columns)

    @abstractmethod
    def step_cost(self, columns: int) -> float:
        """Return the cost of one CG step on all columns."""

    @abstractmethod
    def factor_cost(self, effort: Effort) -> float:
        """Return what a factor would still cost; infinite if it does not fit in memory."""

    def substitution_cost(self, effort: Effort) -> float:
        """Return the cost of solving with that factor, for one column."""
        return 0.0

    def can_eliminate(self) -> bool:
        """Say whether approximate elimination can precondition it."""
        return False

    def diameter(self) -> int:
        """Return roughly how many products it takes for one unknown to reach all the others."""
        return 0

    def preconditioner(self) -> str | Callable[[Array], Array]:
        """Return the preconditioner that the automatic choice gives to CG."""
        return "jacobi"
