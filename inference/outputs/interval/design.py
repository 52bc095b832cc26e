"""From an interval's options to what the frequentist engine takes."""

from inference.frequentist.intervals.design import IntervalDesign
from inference.outputs.budgets import SIZE_PRECISION, route_of
from inference.outputs.interval.spec import Interval

SIDES = {"both": (-1, 1), "lower": (-1,), "upper": (1,)}


def interval_design(options: Interval) -> IntervalDesign:
    route = route_of(options, SIZE_PRECISION)
    return IntervalDesign(options.method, SIDES[options.side], options.level, route, options.statistic)
