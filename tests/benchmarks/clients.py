"""Bounds, kernel ridge and Newton's method. OSQP and Clarabel are called directly."""

import clarabel
import numpy as np
import osqp
from scipy import linalg, optimize, sparse
from sklearn.kernel_ridge import KernelRidge

import quadopt
from tests.benchmarks.harness import race
from tests.helpers import error, grid, logistic, regression


def conic_solvers(A, b, lower):
    upper_triangle, identity = (
        sparse.csc_matrix(sparse.triu(A)),
        sparse.identity(len(b), format="csc"),
    )

    def by_osqp():
        model = osqp.OSQP()
        model.setup(upper_triangle, -b, identity, lower, np.full(len(b), np.inf), verbose=False,
                    eps_abs=1e-8, eps_rel=1e-8, polishing=True, max_iter=20_000)  # fmt: skip
        return model.solve().x

    def by_clarabel():
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        cone = [clarabel.NonnegativeConeT(len(b))]
        return np.array(
            clarabel.DefaultSolver(upper_triangle, -b, -identity, -lower, cone, settings).solve().x
        )

    return {"OSQP": by_osqp, "Clarabel": by_clarabel}


def non_negative_case(title, X, y):
    A, b, w = X.T @ X, X.T @ y, optimize.nnls(X, y)[0]

    def by_nnls():
        R = linalg.cholesky(A)
        return optimize.nnls(R, linalg.solve_triangular(R, b, "T"))[0]

    contenders = {"quadopt": lambda: quadopt.solve(A, b, lower=0).w, "nnls": by_nnls}
    contenders |= conic_solvers(A, b, np.zeros(1000))
    title = f"w ≥ 0, dense order 1,000, {title}: {np.count_nonzero(w)} free"
    race(title, contenders, lambda found: error(found, w))


def non_negative():
    rng = np.random.default_rng(0)
    X, y = regression(rng, 2000, 1000)
    w = np.maximum(rng.standard_normal(1000), 0) / X.std(axis=0)
    non_negative_case("a mixture", X, X @ w + 10 * rng.standard_normal(2000))
    non_negative_case("nearly all at the bound", X, y)


def obstacle():
    x, y = np.meshgrid(*[np.linspace(-1, 1, 302)[1:-1]] * 2)
    A, b = grid(300), np.full(90_000, -2 * (2 / 301) ** 2)
    lower = (0.4 - (x**2 + y**2) + 0.1 * np.sin(7 * x) * np.cos(5 * y)).ravel()
    held = quadopt.solve(A, b, lower=lower).active != 0
    w = np.where(held, lower, 0)  # SuperLU's answer on that face, once it is seen to be optimal
    w[~held] = sparse.linalg.spsolve(A[~held][:, ~held], (b - A @ w)[~held])
    assert (w >= lower).all() and (A @ w - b)[held].min() >= 0

    def by_lbfgsb():
        return optimize.minimize(
            lambda v: (v @ (0.5 * (Av := A @ v) - b), Av - b), np.maximum(lower, 0), jac=True,
            method="L-BFGS-B", bounds=optimize.Bounds(lower), options={"ftol": 1e-14, "gtol": 0},
        ).x  # fmt: skip

    contenders = {"quadopt": lambda: quadopt.solve(A, b, lower=lower).w, "L-BFGS-B": by_lbfgsb}
    race("obstacle, 300²", contenders | conic_solvers(A, b, lower), lambda found: error(found, w))


def kernel_case(n, gamma):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 8))
    y = np.sin(X[:, :3].sum(axis=1)) + 0.1 * rng.standard_normal(n)
    contenders = {
        "quadopt": lambda: quadopt.kernel_ridge(X, y, 0.1, gamma=gamma, progress=False).dual_coef
    }
    if n <= 20_000:
        contenders["KernelRidge"] = lambda: (
            KernelRidge(0.1, kernel="rbf", gamma=gamma).fit(X, y).dual_coef_
        )
    rows = np.exp(-gamma * ((X[:200, None] - X) ** 2).sum(axis=2))
    title = f"kernel ridge, {n:,} × 8, gamma {gamma} (the error is the residual on 200 rows)"
    race(title, contenders, lambda alpha: error(rows @ alpha + 0.1 * alpha[:200], y[:200]))


def kernel():
    for gamma in (0.05, 0.001, 0.2, 0.5, 2, 100):
        kernel_case(10_000, gamma)


def large_kernel():
    kernel_case(60_000, 0.05)


def newton():
    rng = np.random.default_rng(0)
    X, score = regression(rng, 100_000, 200)
    model = logistic(X, 1.0 * (score - score.mean() > 8 * rng.logistic(size=len(X))), 1.0)
    fun, grad, hess, hessp = model.values()
    start = np.zeros(200)

    def by_scipy(method, **keywords):
        return lambda: optimize.minimize(fun, start, jac=grad, method=method, **keywords).x

    w = by_scipy("trust-exact", hess=hess)()
    for _ in range(2):
        w -= np.linalg.solve(hess(w), grad(w))
    contenders = {
        "quadopt": lambda: quadopt.newton(fun, start, grad=grad, hess=hess).w,
        **{
            name: by_scipy(name, hess=hess)
            for name in ("trust-exact", "dogleg", "Newton-CG", "trust-ncg")
        },
        "L-BFGS-B, 300 steps": by_scipy("L-BFGS-B", options={"maxiter": 300}),
        "quadopt, hessp": lambda: quadopt.newton(fun, start, grad=grad, hessp=hessp).w,
        "trust-ncg, hessp": by_scipy("trust-ncg", hessp=hessp),
    }
    race("logistic regression, 100,000 × 200", contenders, lambda found: error(found, w))


def run():
    for part in non_negative, obstacle, kernel, large_kernel, newton:
        part()
