"""Fit a CSV file chunk by chunk, without ever holding it whole. The file is generated first."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import quadopt

with tempfile.TemporaryDirectory() as folder:
    path, rng = Path(folder, "readings.csv"), np.random.default_rng(0)
    table = pd.DataFrame({"time": 1.7e9 + np.arange(50_000), "load": rng.random(50_000)})
    table["heat"] = 1e-4 * (table.time - 1.7e9) + 3 * table.load + rng.standard_normal(50_000)
    table.to_csv(path, index=False)

    stream = quadopt.RidgeAccumulator()
    for chunk in pd.read_csv(path, chunksize=5000):
        stream.update(chunk[["time", "load"]], chunk["heat"])

print(stream.fit(lam=1.0, fit_intercept=True).summary(stream))
