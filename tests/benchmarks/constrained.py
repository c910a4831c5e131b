"""Bounds and linear constraints. It needs piqp and daqp."""

import daqp
import numpy as np
import piqp
from scipy import ndimage, optimize, sparse
from scipy.sparse.linalg import LinearOperator

import quadopt
from tests.benchmarks.harness import geometric_mean, measure, race
from tests.benchmarks.sparse import DATA
from tests.helpers import error, grid
from tests.programs import error_of, maros_meszaros, portfolio


def piqp_solver(A, b, constraints, lower=-np.inf, upper=np.inf):
    """Return a function that sets it up, at 1e-9."""
    C, lo, hi = constraints
    equal, form = lo == hi, sparse.csc_matrix if sparse.issparse(A) else np.asfortranarray
    data = form(A), -b, form(C[equal]), lo[equal], form(C[~equal]), lo[~equal], hi[~equal]

    def set_up():
        solver = piqp.SparseSolver() if sparse.issparse(A) else piqp.DenseSolver()
        settings = solver.settings
        settings.eps_abs = settings.eps_rel = 1e-9
        settings.eps_duality_gap_abs = settings.eps_duality_gap_rel = 1e-9
        solver.setup(*data, np.full(len(b), lower), np.full(len(b), upper))
        return solver

    return set_up


def by_piqp(solver):
    solver.solve()
    return solver.result.x.copy()


def collection():
    def case(path):
        A, b, limits = maros_meszaros(path)
        solution, ours, _ = measure(lambda: quadopt.solve(A, b, check=False, **limits), 1)
        set_up = piqp_solver(A, b, **limits)
        theirs, wrong = measure(lambda: set_up().solve(), 1)[1], error_of(A, b, solution, **limits)
        print(f"{path.stem:<10}{1000 * ours:>10.1f} ms, PIQP{theirs / ours:>7.2f}×  {wrong:.0e}")
        return ours, theirs, wrong if solution.converged else np.inf

    paths = sorted(DATA.glob("qp/maros*/*.mat"))
    A, b, limits = maros_meszaros(paths[0])
    quadopt.solve(A, b, **limits)  # compiling takes so long that the run would not be repeated
    ours, theirs, wrong = np.transpose([case(path) for path in paths])
    slow = theirs >= 0.01
    print(f"=> {np.sum(wrong <= 1e-9)} of {len(wrong)} to 1e-9, median {np.median(wrong):.0e}")
    print(
        f"=> {slow.sum()} on which PIQP takes 10 ms: {geometric_mean((theirs / ours)[slow]):.2f}×"
    )
    print(f"=> the others: {1000 * np.median((ours - theirs)[~slow]):.1f} ms slower, at the median")


def portfolios():
    def case(A, b, limits):
        (C, lo, hi), d, set_up = limits["constraints"], len(b), piqp_solver(A, b, **limits)
        high, low = np.append(np.full(d, 1e30), hi), np.append(np.zeros(d), lo)
        sense = np.append(np.zeros(d), 5 * (lo == hi)).astype(np.int32)
        contenders = {
            "quadopt": lambda: quadopt.solve(A, b, **limits).w,
            "PIQP": lambda: by_piqp(set_up()),
            "DAQP": lambda: daqp.solve(A, -b, C, high, low, sense)[0],
        }
        w = contenders["DAQP"]()
        race(f"{d} assets, {np.sum(w > 1e-9)} held", contenders, lambda found: error(found, w))

    for assets in 500, 2000:
        case(*portfolio(np.random.default_rng(0), assets))


