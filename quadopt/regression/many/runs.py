"""The single call on a window, at a cost that does not grow with its length."""

from functools import lru_cache
from math import inf

import numpy as np

from quadopt.regression.fit import RidgeFit
from quadopt.regression.many.rows import Many
from quadopt.regression.ridge import ridge
from quadopt.regression.stream import RidgeAccumulator
from quadopt.types import Array

LONG = 10_000  # rows, from which merging summaries is quicker than reading them all
BLOCK = 512
_KEPT = 128  # summaries: more than the two for each doubling that a window needs


class Runs:
    """Fits runs of `many.order`, with weights that halve every `halflife` rows before the last."""

    def __init__(self, many: Many, halflife: float) -> None:
        self.many, self.halflife = many, halflife
        self._summary = lru_cache(_KEPT)(self._summarised)

    def fit(self, start: int, stop: int) -> RidgeFit:
        """Return `ridge` on positions start to stop − 1."""
        many = self.many
        if stop - start < LONG:
            return many.single(ridge, *self._rows(start, stop))
        options = {"fit_intercept": many.centre, "standardize": many.standardize}
        return self._summarised(int(start), int(stop)).fit(many.lam, **options)  # type: ignore[arg-type]

    def _rows(self, start: int, stop: int) -> tuple[Array, Array | None]:
        rows = self.many.order[start:stop]
        fade = 0.5 ** (np.arange(len(rows))[::-1] / self.halflife)
        return rows[rows >= 0], None if self.halflife == inf else fade[rows >= 0]

    def _summarised(self, start: int, stop: int) -> RidgeAccumulator:
        """Cut at round positions, so that neighbouring windows share nearly all their parts."""
        first, last = start // BLOCK, (stop - 1) // BLOCK
        if first == last:
            return RidgeAccumulator().update(*self.many.taken(*self._rows(start, stop)))
        if start % BLOCK or stop % BLOCK:
            cut = BLOCK * (last if stop % BLOCK else first + 1)
        else:
            level = (first ^ last).bit_length() - 1
            cut = BLOCK * (last >> level << level)
        older = RidgeAccumulator() + self._summary(start, cut)  # a copy, since forgetting alters it
        return older.forget(0.5 ** ((stop - cut) / self.halflife)) + self._summary(cut, stop)
