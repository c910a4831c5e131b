"""CG against a factor, for sparse problems. It counts operations, so the choice repeats."""

from math import inf, log

from quadopt.linalg.abilities import Costed, Effort
from quadopt.solution import Trace

_OVERHEAD = 20_000  # the interpreter's share of a step, in operations
_FEW_STEPS = 40  # CG rarely finishes sooner
_TRUST = 20  # a forecast is believed up to this many times the steps behind it


class Race:
    """Lets CG run while finishing it looks cheaper than factoring."""

    def __init__(self, A: Costed, columns: int, tol: float | None) -> None:
        self.A = A
        self.step = A.step_cost(columns) + _OVERHEAD
        self.goal = tol or 1e-13  # about where the default stopping rule is met

    def factor_is_cheap(self) -> bool:
        """Say whether CG is not even worth a try."""
        limit = _FEW_STEPS * self.step
        return all(self.A.factor_cost(effort) <= limit for effort in Effort)

    def watch(self, trace: Trace) -> int:
        """Return the step at which to look again, or 0 if it is time to factor."""
        steps = len(trace) - 1
        again = steps + max(10, steps // 5)
        if not steps:
            return again
        ahead = min(self._forecast(trace), _TRUST * steps) * self.step
        spent, least = steps * self.step, self.A.factor_cost(Effort.LOWER_BOUND)
        # Forecasts can stay hopeful for ever, so what is spent counts too.
        stake = max(ahead, spent / 2)
        if stake <= least:
            return again
        # On a sound mesh CG crosses the graph two or three times. Until then, trust the guess.
        if steps < 3 * self.A.diameter() + least / self.step and stake <= self.A.factor_cost(
            Effort.GUESS
        ):
            return again
        return again if stake <= self.A.factor_cost(Effort.ORDERING) else 0

    def _forecast(self, trace: Trace) -> float:
        """Return the steps still needed at the rate of the latter half."""
        half = len(trace) // 2
        earlier, now = (min(step[0] for step in part) for part in (trace[:half], trace[half:]))
        if now <= self.goal:
            return 0.0
        return half * log(now / self.goal) / log(earlier / now) if now < earlier else inf