def controllers():
    def case(name):
        files = [np.load(DATA / f"qp/mpc/{name}{i}.npz") for i in range(30)]
        A, C, steps = files[0]["P"], files[0]["G"], [(-file["q"], file["h"]) for file in files]
        lo, sense = np.full(len(C), -np.inf), np.zeros(len(C), np.int32)
        problem = quadopt.QuadraticProblem(A, steps[0][0], constraints=(C, lo, steps[0][1]))
        solver = piqp_solver(A, steps[0][0], (C, lo, steps[0][1]))()
        contenders = {
            "quadopt": lambda: [
                problem.with_rhs(b).with_constraints((C, lo, hi)).solve().w for b, hi in steps
            ],
            "PIQP": lambda: [solver.update(c=-b, h_u=hi) or by_piqp(solver) for b, hi in steps],
            "DAQP": lambda: [daqp.solve(A, -b, C, hi, lo, sense)[0] for b, hi in steps],
        }
        W = np.transpose(contenders["DAQP"]())
        race(
            f"30 steps of {name}, {C.shape}",
            contenders,
            lambda found: error(np.transpose(found), W),
        )

    case("LIPMWALK")
    case("WHLIPBAL")


def non_negative():
    def case(title, X, w):
        y = X @ w + 0.01 * rng.standard_normal(len(X))
        contenders = {
            "quadopt": lambda: quadopt.ridge(X, y, 0, lower=0).coef,
            "nnls": lambda: optimize.nnls(X, y, maxiter=50_000)[0],
        }
        fitted = X @ contenders["nnls"]()
        race(f"w >= 0, {X.shape} {title}", contenders, lambda found: error(X @ found, fitted))

    rng = np.random.default_rng(0)
    decays = np.exp(-np.linspace(0, 5, 60)[:, None] * np.geomspace(0.05, 50, 1000))
    case("decaying exponentials", decays, np.isin(np.arange(1000), [300, 520, 700]))
    X = rng.standard_normal((384, 900))
    X[:, 1:] += 0.7 * X[:, :-1]
    case("correlated columns", X + rng.standard_normal((384, 1)) + 1, rng.random(900) < 0.2)


def deblurring():
    """Count the products with A until the error is 1e-6."""
    shape, products = (128, 128), []

    def times(v):
        products.append(None)
        blurred = ndimage.gaussian_filter(v.reshape(shape), 2, mode="wrap")
        return ndimage.gaussian_filter(blurred, 2, mode="wrap").ravel() + 2e-3 * v

    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.standard_normal(shape), 4).ravel() > 0
    b = times(1.0 * image) + 0.003 * rng.standard_normal(image.size)
    A = LinearOperator((len(b),) * 2, times, dtype=float)
    w = quadopt.solve(A, b, lower=0, upper=1).w

    def lbfgsb(callback):
        optimize.minimize(
            lambda v: (v @ (0.5 * (Av := times(v)) - b), Av - b), np.zeros(len(b)), jac=True,
            bounds=optimize.Bounds(0, 1), callback=callback, options={"ftol": 0, "gtol": 0},
        )  # fmt: skip

    def ours(callback):
        quadopt.solve(A, b, lower=0, upper=1, callback=callback)

    for name, run in ("quadopt", ours), ("L-BFGS-B", lbfgsb):
        products.clear()
        seen = []
        run(lambda v, seen=seen: seen.append((error(v, w), len(products))))
        reached = next((count for wrong, count in seen if wrong <= 1e-6), None)
        print(f"{name}: {reached} products to 1e-6, and {len(products)} to {min(seen)[0]:.0e}")


def obstacle():
    for side in 150, 300, 600:
        x, A = np.linspace(-1, 1, side), grid(side)
        b, floor = np.full(side**2, -2 / side**2), 0.3 - np.add.outer(x**2, x**2).ravel()
        ours = measure(lambda A=A, b=b, floor=floor: quadopt.solve(A, b, lower=floor))[1]
        one = measure(lambda A=A: quadopt.factorize(A))[1]
        print(f"obstacle {side}^2: {ours:.2f} s, or {ours / one:.1f} factorisations")


def run():
    for part in collection, portfolios, controllers, non_negative, deblurring, obstacle:
        part()
