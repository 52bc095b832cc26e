"""Steps of adapted length. A lane starts with the explicit method, and changes over if it proves stiff."""

from functools import partial
from typing import NamedTuple

import numpy as np

from inference.arrays import Array
from inference.numerics.ode.methods import Rates, Step, explicit_step, implicit_step, jax, jnp, lax

# A state's error is measured against its size, plus these shares of its own peak and of the largest state's.
OF_OWN_PEAK, OF_LARGEST_PEAK = 1e-5, 1e-8
# The implicit method's estimate is of a lower order than its step, and overstates the error about this much.
IMPLICIT_SLACK = 50.0
# A step's length times the fastest rate is about 0.5 where accuracy limits the explicit method, and 6.1 where
# stability does. A lane changes over after so many steps past this one.
STIFF, STIFF_STEPS = 1.5, 8
# Changing over pays only if this many explicit steps are still to come.
WORTH_CHANGING = 100
# After these shares of its steps, a lane that is far behind changes over, and then gives up.
EXPLICIT_TRIAL, IMPLICIT_TRIAL, FAR_BEHIND = 0.02, 0.08, 1.5
# A step of this share of its interval is kept, as the first one must be where all states start at zero.
SHORTEST = 1e-24


class Lanes(NamedTuple):
    y: Array
    # The share of the interval that is done, and the length of time that the next step may have.
    done: Array
    dt: Array
    # The largest size of each state so far.
    peaks: Array
    # The steps taken within intervals, infinite once a lane has failed; and those that found it stiff.
    steps: Array
    stiff_steps: Array


def integrate(
    rates: Rates, initial: Array, times: Array, jumps: Array, tolerance: Array, most_steps: Array
) -> Array:
    """Step lengths are shares of an interval and carry no derivatives, so the result's are exact."""
    first, last = lax.stop_gradient((times[0], times[-1]))
    slopes = jax.vmap(rates, (0, None))(*lax.stop_gradient((times, initial)))
    steepest = jnp.nan_to_num(jnp.abs(lax.stop_gradient(slopes)), posinf=0).max(axis=(0, 1))
    size = jnp.where((initial == 0).all(axis=0), steepest * (last - first), 0.0)

    def interval(lanes: Lanes, given: tuple[Array, Array, Array]) -> tuple[Lanes, Array]:
        begin, end, jump = given
        stepper = Stepper(within(rates, begin, end), begin, end, first, last, tolerance, most_steps, size)
        lanes = stepper.run(stepper.run(lanes._replace(done=jnp.zeros_like(first)), False), True)
        # A state that has died away may end just under zero, where a rate or a logarithm is undefined.
        is_rounding = (lanes.y < 0) & (lanes.y > -IMPLICIT_SLACK * tolerance * stepper.floor(lanes.peaks))
        found = lanes.y - jnp.where(is_rounding, 2 * lax.stop_gradient(lanes.y), 0.0)
        return lanes._replace(y=lanes.y + jump), jnp.where(lanes.done == 1, found, np.nan)

    zero = jnp.zeros_like(first)
    start = Lanes(initial, zero, zero + np.inf, jnp.zeros_like(initial), zero, zero)
    return lax.scan(interval, start, (times[:-1], times[1:], jumps))[1]


