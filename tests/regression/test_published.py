"""Published ridge results, and NIST's certified least-squares values."""

import json

import numpy as np
import pandas as pd
import pytest

import quadopt

SOLVERS = ["cholesky", "cg", "gd"]
DEGREES = {"Norris": 1, "Pontius": 2, "Filip": 10, "Longley": 1, "NoInt1": 1, "NoInt2": 1}
DEGREES |= {f"Wampler{i}": 5 for i in range(1, 6)}


@pytest.fixture
def published(data):
    return json.loads((data / "published.json").read_text())


@pytest.mark.parametrize("solver", SOLVERS)
def test_potsdam(data, published, solver):
    y = pd.read_csv(data / "tables" / "potsdam_1900.csv")["TMAX"].to_numpy()
    X = np.tanh(np.outer(np.arange(365), [0.1, 0.2, 0.3]) - [10, 50, 100])
    train, test = np.split(np.random.RandomState(2).permutation(365), [100])
    fit = quadopt.ridge(X[train], y[train], 0.1, solver=solver)
    assert fit.solution.solver == solver
    errors = [round(np.mean((fit.predict(X[rows]) - y[rows]) ** 2), 4) for rows in (train, test)]
    assert errors == [27.9922, 32.2063]
    np.testing.assert_allclose(fit.coef, published["potsdam"]["coefficients"], rtol=1e-8)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("case", ["with_intercept", "without_intercept"])
def test_rustquant(published, solver, case):
    given = published["rustquant"]
    intercept = case == "with_intercept"
    fit = quadopt.ridge(given["x_train"], given["y"], 1, fit_intercept=intercept, solver=solver)
    np.testing.assert_allclose(fit.coef, given[case]["coefficients"], atol=1e-8)
    np.testing.assert_allclose(fit.intercept, given[case]["intercept"], atol=1e-8)
    np.testing.assert_allclose(fit.predict(given["x_test"]), given[case]["predictions"], atol=1e-8)


def hitters(data):
    frame = pd.read_csv(data / "tables" / "Hitters.csv", index_col=0).dropna()
    return pd.get_dummies(
        frame.drop(columns="Salary"), prefix_sep="", drop_first=True
    ), frame.Salary


def test_hitters(data, published):
    given = published["hitters"]
    X, y = hitters(data)
    X = X[given["features"]]
    for case in given, given["second"]:
        fit = quadopt.ridge(X, y, len(X) * case["lambda"], fit_intercept=True, standardize=True)
        coef = fit.coef * X.to_numpy(float).std(axis=0)
        assert np.linalg.norm(coef) == pytest.approx(case["coef_norm"], rel=1e-4)
        if "coefficients" in case:
            np.testing.assert_allclose(coef, case["coefficients"], atol=1e-3)


def nist(data, name):
    """Return X, y, and the certified estimates and standard errors, intercept first."""
    path = data / "nist" / f"{name}.dat"
    table = np.loadtxt(path, skiprows=60)
    lines = [line.split() for line in path.read_text().splitlines()[30:50]]
    certified = np.array([words[1:3] for words in lines if words and words[0][0] == "B"], float)
    X = np.hstack([table[:, 1:] ** power for power in range(1, DEGREES[name] + 1)])
    return X, table[:, 0], *certified.T


@pytest.mark.parametrize("name", DEGREES)
@pytest.mark.parametrize("as_column", [False, True])
def test_nist(data, name, as_column):
    X, y, certified, _ = nist(data, name)
    intercept = not name.startswith("NoInt")
    if intercept and as_column:
        X, intercept = np.column_stack([np.ones(len(X)), X]), False
    fit = quadopt.ridge(X, y, 0, fit_intercept=intercept)
    found = np.append(fit.intercept, fit.coef) if intercept else fit.coef
    np.testing.assert_allclose(found, certified, rtol=1e-7 if name == "Filip" else 1e-12)
