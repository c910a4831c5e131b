"""Dense positive definite systems: correlated, unevenly scaled Gram matrices."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve

import quadopt
from tests.benchmarks.harness import race
from tests.helpers import error, regression


def case(order):
    rng = np.random.default_rng(order)
    X = regression(rng, 2 * order, order)[0]
    X -= X.mean(axis=0)
    A, w = X.T @ X, rng.standard_normal(order) / X.std(axis=0)
    b = A @ w
    contenders = {
        "quadopt": lambda: quadopt.solve(A, b).w,
        "solve": lambda: solve(A, b),
        'solve(assume_a="pos")': lambda: solve(A, b, assume_a="pos"),
        "cho_factor + cho_solve": lambda: cho_solve(cho_factor(A), b),
        "dposv": lambda: lapack.dposv(A.T, b, lower=1)[1],
    }
    race(f"dense order {order:,}", contenders, lambda found: error(found, w))


def run():
    for order in (10, 30, 100, 300, 1000, 4000, 8000):
        case(order)