class Stepper(NamedTuple):
    """For one interval, from `begin` to `end`, of a solve from `first` to `last`."""

    rates: Rates
    begin: Array
    end: Array
    first: Array
    last: Array
    tolerance: Array
    most_steps: Array
    # Where all states start at zero, a size that they may reach.
    size: Array

    def floor(self, peaks: Array) -> Array:
        return OF_OWN_PEAK * peaks + OF_LARGEST_PEAK * jnp.maximum(peaks.max(axis=0), self.size) + 1e-290

    def run(self, lanes: Lanes, is_implicit: bool) -> Lanes:
        """Takes the lanes of that method to the end of the interval."""
        advance = partial(self.advance, is_implicit=is_implicit)
        found: Lanes = lax.while_loop(lambda now: self.at_work(now, is_implicit).any(), advance, lanes)
        return found

    def at_work(self, lanes: Lanes, is_implicit: bool) -> Array:
        is_stiff = lanes.stiff_steps >= STIFF_STEPS
        return (lanes.done < 1) & (lanes.steps < self.most_steps) & (is_stiff == is_implicit)

    def error(self, step: Step, scale: Array, is_implicit: bool) -> Array:
        """Over the error that is allowed; infinite where the step overflowed."""
        errors = (jnp.abs(step.errors) / scale).max(axis=1) / self.tolerance
        if is_implicit:
            error = errors[0] / IMPLICIT_SLACK
        else:
            # Hairer, Norsett and Wanner 1993, equation II.10.17.
            error = errors[0] ** 2 / jnp.sqrt(errors[0] ** 2 + errors[1] ** 2 / 100 + 1e-200)
        return jnp.where(jnp.isfinite(error + scale.max(axis=0)), error, np.inf)

    def advance(self, lanes: Lanes, is_implicit: bool) -> Lanes:
        """Tries one step. The rest of the interval is cut into steps of equal length."""
        length = self.end - self.begin
        span = lax.stop_gradient(length)
        count = jnp.maximum(jnp.ceil((1 - lanes.done) * span / lanes.dt), 1.0)
        share, t = (1 - lanes.done) / count, self.begin + lanes.done * length
        method, order = (implicit_step, 5) if is_implicit else (explicit_step, 8)
        step = method(self.rates, t, lanes.y, share * length)

        size = jnp.abs(lax.stop_gradient(jnp.stack([lanes.y, step.y]))).max(axis=0)
        peaks, working = jnp.maximum(lanes.peaks, size), self.at_work(lanes, is_implicit)
        error = self.error(step, size + self.floor(peaks), is_implicit)
        kept = working & ((error <= 1) | ((share < SHORTEST) & (error < np.inf)))
        is_last = kept & (count == 1)
        dt = share * span * jnp.clip(0.85 * jnp.exp(-jnp.log(error) / order), 0.1, 6.0)
        # A step that its interval cut short says nothing against a longer one.
        dt = jnp.where(is_last, jnp.maximum(dt, lanes.dt), dt)

        # The steps still to come, at the present pace and at the mean one.
        now = lax.stop_gradient(t)
        present, mean = (self.last - now) / dt, (self.last - now) / (now - self.first) * lanes.steps
        is_tried = lanes.steps > (IMPLICIT_TRIAL if is_implicit else EXPLICIT_TRIAL) * self.most_steps
        is_behind = kept & is_tried & (jnp.minimum(present, mean) > FAR_BEHIND * self.most_steps)
        is_stuck = (lanes.done + share == lanes.done) | (~kept & ((share < SHORTEST) | (span == 0)))
        is_lost = working & (is_stuck | (is_behind & is_implicit))
        bend, apart = (jnp.abs(x / (peaks + self.floor(peaks))).max(axis=0) for x in (step.bend, step.apart))
        seems_stiff = kept & (bend > STIFF * apart) & (present > WORTH_CHANGING)
        return Lanes(
            jnp.where(kept, step.y, lanes.y),
            jnp.where(is_last, 1.0, jnp.where(kept, lanes.done + share, lanes.done)),
            jnp.where(working, dt, lanes.dt),
            jnp.where(kept, peaks, lanes.peaks),
            jnp.where(is_lost, np.inf, lanes.steps + (working & ~is_last)),
            lanes.stiff_steps + seems_stiff + STIFF_STEPS * is_behind,
        )


def within(rates: Rates, begin: Array, end: Array) -> Rates:
    """The rates with the time kept just inside an interval, at whose ends they may step."""
    margin = 8 * np.finfo(float).eps * jnp.maximum(jnp.abs(begin), jnp.abs(end))
    low, high = lax.stop_gradient((begin + margin, end - margin))

    def inside(t: Array, y: Array) -> Array:
        held = lax.stop_gradient(t)
        return rates(jnp.minimum(jnp.maximum(held, low), high) + (t - held), y)

    return inside
