"""Minimise ½wᵀAw − bᵀw for symmetric positive definite A, and fit ridge regression with it."""

from quadopt.comparison.compare import compare
from quadopt.comparison.report import Report, Row
from quadopt.errors import ConvergenceError, NotPositiveDefiniteError
from quadopt.linalg.operators import Operator
from quadopt.problem import QuadraticProblem, solve
from quadopt.regression.fit import RidgeFit
from quadopt.regression.ridge import ridge, ridge_problem
from quadopt.solution import History, Solution
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.gd import GradientDescent
from quadopt.solvers.protocol import Solver

__version__ = "0.1.0"

__all__ = [
    "Cholesky",
    "ConjugateGradient",
    "ConvergenceError",
    "GradientDescent",
    "History",
    "NotPositiveDefiniteError",
    "Operator",
    "QuadraticProblem",
    "Report",
    "RidgeFit",
    "Row",
    "Solution",
    "Solver",
    "compare",
    "ridge",
    "ridge_problem",
    "solve",
]
