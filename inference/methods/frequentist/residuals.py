from inference.frequentist.theory.residuals import BY_COUNTS, blindness, has_kolmogorov_law

__all__ = ["BY_COUNTS", "blindness", "has_kolmogorov_law"]
