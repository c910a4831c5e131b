"""Solvers side by side, on one problem or on many."""
