"""Statistical analysis from one YAML file."""
