"""Everything that users call, beside its peer, on shapes that nothing was tuned to."""

from itertools import chain

import numpy as np
import pandas as pd
import polars as pl
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import spsolve
from sklearn import kernel_ridge, linear_model

import quadopt
import quadopt.sklearn as ours
from tests.benchmarks.fields import FIELDS
from tests.benchmarks.harness import geometric_mean, measure
from tests.helpers import grid, regression, spd, zipf

RNG = np.random.default_rng(7)
FORMS = {
    "C": lambda X: X,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "pandas, mixed": lambda X: pd.DataFrame(X).add_prefix("x").astype({"x1": "f4", "x3": int}),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


def fits(title, X, y, lam=1.0, weights=None, peer=None, **options):
    model = peer or linear_model.Ridge(np.ravel(lam) if np.ndim(lam) else lam)
    return (
        f"ridge {X.shape[0]:,} × {X.shape[1]:,}, {title}",
        lambda: quadopt.ridge(X, y, lam, fit_intercept=True, sample_weight=weights, **options),
        lambda: model.fit(X, y, weights),
    )


def ridge_cases():
    # Among these are both sides of the thresholds for blocks, float32 and the dual.
    shapes = [(10, 3), (3000, 40), (6400, 40), (6700, 40), (11_000, 40), (11_500, 40), (30_000, 40)]
    shapes += [(3_000_000, 3), (90_000, 155), (90_000, 165), (90_000, 235), (90_000, 245)]
    shapes += [(9000, 1300), (1500, 1490), (1490, 1500), (60, 700), (110, 4000), (110, 12_000)]
    shapes += [(300, 70_000)]
    for shape in [*shapes, (10_000_000, 70)]:
        yield fits("C", *regression(RNG, *shape))
    for shape in (700, 12), (400_000, 60), (40_000, 600):
        X, y = regression(RNG, *shape)
        for name, form in list(FORMS.items())[1:]:
            yield fits(name, form(X), y)
        yield fits("weights", X, y, weights=RNG.random(len(X)))
        yield fits("standardised", X, y, standardize=True)
        yield fits("large means", X + 1e4, y)
        yield fits("no penalty", X, y, 0.0)
        yield fits("scales 1e±5", *regression(RNG, *shape, spread=5))
        X[:, 1] = X[:, 0] + 1e-3 * X[:, 1] * X[:, 0].std() / X[:, 1].std()
        yield fits("collinear", X, y)
        X[:, 1] = X[:, 0]  # where scikit-learn needs its SVD to be right
        yield fits("repeated column", X, y, 0.0, peer=linear_model.LinearRegression())
    X, y = regression(RNG, 400, 25_000)
    for name, form in list(FORMS.items())[1:]:
        yield fits(name, form(X), y)
    yield fits("weights", X, y, weights=RNG.random(len(X)))
    yield fits("standardised", X, y, standardize=True)
    for k in 3, 4, 12, 40, 1000:
        X, y = regression(RNG, 25_000, 250, k=k)
        yield fits(f"{k} targets", X, y)
        yield fits(f"{k} penalties", X, y, np.geomspace(1, 100, k)[None])
    X, y = regression(RNG, 20_000, 80)
    yield fits("w ≥ 0", X, y, lower=0, peer=linear_model.Ridge(positive=True, tol=1e-10))
    for shape in (
        (900, 150, 10),
        (150_000, 400, 8),
        (60_000, 9000, 25),
        (1500, 40_000, 60),
        (15_000, 90_000, 30),
    ):
        yield fits("sparse", *zipf(RNG, *shape), peer=linear_model.Ridge(tol=1e-11))


def predict_cases():
    X, y = regression(RNG, 2_500_000, 30)
    for name, form in FORMS.items():
        mine, theirs = (
            quadopt.ridge(form(X[:99]), y[:99], 1.0),
            linear_model.Ridge().fit(form(X[:99]), y[:99]),
        )
        for rows in (form(X[:1]), form(X)):
            title = f"predict {len(rows):,} × 30, {name}"
            yield title, lambda a=mine, r=rows: a.predict(r), lambda a=theirs, r=rows: a.predict(r)


def estimator_cases():
    for name in ours.__all__:
        kernel = name == "KernelRidge"
        for shape in (
            [(35, 4), (1900, 6), (2100, 6), (5000, 20)]
            if kernel
            else [(35, 4), (700, 12), (2500, 30), (70_000, 120), (250, 3000)]
        ):
            X, y = regression(RNG, *shape, spread=0.3)
            y = np.digitize(y, np.quantile(y, [0.3, 0.6])) if "Classifier" in name else y
            variants = [{"kernel": "rbf"}] if kernel else [{}, {"cv": 4}] if "CV" in name else [{}]
            for settings in variants:
                modules = ours, kernel_ridge if kernel else linear_model
                a, b = (getattr(module, name)(**settings) for module in modules)
                title = f"{name}({settings or ''}) {shape[0]:,} × {shape[1]:,}"
                yield title, lambda a=a, X=X, y=y: a.fit(X, y), lambda b=b, X=X, y=y: b.fit(X, y)
        if shape[1] > 20 or kernel:
            for rows in X[:1], X:
                title = f"{name}.predict {len(rows):,} × {shape[1]:,}"
                yield title, lambda a=a, r=rows: a.predict(r), lambda b=b, r=rows: b.predict(r)
    X, y = regression(RNG, 8000, 90)
    lams = np.geomspace(1e-2, 1e4, 30)
    yield (
        "ridge_path 8,000 × 90",
        lambda: quadopt.ridge_path(X, y, lams, fit_intercept=True),
        lambda: linear_model.Ridge(lams).fit(X, np.tile(y[:, None], 30)),
    )


def solve_cases():
    for order, k, condition in [
        (5, 1, 1e2), (17, 1, 1e9), (195, 1, 1e2), (205, 1, 1e2), (600, 1, 1e9), (60, 60, 1e2),
        (1150, 1, 1e2), (1250, 1, 1e2), (2500, 1, 1e9),
        (2500, 20, 1e2), (2500, 30, 1e2), (1500, 1000, 1e2),
    ]:  # fmt: skip
        A, b = spd(RNG, order, condition), RNG.standard_normal((order, k)).squeeze()
        title = f"solve, dense order {order:,}, {k} columns, κ {condition:.0e}"
        yield title, lambda A=A, b=b: quadopt.solve(A, b), lambda A=A, b=b: scipy.linalg.solve(A, b)
    for side, dimensions, k in (
        (9, 2, 1),
        (44, 2, 1),
        (46, 2, 1),
        (330, 2, 1),
        (150, 2, 60),
        (27, 3, 1),
        (400_000, 1, 1),
    ):
        A = sparse.csc_array(grid(side, dimensions))
        b = RNG.standard_normal((A.shape[0], k)).squeeze()
        title = f"solve, mesh {side}^{dimensions}, {k} columns"
        yield title, lambda A=A, b=b: quadopt.solve(A, b), lambda A=A, b=b: spsolve(A, b)


def fields():
    _timed((f"{field.__name__}: {title}", *pair) for field in FIELDS for title, *pair in field())


def general():
    _timed(chain(ridge_cases(), predict_cases(), estimator_cases(), solve_cases()))


def _timed(cases):
    ratios = {}
    for title, *contenders in cases:
        mine, theirs = (measure(contender, rounds=2)[1] for contender in contenders)
        ratios[title] = theirs / mine
        print(f"{ratios[title]:7.2f}× {1000 * mine:10,.3f} ms  {title}", flush=True)
    print(f"\nGeometric mean {geometric_mean(ratios.values()):.2f}× over {len(ratios)}. The worst:")
    for title in sorted(ratios, key=ratios.get)[:12]:
        print(f"{ratios[title]:7.2f}×  {title}")


def run():
    general()
    fields()
