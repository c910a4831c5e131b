"""Bounds and linear constraints."""

# As `Solution.solver`, the methods that allow a singular A, whose minimiser may not be unique.
ACTIVE_SET, INTERIOR = "active set", "interior point"
