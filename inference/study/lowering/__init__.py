"""Keys that stand for ordinary data, parameters, definitions and lines. `lower.py` lists them."""
