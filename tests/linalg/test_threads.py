"""Threads, fork and global state."""

import multiprocessing
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info

import quadopt
from quadopt.linalg import threads
from tests.helpers import error, grid, regression


def fit(_=None):
    X, y = regression(np.random.default_rng(0), 30_000, 20)
    return quadopt.ridge(X, y, 1.0, fit_intercept=True).coef


def state():
    limits = sorted(library["num_threads"] for library in threadpool_info())
    return limits, list(warnings.filters), np.geterr()


def test_concurrent_calls_agree_and_leave_no_trace():
    alone, before = fit(), state()
    with ThreadPoolExecutor(4) as pool:
        assert all(error(coef, alone) < 1e-12 for coef in pool.map(fit, range(16)))
    assert state() == before
    np.testing.assert_array_equal(fit(), alone)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_works_after_fork():
    parent = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit).get(60), parent)


def test_small_problems_load_no_compiler_and_no_extra():
    code = """
import sys, numpy as np, scipy.sparse as sp, quadopt
quadopt.ridge(np.eye(3), np.ones(3), 1.0)
for solver in ("auto", "cholesky", "cg"):
    quadopt.solve(sp.eye_array(1000), np.ones(1000), solver)
assert not {"numba", "pandas", "matplotlib", "sklearn", "cvxpy", "dask"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs signals")
@pytest.mark.parametrize(
    "call",
    ["quadopt.solve(A, b, 'gd')", "quadopt.ridge(X, X[:, 0], 1e-9, solver='gd', tol=0)"],
    ids=["sparse", "ridge"],
)
def test_ctrl_c_stops_a_long_solve_and_leaves_no_trace(call):
    code = f"""
import os, signal, threading, numpy as np, quadopt
from threadpoolctl import threadpool_info
from tests.helpers import grid, regression
A, b, X = grid(400), np.ones(160_000), regression(np.random.default_rng(0), 50_000, 40)[0]
quadopt.solve(A, b, "cg", tol=0.9)
before = threadpool_info()
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    assert threadpool_info() == before and quadopt.ridge(X, X[:, 0], 1.0).solution.converged
    print("stopped")
"""
    root = Path(__file__).parents[2]
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=root, timeout=120) == b"stopped\n"
    )


@pytest.mark.parametrize(("module", "extra"), [("matplotlib.pyplot", "plot"), ("cvxpy", "cvxpy")])
def test_an_optional_feature_names_its_extra(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    report = quadopt.compare(quadopt.QuadraticProblem([[1]], [1]), [extra.replace("plot", "cg")])
    if extra == "cvxpy":
        assert "'cvxpy' extra" in report.rows[0].message
    else:
        with pytest.raises(ImportError, match="'plot' extra"):
            report.plot()


def test_ctrl_c_while_restoring_the_limits_still_restores_them(monkeypatch):
    before, set_limits, calls = state(), threads._set_limits, []

    def interrupted(limits):
        calls.append(limits)
        if len(calls) == 2:
            raise KeyboardInterrupt
        set_limits(limits)

    monkeypatch.setattr(threads, "_set_limits", interrupted)
    with pytest.raises(KeyboardInterrupt), threads.serial_blas():
        pass
    assert state() == before


def compiled(_=None):
    """One call of each kernel that runs on our threads."""
    rng, n = np.random.default_rng(0), 4000
    (X, y), D = regression(rng, n, 3), quadopt.differences(n)
    lams = np.geomspace(1, 1e6, 16)
    return np.concatenate([
        quadopt.ridge_cv(sparse.eye_array(n), y.cumsum(), lams, penalty=D).cv_error,
        quadopt.rolling_ridge(X, y, 1.0, 50).coefs[-1],
        quadopt.ridge_by_group(X, y, 1.0, np.arange(n) % 200).coefs[-1],
        quadopt.ridge(X[:50], y.reshape(50, -1).repeat(8, axis=1), 0, lower=0).coef[:, -1],
        quadopt.factorize(grid(100)).inverse_diagonal()[:9],
        quadopt.solve(grid(30), y[:900], lower=0, constraints=(np.ones(900), 1, 1)).w,
    ])  # fmt: skip


@pytest.mark.filterwarnings("ignore:The best penalty")
def test_the_kernels_agree_on_several_threads_and_after_fork():
    alone, before = compiled(), state()
    with ThreadPoolExecutor(3) as pool:
        assert all(error(found, alone) < 1e-12 for found in pool.map(compiled, range(6)))
    assert state() == before
    if sys.platform == "linux":
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert error(pool.apply_async(compiled).get(60), alone) < 1e-12
