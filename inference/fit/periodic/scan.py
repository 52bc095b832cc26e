"""The maximum over a frequency, for a batch of data sets.

Every point of the frequency's grid is scored by what a wave there would gain, with the linear parameters
solved for (Rao's score test). Where that is a periodogram, FFTs give it. The best peaks are then fitted.
"""

from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.fit.periodic.phases import fit_across_turns, turn_of, turned_towards
from inference.fit.periodic.waveform import is_reversible, sharpness_of
from inference.fit.search.frequencies import FrequencyGrid, grid_of, is_solved
from inference.fit.search.grids import MEMBERS_AT_ONCE
from inference.likelihood.nll import same
from inference.model.formulas import DataSet
from inference.model.model import Model
from inference.model.simulate import Batch, batch_of
from inference.model.waves import Wave, waves_and_phases
from inference.numerics.periodogram import FourierSums, Periodogram, vertex

# An amplitude that changes nothing, but still has derivatives in the phase.
FAINT = 1e-40
# The phases tried at each frequency: where an amplitude is solved for, and where none is.
PHASES, PHASES_ALONE = 4, 12
# The operations for scoring a grid point by point, some ten seconds' worth.
SCORING_WORK = 3e9
# The periodogram stands in for the scores if they correlate this well on this many points.
AGREEING, COMPARED = 0.99, 64
MOST_NUISANCES = 50
# A search for this many peaks wants the rivals too. One for fewer wants only the highest.
ALL_PEAKS = 16
# At a given amplitude, a lesser peak is fitted only with this share of the best one's overlap with the data.
LIKE_OVERLAP = 0.8
# The points of the periodograms that are held at once.
POINTS_AT_ONCE = 500_000
# The operations for each toy's share in a search's many small calls, in a block of the usual size.
OVERHEAD = 30_000
# In steps of the grid: the stencils on which a peak is closed in on, where Newton's steps crawl.
STENCILS = (0.3, 0.03, 0.003)


