"""Finding the mass of a density, integrating it, and summarising weighted points."""
