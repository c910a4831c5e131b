"""One of everything that users store. `python -m tests.stored.objects FILE` pickles them.

Run it on a release, and keep the file: every later version must open it.
"""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd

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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], "wb") as file:
        pickle.dump({name: pickle.dumps(stored) for name, stored in build().items()}, file)
