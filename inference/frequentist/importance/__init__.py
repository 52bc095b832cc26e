"""Proposals for importance sampling, which reach tails too small for plain toys."""
