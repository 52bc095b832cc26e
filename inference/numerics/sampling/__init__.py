"""Markov chains that run in lock-step, and their diagnostics."""
