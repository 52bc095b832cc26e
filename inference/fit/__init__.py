"""Maximum likelihood: the global fit of one data set, the fits of toys, and errors."""
