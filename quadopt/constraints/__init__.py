"""Bounds and linear constraints."""

# As `Solution.solver`, the two methods on K. Under them the minimiser may not be unique.
ACTIVE_SET, INTERIOR = "active set", "interior point"
