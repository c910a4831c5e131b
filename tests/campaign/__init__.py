"""Hunt for wrong successes and false refusals, on every public entry point."""

import warnings

import numpy as np

from tests.campaign import constrained, factors, many, penalties, quadratics, regressions
from tests.campaign.common import lowered_thresholds, pick

TRIALS = [
    *[quadratics.unbounded] * 6, *[quadratics.bounded] * 2, quadratics.kernel, quadratics.newton,
    *[regressions.ridge] * 6, *[regressions.stream, regressions.path, regressions.bounded] * 2,
    regressions.selection, regressions.uncertainty, regressions.problem, regressions.estimator,
]  # fmt: skip
# Two problems in thirteen are among these, so that adding to them renumbers none of the others.
FURTHER = [
    factors.factorization, factors.null_space, factors.graph,
    *[constrained.solvable] * 4, constrained.hopeless, constrained.ridge,
    many.stack, many.groups, many.rolling, many.targets,
]  # fmt: skip
PENALISED = [*[penalties.fit] * 4, penalties.selection, penalties.deviations]  # and two in 17


def one_problem(number):
    """Pose and check the problem that has this number."""
    rng = np.random.default_rng(number)
    with lowered_thresholds(rng), warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "The (best penalty|evidence)")
        trials = FURTHER if number % 13 in (0, 5) else TRIALS
        pick(rng, *(PENALISED if number % 17 in (1, 4) else trials))(rng)
