"""Opens what earlier releases stored. Every migration is here.

0.2.0 pickled objects as they lay in memory, and named each class by its module. So the two classes
that an accumulator held are given their old addresses.
"""

import sys
from collections import namedtuple
from types import ModuleType

import numpy as np

from quadopt.least_squares.moments import Moments
from quadopt.least_squares.summary import Summary
from quadopt.linalg.compensated import Doubled, product
from quadopt.regression.labelled import LabelledSummary
from quadopt.regression.posterior import SpectralPosterior
from quadopt.types import Array, Unchecked

for _module, _name, _fields in (
    ("regression.tally", "Tally", "summary names targets y_shape"),
    ("linalg.least_squares.summary", "Summary", "rows weight log_weight shift offset R U rest"),
):
    sys.modules[f"quadopt.{_module}"] = _home = ModuleType(f"quadopt.{_module}")
    setattr(_home, _name, namedtuple(_name, _fields))


def accumulator_state(state: dict[str, Unchecked]) -> dict[str, LabelledSummary]:
    """Return an accumulator's state in today's form."""
    if "_tally" not in state:
        return state
    old, *labels = state["_tally"]
    return {"_seen": LabelledSummary(old and _summary(old), *labels)}


def bayesian_state(state: dict[str, Unchecked]) -> dict[str, object]:
    """Return a Bayesian fit's state in today's form."""
    if "_V" not in state:
        return state
    V, squares, metric, mean = (state.pop(key) for key in ("_V", "_squares", "_metric", "_mean"))
    beyond, level = (
        metric if len(squares) < len(V) else None,
        state["_setting"].centre / state["_setting"].total,
    )
    posterior = SpectralPosterior(V, squares, 0 * squares + 1, beyond, V[:, :0], mean, 0.0, level)
    return state | {"_posterior": posterior}


def _summary(old: Unchecked) -> Summary:
    """Short streams were held in long double. Their further digits pass into the moments."""
    rows, mean = _doubled(np.hstack([old.R, old.U])), _doubled(old.shift) + _doubled(old.offset)
    weight, d = _doubled(np.asarray(old.weight)), old.R.shape[1]
    with np.errstate(all="ignore"):
        padded = Doubled(*(np.vstack([part, 0 * mean.high]) for part in (rows.high, rows.low)))
        moments = Moments(weight, mean, product(padded[:, :d].transposed(), padded))
        return Summary(
            old.rows, float(old.weight), old.log_weight, mean.high, mean.low, rows.high[:, :d],
            rows.high[:, d:], old.rest.astype(np.float64),
            moments if moments.in_range() else None, 0.0,
        )  # fmt: skip


def _doubled(values: Array) -> Doubled:
    high = values.astype(np.float64)
    return Doubled(high, np.asarray(values - high, np.float64))
