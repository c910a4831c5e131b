"""Bounds and linear constraints: find the active set, and then solve on it exactly."""
