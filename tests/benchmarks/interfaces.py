"""The estimators, streams and Dask. dask-ml joins in where it is installed."""

import time
from importlib.util import find_spec

import numpy as np
from sklearn import kernel_ridge, linear_model

import quadopt
import quadopt.sklearn as ours
from tests.benchmarks.harness import peak_memory, race
from tests.helpers import error, regression

GRID = (0.1, 1.0, 10.0)
FUNCTIONS = {
    "Ridge": lambda X, y: quadopt.ridge(X, y, 1.0, fit_intercept=True).coef,
    "RidgeCV": lambda X, y: quadopt.ridge_cv(X, y, GRID, fit_intercept=True).coef,
    "BayesianRidge": lambda X, y: quadopt.bayesian_ridge(X, y, fit_intercept=True).coef,
    "KernelRidge": lambda X, y: quadopt.kernel_ridge(X, y, 1.0, gamma=0.01).dual_coef,
}


def estimator_case(name, n, d, small):
    X, y = regression(np.random.default_rng(0), n, d, spread=0.3)
    y = np.where(y > np.median(y), 1, -1) if "Classifier" in name else y
    kernel = name == "KernelRidge"
    settings, attribute = (
        ({"kernel": "rbf", "gamma": 0.01}, "dual_coef_") if kernel else ({}, "coef_")
    )

    def fitted(module):
        return lambda: getattr(getattr(module, name)(**settings).fit(X, y), attribute)

    def function():
        return FUNCTIONS[name.replace("Classifier", "")](X, y)

    other = (
        {"scikit-learn": fitted(kernel_ridge if kernel else linear_model)}
        if small
        else {"function": function}
    )
    expected = function()
    race(f"{name}, {n:,} × {d}", {"estimator": fitted(ours), **other}, lambda w: error(w, expected))


def estimators():
    for name in ours.__all__:
        estimator_case(name, 100, 10, True)
        estimator_case(name, *((6000, 8) if name == "KernelRidge" else (200_000, 200)), False)


def stream():
    rng = np.random.default_rng(0)
    for rows in (50_000, 5000):
        chunks = [regression(rng, rows, 100) for _ in range(200_000 // rows)]
        order = [chunks[i % len(chunks)] for i in range(50_000_000 // rows)]

        def accumulate(order=order):
            total = quadopt.RidgeAccumulator()
            for X, y in order:
                total.update(X, y)
            return total.fit(1.0, fit_intercept=True).coef

        X, y = (np.concatenate(parts) for parts in zip(*chunks))
        coef = quadopt.ridge(X, y, 1 / 250, fit_intercept=True).coef
        contenders = {
            "quadopt": accumulate,
            "chunk.T @ chunk": lambda order=order: sum(X.T @ X for X, _ in order),
        }
        title = f"stream of 50,000,000 × 100, in chunks of {rows:,}"
        race(title, contenders, lambda w, coef=coef: error(w, coef) if w.ndim == 1 else np.nan)


def cluster():
    import dask.array as da
    from distributed import Client, LocalCluster

    w = np.linspace(-1, 1, 100)

    def data(rows):
        X = da.random.default_rng(0).random((rows, 100), chunks=(50_000, 100))
        return X, X @ w + 3

    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB", "silence_logs": 50}
    with LocalCluster(host="127.0.0.1", dashboard_address=None, **settings) as local, Client(local):
        quadopt.ridge(*data(200_000), 0.0)
        for rows in (1_000_000, 5_000_000, 20_000_000):
            fit, seconds, peak = peak_memory(
                lambda rows=rows: quadopt.ridge(*data(rows), 0.0, fit_intercept=True)
            )
            cost = f"{seconds:.2f} s, client {peak / 1e6:.0f} MB"
            print(f"Dask, {rows * 800 / 1e9:.1f} GB: {cost}, error {error(fit.coef, w):.0e}")
        if find_spec("dask_ml"):
            from dask_ml.linear_model import LinearRegression

            start = time.perf_counter()
            coef = LinearRegression().fit(*data(1_000_000)).coef_
            print(
                f"dask-ml, 0.8 GB: {time.perf_counter() - start:.2f} s, error {error(coef, w):.0e}"
            )


def run():
    for part in estimators, stream, cluster:
        part()
