"""Closed forms, and the models for which they hold. Validation uses these, so they load no JAX."""
