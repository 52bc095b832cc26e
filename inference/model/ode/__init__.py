"""Differential equations: `lowering` makes their states definitions, which call the solvers."""
