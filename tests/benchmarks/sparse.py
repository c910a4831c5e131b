"""Iterative and automatic sparse solves, and sparse ridge."""

import os
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.linear_model import Ridge

import quadopt
from tests.benchmarks.harness import geometric_mean, race
from tests.helpers import error, grid, zipf
from tests.meshes import clamped, elasticity, poisson, triangulated

GRIDS = [(100, 2), (500, 2), (1000, 2), (22, 3), (35, 3), (60, 3)]
ELEMENTS = [
    (poisson, 100_000, 2), (poisson, 50_000, 3),
    (elasticity, 40_000, 2), (elasticity, 4000, 3), (elasticity, 20_000, 3),
]  # fmt: skip
DATA = Path(os.environ.get("QUADOPT_DATA", Path(__file__).parents[3] / "shared" / "data"))


def public():
    files = sorted(DATA.glob("matrices/*.mtx.gz"))
    return [(path.name[:-7], scipy.io.mmread(path)) for path in files if "zenios" not in path.name]


def meshes(grids=GRIDS):
    for side, k in grids:
        yield f"grid {side}^{k}", grid(side, k)
    for assemble, count, k in ELEMENTS:
        points, cells = triangulated(count, k)
        yield f"{assemble.__name__} in {k}-D", clamped(assemble(points, cells), points)[0]


def systems(named):
    for name, A in named:
        A = sparse.csc_matrix(A, dtype=float)
        w = np.random.default_rng(0).standard_normal(A.shape[0]) / np.sqrt(A.diagonal())
        yield f"{name}, order {len(w):,}", A, A @ w, w


def summarise(results):
    for name in list(results[0])[1:]:
        ratios = [result[name] for result in results if name in result]
        print(
            f"=> {name}: geometric mean {geometric_mean(ratios):.2f}×, "
            f"from {min(ratios):.2f}× to {max(ratios):.2f}×, over {len(ratios)}"
        )


def iterative():
    def case(title, A, b, w, jacobi):
        A, inverse = A.tocsr(), 1 / A.diagonal()
        M = LinearOperator(A.shape, lambda r: inverse * r, dtype=float) if jacobi else None
        solver = quadopt.ConjugateGradient("jacobi" if jacobi else None)
        contenders = {
            "quadopt": lambda: quadopt.solve(A, b, solver, tol=1e-8, max_iter=5000, check=False).w,
            "SciPy cg": lambda: cg(A, b, rtol=1e-8, maxiter=5000, M=M)[0],
        }
        return race(f"cg, Jacobi {jacobi}, {title}", contenders, lambda found: error(found, w))

    for jacobi in (True, False):
        summarise(
            [
                case(*system, jacobi)
                for system in systems(chain(public(), meshes([*GRIDS, (100, 3)])))
            ]
        )


def auto():
    def case(title, A, b, w):
        solvers = ["auto", "cg"] if "100^3" in title else ["auto", "cg", "cholesky"]
        ratios = race(
            title,
            {s: lambda s=s: quadopt.solve(A, b, s, check=False) for s in solvers},
            lambda solution: error(solution.w, w) if solution.converged else np.inf,
        )
        if not quadopt.solve(A, b, "cg", check=False).converged:
            del ratios["cg"]
        return {"auto": 1, "our best solver": min(list(ratios.values())[1:])}

    summarise([case(*system) for system in systems(chain(public(), meshes([*GRIDS, (100, 3)])))])


def in_turn():
    def case(title, A, b, w):
        B = np.random.default_rng(0).standard_normal((200, len(b)))

        def solves(solver, count=200):
            problem = quadopt.QuadraticProblem(A, b)
            for row in B[:count][::-1]:
                solution = problem.with_rhs(row).solve(solver)
            return solution.w

        reference = solves("cholesky", 1)
        contenders = {
            "auto": lambda: solves("auto"),
            "cholesky": lambda: solves("cholesky"),
            "cg, two solves": lambda: solves("cg", 2),
        }
        _, direct, cg = race(f"200 solves, {title}", contenders, partial(error, reference)).values()
        return {"auto": 1, "our best solver": min(direct, 100 * cg)}

    summarise([case(*system) for system in systems(meshes([g for g in GRIDS if g != (1000, 2)]))])


def ridge():
    for n, d in (200_000, 50_000), (20_000, 200_000):
        X, y = zipf(np.random.default_rng(0), n, d)
        coef = Ridge(1.0, tol=1e-14).fit(X, y).coef_
        contenders = {
            "quadopt": lambda X=X, y=y: quadopt.ridge(X, y, 1.0, fit_intercept=True).coef,
            "scikit-learn": lambda X=X, y=y: Ridge(1.0).fit(X, y).coef_,
        }
        race(f"sparse ridge {n:,} × {d:,}", contenders, lambda w, coef=coef: error(w, coef))


def run():
    for part in iterative, auto, in_turn, ridge:
        part()
