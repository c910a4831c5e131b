"""What a solver is."""

from collections.abc import Iterable
from typing import Any, Protocol, runtime_checkable

from quadopt.linalg.operators import Operator
from quadopt.types import Array


@runtime_checkable
class Solver(Protocol):
    """Settings with two phases, one for A and one for b.

    The library owns the loop: it applies warm starts, counts steps, keeps the history, judges
    each answer and calls `steps` again on the residual if that is not yet good enough.

    Attributes
    ----------
    name : str
        Shown as `Solution.solver`.
    """

    @property
    def name(self) -> str: ...

    def prepare(self, A: Operator) -> Any:
        """Do the work that depends on A alone, and return it for `steps`.

        Parameters
        ----------
        A : Operator of shape (d, d)
            Offers ``A @ x``, ``A.diagonal()`` and ``numpy.asarray(A)``.
        """

    def steps(self, A: Operator, prepared: Any, b: Array) -> Iterable[Any]:
        """Yield ever better approximations to A⁻¹b, starting from zero.

        A direct method yields once. An iterative one yields without end, and is stopped.

        Parameters
        ----------
        A : Operator of shape (d, d)
        prepared : object
            What `prepare` returned.
        b : ndarray of shape (d,) or (d, k)
            Read-only.

        Yields
        ------
        ndarray of b's shape
        """


class Diverged(Exception):
    """Raised by `steps` when going on would make things worse."""
