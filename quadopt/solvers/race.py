"""CG against the methods that cost more to set up. It counts operations, so the choice repeats."""

from math import inf, log, log10

from quadopt.linalg.abilities import Costed, Effort
from quadopt.solution import Trace

_OVERHEAD = 20_000  # the interpreter's share of a step, in operations
_FEW_STEPS = 40  # CG rarely finishes sooner
_TRUST = 20  # a forecast is believed up to this many times the steps behind it
_LEAST_WAIT = 10  # steps between looks
# Approximate elimination, in Jacobi steps: to build, and for one of its own steps.
_ELIMINATION, _ELIMINATION_STEP = 140, 6.5
_STEPS_PER_DIGIT = 4.5  # that CG takes with it, on any graph


class Race:
    """Lets one run of CG go on while finishing it looks cheaper than its rivals.

    Earlier solves with A are taken to foretell as many again. So a factor is made once CG has spent
    what the factor would have, and the total is at most twice the best in hindsight.
    """

    def __init__(self, A: Costed, columns: int, tol: float | None, eliminating: bool) -> None:
        self.A, self.columns, self.eliminating, self.earlier = A, columns, eliminating, A.spent
        self.step = A.step_cost(columns) * (_ELIMINATION_STEP if eliminating else 1) + _OVERHEAD
        self.goal = tol or 1e-13  # about where the default stopping rule is met
        self.start = -1  # the steps that other methods took first, once that is known

    def _factor_cost(self, effort: Effort) -> float:
        """Return its cost with this solve, less what it would have saved on the earlier ones."""
        each_solve = self.A.substitution_cost(effort)
        saved = max(self.earlier.operations - each_solve * self.earlier.columns, 0)
        return self.A.factor_cost(effort) + each_solve * self.columns - saved

    def _elimination_cost(self) -> float:
        """As `_factor_cost`."""
        step = self.A.step_cost(1)
        each_solve = _ELIMINATION_STEP * _STEPS_PER_DIGIT * max(-log10(self.goal), 1) * step
        saved = max(self.earlier.operations - each_solve * self.earlier.columns, 0)
        return _ELIMINATION * step + each_solve * self.columns - saved

    def factor_is_cheap(self) -> bool:
        """Say whether CG is not even worth a try."""
        usual = self.earlier.operations * self.columns / max(self.earlier.columns, 1)
        limit = max(_FEW_STEPS * self.step, usual)
        return all(self._factor_cost(effort) <= limit for effort in Effort)

    def elimination_is_next(self) -> bool:
        """Say whether approximate elimination is a better rival than a factor."""
        if self.eliminating or self._factor_cost(Effort.GUESS) <= self._elimination_cost():
            return False
        return self.A.can_eliminate()

    def begin(self, trace: Trace) -> int:
        """Note where the first run starts, and return the step at which to look at this one."""
        if self.start < 0:
            self.start = len(trace) - 1
        return len(trace) - 1 + _LEAST_WAIT

    def watch(self, trace: Trace) -> int:
        """Return the step at which to look again, or 0 if it is time to give way."""
        steps = len(trace) - 1 - self.start
        again = self.start + steps + max(_LEAST_WAIT, steps // 5)
        ahead = min(self._forecast(trace[self.start :]), _TRUST * steps) * self.step
        # Forecasts can stay hopeful for ever, so what is spent counts too.
        stake, least = max(ahead, steps * self.step / 2), self._factor_cost(Effort.LOWER_BOUND)
        if stake > self._elimination_cost() and self.elimination_is_next():
            return 0
        if stake <= least:
            return again
        # On a sound mesh CG crosses the graph two or three times. Until then, trust the guess.
        crossing = steps < 3 * self.A.diameter() + least / self.step
        if crossing and stake <= self._factor_cost(Effort.GUESS):
            return again
        return again if stake <= self._factor_cost(Effort.ORDERING) else 0

    def finish(self, trace: Trace) -> None:
        """Charge a run that succeeded to A."""
        if self.start >= 0:
            self.A.charge((len(trace) - 1 - self.start) * self.step, self.columns)

    def _forecast(self, trace: Trace) -> float:
        """Return the steps still needed at the rate of the latter half."""
        half = len(trace) // 2
        earlier, now = (min(step[0] for step in part) for part in (trace[:half], trace[half:]))
        if now <= self.goal:
            return 0.0
        return half * log(now / self.goal) / log(earlier / now) if now < earlier else inf
