"""The checks that several kinds share. Nothing here loads JAX."""
