import os
from pathlib import Path

# Idle BLAS threads should sleep, or they would spin against the other test process.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data, which is not ours to redistribute."""
    folder = Path(os.environ.get("QUADOPT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set QUADOPT_DATA to the folder of reference data")
    return folder
