"""Cross-validated ridge on a Dask cluster, with generated rows that never reach the client."""

import dask.array as da
import numpy as np
from distributed import Client

import quadopt

if __name__ == "__main__":
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        rng = da.random.default_rng(0)
        X = rng.random((400_000, 20), chunks=(50_000, 20))
        y = X @ np.linspace(-1, 1, 20) + rng.standard_normal(400_000, chunks=50_000)

        fit = quadopt.ridge_cv(X, y, cv=5, fit_intercept=True)
        print(f"lam {fit.lam:.3g}, held-out error {fit.cv_error.min():.4f}")
        print(f"training error {((fit.predict(X) - y) ** 2).mean().compute():.4f}")
