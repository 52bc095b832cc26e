"""Checks across the sections of a study that need no model to be evaluated."""
