"""Which penalties cross-validation tries: a grid and a finer one, or a search over bands."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quadopt.types import Array

_FIRST_STEP, _LAST_STEP = 2.0, 0.25  # decades, between the penalties of two bands
_FURTHEST = 6  # decades, at which a band is as good as left out
_TRIES_PER_BAND = 8
_LEVELS, _LEVELS_PER_DECADE = 10, 4  # the most that are tried for each mixture of bands
_GAIN = 1e-4  # the share of its error that a target must gain for its winner to move on


class Curve(NamedTuple):
    """A way to score penalties, with the grid that suits it."""

    errors: Callable[[Array], tuple[Array, Array]]  # and their standard errors
    grid: Callable[[], Array]
    finer: int  # how many points to add between a winner and each neighbour


class Tried(NamedTuple):
    """Penalties, of shape (L,) or (L, bands), and their errors, of shape (L,) or (L, k)."""

    lams: Array
    error: Array
    spread: Array

    def joined(self, other: "Tried") -> "Tried":
        """Return both."""
        return Tried(*(np.concatenate(pair) for pair in zip(self, other)))

    def taken(self, rows: Array) -> "Tried":
        """Return some of the penalties."""
        return Tried(*(part[rows] for part in self))

    def known(self) -> "Tried":
        """Leave out the penalties whose errors could not be resolved."""
        known = np.flatnonzero(np.isfinite(self.error.reshape(len(self.lams), -1)).all(axis=1))
        return self.taken(known) if len(known) else self


def refined(curve: Curve) -> Tried:
    """Search a grid, and then between each winner and its neighbours."""
    lams = curve.grid()
    tried = Tried(lams, *curve.errors(lams)).known()
    if len(lams := tried.lams) < 2:
        return tried
    best = np.unique(tried.error.argmin(axis=0))
    gaps = np.unique(np.clip([best - 1, best], 0, len(lams) - 2))
    finer = np.geomspace(lams[gaps], lams[gaps + 1], 2 + (curve.finer if len(gaps) <= 4 else 3))
    finer = finer[1:-1].ravel()
    tried = tried.joined(Tried(finer, *curve.errors(finer))).known()
    return tried.taken(np.argsort(tried.lams))


def over_bands(curve: Callable[[Array], Curve], sizes: Array, lams: Array | None) -> Tried:
    """Search the ratios between the bands' penalties, and a grid of strengths for each.

    It starts with each band's penalty in proportion to its `size`. Then it raises and lowers each
    band of the mixture that most targets have chosen, by ever smaller steps (Hooke and Jeeves,
    1961). The caller's `lams` are for whichever band is penalised least.
    """
    count, mixtures = len(sizes), list[tuple[float, ...]]()
    owners, parts, levels = list[int](), list[Tried](), np.zeros(0)

    def winners() -> Array:
        error = np.concatenate([part.error for part in parts]).reshape(len(owners), -1)
        return (error <= (1 + _GAIN) * error.min(axis=0)).argmax(axis=0)

    def attempt(mixture: tuple[float, ...]) -> None:
        nonlocal levels
        ratios = sizes * 10 ** np.array(mixture)
        scorer = curve(ratios)
        if lams is not None:
            grid = lams / ratios.min()
        elif not parts:
            grid = scorer.grid()[::2]
        else:  # around the strengths that have won so far
            low, high = np.quantile(np.log10(levels[winners()]), [0.02, 0.98]) + np.array([-1, 1])
            grid = np.logspace(
                low, high, min(_LEVELS, 1 + round(_LEVELS_PER_DECADE * (high - low)))
            )
        parts.append(Tried(np.outer(grid, ratios), *scorer.errors(grid)))
        owners.extend([len(mixtures)] * len(grid))
        mixtures.append(mixture)
        levels = np.append(levels, grid)

    def next_mixture() -> tuple[float, ...] | None:
        votes = Counter(np.array(owners)[winners()].tolist()).most_common()
        # A smaller step promises less, so it waits for larger ones from other popular mixtures.
        steps = _FIRST_STEP / 2 ** np.arange(1 + round(np.log2(_FIRST_STEP / _LAST_STEP)))
        moves = [(-step * share, index, step) for index, share in votes for step in steps]
        for _, index, step in sorted(moves):
            for change in step * np.vstack([np.eye(count), -np.eye(count)]):
                moved = mixtures[index] + change
                mixture = tuple((moved - moved.min()).tolist())
                if mixture not in mixtures and max(mixture) <= _FURTHEST:
                    return mixture
        return None

    attempt((0.0,) * count)
    while len(mixtures) < _TRIES_PER_BAND * count and (mixture := next_mixture()):
        attempt(mixture)
    return Tried(*map(np.concatenate, zip(*parts)))
