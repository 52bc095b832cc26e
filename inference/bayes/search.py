"""Where a posterior's mass is: dispersed points are scored, and Newton's method climbs from many of them."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.bayes.target import Target
from inference.errors import OutputFailed
from inference.fit.search.starts import candidates
from inference.model.effort import rough
from inference.model.model import Model
from inference.model.prior_draws import draw_prior
from inference.numerics.integration.modes import MOST_MODES, Peaks, climb, find_modes, guessed, shared
from inference.numerics.sampling.metric import LARGEST_DENSE, Dense
from inference.numerics.sampling.mixture import StudentMixture, fit_mixture
from inference.numerics.sampling.state import Density, State, log_sum, normalised
from inference.verdicts import Verdict

# Numbers handled in scoring the candidates, and in one of Newton's steps from all the starts.
SCREENING_WORK = 1_500_000
CLIMBING_WORK = 300_000
# In more dimensions, a square matrix of widths would take more memory than the draws do.
LARGEST_SQUARE = 1000
# In a large model: the most coordinates that are searched, and from how many starts.
MOST_SEARCHED, RIVAL_STARTS = 20, 8
# Chains start in each mode whose log mass is within this of the greatest.
RIVAL = 8
MOST_ROUNDS, NEXT_TO_NO_MASS = 5, 0.003
TOO_MANY_MODES = Verdict(
    "imprecise",
    "The posterior has more modes than could be found, so some may be left out. "
    "Remove mirror images with limits or `ordered`, or narrow the priors.",
)


@dataclass(frozen=True)
class ModeSearch:
    peaks: Peaks
    # Every candidate at which the data are possible, the best first. With `ode`, their densities are rough.
    screened: State
    verdict: Verdict = field(default_factory=Verdict)

    def mixture(self, equal: bool = False) -> StudentMixture:
        """A t distribution at each mode."""
        size, smooth = self.peaks.x.shape[1], self.peaks.factor.shape[-1]
        factors = np.repeat(0.5 * np.eye(size)[None], len(self.peaks.x), axis=0)
        factors[:, :smooth, :smooth] = self.peaks.dense().factor
        weights = normalised(self.peaks.log_mass) + min(0.02, 0.2 / len(factors))
        parts = [Dense(*pair) for pair in zip(self.peaks.x, factors, strict=True)]
        return StudentMixture(np.ones(len(parts)) if equal else weights, parts, max(5.0, size))


# What `search_ahead` found, and with what effort.
AHEAD: WeakKeyDictionary[Model, tuple[float, ModeSearch]] = WeakKeyDictionary()


def drawable(target: Target) -> Flags:
    """The elements whose priors are quick to draw from."""
    prior = target.prior
    return prior.varies & ~(prior.improper | prior.unnormalised)


def from_priors(target: Target, thetas: Floats, rng: np.random.Generator) -> Floats:
    """Points at those thetas, but with each parameter that can be drawn taken from its prior."""
    standard = target.model.layout.mask([block.name for block in target.space.followers])
    names = target.prior.names(drawable(target) & ~standard)
    # A prior whose arguments are guessed may be undefined there.
    with suppress(OutputFailed, ValueError):
        thetas = draw_prior(target.prior, rng, len(thetas), names, thetas)
    return with_residuals(target, target.inwards(thetas), rng, 1.0)


def with_residuals(target: Target, x: Floats, rng: np.random.Generator, size: float) -> Floats:
    standard = target.model.layout.mask([block.name for block in target.space.followers])[target.columns]
    x[:, standard] = size * rng.standard_normal((len(x), standard.sum()))
    return x


def dispersed(target: Target, rng: np.random.Generator, count: int) -> Floats:
    """Half from the priors, and half on the scales of the data."""
    model, (low, high) = target.model, target.space.limits
    varies = target.prior.varies
    lower, upper = np.where(varies, low, model.lower), np.where(varies, high, model.upper)
    thetas = candidates(replace(model, lower=lower, upper=upper, dropped=model.dropped & ~varies), rng, count)
    guesses = with_residuals(target, target.inwards(thetas[: count // 2]), rng, 0.1)
    x = np.vstack([guesses, from_priors(target, thetas[count // 2 :], rng)])
    return x[np.isfinite(x).all(axis=1)]


def drawn_towards(anchors: Floats, x: Floats, target: Target, rng: np.random.Generator) -> Floats:
    """The anchors, and each point at between a thousandth and all of its distance from one of them."""
    near, smooth = anchors[rng.integers(len(anchors), size=len(x))], slice(target.smooth)
    near[:, smooth] += (x - near)[:, smooth] * 1e-3 ** rng.random((len(x), 1))
    return np.vstack([anchors, near])


def screen(target: Target, rng: np.random.Generator, count: int) -> State:
    anchors = np.empty((0, target.size))
    for attempt in range(3):
        x = dispersed(target, rng, count * 8**attempt if not len(anchors) else count)
        state = State.at(target.density, drawn_towards(anchors, x, target, rng) if len(anchors) else x)
        possible = int(np.sum(is_possible := state.log_density > -np.inf))
        # In many dimensions, more candidates would hardly find more of a small region.
        anchors = state.x[is_possible] if target.smooth > MOST_SEARCHED else anchors
        if possible >= (4 if attempt < 2 else 1):
            return state.pick(np.argsort(-state.log_density, kind="stable")[:possible])
    raise OutputFailed(
        "No parameter values were found at which the data are possible and the priors are not zero. "
        "Check the priors and the limits, or give each parameter a `start`."
    )


def first_scales(target: Target, x: Floats) -> Floats:
    """A transformed coordinate is of order one. Any other is taken to be as uncertain as it is large."""
    columns = target.columns[: target.smooth]
    size = np.abs(x[:, : target.smooth])
    return np.where(np.isfinite(target.space.least[columns]) | (size == 0), 1.0, size)


@np.errstate(all="ignore")
def search(target: Target, rng: np.random.Generator, effort: float = 1.0) -> ModeSearch:
    done, earlier = AHEAD.pop(target.model, (0.0, None))
    if earlier and done >= effort and is_of(target, earlier.peaks):
        return earlier
    count = int(np.clip(effort * SCREENING_WORK / target.cost, 128, 1024 * effort))
    screened = screen(quick := for_search(target), rng, count)
    if target.smooth > LARGEST_DENSE:
        return ModeSearch(with_rivals(quick, without_newton(quick, screened), screened, rng), screened)
    affordable = effort * CLIMBING_WORK / target.cost / (target.smooth + 1)
    wanted = int(np.clip(affordable, 8 if target.size < 40 else 3, 24 * effort))
    x = through_the_ranks(screened, wanted)
    starts = guessed(x, first_scales(target, x))
    if quick is not target:
        starts = climb(shared(blurred(quick, rng)), starts, quorum=0.6)
    density = blurred(target, rng)
    found = ModeSearch(find_modes(density, starts), screened)
    crowded = np.sum(found.peaks.log_mass > found.peaks.log_mass[0] - 6) > 2
    return widened(target, density, found, 6 * wanted, rng) if crowded and target.smooth > 2 else found


def through_the_ranks(screened: State, count: int) -> Floats:
    """The best few points and a spread of the rest, since a poor point may lie on another mode's slope."""
    best = min(count // 3 + 1, len(screened.x))
    others = np.linspace(best, 0.97 * len(screened.x), count - best).astype(int)
    return screened.x[np.union1d(np.arange(best), np.minimum(others, len(screened.x) - 1))]


def search_ahead(target: Target, effort: float) -> ModeSearch:
    """A search for a check that comes before an output, and that the output need not repeat."""
    found = search(target, np.random.default_rng(0), effort)
    AHEAD[target.model] = effort, found
    return found


def is_of(target: Target, peaks: Peaks) -> bool:
    """Whether they were found with the same density in the same coordinates."""
    return peaks.x.shape[1] == target.size and np.allclose(
        target.density(peaks.x)[0], peaks.log_density, 1e-12, 0
    )


def for_search(target: Target) -> Target:
    """With differential equations solved roughly."""
    if not target.parts.lines or (model := rough(target.model)) is target.model:
        return target
    return replace(target, model=model, parts=target.parts._replace(lines=model.formulas))


def widened(
    target: Target, density: Density, found: ModeSearch, count: int, rng: np.random.Generator
) -> ModeSearch:
    """Where there are many modes, that many fresh starts are climbed until they add no more mass."""
    peaks = found.peaks
    for _ in range(MOST_ROUNDS):
        x = screen(target, rng, count).x
        starts = guessed(x, first_scales(target, x))
        before, peaks = log_sum(peaks.log_mass), find_modes(density, peaks.joined(starts))
        if log_sum(peaks.log_mass) < before + NEXT_TO_NO_MASS:
            break
    else:
        return ModeSearch(peaks, found.screened, TOO_MANY_MODES)
    is_cut = len(peaks.x) == MOST_MODES and normalised(peaks.log_mass)[-1] > NEXT_TO_NO_MASS / 10
    return ModeSearch(peaks, found.screened, TOO_MANY_MODES if is_cut else Verdict())


def blurred(target: Target, rng: np.random.Generator) -> Density:
    """The log density, averaged over a unit step of every standardised residual.

    A hierarchy's own density peaks where its scale is huge and its residuals vanish, far from its mass.
    """
    vectors = [block.name for block in target.space.shifted if (block.size or 1) > 1]
    residuals = target.model.layout.mask(vectors)[target.columns]
    if not residuals.any() or target.size <= 2:
        return target.density
    step = residuals * rng.choice([-1.0, 1.0], target.size)

    def density(x: Floats) -> tuple[Floats, Floats]:
        value, gradient = target.density(np.vstack([x + step, x - step]))
        return (value[: len(x)] + value[len(x) :]) / 2, (gradient[: len(x)] + gradient[len(x) :]) / 2

    return density


def without_newton(target: Target, screened: State) -> Peaks:
    """With many parameters, the best candidate and its widths along the axes; the warm-up does the rest."""
    x, size = screened.x[:1], target.smooth
    steps = 1e-6 * first_scales(target, x)[0]
    slopes = np.empty(size)
    for columns in np.array_split(np.arange(size), 1 + size**2 // LARGEST_SQUARE**2):
        moved, own = np.repeat(x, len(columns), axis=0), (np.arange(len(columns)), columns)
        moved[own] += steps[columns]
        slopes[columns] = target.density(moved)[1][own]
    scales = np.minimum((np.abs(slopes - screened.gradient[0, :size]) / steps) ** -0.5, 1e6 * steps)
    peaks = Peaks(x, screened.log_density[:1], scales[None], np.zeros(1, bool), np.zeros(1, bool))
    return peaks if size > LARGEST_SQUARE else peaks.dense()


def density_among(density: Density, x: Floats, columns: Indices) -> Density:
    """As a function of those coordinates alone, with the others held at the point x."""

    def restricted(moving: Floats) -> tuple[Floats, Floats]:
        points = np.tile(x, (len(moving), 1))
        points[:, columns] = moving
        value, gradient = density(points)
        return value, gradient[:, columns]

    return restricted


def with_rivals(target: Target, best: Peaks, screened: State, rng: np.random.Generator) -> Peaks:
    """With many parameters: the modes of the few outside the long vectors, if there are several."""
    lengths = [block.size or 1 for block in target.model.layout.blocks]
    sizes = np.repeat(lengths, lengths)[target.columns[: target.smooth]]
    # Those of a length are taken or left together.
    columns = np.flatnonzero(np.searchsorted(np.sort(sizes), sizes, "right") <= MOST_SEARCHED)
    if not len(columns):
        return best
    x = through_the_ranks(screened, RIVAL_STARTS)
    starts = guessed(x[:, columns], first_scales(target, x)[:, columns])
    found = find_modes(density_among(blurred(target, rng), best.x[0], columns), starts)
    found = found.pick(np.flatnonzero(found.converged & (found.log_mass > found.log_mass[0] - RIVAL)))
    if len(found.x) < 2:
        return best
    copies = best.pick(np.zeros(len(found.x), int))
    x, widths = copies.x, copies.widths
    x[:, columns], widths[:, columns] = found.x, found.widths
    peaks = replace(copies, x=x, log_density=target.density(x)[0], factor=widths)
    return peaks if best.is_diagonal else peaks.dense()


def broad(target: Target, found: ModeSearch, rng: np.random.Generator) -> StudentMixture:
    """A reference for tempering: the priors where they can be drawn from, elsewhere well beyond the modes."""
    near = found.mixture(equal=True).widened(4).draw(rng, 2000)
    if (drawn := drawable(target)[target.columns]).any():
        x = from_priors(target, target.thetas(near), rng)
        x[:, target.smooth :] += rng.uniform(-0.5, 0.5, (len(x), len(target.spans)))
        near = np.where(drawn & np.isfinite(x), x, near)
    return replace(fit_mixture(near, np.zeros(len(near)), rng, most=3), dof=4.0)
