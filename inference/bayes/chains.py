"""A posterior by Markov chains, tuned and run until they have converged."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from inference.arrays import Floats
from inference.bayes.centring import recentred
from inference.bayes.convergence import FEWEST_DRAWS, MOST_DIVERGENT, convergence_verdict, describe
from inference.bayes.long_runs import LONG, LongRuns
from inference.bayes.multimodal import can_explore, explore
from inference.bayes.proposals import own_move
from inference.bayes.sample import AT_ONCE, PosteriorRequest, PosteriorSample, faint_modes
from inference.bayes.search import RIVAL, ModeSearch, blurred, first_scales
from inference.bayes.store import DrawStore
from inference.bayes.tails import check_tails, check_tails_from_draws
from inference.bayes.target import NUMBERS_PER_SECOND, OVERHEAD, Target
from inference.errors import OutputFailed
from inference.numerics.integration.modes import find_modes, guessed
from inference.numerics.sampling.diagnostics import diagnose
from inference.numerics.sampling.hamiltonian import Tuning
from inference.numerics.sampling.metric import metric_of
from inference.numerics.sampling.mixture import StudentMixture, fit_mixture
from inference.numerics.sampling.sampler import KERNELS, Sampler, thinned_to
from inference.numerics.sampling.state import State
from inference.numerics.sampling.trace import Trace
from inference.numerics.sampling.warp import Warp, better_warp
from inference.toys.budget import work_limit

# The calls of a usual warm-up, and the fewest that give any draws worth having.
WARM_UP_CALLS, FEWEST_CALLS = 1000, 150
# The warm-up may take a whole budget. The first draws then take it to this many.
MOST_BUDGETS = 1.8
# Past this ESS, chains are added in proportion, so that there are groups of them to share out.
SHARED_ESS = 250_000
# A step by the user's own proposal takes as long as this many calls.
PROPOSAL_CALLS = 5
# Under this cost, a call takes hardly longer for twice the chains.
CHEAP = 200
# With more numbers than this, only the slowest coordinate is diagnosed between rounds.
MANY_TO_DIAGNOSE = 500_000
# In more dimensions, a fitted mixture is too poor a proposal for jumps to be accepted.
MOST_TO_JUMP = 40
# With a smaller ESS for each iteration, tuning again is quicker than running on.
POOR_MIXING = 0.06
MOST_RETUNES = 4
# Draws of each chain before the first diagnosis. With fewer, R-hat is over 1.01 for most sound chains.
FIRST_DRAWS = 140
# Iterations that are enough to tell how a hierarchy should be centred.
GLIMPSE = 20
# Draws to which coordinates are fitted, and the numbers in them, at most.
MOST_POINTS, MOST_NUMBERS = 1200, 1_000_000
# How many times its `ess` a caller's own precision may call for.
MOST_BEYOND = 40
# A mode with fewer independent draws than this is not weighed by them.
LEAST_VISITS = 3


def allowed_work(request: PosteriorRequest) -> float:
    return work_limit(NUMBERS_PER_SECOND) * max(1.0, request.ess / 4000) * request.share


def chain_count(target: Target, request: PosteriorRequest) -> int:
    """As many chains as fill the processor's vectors, yet few enough for each to be long."""
    least = 64 if target.cost < CHEAP and request.ess >= 4000 and not request.draws else 32
    many = np.clip(request.ess / 200, least, 256) * max(1, request.ess // SHARED_ESS)
    is_dear = 8 * target.cost * WARM_UP_CALLS > allowed_work(request) and not request.draws
    return request.chains or int(min(2 ** round(np.log2(many)), max(4 if is_dear else 8, target.widest)))


def too_dear(method: str, budgets: float) -> OutputFailed:
    """The failure of a method that needs that many times the present budget."""
    enough = math.ceil(budgets * work_limit(1 / 60))
    return OutputFailed(
        f"{method} of this model are too dear for the budget: try `--budget {enough}m` or more."
    )


def require_calls(target: Target, request: PosteriorRequest) -> None:
    """Fails if the budget buys too few calls for chains to be of any use."""
    if not request.draws and FEWEST_CALLS * target.call_work > allowed_work(request):
        raise too_dear("Chains", 2 * WARM_UP_CALLS * target.call_work / allowed_work(request))


@dataclass
class ChainRunner:
    """One posterior's sampling: its warm-ups, its count of work, and its present coordinates."""

    target: Target
    request: PosteriorRequest
    rng: np.random.Generator
    tempered: bool = False
    # The target and the first chains' points, for each stretch of warm-up.
    discarded: list[tuple[Target, Floats]] = field(default_factory=list)
    # From the sampler's coordinates to the target's.
    warp: Warp = field(default_factory=Warp)
    # The work of one iteration, as last seen.
    pace: float = 0.0

    def __post_init__(self) -> None:
        self.began = self.target.meter.spent
        self.allowed = allowed_work(self.request)
        if self.request.proposal:
            self.allowed *= self.target.call_work / (self.target.call_work + (PROPOSAL_CALLS - 1) * OVERHEAD)
        self.long_runs = self.request.streams and LongRuns(self.request.streams)

    def density(self, x: Floats) -> tuple[Floats, Floats]:
        return self.warp.pulled_back(self.target.density, x)

    def work_left(self, budgets: float = 1.0) -> float:
        return budgets * self.allowed - (self.target.meter.spent - self.began)

    def discard(self, x: Floats) -> None:
        self.discarded.append((self.target, thinned_to(MOST_NUMBERS, x[:, :4])))

    @contextmanager
    def paced(self, sampler: Sampler) -> Iterator[None]:
        work, iterations = self.target.meter.spent, sampler.iterations
        yield
        self.pace = (self.target.meter.spent - work) / max(sampler.iterations - iterations, 1)

    def tune(self, sampler: Sampler, length: int | None, patience: float = 1.0) -> Floats:
        with self.paced(sampler):
            if self.long_runs and WARM_UP_CALLS * patience * self.target.call_work > LONG:
                seen = self.long_runs.warm_up(self.target, sampler, length, patience)
            else:
                seen = sampler.warm_up(self.rng, length, patience)
        seen = self.warp.outwards(seen)
        self.discard(seen[1:])
        return seen

    def run(self, sampler: Sampler, store: DrawStore, count: int) -> None:
        """Adds that many draws of each chain to the store, a stretch at a time."""
        pace, length = store.thin * max(self.pace, self.target.call_work), 1 + AT_ONCE // sampler.state.x.size
        runs: Iterator[Trace] = (
            sampler.run(min(length, left), self.rng, store.thin) for left in range(count, 0, -length)
        )
        if self.long_runs and count * pace > LONG:
            runs = self.long_runs.run(self.target, self.warp, sampler, count, store.thin, pace)
        with self.paced(sampler):
            for run in runs:
                store.add(run._replace(x=self.warp.outwards(run.x)))

    def first_run(self, sampler: Sampler, count: int) -> DrawStore:
        """The `draws` asked for; or else `count` of them, if the budget allows."""
        request = self.request
        thin = 1 + self.target.smooth if request.via == "metropolis" and not request.draws else 1
        affordable = self.work_left(MOST_BUDGETS) / thin / max(self.pace, self.target.call_work)
        store = DrawStore(self.target, request, thin)
        self.run(sampler, store, request.draws or int(min(count, max(affordable, FEWEST_DRAWS))))
        return store

    def will_jump(self, found: ModeSearch) -> bool:
        target, request = self.target, self.request
        is_hard = len(found.peaks.x) > 1 or len(target.spans) > 0
        return not request.proposal and (request.via == "smc" or (is_hard and target.size <= MOST_TO_JUMP))

    def start(self, found: ModeSearch, jumps: bool) -> Sampler:
        """Chains about the modes. Those that are to jump start from tempered SMC, if the budget allows."""
        target, request, rng, peaks = self.target, self.request, self.rng, found.peaks
        self.tempered = jumps and (request.via == "smc" or can_explore(target, request.effort))
        mixture: StudentMixture | None
        if self.tempered:
            x, mixture = explore(target.widened(), found, rng, request.effort)
            state = State.at(target.density, x[np.arange(target.width) % len(x)])
        else:
            state = overdispersed_starts(target, found, target.width, rng)
            mixture = found.mixture() if jumps else None
        metric = metric_of(peaks.x[0, : target.smooth], peaks.factor[0])
        tuning = Tuning(metric, step=0.7 / max(target.smooth, 1) ** 0.25)
        kernel = KERNELS.get(request.via, KERNELS["mcmc"])
        sampler = Sampler(self.density, state, tuning, kernel, target.spans, mixture)
        if not request.draws and request.warmup is None:
            sampler.is_out_of_work = lambda: self.work_left() < 0
        if request.proposal:
            sampler.own, sampler.left = own_move(target, request.proposal, self.density)
            sampler.kernel = sampler.kernel if sampler.left[: target.smooth].any() else None
        return sampler

    def warm_up(self, sampler: Sampler, patience: float = 1.0, seen: Floats | None = None) -> None:
        """The coordinates are changed, and the warm-up repeated, until they suit the posterior."""
        length = self.request.warmup
        if self.target.space.shifted and seen is None:
            glimpse = GLIMPSE if length is None else length // 3
            seen = self.tune(sampler, glimpse)
            length = length and length - glimpse
        for attempt in range(4 if length is None else 1):
            if attempt and sampler.is_out_of_work():
                break
            moved = seen is not None and self.recentre(sampler, seen)
            if attempt and not moved:
                break
            seen = self.tune(sampler, length, patience)

    def recentre(self, sampler: Sampler, seen: Floats) -> bool:
        """Moves the sampler to a better centring or warp, judged from (iterations, chains, coordinates)."""
        if sampler.mixture or sampler.own or not sampler.smooth:
            return False
        x = np.vstack([recent(seen), self.warp.outwards(sampler.state.x)])
        target, x = recentred(self.target, x) or (self.target, x)
        # Followers' coordinates have no limits, so recentring leaves those that are warped as they were.
        limited = np.flatnonzero(np.isfinite(target.space.least[target.columns]))
        warp = better_warp(target.density, x, limited, self.warp)
        if target is self.target and warp is self.warp:
            return False
        self.target, self.warp = target, warp
        again = warp.inwards(State.at(target.density, x))
        sampler.state = again.pick(np.arange(len(x) - len(sampler.state.x), len(x)))
        x, gradient = again.x[:, : sampler.smooth], again.gradient[:, : sampler.smooth]
        metric = metric_of(x.mean(axis=0), x.std(axis=0) + 1e-15 * np.abs(x[0]) + 1e-150)
        sampler.tuning = Tuning(metric.fitted(x, gradient if gradient.std(axis=0).all() else None), 0.3)
        return True

    def recentre_modes(self, found: ModeSearch, seen: Floats) -> ModeSearch:
        """The modes anew, if there is a better centring. Jumps are tied to their coordinates."""
        modes = found.peaks.x
        if not (better := recentred(self.target, np.vstack([recent(seen), modes]))):
            return found
        self.target, x = better[0], better[1][-len(modes) :]
        peaks = find_modes(blurred(self.target, self.rng), guessed(x, first_scales(self.target, x)))
        return replace(found, peaks=peaks)

    def retune(self, sampler: Sampler, seen: Floats, diverges: bool, attempt: int) -> None:
        """Warms up again after a run that mixed badly: longer, with smaller steps, and then with jumps."""
        target, rng = self.target, self.rng
        if diverges:
            sampler.wanted_acceptance = 1 - (1 - sampler.wanted_acceptance) / 3
        sampler.tries = 3 * (attempt + 1)
        self.warm_up(sampler, 2.0 ** (attempt + 1), seen)
        if attempt and target.size <= MOST_TO_JUMP and target is self.target and not self.request.proposal:
            x = seen.reshape(-1, target.size)
            x = self.warp.inwards(State.at(target.density, x[:: 1 + len(x) // 6000])).x
            fitted = fit_mixture(x, np.zeros(len(x)), rng)
            # The wide copies reach into tails that are too heavy for trajectories.
            wide = fitted.widened(2).joined(fitted.widened(8), 0.3).joined(fitted.widened(50), 0.15)
            sampler.mixture = fitted.joined(sampler.mixture or wide, 0.5)

    def extend(self, sampler: Sampler, store: DrawStore, element: int) -> None:
        """More draws until that element has its ESS, which spares diagnosing all of them each time."""
        while self.work_left() > 0 and not store.running:
            draws = np.hstack([part.x[:, :, element].T for part in store.thetas.parts])
            need = self.request.ess / diagnose(draws[None]).least_ess
            if not 1 < need < 2:
                break
            self.run(sampler, store, int(store.drawn * (1.02 * need - 1)) + 1)

    def warmup_thetas(self) -> Floats:
        """(iterations, chains, elements), for the first few chains."""
        parts = [
            old.thetas(x.reshape(-1, old.size)).reshape(*x.shape[:2], -1)
            for old, x in self.discarded
            if len(x)
        ]
        return np.concatenate(
            [np.empty((0, min(self.target.width, 4), len(self.target.model.lower))), *parts]
        )


def recent(seen: Floats) -> Floats:
    """The (points, coordinates) to judge by, from the later half of (iterations, chains, coordinates)."""
    size = seen.shape[-1]
    return seen[len(seen) // 2 :].reshape(-1, size)[-min(MOST_POINTS, MOST_NUMBERS // size + 50) :]


def slowest_element(posterior: PosteriorSample) -> int | None:
    """The element of theta that is the quantity with the least ESS, if it is a parameter."""
    assert posterior.chains
    _, bulk, tail = posterior.chains.diagnostics
    slowest = int(np.nan_to_num(np.fmin(bulk, tail), nan=np.inf).argmin())
    return posterior.quantities[slowest].element if slowest < len(posterior.quantities) else None


def overdispersed_starts(target: Target, found: ModeSearch, chains: int, rng: np.random.Generator) -> State:
    """Starts about every mode that matters, spread more widely than the posterior is."""
    modes = max(1, int(np.sum(found.peaks.log_mass > found.peaks.log_mass[0] - RIVAL)))
    peaks = found.peaks.pick(np.arange(chains if modes > 1 else 1) % modes)
    state = State.at(target.density, np.broadcast_to(peaks.x, (chains, target.size)).copy())
    z = rng.standard_normal((len(peaks.x), chains // len(peaks.x), target.smooth))
    waiting = np.ones(chains, bool)
    for spread in (1.5, 0.7, 0.2, 0.02):
        trial = State.at(target.density, peaks.offset(spread * z).reshape(chains, -1))
        good = waiting & (trial.log_density > state.log_density - 10 - 3 * target.smooth)
        state, waiting = state.updated(good, trial), waiting & ~good
        if not waiting.any():
            break
    return state


def by_chains(
    target: Target, found: ModeSearch, request: PosteriorRequest, rng: np.random.Generator
) -> PosteriorSample:
    """Warms up, then samples until R-hat and ESS are reached or the work runs out."""
    chains = chain_count(target, request)
    runner = ChainRunner(target if target.width == chains else replace(target, width=chains), request, rng)
    require_calls(runner.target, request)
    if target.space.shifted and runner.will_jump(found):
        found = runner.recentre_modes(found, runner.tune(runner.start(found, jumps=False), GLIMPSE))
    target, sampler = runner.target, runner.start(found, runner.will_jump(found))
    runner.warm_up(sampler, min(request.effort, 1) ** 0.5)
    first, retunes = int(max(1.25 * request.ess / chains, FIRST_DRAWS * request.effort, 40)), 0
    warmup, store = sampler.iterations, runner.first_run(sampler, first)
    while True:
        posterior = store.posterior(runner.warmup_thetas)
        assert posterior.chains
        least = max(posterior.chains.diagnostics.least_ess, 1.0)
        excess = float(np.fmax.reduce(posterior.chains.diagnostics.r_hat, initial=1.0)) - 1
        need = max(request.ess / least, excess / (request.r_hat - 1))
        if request.shortfall and need <= 1 and store.values.step == 1:
            need = max(need, request.shortfall(posterior))
        exhausted = least > MOST_BEYOND * request.ess
        diverges = store.divergences > MOST_DIVERGENT / 2 * posterior.chains.iterations
        poor = diverges or least < POOR_MIXING * chains * store.drawn / store.thin
        if poor and not retunes and not target.space.shifted:
            check_tails(target, found.peaks, rng, runner.warp.outwards(sampler.state.x))
        elif poor and not retunes:
            check_tails_from_draws(runner.target, runner.warp.outwards(sampler.state.x), rng)
        affordable = runner.work_left() / (runner.pace * store.thin * store.drawn)
        if poor and request.warmup is None and retunes < MOST_RETUNES and affordable > 4 and sampler.kernel:
            seen = store.coordinates.whole.x
            del posterior, store
            runner.discard(seen)
            if sampler.mixture and not retunes and (again := runner.recentre_modes(found, seen)) is not found:
                target, found, sampler = runner.target, again, runner.start(again, jumps=True)
                runner.warm_up(sampler)
            else:
                runner.retune(sampler, seen, diverges, retunes)
            retunes, warmup = retunes + 1, sampler.iterations
            store = runner.first_run(sampler, int(first * 1.5**retunes))
            continue
        if request.draws or need <= 1 or affordable < 0.1 or exhausted:
            break
        are_many = need * store.thetas.whole.x.size > MANY_TO_DIAGNOSE
        element = slowest_element(posterior) if are_many and not (poor or store.running) else None
        del posterior
        # `extend` tops up cheaply, so it is better to fall short than to overshoot.
        growth = 1.15 * need - 1 if element is None else 0.8 * (need - 1) + 0.02
        runner.run(sampler, store, int(store.drawn * min(growth, 4 if poor else 20, affordable)) + 1)
        if element is not None:
            runner.extend(sampler, store, element)
    chosen = "smc" if runner.tempered and not len(target.spans) else "mcmc"
    return replace(
        posterior,
        via=chosen if request.via == "auto" else request.via,
        procedure=describe(posterior, sampler, runner.tempered, warmup),
        verdict=convergence_verdict(posterior, request, need) + found.verdict,
        separated=len(found.peaks.x) > 1 or runner.tempered,
        faint=faint_modes(target, found.peaks, request.quantities, min(LEAST_VISITS / least, 0.01)),
    )