@dataclass(frozen=True)
class FrequencySearch:
    fitter: Fitter
    wave: Wave
    grid: FrequencyGrid
    # A typical fit, and its data set.
    theta: Floats
    data: DataSet
    # The elements of every wave's frequency.
    frequencies: Indices
    # A periodogram of the line's residuals from `mean`, and whether it ranks the grid as the scores do.
    periodogram: Periodogram | None = None
    mean: Floats | None = None
    is_exact: bool = False
    # The height of the wave in that line's mean, at an amplitude of one.
    height: float = 1.0

    @property
    def model(self) -> Model:
        return self.fitter.likelihood.model

    def is_fast(self, space: Space) -> bool:
        """Whether the periodogram ranks the grid: for a free phase, or a free sine and cosine."""
        wave = self.wave
        turning = space.free[[phase.element for phase in wave.phases]].all()
        is_single = len(wave.amplitudes) == len(wave.phases) == 1
        return bool(self.is_exact and turning and (is_single or is_solved(self.wave, space)))

    @property
    def exact(self) -> Fitter:
        """Steps by the Hessian, if the wave is smooth. The information in a phase goes as the amplitude
        squared, and its curvature as the amplitude times the data's own. Where they differ, scoring crawls.
        """
        return replace(self.fitter, is_exact=self.wave.term.is_smooth)

    def phase_count(self, space: Space) -> int:
        """Scoring solves for an amplitude's phase as well, as that of a sine and a cosine."""
        by_scoring = is_solved(self.wave, space) and self.fitter.likelihood.can_score
        is_one = not self.wave.phases or (by_scoring and self.wave.sharpness == 1)
        return 1 if is_one else round(PHASES_ALONE * self.wave.sharpness)

    def affordable(self, space: Space) -> int:
        """How many of the grid's points can be scored one by one."""
        return int(SCORING_WORK / self.phase_count(space) / self.fitter.likelihood.cost(batch_of(self.data)))

    def is_exhaustive(self, space: Space) -> bool:
        is_scored = self.is_fast(space) or len(self.grid.values) <= self.affordable(space)
        return is_scored and not (self.grid.is_cut or self.wave.is_entangled) and self.wave.term.is_smooth

    def cost(self, batch: Batch, space: Space, kept: int) -> float:
        """The operations for one member, before any have been counted."""
        step = self.fitter.likelihood.cost(batch)
        scored = min(len(self.grid.values), self.affordable(space)) * self.phase_count(space)
        fitting = kept * (2 * PHASES + 12) * step * (1 if is_solved(self.wave, space) else 8)
        return (self.transform_cost(space) if self.is_fast(space) else scored * step) + fitting

    def transform_cost(self, space: Space) -> float:
        """The operations for one member beside its likelihoods, most of them in its periodogram."""
        return OVERHEAD + len(self.grid.values) * (12 if is_solved(self.wave, space) else 150)

    def applies(self, space: Space) -> bool:
        amplitudes = self.wave.amplitudes
        is_off = len(amplitudes) and not (space.lower[amplitudes].any() or space.upper[amplitudes].any())
        return bool(space.free[self.wave.element]) and not is_off

    def held(self, starts: Floats, space: Space, values: Floats) -> tuple[Floats, Space]:
        """Starts with a faint wave at those values, and the space that holds every frequency."""
        thetas = np.where(self.wave.own[:, None], self.theta[:, None], starts)
        thetas[self.frequencies] = starts[self.frequencies]
        thetas[self.wave.element], thetas[self.wave.amplitudes] = values, FAINT
        thetas = np.clip(thetas, space.lower, space.upper)
        return thetas, Space(space.lower, space.upper).holding(self.frequencies, thetas[self.frequencies])

    def over_phases(
        self, batch: Batch, rows: Indices, thetas: Floats, space: Space, tries: int, steps: int
    ) -> Fits:
        """Each phase in turn is tried at `tries` values, and the best is kept. For one step, it is held."""
        phases = [p for p in self.wave.phases if space.free[p.element]] if tries > 1 else []
        if not phases:
            return self.fitter.fit(batch, thetas, space, rows, steps)
        owner = np.tile(np.arange(len(rows)), tries)
        shares = (np.arange(tries).repeat(len(rows)) + 0.5) / tries
        elements = np.array([phase.element for phase in phases])
        for phase in phases:
            first, length = turn_of(phase, self.model, thetas, self.data, space)
            starts = thetas[:, owner]
            length = np.minimum(length, space.upper[phase.element] - first)
            starts[phase.element] = first[owner] + shares * length[owner]
            held = space.among(owner)
            held = held.holding(elements, starts[elements]) if steps <= 1 else held
            fits = self.fitter.fit(batch, starts, held, rows[owner], steps).lowest_of(tries, finished=False)
            thetas = fits.theta
        return fits

    def scores(self, batch: Batch, rows: Indices, starts: Floats, space: Space, places: Indices) -> Floats:
        """(members, places): the forecast of minus the log likelihood, from one evaluation at each."""
        found = np.empty(len(rows) * len(places))
        for first in range(0, len(found), width := int(MEMBERS_AT_ONCE / self.wave.sharpness) + 1):
            owner, place = np.divmod(np.arange(first, min(first + width, len(found))), len(places))
            thetas, held = self.held(starts[:, owner], space.among(owner), self.grid.values[places[place]])
            fits = self.over_phases(batch, rows[owner], thetas, held, self.phase_count(space), 0)
            if self.phase_count(space) > 1 and not len(self.wave.amplitudes):
                fits = self.fitter.fit(batch, fits.theta, held, rows[owner], 2)
            found[first : first + len(owner)] = fits.value
        return found.reshape(len(rows), -1)

    def power(self, batch: Batch, rows: Indices, amplitudes: Floats | None = None) -> Floats:
        """(members, points): the gain from a wave of any amplitude, or of each member's own."""
        assert self.periodogram is not None and self.mean is not None
        heights = None if amplitudes is None else self.height * np.abs(amplitudes)
        found = self.periodogram(batch[self.wave.term.line][rows] - self.mean, heights)
        return found.take(self.grid.bins - self.periodogram.sums.first, axis=1)

    @np.errstate(all="ignore")
    def peaks(self, gains: Floats, kept: int) -> tuple[Floats, Floats]:
        """(kept, members): the fractional places and heights of the highest peaks of (members, points)."""
        count = gains.shape[1]
        padded = np.pad(gains, ((0, 0), (1, 1)), constant_values=-np.inf)
        is_peak = (gains >= padded[:, :-2]) & (gains > padded[:, 2:]) & ~self.grid.mirrored[:count]
        ranks, wanted = np.where(is_peak, -gains, np.inf), min(2 * kept, count)
        places = ranks.argpartition(wanted - 1, axis=1)[:, :wanted]
        before, here, after = (np.take_along_axis(padded, places + i, axis=1).astype(float) for i in range(3))
        offset = vertex(before, here, after)
        offset *= self.grid.bins.take(places + 1, mode="clip") - self.grid.bins[places - 1] == 2
        heights = np.where(offset != 0, here + offset * (after - before) / 4, here)
        heights[~np.take_along_axis(is_peak, places, axis=1)] = -np.inf
        order = np.argsort(-heights, axis=1, kind="stable")[:, :kept]
        return np.take_along_axis(places + offset, order, 1).T, np.take_along_axis(heights, order, 1).T

    @np.errstate(all="ignore")
    def candidates(self, batch: Batch, rows: Indices, starts: Floats, space: Space, kept: int) -> Floats:
        """(tries, members): fractional places on the grid that are worth a fit, or NaN."""
        if self.is_fast(space) and is_solved(self.wave, space):
            places, heights = self.peaks(self.power(batch, rows), kept)
            return np.where(heights > (0.9 * heights[0] if kept < ALL_PEAKS else -np.inf), places, np.nan)
        # At a given amplitude the gain is ranked more roughly.
        more = kept * (2 if is_solved(self.wave, space) else 5)
        if self.is_fast(space):
            least = np.clip(0, space.lower[self.wave.amplitudes[0]], space.upper[self.wave.amplitudes[0]])
            places, heights = self.peaks(self.power(batch, rows, least), more)
            if kept < ALL_PEAKS:
                # A gain is the wave's overlap with the data, less a cost that is much the same at every peak.
                assert self.periodogram is not None
                overlaps = heights + (self.height * least) ** 2 * self.periodogram.total / 4
                heights[kept:][overlaps[kept:] < LIKE_OVERLAP * overlaps[0]] = -np.inf
            found = [(places, heights)]
        else:
            scored = np.arange(min(len(self.grid.values), self.affordable(space)))
            found = [self.peaks(-self.scores(batch, rows, starts, space, scored), more)]
        if self.periodogram is not None and (
            space.free[self.wave.amplitudes].any() or not self.is_fast(space)
        ):
            found.append(self.peaks(self.power(batch, rows), kept))
        return np.vstack([np.where(heights > -np.inf, places, np.nan) for places, heights in found])

    def profile(self, batch: Batch, rows: Indices, starts: Floats, space: Space, places: Floats) -> Fits:
        """The fits with the frequency held at those places."""
        thetas, held = self.held(starts, space, self.grid.at(places))
        # At a given amplitude, opposite phases nearly tie, and only their own maxima tell which is higher.
        if self.wave.sharpness > 1:
            search, tries, steps = self, self.phase_count(space), 1
        elif is_solved(self.wave, space):
            search, tries, steps = self, PHASES, 1
        elif self.is_fast(space):
            search, tries, steps = replace(self, fitter=self.exact), PHASES, 3
        else:
            search, tries, steps = self, PHASES_ALONE, 1 if len(self.wave.amplitudes) > 1 else 2
        # Beside a faint amplitude, a step in the wave's other parameters is endless, so they wait.
        waiting = self.wave.own & bool(len(self.wave.amplitudes))
        waiting[[*self.wave.amplitudes, *(phase.element for phase in self.wave.phases)]] = False
        thetas = search.over_phases(
            batch, rows, thetas, held.holding(waiting, thetas[waiting]), tries, steps
        ).theta
        return fit_across_turns(search.fitter, self.wave.phases, self.data, batch, thetas, held, rows, 4)

    def floor(self, space: Space) -> float:
        """Minus the log likelihood of its own data at a typical frequency, where there is no wave to fit."""
        places, starts = np.linspace(0, len(self.grid.values) - 1, 7)[1:-1], self.theta[:, None].repeat(5, 1)
        return float(np.median(self.profile(batch_of(self.data), same(5), starts, space, places).value))

    def fits_at(self, batch: Batch, rows: Indices, starts: Floats, space: Space, places: Floats) -> Fits:
        """The maxima nearest to those places."""

        def released(some: Indices, at: Floats) -> Fits:
            within = space.among(some)
            thetas = self.profile(batch, rows[some], starts[:, some], within, at).theta
            return fit_across_turns(
                self.exact, self.wave.phases, self.data, batch, thetas, within, rows[some], 10
            )

        fits = released(np.arange(len(rows)), places)
        # Far from the origin of x, the phase turns so fast with the frequency that their valley is a helix.
        if len(slow := np.flatnonzero(~fits.converged & np.isfinite(fits.value))):
            at, thrice = places[slow], np.tile(slow, 3)
            for width in STENCILS:
                stencil = np.r_[at - width, at, at + width]
                values = self.profile(
                    batch, rows[thrice], starts[:, thrice], space.among(thrice), stencil
                ).value
                before, here, after = -values.reshape(3, -1)
                at = at + width * vertex(before, here, after, reach=3.0)
            again = released(slow, at)
            better = np.flatnonzero(again.value < fits.value[slow])
            fits.put(slow[better], again.pick(better))
        return fits

    def maxima(
        self, batch: Batch, rows: Indices, starts: Floats, space: Space, kept: int
    ) -> tuple[Fits, Indices]:
        """Some `kept` maxima of each member, and the member that each belongs to."""
        starts, size = np.broadcast_to(starts, (len(starts), len(rows))), len(self.grid.values)
        groups = np.array_split(np.arange(len(rows)), min(-(-len(rows) * size // POINTS_AT_ONCE), len(rows)))
        places = np.hstack(
            [self.candidates(batch, rows[g], starts[:, g], space.among(g), kept) for g in groups]
        )
        places[0] = np.nan_to_num(places[0])
        owner, places = np.nonzero(wanted := ~np.isnan(places))[1], places[wanted]
        # Each is tried at many phases, so they are fitted in parts.
        parts = np.array_split(np.arange(len(owner)), -(-len(owner) * PHASES // MEMBERS_AT_ONCE))
        members = ((owner[part], places[part]) for part in parts)
        fits = [self.fits_at(batch, rows[m], starts[:, m], space.among(m), at) for m, at in members]
        return Fits.joined(fits), owner

    def near(self, batch: Batch, rows: Indices, starts: Floats, fits: Fits, space: Space) -> Fits:
        """The same fits with their phases on the starts' turn, so that a sample of them is in one piece."""
        thetas = turned_towards(starts, self.wave.phases, self.model, fits.theta, self.data, space)
        if len(moved := np.flatnonzero((thetas != fits.theta).any(axis=0))):
            at = thetas[:, moved]
            values = self.fitter.fit(batch, at, Space(at, at), rows[moved], 0).value
            repeats = moved[np.abs(values - fits.value[moved]) < 1e-5]
            fits.theta[:, repeats] = thetas[:, repeats]
        return fits

    def __call__(self, batch: Batch, rows: Indices, starts: Floats, space: Space, kept: int) -> Fits:
        """The highest maximum of each member."""
        fits, owner = self.maxima(batch, rows, starts, space, kept)
        order = np.lexsort((fits.value, owner))
        fits = fits.pick(order[np.searchsorted(owner[order], np.arange(len(rows)))])
        if len(left := np.flatnonzero(~fits.converged & np.isfinite(fits.value))):
            fits.put(left, self.fitter.fit(batch, fits.theta[:, left], space.among(left), rows[left]))
        return fits


def frequency_searches(
    fitter: Fitter, space: Space, theta: Floats, data: DataSet, aliases: bool = False
) -> list[FrequencySearch]:
    """One for each frequency that the space leaves free, for data sets like this one."""
    model = fitter.likelihood.model
    waves = [wave for wave in waves_and_phases(model, theta, data)[0] if space.free[wave.element]]
    frequencies = np.array([wave.element for wave in waves], int)
    # A basis that suits one maximum is of no use at the others.
    fitter, searches = replace(fitter, root=None, centre=None, is_exact=False), []

    def search_of(wave: Wave) -> FrequencySearch | None:
        has_all = aliases or wave.is_constrained or fitter.likelihood.prior is not None
        if (grid := grid_of(wave, theta, data, space, model.start[wave.element], has_all)) is None:
            return None
        return prepared(FrequencySearch(fitter, wave, grid, theta, data, frequencies), space.among(same(1)))

    for wave in waves:
        wave = replace(wave, is_reversible=is_reversible(wave, model, theta, data, space))
        search = search_of(wave)
        if (
            search
            and not search.is_exact
            and (sharpness := sharpness_of(wave, model, theta, data, search.grid)) > 1
        ):
            search = search_of(replace(wave, sharpness=sharpness))
        searches += [search] if search else []
    return searches


@np.errstate(all="ignore")
def prepared(search: FrequencySearch, space: Space) -> FrequencySearch:
    """The search with its periodogram, and without amplitudes that the model cannot do without."""
    wave, batch, start = search.wave, batch_of(search.data), search.theta[:, None]
    # The wave's form is judged with its amplitudes free, whatever this space does with them.
    is_amplitude = np.isin(np.arange(len(start)), wave.amplitudes)[:, None]
    space = Space(np.where(is_amplitude, -np.inf, space.lower), np.where(is_amplitude, np.inf, space.upper))
    theta = search.held(start, space, search.grid.values[:1])[0][:, 0]
    pair = np.column_stack([theta, np.where(theta == FAINT, 1e3 * FAINT, theta)])
    if not np.ptp(search.fitter.fit(batch, pair, Space(pair, pair), same(2), 0).value) < 1e-6:
        search = replace(search, wave=replace(wave, amplitudes=wave.amplitudes[:0]))
        theta = search.held(start, space, search.grid.values[:1])[0][:, 0]
    if (linear := linearised(search, theta, space.free & ~wave.own)) is None:
        return search
    grid, (mean, weights, nuisances, height) = search.grid, linear
    first, count = int(grid.bins.min()), int(np.ptp(grid.bins)) + 1
    if count > 2 * len(grid.bins) + POINTS_AT_ONCE:
        return search
    periodogram = Periodogram(FourierSums(wave.x * grid.step, first, count), weights, nuisances)
    search = replace(search, periodogram=periodogram, mean=mean, height=height)
    power = search.power(batch, same(1))[0]
    # The highest peak would decide a correlation by itself.
    places = np.random.default_rng(0).permutation(np.flatnonzero(power < np.quantile(power, 0.95)))[:COMPARED]
    sees_all = len(wave.every_x) == len(wave.x) and not search.model.reads_observed
    if len(places) < COMPARED or not sees_all or not wave.has_free_phase:
        return search
    scores = search.scores(batch, same(1), start, space, places)[0]
    return replace(search, is_exact=bool(np.corrcoef(power[places], -scores)[0, 1] > AGREEING))


def linearised(
    search: FrequencySearch, theta: Floats, free: Flags
) -> tuple[Floats, Floats, Floats, float] | None:
    """The wave's line at theta: its means, inverse variances, slopes in the free elements, and `height`."""
    model, name = search.model, search.wave.term.line
    if (
        model.has_latent
        or name in model.compiler.ragged
        or np.shape(search.data[name]) != search.wave.x.shape
    ):
        return None

    def moments(at: Floats) -> Floats:
        distribution = next(
            line for line in model.evaluated(at, search.data) if line.name == name
        ).distribution
        found = (distribution.mean(), distribution.variance())
        return np.array([np.broadcast_to(np.nan if m is None else m, search.wave.x.shape) for m in found])

    mean, variance = moments(theta)
    if not np.isfinite(mean + 1 / variance + variance).all():
        return None
    nudges = np.diag(1e-6 * np.abs(theta) + 1e-6 * (theta == 0))[free][:MOST_NUISANCES]
    slopes = np.array([moments(theta + nudge)[0] - mean for nudge in nudges]).reshape(len(nudges), len(mean))
    # Over a few frequencies, some row lies on a crest.
    waves = np.tile(theta, (4, 1))
    waves[:, search.wave.amplitudes] = nudge = 1e-6 * (
        np.abs(search.theta[search.wave.amplitudes]).sum() or 1.0
    )
    waves[:, search.wave.element] = search.grid.at(np.linspace(0.2, 0.9, 4) * len(search.grid.values))
    height = max(np.abs(moments(wave)[0] - mean).max() for wave in waves) / nudge
    return mean, 1 / variance, np.nan_to_num(slopes.T, posinf=0.0, neginf=0.0), float(height)
