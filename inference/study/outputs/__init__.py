"""The options of each output kind."""
