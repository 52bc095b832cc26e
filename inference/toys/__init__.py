"""Simulated experiments: their random numbers, their budget, the loop, and the rule for one that fails."""
