"""Threads, fork and global state."""

import multiprocessing
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import quadopt
from tests.helpers import error, regression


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
