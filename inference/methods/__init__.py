"""One module per output kind, each with `run(options, context) -> Result`."""
