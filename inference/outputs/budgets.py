"""From an output's options to its budget of toys, and its route."""

from inference.frequentist.sampling.via import ASYMPTOTIC, Route
from inference.study.options import WithToys
from inference.toys.budget import Budget

# The default `precision`: relative for a p-value and for an end, an area or an error; absolute for a rate.
P_PRECISION, SIZE_PRECISION, RATE_PRECISION = 0.05, 0.01, 0.003


def budget_of(options: WithToys, precision: float) -> Budget:
    return Budget(options.precision or precision, options.toys, options.max_toys)


def route_of(options: WithToys, precision: float) -> Route:
    if getattr(options, "method", "") == "profile":
        return ASYMPTOTIC
    return Route.of(getattr(options, "via", "auto"), budget_of(options, precision))
