"""First calls in a new process, with an empty compiler cache and then a warm one."""

import os
import subprocess
import sys
import tempfile
import time

CALLS = {
    "import and a small fit": "quadopt.ridge(np.eye(100, 10), np.ones(100), 1.0)",
    "first large fit": "quadopt.ridge(np.eye(10**5, 100), np.ones(10**5), 1.0, fit_intercept=True)",
    "sparse solve, order 1,000": "quadopt.solve(grid(10, 3), np.ones(1000), 'cholesky')",
    "sparse solve, order 90,000": "quadopt.solve(grid(300), np.ones(90_000))",
    "small, with constraints": "quadopt.solve(np.eye(3), [1, 2, 3], constraints=([1, 1, 1], 1, 1))",
    "sparse, with constraints": "quadopt.solve(A := grid(40), [1] * 1600, constraints=(A, 0, 0.5))",
    "a stack": "quadopt.solve(np.ones((9, 1, 1)), np.ones((9, 1)))",
    "a rolling fit": "quadopt.rolling_ridge(np.eye(9, 2), np.ones(9), 1.0, 3)",
}


def run():
    for title, call in CALLS.items():
        code = f"import numpy as np, quadopt; from tests.helpers import grid; {call}"
        with tempfile.TemporaryDirectory() as cache:
            seconds = []
            for _ in range(2):
                start = time.perf_counter()
                environment = os.environ | {"NUMBA_CACHE_DIR": cache}
                subprocess.run([sys.executable, "-c", code], env=environment, check=True)
                seconds.append(time.perf_counter() - start)
        print(f"{title:<40} first {seconds[0]:.2f} s, then {seconds[1]:.2f} s")
