"""Test statistics of a batch of data sets."""
