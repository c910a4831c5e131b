"""`save`, `load` and today's pickles."""

import datetime
import json
import pickle
import pickletools
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import quadopt
from tests.stored.objects import FEW, FRAME, X, Y, build_all

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXTURES = sorted((Path(__file__).parent / "format-1").glob("*.npz"))
NAMES = [path.stem.replace("-", " ") for path in FIXTURES]
objects = cache(build_all)


def behaviour(stored):
    """Return figures that depend on all that an object holds."""
    if isinstance(stored, quadopt.RidgeAccumulator):
        return [(stored + objects()["short stream"]).fit(1.0, fit_intercept=True).coef]
    if isinstance(stored, quadopt.RidgePath):
        return [stored.coefs, stored.df, len(stored.plot().lines)]
    if isinstance(stored, quadopt.RollingFit | quadopt.GroupedFit):
        return [(frame := stored.to_frame()).to_numpy(), hash(str(list(frame.index)))]
    if isinstance(stored, quadopt.StackedFit | quadopt.KernelFit):
        return [stored.predict(X[:5]), stored.solution.history.residual > 0.5]
    smoother = len(stored.coef) > 3
    rows = sparse.eye_array(300) if smoother else FRAME[FEW][["c", "a", "b"]]
    y = Y[: rows.shape[0]] if stored.coef.ndim == 2 else Y[: rows.shape[0], 0]
    both = stored.predict(rows, *[True] * isinstance(stored, quadopt.BayesianFit))
    return [both, stored.summary(rows, y).to_frame().to_numpy(), stored.lam]


def assert_alike(first, second, rtol=0.0):
    assert type(first) is type(second)
    for pair in zip(behaviour(first), behaviour(second), strict=True):
        np.testing.assert_allclose(*pair, rtol)


@pytest.mark.parametrize("name", NAMES)
def test_a_round_trip(tmp_path, name):
    stored = objects()[name]
    stored.save(tmp_path / "fit")
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]
    assert_alike(quadopt.load(str(tmp_path / "fit")), stored)
    assert_alike(pickle.loads(data := pickle.dumps(stored)), stored)
    texts = [text for _, text, _ in pickletools.genops(data) if isinstance(text, str)]
    assert not [text for text in texts if text.startswith("quadopt.")]


@pytest.mark.parametrize(("name", "path"), list(zip(NAMES, FIXTURES)))
def test_format_1_still_opens(name, path):
    assert_alike(quadopt.load(path), objects()[name], 1e-6)
    if pickled := pickle.loads(path.parent.with_suffix(".pickle").read_bytes()).get(name):
        assert_alike(pickle.loads(pickled), objects()[name], 1e-6)


def test_every_kind_has_a_fixture():
    kinds = {kind for kind in vars(quadopt).values() if hasattr(kind, "save")}
    assert {type(quadopt.load(path)) for path in FIXTURES} == kinds


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(4),
        pd.Index(["a", "b", "$c", "ü"], name="who"),
        pd.Index([1, "a", (2, b"b"), datetime.date(2020, 1, 2)]),
        pd.Index([1, None, 3, 4], dtype="Int64"),
        pd.period_range("2020-01", periods=4, freq="M"),
        pd.to_timedelta(np.arange(4), "h"),
        pd.date_range("2020-01-01", periods=4, tz="UTC"),
        pd.date_range("2020-01-01T00:00+05:30", periods=4),
        pd.interval_range(0, 4),
        pd.CategoricalIndex(list("abab"), categories=list("bac"), ordered=True),
        pd.MultiIndex.from_product([["x", "y"], pd.date_range("2020", periods=2)], names=["f", 1]),
    ],
)
def test_labels_survive(tmp_path, index):
    frame = pd.DataFrame(X[:4, :2], index, [pd.Timestamp("2020"), ("t", 2)])
    (fit := quadopt.rolling_ridge(frame, Y[:4, 0], 1.0, 2)).save(tmp_path / "fit")
    pd.testing.assert_frame_equal(
        quadopt.load(tmp_path / "fit").to_frame(), fit.to_frame(), check_freq=False
    )


def test_other_files_get_a_clear_error(tmp_path):
    path, whole = tmp_path / "file.npz", FIXTURES[0].read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(b'"state"') + 40] ^= 1
    for content, message in (
        *((whole[:size], "damaged or cut short") for size in (0, 3, 200, len(whole) - 9)),
        (flipped, "damaged or cut short"),
        (pickle.dumps([1]), "not an .npz file"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            quadopt.load(path)
    newer = np.frombuffer(json.dumps({"format": 99}).encode(), np.uint8)
    for arrays, message in (
        ({"w": np.ones(3)}, "did not save"),
        ({"quadopt": newer}, "format 99.*Upgrade"),
        ({"quadopt": np.array([print], object)}, "damaged"),
    ):
        np.savez(path, **arrays)
        with pytest.raises(ValueError, match=message):
            quadopt.load(path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    (fit := objects()["ridge"]).save(path := tmp_path / "fit.npz")

    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match=r"fit\.npz"):
        objects()["path"].save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_alike(quadopt.load(path), fit)


def inner(A, B):
    return A @ B.T + 1


def test_code_is_pickled_but_never_saved(tmp_path):
    fit = quadopt.kernel_ridge(X[:9, :1], Y[:9, 0], 1.0, kernel=inner)
    with pytest.raises(TypeError, match="kernel function, which is code"):
        fit.save(tmp_path / "fit")
    fit.comment = "mine"
    again = pickle.loads(pickle.dumps(fit))
    assert again.comment == "mine" and not list(tmp_path.iterdir())
    assert np.array_equal(again.predict(X[:3, :1]), fit.predict(X[:3, :1]))
