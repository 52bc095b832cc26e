"""A folder for each kind of output, and what the kinds share. `registry.py` lists them."""
