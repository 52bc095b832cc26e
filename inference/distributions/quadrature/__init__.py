"""Integrals of formulas, in arrays of fixed shape so that JAX can differentiate and batch them."""
