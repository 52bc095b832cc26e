"""The grid of values over which a frequency is searched, from the span and spacing of what it multiplies."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from inference.arrays import Array, Flags, Floats, Indices
from inference.fit.local.fitter import Space
from inference.likelihood.calls import in_calls
from inference.model.formulas import DataSet, Formulas
from inference.model.traced import jax, jnp
from inference.model.waves import Wave
from inference.numerics.periodogram import lattice_steps

# Points for each cycle across the span. A peak between two of them is under a tenth lower at either.
OVERSAMPLING = 5
MOST_POINTS = 2**22
# Uneven rows resolve frequencies far past their mean spacing. With no limit given, the search goes to
# SPARSE cycles a row; for many rows, to ENOUGH cycles or DENSE cycles a row, whichever is more.
SPARSE, ENOUGH, DENSE = 64, 20_000, 4
# The integral that normalises a `density` resolves no more.
DENSITY_CYCLES = 24
# The magnitudes at which an angle is tabulated, to find where it has each number of cycles.
MAGNITUDES = np.logspace(-30, 30, 1536)
WIDTH = 4096


@dataclass(frozen=True)
class FrequencyGrid:
    values: Floats
    # Each value has about `bins * step` cycles across the span.
    bins: Indices
    step: float
    # Points that an earlier point is an alias of.
    mirrored: Flags
    # Whether the rows are evenly spaced, and the limits allow aliases.
    has_aliases: bool
    # Whether the limits allow higher frequencies that are no aliases, and were left out.
    is_open: bool
    # Whether limits that the user gave would take too many points.
    is_cut: bool

    def at(self, places: Floats) -> Floats:
        """The values at fractional places."""
        return np.asarray(np.interp(places, np.arange(len(self.values)), self.values))


@jax.jit
def angle_kernel(angle: Formulas, thetas: Array, data: DataSet, entries: Array) -> Array:
    return jax.vmap(lambda theta: angle.vector(jnp, theta, data)[entries], out_axes=1)(thetas)


def angles_at(angle: Formulas, thetas: Floats, data: DataSet, entries: Indices) -> Floats:
    """(entries, members), for thetas (parameters, members)."""
    width = WIDTH if thetas.shape[1] > WIDTH // 16 else WIDTH // 16
    return in_calls(lambda some: angle_kernel(angle, thetas.T[some], data, entries), thetas.shape[1], width)


@dataclass(frozen=True)
class Cycles:
    """The cycles across the span, as a function of a wave's parameter with the others at theta."""

    wave: Wave
    theta: Floats
    data: DataSet

    def __call__(self, values: Floats) -> Floats:
        thetas = np.repeat(self.theta[:, None], len(values), axis=1)
        thetas[self.wave.element] = values
        first, last = angles_at(self.wave.angle, thetas, self.data, self.wave.entries)
        return np.asarray(np.abs(last - first) / (2 * math.pi))

    def branches(self, lower: float, upper: float) -> list[tuple[Floats, Floats]]:
        """Tables of values and their cycles, one for each stretch where these rise. Positive values lead."""
        within = np.linspace(lower, upper, 1024) if math.isfinite(upper - lower) else np.array([lower, upper])
        values = np.unique(np.r_[-MAGNITUDES, MAGNITUDES, within])
        values = values[(values >= lower) & (values <= upper) & np.isfinite(values)]
        cycles = self(values)
        values, cycles = values[np.isfinite(cycles)], cycles[np.isfinite(cycles)]
        # Where the cycles hardly change, rounding would turn them back and forth.
        changes = np.r_[True, (np.diff(cycles.round(4)) != 0) | (np.diff(np.sign(values)) != 0)]
        values, cycles = values[changes], cycles[changes]
        trend = np.sign(np.diff(cycles))
        ends = np.r_[0, np.flatnonzero(np.diff(trend)) + 1, len(trend)]
        runs = [(slice(a, b + 1), int(trend[a])) for a, b in pairwise(ends) if b > a]
        return [(values[run][::way], cycles[run][::way]) for run, way in reversed(runs) if way]

    def inverse(self, wanted: Floats, values: Floats, cycles: Floats) -> Floats:
        """By chord iteration from a branch's table, to a hundredth of a cycle."""
        asked = wanted
        for _ in range(30):
            found = np.interp(asked, cycles, values)
            miss = np.nan_to_num(wanted - self(found))
            if np.abs(miss).max() < 0.01:
                break
            asked = asked + miss
        return np.asarray(found)


