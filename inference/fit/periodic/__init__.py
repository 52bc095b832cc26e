"""The search over frequencies and phases."""
