"""Graph Laplacians, at tol=1e-8. approx-chol joins in if it is installed."""

from importlib.util import find_spec

import numpy as np
import pyamg
from scipy.sparse.linalg import LinearOperator, cg

import quadopt
from tests.benchmarks.harness import race
from tests.helpers import grid
from tests.meshes import grounded, neighbours, random_weights, two_phases


def by_elimination(A):
    import approx_chol

    return LinearOperator(A.shape, approx_chol.factorize(A).solve, dtype=float)


def case(title, A):
    b = np.random.default_rng(0).standard_normal(A.shape[0])
    contenders = {
        "quadopt": lambda: quadopt.solve(A, b, tol=1e-8).w,
        "Ruge-Stuben": lambda: cg(
            A, b, rtol=1e-8, M=pyamg.ruge_stuben_solver(A).aspreconditioner()
        )[0],
    }
    if find_spec("approx_chol"):
        contenders["approx-chol"] = lambda: cg(A, b, rtol=1e-8, M=by_elimination(A))[0]
    race(title, contenders, lambda w: np.linalg.norm(b - A @ w) / np.linalg.norm(b))


def run():
    rng = np.random.default_rng(1)
    case("60^3, weights from 1e-6 to 1", grounded(random_weights(rng, 60, 60, 60), rng))
    case("60^3, two phases of contrast 1e6", grounded(two_phases(rng, 60, 60, 60), rng))
    case("8 neighbours of 200,000 points in 4-D", grounded(neighbours(rng, 200_000), rng))
    case("100^3", grid(100, 3))
    case("1000^2", grid(1000))
