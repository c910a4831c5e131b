"""Minimise ½wᵀAw − bᵀw for symmetric positive definite A, and fit ridge regression with it."""

from quadopt.comparison.compare import compare
from quadopt.comparison.plots import Curve
from quadopt.comparison.report import Report, Row
from quadopt.comparison.suite import SuiteReport
from quadopt.errors import ConvergenceError, InfeasibleError, NotPositiveDefiniteError
from quadopt.factorization import Factorization, factorize
from quadopt.linalg.operators import Operator
from quadopt.newton import newton
from quadopt.problem import QuadraticProblem, solve
from quadopt.regression.bayesian import BayesianFit, bayesian_ridge
from quadopt.regression.differences import differences
from quadopt.regression.fit import RidgeFit
from quadopt.regression.kernel.model import KernelFit, kernel_ridge
from quadopt.regression.many.groups import GroupedFit, ridge_by_group
from quadopt.regression.many.rolling import RollingFit, rolling_ridge
from quadopt.regression.many.stacked import StackedFit
from quadopt.regression.ridge import ridge, ridge_problem
from quadopt.regression.selection.cv import RidgeCVFit, ridge_cv
from quadopt.regression.selection.path import RidgePath, ridge_path
from quadopt.regression.storage import load
from quadopt.regression.storage import restore as restore  # pickles look for it here
from quadopt.regression.stream import RidgeAccumulator
from quadopt.regression.summary import FitSummary
from quadopt.solution import History, Solution
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.gd import GradientDescent
from quadopt.solvers.protocol import Solver, Step

__version__ = "0.3.0"

__all__ = [
    "BayesianFit",
    "Cholesky",
    "ConjugateGradient",
    "ConvergenceError",
    "Curve",
    "Factorization",
    "FitSummary",
    "GradientDescent",
    "GroupedFit",
    "History",
    "InfeasibleError",
    "KernelFit",
    "NotPositiveDefiniteError",
    "Operator",
    "QuadraticProblem",
    "Report",
    "RidgeAccumulator",
    "RidgeCVFit",
    "RidgeFit",
    "RidgePath",
    "RollingFit",
    "Row",
    "Solution",
    "Solver",
    "StackedFit",
    "Step",
    "SuiteReport",
    "bayesian_ridge",
    "compare",
    "differences",
    "factorize",
    "kernel_ridge",
    "load",
    "newton",
    "ridge",
    "ridge_by_group",
    "ridge_cv",
    "ridge_path",
    "ridge_problem",
    "rolling_ridge",
    "solve",
]
