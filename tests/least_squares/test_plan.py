"""Which route each kind of input takes, and each threshold from both sides."""

import numpy as np
import pytest
from scipy import sparse

import quadopt
from quadopt.least_squares import plan as p
from quadopt.least_squares.plan import Options, Shape, plan, single_pays, spectrum_pays
from tests.helpers import error, regression

AUTO, CG, DIRECT = Options(), Options(automatic=False), Options(automatic=False, direct=True)
BIG, ROWS, COLUMNS = p.DENSE_FACTOR_UP_TO, p.SPARSE_DUAL_UP_TO, p.STACKED_QR_UP_TO
ROUTES = [
    (Shape(100, 99), AUTO, "primal, stacked_qr"),
    (Shape(100, 100), AUTO, "dual, primal, stacked_qr"),
    (Shape(20, COLUMNS), AUTO, "dual, stacked_qr"),
    (Shape(20, COLUMNS + 1), AUTO, "dual, row_space_qr"),
    (Shape(500, 1000), AUTO, "dual, primal, stacked_qr"),
    (Shape(500, 1001), AUTO, "dual, row_space_qr"),
    (Shape(100, 300), CG._replace(preconditioned=True), "primal, row_space_qr"),
    (Shape(100, 200), Options(precise=True), "primal, stacked_qr"),
    (Shape(100, 201), Options(precise=True), "row_space_qr"),
    (Shape(100, 400, 49), AUTO, "dual, row_space_qr"),
    (Shape(100, 400, 50), AUTO, "primal, row_space_qr"),
    (Shape(100, 401, 50), AUTO, "row_space_qr"),
    (Shape(100, 401, 401), AUTO, "dual, row_space_qr"),
    (Shape(100, 5, 5, small=True), AUTO, "every_digit, stacked_qr"),
    (Shape(100, 5, 5, small=True), Options(every_digit=False), "primal, stacked_qr"),
    (Shape(100, 5, 4, small=True), AUTO, "primal, stacked_qr"),
    (Shape(5, 5, 5, small=True), AUTO, "stacked_qr"),
    (Shape(100, 5, underflows=True), AUTO, "stacked_qr"),
    (Shape(ROWS, 10**5, dense=False), AUTO, "dual, row_space_qr"),
    (Shape(ROWS + 1, 10**5, dense=False), AUTO, "primal, row_space_qr"),
    (Shape(ROWS + 1, 10**5, dense=False), DIRECT, "dual, row_space_qr"),
    (Shape(10**5, BIG, BIG, dense=False), AUTO, "primal cholesky, stacked_qr"),
    (
        Shape(10**5, BIG + 1, BIG + 1, dense=False),
        AUTO,
        "primal plain_cg, primal cholesky, stacked_qr",
    ),
    (Shape(10**5, BIG + 1, 1, dense=False), AUTO, "primal, primal cholesky, stacked_qr"),
    (
        Shape(10**5, 9000, 9000, False, sparse_product=True),
        AUTO,
        "primal cholesky, primal plain_cg, stacked_qr",
    ),
]


@pytest.mark.parametrize(("shape", "options", "expected"), ROUTES)
def test_the_plan(shape, options, expected):
    names = (
        f"{r.form.name} {r.method.name}".lower().removesuffix(" asked")
        for r in plan(shape, options)
    )
    assert ", ".join(names) == expected


def test_the_float32_thresholds():
    long, short = 10**6, p.SINGLE_FROM
    assert single_pays(long, short, 1) and not single_pays(long, short - 1, 1)
    assert single_pays(long, 2 * short, 1, True) and not single_pays(long, 2 * short - 1, 1, True)
    assert single_pays(long, 20 * p.SIDE_PER_TARGET, 20) and not single_pays(
        long, 20 * p.SIDE_PER_TARGET, 21
    )
    assert single_pays(2000, 1000, 1) and not single_pays(1999, 1000, 1)


def test_the_spectrum_thresholds():
    tall, square = Shape(10**6, 10), Shape(10_001, 10_000)
    assert spectrum_pays(tall, p.FEW_PENALTIES + 1) and not spectrum_pays(tall, p.FEW_PENALTIES)
    assert spectrum_pays(square, p.FACTORS_PER_SPECTRUM) and not spectrum_pays(
        square, p.FACTORS_PER_SPECTRUM - 1
    )
    assert not spectrum_pays(Shape(10, 10), 99)


@pytest.mark.parametrize(
    ("shape", "lam", "change", "solver", "words"),
    [
        ((200, 5), 1, np.asarray, "cholesky", "direct solve"),
        ((20, 50), 1, np.asarray, "cholesky", "the dual"),
        ((9000, 500), 1, np.asarray, "cholesky", "float32 factor"),
        ((200, 5), 0, lambda X: X[:, [0, 0, 1]], "qr", "singular"),
        ((200, 5), [[1, 2, 3, 4]], np.asarray, "spectral", "one decomposition"),
        ((2000, p.CHEAP_FACTOR_UP_TO), 1e6, sparse.csr_array, "cholesky", "costs less"),
        (
            (2000, p.CHEAP_FACTOR_UP_TO + 1),
            1e6,
            lambda X: sparse.random_array(X.shape, density=0.1, rng=0),
            "cg",
            "cheaper",
        ),
    ],
)
def test_what_runs(rng, shape, lam, change, solver, words):
    X, y = regression(rng, *shape, k=4)
    solution = quadopt.ridge(change(X), y, lam).solution
    assert solution.solver == solver and words in solution.reason


@pytest.mark.parametrize("intercept", [False, True])
def test_a_large_banded_least_squares_problem_is_factored(intercept):
    n = 20_000
    D = sparse.diags_array([-1.0, 3, -3, 1], offsets=range(4), shape=(n - 3, n))
    X, w = sparse.vstack([sparse.eye_array(n), 1e3 * D]), np.sin(np.linspace(0, 9, n))
    fit = quadopt.ridge(X, X @ w + intercept, 0, fit_intercept=intercept, max_iter=20)
    assert error(fit.coef, w) < 1e-10
