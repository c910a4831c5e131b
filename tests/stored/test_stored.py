"""What a release stored opens, whole, and works."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import quadopt
from tests.helpers import error
from tests.stored.objects import FEW, FRAME, WEIGHTS, X, Y, build

STORED = pickle.loads((Path(__file__).parent / "0.2.0.pickle").read_bytes())
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def opened(name):
    if b"f16" in STORED[name] and np.dtype("g").itemsize != 16:
        pytest.skip("0.2.0 stored this in a long double, which NumPy cannot read here")
    return pickle.loads(STORED[name])


@pytest.mark.parametrize(
    "name", [name for name in STORED if "stream" not in name and name != "path"]
)
def test_a_model_predicts_as_a_new_one_does(name):
    old, new = opened(name), build()[name]
    rows = X[:50] if name[0].isupper() else FRAME[:50][["c", "a", "b"]]
    assert error(1.0 * old.predict(rows), 1.0 * new.predict(rows)) < 1e-9
    if isinstance(old, quadopt.RidgeFit):
        y = Y[FEW] if name == "cv" else Y[FEW, 0]
        np.testing.assert_allclose(
            *(fit.summary(FRAME[FEW], y).std_error for fit in (old, new)), 1e-6
        )
        assert len(old.solution.history.residual) > 1
    if "ayesian" in name:
        assert error(old.predict(rows, True)[1], new.predict(rows, True)[1]) < 1e-6


def test_a_path_and_a_curve_still_plot():
    assert error(opened("path").coefs, build()["path"].coefs) < 1e-9
    assert opened("path").plot().lines and opened("cv").plot().lines


@pytest.mark.parametrize(("name", "seen"), [("empty", 0), ("short", 24), ("long", 20_000)])
def test_an_accumulator_keeps_its_rows_and_takes_more(name, seen):
    stream = opened(f"{name} stream")
    assert stream.rows == seen
    more, both = slice(seen, seen + 5), slice(seen + 5)
    stream.update(FRAME[more][["b", "c", "a"]], Y[more], WEIGHTS[more])
    fit = pickle.loads(pickle.dumps(stream)).fit(1e-3, fit_intercept=True)
    right = quadopt.ridge(X[both], Y[both], 1e-3, fit_intercept=True, sample_weight=WEIGHTS[both])
    order = [fit.feature_names.index(column) for column in "abc"]
    assert error(fit.coef[order], right.coef) < 1e-10


def test_an_estimator_goes_on_with_partial_fit():
    model = opened("Ridge").partial_fit(X[24:50], Y[24:50, 0])
    assert error(model.coef_, quadopt.ridge(X[:50], Y[:50, 0], 1, fit_intercept=True).coef) < 1e-11
