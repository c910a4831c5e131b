"""Many penalties at once: the path, and cross-validation."""
