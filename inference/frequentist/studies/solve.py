"""The smallest sample size, exposure or effect from which a power stays reached."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from inference.errors import OutputFailed
from inference.frequentist.studies.rates import Rate
from inference.numerics.roots import Crossing
from inference.verdicts import Verdict

# The error on a power: at a first look, and at the least when the last unit of a size is being settled.
COARSE, FINEST = 0.012, 0.0004
# With discrete data, the power is taken to stay reached once it has held over this much more of the range.
SAWTOOTH = 0.25
# That stretch is scanned in this many steps, or in fewer if each is dear; and never in more than the last.
SCAN_STEPS, DEAR_SCAN_STEPS, MOST_SCANNED = 40, 8, 150
# Where a power is dear its outcomes are many, and its teeth far smaller than this lead, in probits.
SAFE_LEAD = 0.12
# The search for a value that reaches the power grows by this factor, so as not to overshoot into dear sizes.
GROWTH = 2.5
# Toys go only this far past the value foreseen for a two-sided test at 5%. A wrong guess costs one more step.
OVERSHOOT, USUAL_CRITICAL = 1.15, 1.96
# The answer is found to this share of its bracket: where powers are dear, and where they are not.
DEAR_TOLERANCE, TOLERANCE = 0.01, 1e-8
# An error over this many times the wanted one shows that the toys ran out.
SPENT = 1.3
# A power g probits from the target lies about BEND * g^2 off the straight line through it.
BEND = 0.15
PLOTTED_POINTS = 12
# A sum of more operations than this is repeated as sparingly as toys are.
DEAR = 4e7
# Toys have decided a power that lies this many errors from the target.
DECIDED = 3


class Answer(NamedTuple):
    value: float | None
    error: float | None
    verdict: Verdict


class Undecided(Exception):
    """The toys cannot tell the power here from the target, so a narrower bracket would be noise."""


@dataclass
class Solver:
    # The power at a value, to a given precision.
    power_at: Callable[[float, float], Rate]
    target: float
    low: float
    high: float
    is_integer: bool
    # Whether the data are discrete, so that the power may fall as the value grows.
    sawtooth: bool
    precision: float
    # The operations that may be spent, before further powers are only found coarsely.
    work: float
    # Whether the user has set the toys of a power, which then gets no further rounds once they run out.
    is_capped: bool = False
    rates: dict[float, Rate] = field(default_factory=dict)
    toys: int = 0

    @cached_property
    def crossing(self) -> Crossing:
        return Crossing(self.gap, -1, self.is_integer)

    def nearest(self, x: float) -> Rate:
        return self.rates[min(self.rates, key=lambda known: abs(known - x))]

    def filled(self, top: float) -> "Solver":
        """Finds the power at evenly spaced values too, for a plot, if that is cheap."""
        for x in np.linspace(self.low, min(top, self.high), PLOTTED_POINTS).tolist():
            if not any(map(self.is_dear, self.rates)):
                with suppress(OutputFailed):
                    self.crossing.at(float(round(x)) if self.is_integer else x)
        return self

    def is_dear(self, x: float) -> bool:
        return bool(self.rates[x].error) or self.rates[x].work > DEAR

    def is_decided(self, x: float) -> bool:
        rate = self.rates[x]
        return not rate.error or abs((rate.value or 0) - self.target) >= DECIDED * rate.error

    @property
    def is_precise(self) -> bool:
        """Whether a power that cannot be told from the target is known to the wanted precision."""
        errors = (rate.error or 0.0 for x, rate in self.rates.items() if not self.is_decided(x))
        return min(errors, default=math.inf) <= SPENT * self.precision

    def gap(self, x: float) -> float:
        """The power less the target, in probits, which are nearly linear in x. Toys settle its sign."""
        finest = FINEST if self.is_integer else self.precision
        # Beside a whole number that toys could not decide, a coarse look would decide nothing either.
        beside = [
            self.rates[n].error or 0.0 for n in (x - 1, x + 1) if n in self.rates and not self.is_decided(n)
        ]
        precision = max(min([COARSE, *beside]) if self.is_integer else COARSE, finest)
        while True:
            found = self.power_at(x, precision)
            rate = self.rates[x] = pooled(self.rates.get(x), found)
            self.toys += found.toys
            self.work -= found.work
            # The error that would just decide it, unless the work that is left cannot reach it.
            error, wanted = rate.error or 0.0, abs((rate.value or 0) - self.target) / (DECIDED + 0.5)
            is_hopeless = error < SPENT**2 * self.precision and rate.work * error**2 > self.work * wanted**2
            is_short = (found.error or 0.0) > SPENT * precision and (self.is_capped or self.is_precise)
            is_spent = is_short or self.work <= 0 or (is_hopeless and self.is_integer)
            if self.is_decided(x) or is_spent or min(error, precision) <= finest:
                return probit(rate.value or 0.0) - probit(self.target)
            # A round takes 2 to 16 times the toys of the last.
            last = min(error, precision)
            precision = max(float(np.clip(wanted, last / 4, last / 1.5)), finest)

    def solve(self) -> Answer:
        inside, outside = self.bracket()
        top = self.nearest(self.high)
        if top.value is None:
            return Answer(None, None, top.verdict)
        if inside is None:
            verb = "does not stay reached" if self.crossing.at(self.low) >= 0 else "is not reached"
            note = f"The power {verb} in this range: at its top it is {top.value:.3g}. Change `between`."
            return Answer(None, None, Verdict("empty", note))
        if outside is not None:
            inside, outside = self.narrowed(inside, outside)
        if self.sawtooth:
            inside, outside = self.past_sawtooth(inside, outside)
        if inside is None:
            note = "The power is reached in this range, but does not stay so. Widen `between`."
            return Answer(None, None, Verdict("empty", note))
        if outside is None:
            note = "The power is already reached at the bottom of the range."
            return Answer(inside, None, Verdict("boundary", note))
        return self.answer(inside, outside)

    def bracket(self) -> tuple[float | None, float | None]:
        """Where the power is reached, and a lower value where not. Large samples are dear, so come last."""
        low, high, at = self.low, self.high, self.crossing.at
        x, before = math.sqrt(low * high) if low > 0 else low + (high - low) / 4, None
        while at(x := min(float(math.ceil(x)) if self.is_integer else x, high)) < 0:
            if x == high:
                return None, x
            x, before = (self.growth(x) * x if low > 0 else low + GROWTH * (x - low)), x
        if before is not None or at(low) < 0:
            return x, low if before is None else before
        # The power may fall as the value grows, as it does with a noise level.
        return (low, None) if at(high) >= 0 else (None, high)

    def growth(self, x: float) -> float:
        """From a value that falls short. A test's z grows as the root of a sample size, or faster."""
        z = probit(self.rates[x].value or 0.0) + USUAL_CRITICAL
        if not self.rates[x].error or z <= 0:
            return GROWTH
        return min(OVERSHOOT * ((probit(self.target) + USUAL_CRITICAL) / z) ** 2, GROWTH)

    def narrowed(self, inside: float, outside: float) -> tuple[float, float]:
        """Closes in on the target, for as long as the toys can tell on which side of it a value lies."""
        bracket = {True: inside, False: outside}

        def decided_gap(x: float) -> float:
            is_new, gap = x not in self.crossing.seen, self.crossing.at(x)
            if is_new:
                bracket[gap >= 0] = x
                if not self.is_decided(x) and (
                    not self.is_integer or abs(bracket[True] - bracket[False]) > 1
                ):
                    raise Undecided
            return gap

        tolerance = abs(inside - outside) * (DEAR_TOLERANCE if self.is_dear(inside) else TOLERANCE)
        with suppress(Undecided):
            Crossing(decided_gap, -1, self.is_integer).narrow(inside, outside, tolerance)
        if self.is_integer and bracket[True] - bracket[False] > 1:
            # One undecided size may still lie between two decided neighbours.
            root, error = self.fitted_root(bracket[True], bracket[False])
            if error < 1:
                for x in (math.floor(root), math.floor(root) + 1):
                    if bracket[False] < x < bracket[True]:
                        bracket[self.crossing.at(x) >= 0] = x
        return bracket[True], bracket[False]

    def past_sawtooth(self, inside: float, outside: float | None) -> tuple[float | None, float | None]:
        """Scans on from the first value that reaches the power. A dip under it moves the bracket up."""
        stretch = SAWTOOTH * max(abs(inside), 1e-3 * (self.high - self.low))
        step = stretch / (DEAR_SCAN_STEPS if self.is_dear(inside) else SCAN_STEPS)
        # A tooth may be a single unit wide, so integers are scanned more finely, and a few units further.
        step = float(math.ceil(step / 3)) if self.is_integer else step
        # After an undecided value, the bracket may still be wide.
        x = inside if outside is None or self.is_decided(outside) else outside
        failed = None
        for _ in range(MOST_SCANNED):
            last = x if failed is None and x < inside else inside if failed is None else failed
            if x >= min(last + SAWTOOTH * abs(last) + 6 * self.is_integer, self.high):
                break
            x = min(x + step, self.high)
            failed = x if self.crossing.at(x) < 0 else failed
            if self.is_dear(x) and self.crossing.at(x) > SAFE_LEAD:
                break
        if failed is None:
            return inside, outside
        if failed == x:
            return None, failed
        return self.narrowed(min(failed + step, self.high), failed)

    def fitted_root(self, inside: float, outside: float) -> tuple[float, float]:
        """Where a weighted line through the nearby powers meets the target, and the error of that."""
        known = {x: (r.value, r.error or 1e-6) for x, r in self.rates.items() if r.value is not None}
        x, (power, errors) = np.array([*known]), np.array([*known.values()]).T
        gaps = np.array([probit(value) for value in power]) - probit(self.target)
        noise = errors * math.sqrt(2 * math.pi) * np.exp((gaps + probit(self.target)) ** 2 / 2)
        # The curve bends, so points far from the target count for less.
        weights = 1 / np.hypot(noise, BEND * gaps**2)
        centre = float(np.average(x, weights=weights**2))
        inverse = np.linalg.pinv(weights[:, None] * np.c_[np.ones(len(x)), x - centre])
        height, slope = inverse @ (weights * gaps)
        if not slope > 0:
            return (inside + outside) / 2, inside - outside
        offset = height / slope
        return centre - offset, float(np.linalg.norm(inverse[0] - offset * inverse[1]) / slope)

    def answer(self, inside: float, outside: float) -> Answer:
        ends = [self.rates[x] for x in (inside, outside)]
        verdict = sum((rate.verdict.without("out_of_toys") for rate in ends), Verdict())
        if not any(rate.error for rate in ends):
            return Answer(self.crossing.root(inside, outside), None, verdict)
        is_settled = self.is_integer and inside - outside == 1
        if is_settled and self.is_decided(inside) and self.is_decided(outside):
            return Answer(inside, 0.0, verdict)
        root, error = self.fitted_root(inside, outside)
        root = float(np.clip(root, self.low, self.high))
        is_precise = self.is_precise or min(rate.error or 0.0 for rate in ends) <= SPENT * self.precision
        if self.is_integer:
            note = "The power here is too close to the target for the toys to settle the last unit."
            verdict += Verdict("ok" if is_precise else "imprecise", note)
            return Answer(inside if is_settled else math.ceil(root), max(error, 0.5), verdict)
        return Answer(root, error, sum((rate.verdict for rate in ends if not is_precise), verdict))


def pooled(earlier: Rate | None, rate: Rate) -> Rate:
    """Two independent estimates of one power, each weighted by its precision."""
    if earlier is None or not (earlier.error and rate.error and earlier.value and rate.value):
        return rate
    share = earlier.error**2 / (earlier.error**2 + rate.error**2)
    value = share * rate.value + (1 - share) * earlier.value
    return replace(rate, value=value, error=rate.error * math.sqrt(share), work=rate.work + earlier.work)


def probit(power: float) -> float:
    return float(ndtri(min(max(power, 1e-9), 1 - 1e-9)))
