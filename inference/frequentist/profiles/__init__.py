"""Conditional fits: the profile likelihood of one quantity, or of two."""
