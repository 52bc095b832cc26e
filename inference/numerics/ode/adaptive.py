"""Steps of adapted length. A lane starts with the explicit method, and changes over if it proves stiff."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from inference.arrays import Array
from inference.numerics.ode.methods import Rates, Step, explicit_step, implicit_step, jnp, lax

# A state's error is measured against its size, plus these shares of its own peak and of the largest state's.
OF_OWN_PEAK, OF_LARGEST_PEAK = 1e-5, 1e-8
# The implicit method's estimate is of a lower order than its step, and overstates the error about this much.
IMPLICIT_SLACK = 50.0
# The explicit method is stable up to a stiffness of 6.1, and accurate up to about 1.
STIFF, STIFF_STEPS = 3.0, 6
# Changing over pays only if this many explicit steps are still to come.
WORTH_CHANGING = 100
# After this share of its steps, an explicit lane gives up if it would need many times too many.
TRIAL_SHARE, HOPELESS = 0.1, 4.0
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


def floor_of(peaks: Array) -> Array:
    return OF_OWN_PEAK * peaks + OF_LARGEST_PEAK * peaks.max(axis=0) + 1e-290


def integrate(
    rates: Rates, initial: Array, times: Array, jumps: Array, tolerance: Array, most_steps: Array
) -> Array:
    """Step lengths are shares of an interval and carry no derivatives, so the result's are exact."""
    last = lax.stop_gradient(times[-1])

    def interval(lanes: Lanes, given: tuple[Array, Array, Array]) -> tuple[Lanes, Array]:
        begin, end, jump = given
        span, inside = lax.stop_gradient(end - begin), within(rates, begin, end)

        def at_work(is_stiff: bool, lanes: Lanes) -> Array:
            return (
                (lanes.done < 1)
                & (lanes.steps < most_steps)
                & ((lanes.stiff_steps >= STIFF_STEPS) == is_stiff)
            )

        def advance(method: Callable[..., Step], lanes: Lanes) -> Lanes:
            is_stiff = method is implicit_step
            # The rest of the interval is cut into equal steps.
            count = jnp.maximum(jnp.ceil((1 - lanes.done) * span / lanes.dt), 1.0)
            share, t = (1 - lanes.done) / count, begin + lanes.done * (end - begin)
            step = method(inside, t, lanes.y, share * (end - begin))
            size = lax.stop_gradient(jnp.maximum(jnp.abs(lanes.y), jnp.abs(step.y)))
            peaks = jnp.maximum(lanes.peaks, size)
            errors = (jnp.abs(step.errors) / (size + floor_of(peaks))).max(axis=1) / tolerance
            if is_stiff:
                error, order = errors[0] / IMPLICIT_SLACK, 5
            else:
                error, order = errors[0] ** 2 / jnp.sqrt(errors[0] ** 2 + errors[1] ** 2 / 100 + 1e-200), 8
            error = jnp.where(jnp.isfinite(error + size.max(axis=0)), error, np.inf)
            working = at_work(is_stiff, lanes)
            kept = working & ((error <= 1) | ((share < SHORTEST) & (error < np.inf)))
            dt = share * span * jnp.clip(0.85 * jnp.exp(-jnp.log(error) / order), 0.1, 6.0)
            # A step that its interval cut short says nothing against a longer one.
            dt = jnp.where(kept & (count == 1), jnp.maximum(dt, lanes.dt), dt)
            to_come = (last - lax.stop_gradient(t)) / dt
            is_lost = (lanes.done + share == lanes.done) | (~kept & ((share < SHORTEST) | (span == 0)))
            if not is_stiff:
                is_lost |= (
                    (lanes.steps > TRIAL_SHARE * most_steps)
                    & kept
                    & (to_come > HOPELESS * most_steps)
                    & ~(step.stiffness > STIFF)
                )
            return Lanes(
                jnp.where(kept, step.y, lanes.y),
                jnp.where(kept, jnp.where(count == 1, 1.0, lanes.done + share), lanes.done),
                jnp.where(working, dt, lanes.dt),
                jnp.where(kept, peaks, lanes.peaks),
                jnp.where(working & is_lost, np.inf, lanes.steps + (working & ~(kept & (count == 1)))),
                lanes.stiff_steps + (kept & (step.stiffness > STIFF) & (to_come > WORTH_CHANGING)),
            )

        def run(method: Callable[..., Step], lanes: Lanes) -> Lanes:
            working = partial(at_work, method is implicit_step)
            found: Lanes = lax.while_loop(lambda now: working(now).any(), partial(advance, method), lanes)
            return found

        lanes = run(implicit_step, run(explicit_step, lanes._replace(done=jnp.zeros_like(span))))
        # A state that has died away may end just under zero, where a rate or a logarithm is undefined.
        is_rounding = (lanes.y < 0) & (lanes.y > -IMPLICIT_SLACK * tolerance * floor_of(lanes.peaks))
        found = lanes.y - jnp.where(is_rounding, 2 * lax.stop_gradient(lanes.y), 0.0)
        return lanes._replace(y=lanes.y + jump), jnp.where(lanes.done == 1, found, np.nan)

    zero = jnp.zeros(initial.shape[-1])
    start = Lanes(initial, zero, zero + np.inf, jnp.zeros_like(initial), zero, zero)
    return lax.scan(interval, start, (times[:-1], times[1:], jumps))[1]


def within(rates: Rates, begin: Array, end: Array) -> Rates:
    """The rates with the time kept just inside an interval, at whose ends they may step."""
    margin = 8 * np.finfo(float).eps * jnp.maximum(jnp.abs(begin), jnp.abs(end))
    low, high = lax.stop_gradient((begin + margin, end - margin))

    def inside(t: Array, y: Array) -> Array:
        held = lax.stop_gradient(t)
        return rates(jnp.minimum(jnp.maximum(held, low), high) + (t - held), y)

    return inside
