"""Where local fits start, and which of their maxima are kept."""
