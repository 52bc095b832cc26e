"""A YAML file or a dict to a validated study: start from `load`."""
