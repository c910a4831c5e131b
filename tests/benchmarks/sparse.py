"""Sparse systems and sparse ridge. CHOLMOD joins in where scikit-sparse 0.4 is installed."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, spsolve
from sklearn.linear_model import Ridge

import quadopt
from tests.benchmarks.harness import geometric_mean, race
from tests.helpers import error, grid, zipf

MESHES = [(224, 2), (500, 2), (1000, 2), (40, 3), (60, 3)]
DATA = Path(os.environ.get("QUADOPT_DATA", Path(__file__).parents[3] / "shared" / "data"))
HAS_CHOLMOD = find_spec("sksparse")
if HAS_CHOLMOD:
    from sksparse import cholmod


def systems(meshes=MESHES):
    files = sorted(DATA.glob("matrices/*.mtx.gz"))
    named = [(path.name[:-7], scipy.io.mmread(path)) for path in files if "zenios" not in path.name]
    for name, A in named + [(f"mesh {side}^{k}", grid(side, k)) for side, k in meshes]:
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


def direct(superlu=True):
    def case(title, A, b, w):
        contenders = {"quadopt": lambda: quadopt.solve(A, b, "cholesky").w}
        if HAS_CHOLMOD:
            contenders["CHOLMOD"] = lambda: cholmod.cholesky(A)(b)
        if superlu and "60^3" not in title:  # where it takes many minutes
            contenders["spsolve"] = lambda: spsolve(A, b)
        return race(f"cholesky, {title}", contenders, lambda found: error(found, w))

    summarise([case(*system) for system in systems()])


def refactor():
    def case(title, A, b, w):
        steps = [A * (1 + i / 50) for i in range(50)][::-1]

        def ours():
            problem = quadopt.QuadraticProblem(A, b)
            return [problem.with_matrix(step).solve("cholesky").w for step in steps][-1]

        def theirs():
            factor = cholmod.analyze(A)
            return [factor.cholesky_inplace(step) or factor(b) for step in steps][-1]

        contenders = {"quadopt": ours} | ({"CHOLMOD": theirs} if HAS_CHOLMOD else {})
        return race(f"50 refactorisations, {title}", contenders, lambda found: error(found, w))

    summarise([case(*system) for system in systems([(224, 2), (500, 2), (40, 3)])])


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
        summarise([case(*system, jacobi) for system in systems([*MESHES, (100, 3)])])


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

    summarise([case(*system) for system in systems([*MESHES, (100, 3)])])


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
    for part in direct, refactor, iterative, auto, ridge:
        part()
