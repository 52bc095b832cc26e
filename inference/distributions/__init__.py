"""The distributions of the format. Each scores data with NumPy or JAX, and simulates with NumPy."""