def is_solved(wave: Wave, space: Space) -> bool:
    """Whether the wave's amplitudes are free to grow from zero, so that one step solves for them."""
    lower, upper = space.lower[wave.amplitudes], space.upper[wave.amplitudes]
    return bool(lower.size and ((lower <= 0) & (upper >= 0) & (lower < upper)).all())


def usual_cycles(wave: Wave) -> float:
    rows = len(wave.every_x)
    return DENSITY_CYCLES if wave.term.in_density else min(SPARSE * rows, max(ENOUGH, DENSE * rows))


def alias_spacing(wave: Wave) -> float | None:
    """The cycles from a frequency to its next alias, if all the rows lie on one lattice."""
    span = float(wave.every_x.max())
    steps = None if wave.term.in_density else lattice_steps(wave.every_x / span)
    return steps and steps / span


@np.errstate(all="ignore")
def grid_of(
    wave: Wave, theta: Floats, data: DataSet, space: Space, start: float, aliases: bool
) -> FrequencyGrid | None:
    """Even in frequency over the limits, with or without `aliases`. None if no angle there is finite."""
    cycles_at, spacing = Cycles(wave, theta, data), alias_spacing(wave)
    steps = None if aliases else spacing
    lower, upper = space.lower[wave.element].min(), space.upper[wave.element].max()
    # With its phase or amplitude given, a wave's gain also ripples at twice the rate.
    ripples = 1 if wave.has_free_phase and is_solved(wave, space) else 2
    step = 1 / (OVERSAMPLING * wave.harmonics * wave.sharpness * ripples)
    hinted = 0.0 if math.isnan(start) else float(np.nan_to_num(cycles_at(np.array([start]))[0], posinf=0.0))
    parts: list[tuple[Floats, Indices, Flags]] = []
    covered: list[tuple[float, float]] = []
    has_aliases = is_open = is_cut = False
    for values, cycles in cycles_at.branches(lower, upper):
        low, high = cycles[0], cycles[-1]
        if (
            wave.is_reversible
            and not aliases
            and any(a <= low + step and min(high, 1e15) <= b for a, b in covered)
        ):
            continue
        covered.append((low, high))
        is_limited = values[-1] in (lower, upper)
        top = high if is_limited else min(high, low + max(usual_cycles(wave), 2 * hinted))
        if steps is not None and low + steps / (2 if wave.is_reversible else 1) <= top:
            top = min(high, low + steps)
        else:
            is_open |= top < high
        has_aliases |= spacing is not None and top > spacing / 2 + 1
        is_cut |= top > (most := low + MOST_POINTS * step)
        if low > 1e15:
            continue
        bins = np.arange(max(math.floor(low / step), 1), math.ceil(min(top, most) / step) + 1)
        wanted = np.clip(bins * step, low, high)
        mirrored = np.zeros(len(bins), bool)
        if steps is not None and wave.is_reversible:
            image = low + (-wanted - low) % steps
            mirrored = image < wanted - 2 * step
            last = np.flatnonzero(~mirrored)[-1] + 1
            bins, wanted, mirrored = bins[:last], wanted[:last], mirrored[:last]
        if len(bins):
            parts.append((cycles_at.inverse(wanted, values, cycles), bins, mirrored))
    if not parts:
        return None
    values, bins, mirrored = map(np.concatenate, zip(*parts, strict=True))
    return FrequencyGrid(values, bins, step, mirrored, has_aliases, is_open, is_cut)
