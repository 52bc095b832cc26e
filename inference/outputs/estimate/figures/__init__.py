"""The pictures of a fit. `choice.py` picks them from the structure of the model."""
