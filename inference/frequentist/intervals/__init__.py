"""Confidence intervals and regions, by inverting tests."""
