"""A parameter with `terms`, to coefficients, group effects and the definition `linear(b)`."""
