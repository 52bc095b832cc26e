"""A model's likelihood and its derivatives, compiled, for batches of data sets and parameters."""
