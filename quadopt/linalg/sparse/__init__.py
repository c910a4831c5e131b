"""Sparse operators and their Cholesky factors."""
