"""The sampling distribution of a statistic under a null: analytic, enumerated or simulated."""
