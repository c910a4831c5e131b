"""Ridge regression and its relatives, as clients of the core."""
