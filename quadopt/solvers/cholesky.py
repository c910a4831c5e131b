"""Cholesky factorisation with iterative refinement (mixed precision: Langou et al., 2006)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from quadopt.linalg.factor import Factor
from quadopt.linalg.operators import Operator
from quadopt.solvers.cg import conjugate_gradient
from quadopt.types import Array

PRECISIONS = ("auto", "mixed", "double")


@dataclass(frozen=True)
class Cholesky:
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
        return A.factor(single=self.precision == "mixed")

    def steps(self, A: Operator, prepared: Factor, b: Array) -> Iterable[Any]:
        # Plain refinement saves a product with A, but only CG makes the most of a rough factor.
        if prepared.contraction < 0.05:
            return [prepared.correction(b)]
        return conjugate_gradient(A, prepared.solve, b)
