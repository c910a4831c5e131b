"""Bounded problems, as a sequence of unbounded ones."""
