"""The smallest sample size, exposure or effect from which a power stays reached."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

from inference.methods.rows import Verdict
from inference.methods.simulation.rates import Rate
from inference.numerics.roots import Crossing

# The power at a value, to a given precision.
PowerAt: TypeAlias = Callable[[float, float], Rate]

COARSE, FINEST = 0.012, 0.0004
# With discrete data, the power is taken to stay reached once it has held over this much more of the range.
SAWTOOTH = 0.25
MOST_SCANNED = 150


@dataclass
class Solver:
    power_at: PowerAt
    target: float
    low: float
    high: float
    whole: bool
    # Whether the data are discrete, so that the power may fall as the value grows.
    sawtooth: bool
    precision: float
    rates: dict[float, Rate] = field(default_factory=dict)

    def rate(self, x: float, precision: float) -> Rate:
        known = self.rates.get(x)
        if known is None or ((known.error or 0) > 1.3 * precision and known.verdict.status == "ok"):
            self.rates[x] = self.power_at(x, precision)
        return self.rates[x]

    def decided(self, x: float, finest: float) -> Rate:
        """Spends toys until the power is clearly on one side of the target, or known to `finest`."""
        rate, precision = self.rate(x, COARSE), COARSE
        while (
            rate.error
            and precision > finest
            and (gap := abs((rate.value or 0) - self.target)) < 3 * rate.error
        ):
            precision = max(min(max(gap / 3.5, precision / 4), precision / 1.5), finest)
            rate = self.rate(x, precision)
        return rate

    def gap(self, x: float, finest: float) -> float:
        """Nearly linear in an effect, and in the root of a size."""
        power = min(max(self.decided(x, finest).value or 0.0, 1e-9), 1 - 1e-9)
        return float(ndtri(power) - ndtri(self.target))

    def solve(self) -> tuple[float | None, float | None, Verdict]:
        finest = FINEST if self.whole else self.precision
        crossing = Crossing(lambda x: self.gap(x, finest), -1, self.whole)
        inside, outside = self.bracket(crossing)
        if inside is None:
            best = self.rates[self.high].value or 0.0
            return (
                None,
                None,
                Verdict(
                    "empty",
                    f"The power is not reached in this range: at its top it is {best:.3g}. Widen `between`.",
                ),
            )
        if outside is not None:
            error = self.rates[inside].error
            inside, outside = crossing.narrow(
                inside, outside, abs(inside - outside) * (0.02 if error else 1e-8)
            )
        if self.sawtooth:
            inside, outside = self.past_sawtooth(crossing, inside, outside)
            if inside is None:
                return (
                    None,
                    None,
                    Verdict(
                        "empty", "The power is reached in this range, but does not stay so. Widen `between`."
                    ),
                )
        if outside is None:
            return (
                inside,
                None,
                Verdict("boundary", "The power is already reached at the bottom of the range."),
            )
        return self.answer(crossing, inside, outside)

    def bracket(self, crossing: Crossing) -> tuple[float | None, float | None]:
        """Starts low, since large samples are dear, and jumps to where the power seems to be reached."""
        x, before = self.low, None
        if self.low > 0 and crossing.at(x) >= 0:
            return x, None
        x = math.sqrt(self.low * self.high) if self.low > 0 else self.low + (self.high - self.low) / 4
        while crossing.at(x := min(float(math.ceil(x)) if self.whole else x, self.high)) < 0:
            if x == self.high:
                return None, x
            x, before = (2.5 * x if self.low > 0 else self.low + 2.5 * (x - self.low)), x
        return (
            (x, before)
            if before is not None
            else (self.low, None)
            if crossing.at(self.low) >= 0
            else (x, self.low)
        )

    def past_sawtooth(
        self, crossing: Crossing, inside: float, outside: float | None
    ) -> tuple[float | None, float | None]:
        step = max(abs(inside), 1e-3 * (self.high - self.low)) * SAWTOOTH / 40
        step = float(math.ceil(step / 3)) if self.whole else step
        x, failed = inside, None
        for _ in range(MOST_SCANNED):
            last = inside if failed is None else failed
            if x >= min(last + SAWTOOTH * abs(last) + 6 * self.whole, self.high):
                break
            x = min(x + step, self.high)
            failed = x if crossing.at(x) < 0 else failed
            # Where toys give the power, teeth much smaller than its lead over the target cannot matter.
            if self.rates[x].error and crossing.at(x) > 0.12:
                break
        if failed is None:
            return inside, outside
        if failed == x:
            return None, failed
        return crossing.narrow(
            min(failed + step, self.high), failed, step * (0.3 if self.rates[x].error else 1e-7)
        )

    def answer(
        self, crossing: Crossing, inside: float, outside: float
    ) -> tuple[float, float | None, Verdict]:
        ends = [self.rates[x] for x in (inside, outside)]
        verdict = sum((rate.verdict for rate in ends if "limit of" not in rate.verdict.note), Verdict())
        if not (noise := max(rate.error or 0.0 for rate in ends)):
            return crossing.root(inside, outside), None, verdict
        if self.whole and all(
            abs((rate.value or 0) - self.target) > 2.5 * (rate.error or 0) for rate in ends
        ):
            return inside, 0.0, verdict
        # The slope is taken over a stretch wide enough for the noise not to matter.
        root = crossing.root(inside, outside)
        far = [
            (abs(x - root), abs(rate.value - self.target))
            for x, rate in self.rates.items()
            if rate.value is not None
        ]
        distance, rise = min((pair for pair in far if pair[1] > 0.04), default=max(far))
        error = math.hypot(noise * distance / rise, 0.0 if self.whole else (inside - outside) / np.sqrt(12))
        if self.whole:
            verdict += Verdict(
                "imprecise", "The power here is too close to the target for the toys to settle the last unit."
            )
        return root, max(error, 0.5) if self.whole else error, verdict
