"""Sampling distributions of statistics, and the tests and intervals that rest on them."""
