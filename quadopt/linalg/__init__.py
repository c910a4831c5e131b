"""Operators, factors and compiled kernels. Nothing here knows of solvers."""
