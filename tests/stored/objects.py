"""One of everything that users store. `python -m tests.stored.objects NAME` writes them.

Run it on a release, and keep NAME.pickle and the folder NAME: every later version must open them.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import quadopt
import quadopt.sklearn as estimators

_rng = np.random.RandomState(0)  # the generator whose stream NumPy has frozen
X = _rng.standard_normal((30_000, 3)) + np.array([0, 1e6, 5])
X[:, 2] += 100 * X[:, 0]
Y = X @ _rng.standard_normal((3, 2)) + _rng.standard_normal((30_000, 2))
FRAME, WEIGHTS = pd.DataFrame(X, columns=list("abc")), _rng.uniform(0.5, 2, 30_000)
FEW = slice(24)


def stream(rows):
    targets = pd.DataFrame(Y, columns=["u", "v"])
    return quadopt.RidgeAccumulator().update(FRAME[rows], targets[rows], WEIGHTS[rows])


def build():
    A, y, centred = FRAME[FEW], Y[FEW, 0], {"fit_intercept": True}
    models = {name: getattr(estimators, name)() for name in estimators.__all__}
    models["KernelRidge"].set_params(kernel="rbf")
    return {
        "ridge": quadopt.ridge(A, y, 1.0, standardize=True, **centred),
        "bounded": quadopt.ridge(A, y, 1.0, lower=0, **centred),
        "cv": quadopt.ridge_cv(A, Y[FEW], [0.1, 1, 10], per_target=True, **centred),
        "bayesian": quadopt.bayesian_ridge(A, y, **centred),
        "kernel": quadopt.kernel_ridge(A, y, 1.0, gamma=1e-4, **centred),
        "path": quadopt.ridge_path(A, y, [0, 1], **centred),
        "empty stream": quadopt.RidgeAccumulator(),
        "short stream": stream(FEW),
        "long stream": stream(slice(20_000)),
    } | {
        name: model.fit(X[FEW], y > y.mean() if "Classifier" in name else y)
        for name, model in models.items()
    }


def build_all():
    """Return those, and the kinds that came after 0.2.0."""
    A, y, n = FRAME[FEW], Y[FEW, 0], 300
    days = pd.date_range("2024-03-30", periods=24, tz="Europe/Berlin", name="day")
    smoother = {"penalty": quadopt.differences(n), "prior": 1.0}
    return build() | {
        "smoother": quadopt.bayesian_ridge(sparse.eye_array(n), Y[:n, 0], 5.0, **smoother),
        "bands": quadopt.ridge_cv(A, y, [1.0], bands=["p", "q", "p"], fit_intercept=True),
        "groups": quadopt.ridge_by_group(A, y, 1.0, [("x", 1), ("y", 2)] * 12),
        "rolling": quadopt.rolling_ridge(A.set_index(days), y, 1.0, 8),
        "stacked": quadopt.ridge(X[FEW].reshape(2, 12, 3), y.reshape(2, 12), 1.0),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    objects, folder = build_all(), Path(sys.argv[1])
    with open(f"{folder}.pickle", "wb") as file:
        # The rolling fit holds a pandas index, whose pickle is not ours to keep readable.
        kept = {name: stored for name, stored in objects.items() if name != "rolling"}
        pickle.dump({name: pickle.dumps(stored) for name, stored in kept.items()}, file)
    folder.mkdir(exist_ok=True)
    for name, stored in objects.items():
        if hasattr(stored, "save"):
            stored.save(folder / f"{name.replace(' ', '-')}.npz")
