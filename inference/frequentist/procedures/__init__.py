"""Tests and estimates, ready to be applied to a batch of data sets."""
