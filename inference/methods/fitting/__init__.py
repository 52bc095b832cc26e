"""Maximum-likelihood fits, of one data set or of millions."""
