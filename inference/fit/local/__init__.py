"""From a start to a local maximum, for a batch."""
