from inference.frequentist.statistics.refits import least_squares_factor

__all__ = ["least_squares_factor"]
