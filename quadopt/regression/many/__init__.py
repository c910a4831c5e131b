"""Many ridge fits in one call: stacks, groups and rolling windows."""
