"""The end of an interval: where the p-value of the quantity's value falls through alpha."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from inference.arrays import Floats
from inference.numerics.roots import Crossing, last_inside
from inference.records import Row
from inference.toys.budget import Budget
from inference.verdicts import Verdict

# Past where p has fallen to this share of alpha, its sawtooth cannot lift it back.
LOG_SAFELY_OUT = math.log(0.4)
# With fewer values than this in a batch of sums, a root is found one value at a time.
FEW_POINTS = 8
# A gap falls by about 1 over the width, so a secant this many of its errors long has a slope good to a fifth.
# As shares of the width, its length is kept where the gap is about as straight as that.
SPAN_PER_ERROR, SHORTEST_SPAN, LONGEST_SPAN, SLOPE_ERROR = 7.0, 0.15, 0.5, 0.2
MOST_CORRECTIONS = 16
EMPTY = Verdict(
    "empty",
    "Every allowed value is excluded, as when fewer events are seen than the background alone should give. "
    "Use the unified interval (`side: both`), or `method: cls`.",
)
OPEN = Verdict("boundary", "The data set no limit on this side.")
AT_LIMIT = Verdict("boundary", "The interval reaches the end of the allowed range.", "at_limit")
UNRESOLVED = Verdict("imprecise", "There are too few toys to resolve this level.")
UNDECIDED = Verdict("imprecise", "The toys cannot tell whether the last value tried is excluded.")


@dataclass(frozen=True)
class End:
    value: float | None
    via: str
    error: float | None = None
    verdict: Verdict = field(default_factory=Verdict)
    # Its row's `quantity` and `piece`.
    name: str = ""
    piece: int | None = None

    def judged(self, verdict: Verdict) -> "End":
        return replace(self, verdict=self.verdict + verdict)

    def row(self, of: str, level: float) -> Row:
        row = Row(self.name, self.value, of, self.error, via=self.via, level=level, piece=self.piece)
        return self.verdict.on(row)


@dataclass(frozen=True)
class EndSearch:
    """Where to look for an end: from a guess, between `inmost` and `outmost`."""

    # 1 for an upper end, and -1 for a lower.
    outward: int
    guess: float
    # The interval's rough width.
    width: float
    inmost: float
    outmost: float
    is_integer: bool
    # Whether a value still inside at `outmost` means that there is no end.
    is_open: bool = False

    def crossing(self, gap: Callable[[float], float]) -> Crossing:
        return Crossing(gap, self.outward, self.is_integer)

    def beyond(self, inside: float | None, via: str) -> End:
        """The end when no crossing was found."""
        if inside is None:
            return End(None, via, verdict=EMPTY)
        if self.is_open or math.isinf(self.outmost):
            return End(self.outward * math.inf, via, verdict=OPEN)
        return End(self.outmost, via, verdict=AT_LIMIT)


def smooth_end(gap: Callable[[float], float], search: EndSearch, via: str) -> End:
    """The root of `gap`, which is not negative inside the interval."""
    crossing = search.crossing(gap)
    inside, outside = crossing.bracket(search.guess, 0.02 * search.width, search.inmost, search.outmost)
    if inside is None or outside is None:
        return search.beyond(inside, via)
    return End(crossing.root(*crossing.narrow(inside, outside, 1e-5 * search.width)), via)


def stepped_end(gaps: Callable[[Floats], Floats], search: EndSearch, points: int, tolerance: float) -> End:
    """For discrete data: the last value that is accepted, whatever lies between.

    `gaps` is ln(p / alpha), and can afford about that many `points` at a time. `tolerance` is over the width.
    """
    crossing = search.crossing(lambda x: float(gaps(np.array([x]))[0]))
    inside, outside = crossing.bracket(search.guess, 0.1 * search.width, search.inmost, search.outmost)
    if inside is None or outside is None:
        return search.beyond(inside, "exact")
    far = safely_out(crossing, outside, search)
    grid = np.linspace(inside, far, 6 * points)
    grid = np.unique(np.round(grid))[:: search.outward] if search.is_integer else grid
    found = gaps(grid)
    last_one = last_above(found, 0.0)
    if last_one == len(grid) - 1:
        return search.beyond(far, "exact")
    if search.is_integer:
        return End(crossing.narrow(grid[last_one], grid[last_one + 1], 1)[0], "exact")
    if points < FEW_POINTS:
        # With nuisance parameters the teeth are many and small, and a coarse grid steps over them.
        grid = np.linspace(grid[last_one], grid[min(last_above(found, -0.03) + 1, len(grid) - 1)], 12)
        last_one = min(last_above(found := gaps(grid), 0.0), len(grid) - 2)
    # A jump up to just under alpha may hide a sliver above it.
    jumps = [i for i in range(last_one + 1, len(grid) - 1) if found[i] < found[i + 1] > -0.1]
    inside, outside = grid[last_one], grid[last_one + 1]
    for i in jumps[-3:]:
        cell = np.linspace(grid[i], grid[i + 1], 2 * points)
        if (accepted := gaps(cell) >= 0).any():
            inside, outside = cell[accepted][-1], grid[i + 1]
    if points < FEW_POINTS:
        return End(crossing.root(*crossing.narrow(inside, outside, tolerance * search.width)), "exact")
    return End(last_inside(gaps, inside, outside, points, tolerance * search.width / 100), "exact")


def last_above(gaps: Floats, level: float) -> int:
    """The index of the last gap at or above the level, or 0 if there is none."""
    return int(np.flatnonzero(np.r_[True, gaps[1:] >= level])[-1])


def safely_out(crossing: Crossing, outside: float, search: EndSearch) -> float:
    """A value past which no other is accepted."""
    further = search.crossing(lambda x: crossing.at(x) - LOG_SAFELY_OUT)
    if further.at(outside) < 0:
        return outside
    last, past = further.bracket(outside, 0.1 * search.width, outside, search.outmost)
    if past is not None:
        return past
    return outside if last is None or search.is_open or math.isinf(search.outmost) else last


def noisy_end(
    gap: Callable[[int, float], tuple[float, float]], search: EndSearch, budget: Budget, first: int, via: str
) -> End:
    """The root of a gap that comes from toys, whose number grows from `first` until the root is precise.

    `gap(toys, x)` gives the gap and its error, on common random numbers.
    """

    def noisy(toys: int, x: float) -> float:
        return gap(toys, x)[0]

    wanted, toys = budget.precision * search.width, budget.first(first)
    guess, step = search.guess, 0.06 * search.width
    while True:
        crossing = search.crossing(partial(noisy, toys))
        inside, outside = crossing.bracket(guess, step, search.inmost, search.outmost)
        if inside is None or outside is None:
            value, noise = gap(toys, next(x for x in (inside, outside) if x is not None))
            more = budget.more(toys, min(3 * noise / (abs(value) + 1e-9), 2.0))
            if more <= toys or toys > 30 * first:
                return search.beyond(inside, via).judged(Verdict() if abs(value) > 2 * noise else UNDECIDED)
            toys = more
            continue
        inside, outside = crossing.narrow(inside, outside, wanted / 2)
        # Where all toys in a tail weigh the same, as with no events, only rounding is left.
        root, noise = crossing.root(inside, outside), max(gap(toys, inside)[1], 1e-9)
        if search.is_integer:
            sureness = min(crossing.at(inside), -crossing.at(outside)) / noise
            error, excess = float(sureness < 2), min(2 / (sureness + 1e-9), 2.0)
        else:
            scatter = root_error(crossing, root, noise, search, 2 * wanted)
            error = math.hypot(scatter, (outside - inside) / math.sqrt(12))
            excess = error / wanted
        if (more := budget.more(toys, excess)) <= toys:
            return End(root, via, error, budget.verdict(excess))
        toys, guess, step = more, root, max(2 * error, wanted)


def secant_end(
    gap: Callable[[int, float], tuple[float, float]],
    search: EndSearch,
    budget: Budget,
    first: int,
    via: str,
    tried: Collection[float],
) -> End | None:
    """As `noisy_end`, for an end whose gap is smooth and nearly straight. None if it proves not to be.

    Two values either side of the root give the slope, and may be among those already `tried`. If more toys
    are needed, all go to one value at the root, which Newton's rule then corrects.
    """
    wanted, toys = budget.precision * search.width, budget.first(first)
    crossing = search.crossing(lambda x: gap(toys, x)[0])
    near = [x for x in tried if abs(x - search.guess) < SHORTEST_SPAN * search.width]
    start = min(near, key=lambda x: abs(crossing.at(x)), default=search.guess)
    span = search.width * float(np.clip(SPAN_PER_ERROR * gap(toys, start)[1], SHORTEST_SPAN, LONGEST_SPAN))
    inside, outside = crossing.bracket(start, span, search.inmost, search.outmost)
    if inside is None or outside is None:
        return None
    while True:
        fall, length = crossing.at(inside) - crossing.at(outside), abs(outside - inside)
        # On the steep side of a lopsided interval the gap bends sooner, and the far value may have no hits.
        if length < span / 3 or max(length, fall * search.width) <= 2.5 * span:
            break
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if crossing.at(middle) >= 0 else (inside, middle)
    noise = max(gap(toys, x)[1] for x in (inside, outside))
    if not 2 * noise < fall < math.inf:
        return None
    slope, root = fall / (inside - outside), crossing.root(inside, outside)
    low, high = sorted((search.inmost, search.outmost))
    doubt = max(SLOPE_ERROR, noise / fall)
    error = math.hypot(noise / slope, doubt * min(abs(root - inside), abs(root - outside)))
    at = root
    for _ in range(MOST_CORRECTIONS if error > wanted or budget.is_fixed else 0):
        miss, noise = gap(toys, at)
        root, scatter = at - miss / slope, abs(noise / slope)
        if not (abs(root - at) < 2 * span and low < root < high):
            return None
        error = math.hypot(scatter, bias := doubt * (root - at))
        if error <= wanted:
            break
        # More toys here must make up for the distance to the root, but at the root all are drawn anew.
        excess = scatter / math.sqrt(max(wanted**2 - bias**2, 1e-4 * wanted**2))
        more = budget.more(toys, min(excess, 2.0))
        if error > 1.2 * scatter and not (toys < more < budget.most and excess**2 < 2):
            at = root
        elif more > toys:
            toys = more
        else:
            break
    return End(root, via, error, budget.verdict(error / wanted))


def root_error(crossing: Crossing, root: float, noise: float, search: EndSearch, step: float) -> float:
    """The root's standard error, from how far it is to where the gap is two errors from zero."""
    inward = crossing.reach(root, 2 * noise, step, search.inmost)
    outward = crossing.reach(root, -2 * noise, step, search.outmost)
    return max((inward + outward) / 4, max(inward, outward) / 3)
