"""Steps of adapted length. A lane starts with the explicit method, and changes over if it proves stiff."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inference.arrays import Array
from inference.numerics.ode.methods import IMPLICIT_SLACK, Equations, jax, jnp, lax, step
from inference.numerics.ode.sizes import reach

# A state's error is measured against its size, plus these shares of its peak and of the size it may reach.
OF_PEAK, OF_REACH = 1e-5, 1e-8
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


def state_sizes(equations: Equations, initial: Array, times: Array, jumps: Array) -> Array:
    """(states, lanes): the `reach`, from the jets of a schedule."""
    t = times[0]
    probes = jnp.concatenate([t, (t[1:] + t[:-1]) / 2])

    def changes(y: Array) -> Array:
        return jax.vmap(equations.rates, (0, None))(probes, y) * (t[-1] - t[0])

    return reach(jnp, changes, jnp.where(initial[0] == 0, jnp.abs(jumps[0]).max(axis=0), initial[0]))


def integrate(
    equations: Equations,
    schedule: Sequence[Array],
    size: Array,
    tolerance: Array,
    most_steps: Array,
    longest: Array | None,
) -> Array:
    """`schedule` is the jets of the initial states, the times, and the jumps or None. `size` is from
    `state_sizes`, and `longest` is the share of the whole time that a step may take.

    Step lengths are shares of an interval and carry no derivatives, so those in the result's jet are exact.
    """
    initial, times, jumps = schedule
    first, last = times[0, 0], times[0, -1]

    def interval(lanes: Lanes, given: tuple[Array, Array, Array]) -> tuple[Lanes, Array]:
        begin, end, jump = given
        stepper = Stepper(equations, begin, end, first, last, tolerance, most_steps, size, longest)
        lanes = lanes._replace(done=jnp.zeros_like(first))
        lanes = lax.while_loop(lambda now: stepper.at_work(now).any(), stepper.advance, lanes)
        # A state that has died away may end just under zero, where a rate or a logarithm is undefined.
        is_rounding = (lanes.y < 0) & (lanes.y > -IMPLICIT_SLACK * tolerance * stepper.floor(lanes.peaks))
        found = jnp.where(is_rounding & is_value(lanes.y), -lanes.y, lanes.y)
        after = lanes if jump is None else lanes._replace(y=lanes.y + jump)
        return after, jnp.where(lanes.done == 1, found, np.nan)

    zero = jnp.zeros_like(first)
    start = Lanes(initial, zero, zero + np.inf, jnp.zeros_like(initial[0]), zero, zero)
    given = jax.tree.map(lambda jet: jnp.swapaxes(jet, 0, 1), (times[:, :-1], times[:, 1:], jumps))
    return jnp.swapaxes(lax.scan(interval, start, given)[1], 0, 1)


def is_value(jet: Array) -> Array:
    return lax.broadcasted_iota(int, jet.shape, 0) == 0


class Stepper(NamedTuple):
    """For one interval, from `begin` to `end`, of a solve from `first` to `last`."""

    equations: Equations
    begin: Array
    end: Array
    first: Array
    last: Array
    tolerance: Array
    most_steps: Array
    size: Array
    longest: Array | None

    def floor(self, peaks: Array) -> Array:
        return OF_PEAK * peaks + OF_REACH * self.size + 1e-290

    def at_work(self, lanes: Lanes) -> Array:
        return (lanes.done < 1) & (lanes.steps < self.most_steps)

    def time_at(self, share: Array) -> Array:
        """Kept just inside the interval, at whose ends the rates may step."""
        margin = 8 * np.finfo(float).eps * jnp.maximum(jnp.abs(self.begin[0]), jnp.abs(self.end[0]))
        t = self.begin + share * (self.end - self.begin)
        return jnp.where(is_value(t), jnp.clip(t, self.begin + margin, self.end - margin), t)

    def judged(self, gauges: Array, size: Array, peaks: Array) -> tuple[Array, Array]:
        """A step's error over that allowed, infinite if it overflowed; and whether stability limits it."""
        scale = jnp.where((np.arange(4) < 2)[:, None, None], size, peaks) + self.floor(peaks)
        gauges = jnp.where(scale < np.inf, jnp.abs(gauges) / scale, np.inf)
        fine, crude, apart, bend = gauges.max(axis=1) / self.tolerance
        # Hairer, Norsett and Wanner 1993, equation II.10.17.
        error = fine**2 / jnp.sqrt(fine**2 + crude**2 / 100 + 1e-200)
        return jnp.where(jnp.isfinite(error), error, np.inf), bend > STIFF * apart

    def advance(self, lanes: Lanes) -> Lanes:
        """Tries one step. The rest of the interval is cut into steps of equal length."""
        at_work, is_stiff = self.at_work(lanes), lanes.stiff_steps >= STIFF_STEPS
        # The stiff lanes wait for the others.
        is_implicit = (is_stiff | ~at_work).all()
        working, order = at_work & (is_stiff == is_implicit), jnp.where(is_implicit, 5, 8)
        span = (length := self.end - self.begin)[0]
        dt = lanes.dt
        if self.longest is not None:
            dt = jnp.minimum(dt, self.longest * (self.last - self.first) + 1e-290)
        count = jnp.maximum(jnp.ceil((1 - lanes.done) * span / dt), 1.0)
        share = (1 - lanes.done) / count

        def time_at(part: Array) -> Array:
            return self.time_at(lanes.done + part * share)

        y, gauges = step(self.equations, is_implicit, time_at, share * length, lanes.y)
        size = jnp.maximum(jnp.abs(lanes.y[0]), jnp.abs(y[0]))
        peaks = jnp.maximum(lanes.peaks, size)
        error, is_unstable = self.judged(gauges, size, peaks)
        kept = working & ((error <= 1) | ((share < SHORTEST) & (error < np.inf)))
        is_last = kept & (count == 1)
        dt = share * span * jnp.clip(0.85 * jnp.exp(-jnp.log(error) / order), 0.1, 6.0)
        # A step that its interval cut short says nothing against a longer one.
        dt = jnp.where(is_last, jnp.maximum(dt, lanes.dt), dt)

        # The steps still to come, at the present pace and at the mean one.
        now = self.begin[0] + lanes.done * span
        present, mean = (self.last - now) / dt, (self.last - now) / (now - self.first) * lanes.steps
        is_tried = lanes.steps > jnp.where(is_implicit, IMPLICIT_TRIAL, EXPLICIT_TRIAL) * self.most_steps
        is_behind = kept & is_tried & (jnp.minimum(present, mean) > FAR_BEHIND * self.most_steps)
        is_stuck = (lanes.done + share == lanes.done) | (~kept & ((share < SHORTEST) | (span == 0)))
        is_lost = working & (is_stuck | (is_behind & is_implicit))
        seems_stiff = kept & is_unstable & (present > WORTH_CHANGING)
        return Lanes(
            jnp.where(kept, y, lanes.y),
            jnp.where(is_last, 1.0, jnp.where(kept, lanes.done + share, lanes.done)),
            jnp.where(working, dt, lanes.dt),
            jnp.where(kept, peaks, lanes.peaks),
            jnp.where(is_lost, np.inf, lanes.steps + (working & ~is_last)),
            lanes.stiff_steps + seems_stiff + STIFF_STEPS * is_behind,
        )
