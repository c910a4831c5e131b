"""Cholesky factorisation with iterative refinement (mixed precision: Langou et al., 2006)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from quadopt.linalg.factor import Factor
from quadopt.linalg.operators import Operator, factor_of
from quadopt.solvers.cg import conjugate_gradient
from quadopt.solvers.protocol import Configured, Step
from quadopt.types import Array

PRECISIONS = ("auto", "mixed", "double")
# Plain refinement saves a product with A. Above this contraction, CG makes more of a factor.
PLAIN_REFINEMENT = 0.05


@dataclass(frozen=True)
class Cholesky(Configured):
    """The direct solver. It alone proves that A is positive definite.

    Parameters
    ----------
    precision : {"auto", "mixed", "double"}
        "mixed" refines a float32 factor to float64 accuracy, and falls back to a float64 factor
        where that fails. "auto" does so only where it is faster. Sparse factors are float64.
    """

    precision: str = "auto"
    name: ClassVar[str] = "cholesky"

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {PRECISIONS}, but is {self.precision!r}.")

    def prepare(self, A: Operator) -> Factor:
        return factor_of(A, single=self.precision == "mixed")

    def steps(self, A: Operator, prepared: Factor, b: Array) -> Iterable[Array | Step]:
        if prepared.contraction < PLAIN_REFINEMENT:
            return [prepared.solve(b)]
        return conjugate_gradient(A, prepared.solve, b)
