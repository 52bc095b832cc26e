"""What the Bayesian outputs share: posteriors, evidence and their summaries."""
