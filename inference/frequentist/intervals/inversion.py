"""From a profile and the tests of its values to the rows of an interval."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from scipy.special import ndtri

from inference.frequentist.intervals.cls import EXPECTED, CLs
from inference.frequentist.intervals.ends import End, EndSearch, smooth_end
from inference.frequentist.intervals.monotone import Monotone
from inference.frequentist.intervals.neyman import Construction, law_gap
from inference.frequentist.profiles.asimov import typical_statistic
from inference.frequentist.profiles.profile import Piece, Profile
from inference.frequentist.sampling.toys import permitted
from inference.frequentist.theory.laws import NormalLaw
from inference.frequentist.theory.pivots import LinearModel
from inference.methods.context import Context
from inference.model.model import Model, Quantity
from inference.records import Row
from inference.study.outputs.kinds import Interval
from inference.verdicts import Verdict

ENDS = {-1: "lower", 1: "upper"}
# One-sided tests cannot tell a limit from a value this share of the width inside it.
NEAR_LIMIT = 2e-3
UNSETTLED = Verdict("not_converged", "Some fits along the profile did not converge. Try limits or a `start`.")
UNDETERMINED = Verdict("unidentified", "Every value fits the data as well as any other.")
NO_PIECE = End(None, "asymptotic", verdict=Verdict("empty", "The asymptotic interval lacks this piece."))
# The ends of one piece by side: as calibrated, and asymptotically.
Ends = tuple[dict[int, End], dict[int, End]]


def sides_of(options: Interval) -> tuple[int, ...]:
    return {"both": (-1, 1), "lower": (-1,), "upper": (1,)}[options.side]


def tail_share(options: Interval, level: float) -> float:
    """The probability past one end."""
    return (1 - level) / len(sides_of(options))


def is_unified(options: Interval) -> bool:
    return options.side == "both" and options.method != "central"


def background_of(model: Model, quantity: Quantity) -> float:
    return 0.0 if quantity.element is None else max(float(model.lower[quantity.element]), 0.0)


@dataclass
class Inversion:
    context: Context
    options: Interval
    profile: Profile
    linear: LinearModel | None
    # How many intervals share the output's limit on work.
    shares: int = 1
    # From the parameter that is profiled to the definition that was asked for, if they differ.
    mapping: Monotone | None = None
    # The rows so far, before any mapping.
    found: list[Row] = field(default_factory=list)
    constructions: dict[int, Construction] = field(default_factory=dict)
    routes: set[str] = field(default_factory=set)

    def rows(self, level: float) -> list[Row]:
        profile = self.profile
        rows = list(self.cls_rows(level) if self.options.method == "cls" else self.interval_rows(level))
        verdict = UNSETTLED if profile.unsettled else Verdict()
        if profile.is_level(-1) and profile.is_level(1):
            verdict += UNDETERMINED
        rows = [verdict.on(replace(row, of=profile.quantity.name, level=level)) for row in rows]
        self.found += rows
        return self.mapping.rows(rows) if self.mapping else rows

    def row(self, quantity: str, end: End) -> Row:
        self.routes.add(end.via if "asymptotic" not in quantity else "")
        return end.verdict.on(Row(quantity, end.value, mc_error=end.error, via=end.via))

    def interval_rows(self, level: float) -> Iterator[Row]:
        options, profile = self.options, self.profile
        pieces = profile.pieces(threshold := max(ndtri(tail_share(options, level)) ** 2, 0.25))
        if not is_unified(options) or (profile.poi.is_integer and options.method != "profile"):
            pieces = [pieces[0].through(pieces[-1], profile.estimate)]
        elif options.method == "neyman":
            # A calibrated test may accept a rival maximum that the asymptotic one rejects.
            rivals = [
                piece for piece in profile.pieces(profile.highest) if profile.q(piece.centre) > threshold
            ]
            pieces = sorted([*pieces, *rivals], key=lambda piece: piece.centre)
        found = [self.ends_of(piece, level) for piece in pieces]
        found = merged(
            [ends for ends in found if all(end.value is not None for end in ends[0].values())] or found[:1]
        )
        several = Verdict(
            "multimodal", f"The values that the data allow lie in {len(found)} separate pieces."
        )
        for number, (ends, asymptotic) in enumerate(found, 1):
            rows = [self.row(ENDS[side], end) for side, end in ends.items()]
            if options.method == "neyman":
                rows += [self.row(f"{ENDS[side]}_asymptotic", end) for side, end in asymptotic.items()]
            yield from rows if len(found) == 1 else (several.on(replace(row, piece=number)) for row in rows)

    def ends_of(self, piece: Piece, level: float) -> Ends:
        stretches = {side: self.stretch(piece, side) for side in sides_of(self.options)}
        share = tail_share(self.options, level)
        asymptotic = {side: self.asymptotic_end(share, stretch) for side, stretch in stretches.items()}
        if self.options.method == "profile":
            return asymptotic, asymptotic
        if is_unified(self.options):
            asymptotic = {side: NO_PIECE if end.value is None else end for side, end in asymptotic.items()}
        ends = {side: self.calibrated_end(level, stretches[side], end) for side, end in asymptotic.items()}
        if empty := [end for end in ends.values() if end.verdict.status == "empty"]:
            ends = dict.fromkeys(ends, empty[0])
        return ends, asymptotic

    def stretch(self, piece: Piece, side: int) -> EndSearch:
        profile = self.profile
        limits = dict(zip((-1, 1), profile.poi.limits, strict=True))
        outmost, inmost = (profile.edges.get(s, limits[s]) for s in (side, -side))
        width = width_of(piece, profile)
        if is_unified(self.options):
            inmost = piece.centre
        elif math.isfinite(inmost) and not profile.poi.is_integer:
            inmost += side * NEAR_LIMIT * width
        if is_open := math.isinf(profile.edges.get(side, 0.0)):
            outmost = profile.furthest(side)
        return EndSearch(side, piece.inside[side], width, inmost, outmost, profile.poi.is_integer, is_open)

    def asymptotic_end(self, share: float, stretch: EndSearch) -> End:
        profile, side = self.profile, stretch.outward
        limit = profile.poi.limits[side < 0]
        typical = None
        if self.options.method != "profile" and not is_unified(self.options) and profile.estimate == limit:
            # The estimate would lie past its limit, where the root of the statistic is no longer normal.
            typical = typical_statistic(self.context, profile.poi, profile.best.theta)[0]

        def gap(value: float) -> float:
            room = math.inf if typical is None else max(math.sqrt(typical(value)), 1e-12)
            statistic = float(profile.signed(value, 0 if is_unified(self.options) else side)[0])
            return law_gap(
                NormalLaw(1, room, room if typical is None else math.inf, -1), statistic, share, signed=True
            )

        if stretch.is_open and stretch.guess == stretch.outmost:
            return stretch.beyond(stretch.guess, "asymptotic")
        return smooth_end(gap, stretch, "asymptotic")

    def calibrated_end(self, level: float, stretch: EndSearch, asymptotic: End) -> End:
        options, profile, side = self.options, self.profile, stretch.outward
        if profile.is_level(side) and options.statistic is None and permitted(options.via, options) == "auto":
            # A statistic of zero is never rejected.
            return stretch.beyond(stretch.guess, "exact")
        if asymptotic.value is not None and math.isfinite(asymptotic.value):
            stretch = replace(stretch, guess=asymptotic.value)
        elif asymptotic.value is not None:
            centre = stretch.inmost if is_unified(options) else profile.estimate
            stretch = replace(stretch, guess=centre + side * stretch.width)
        typical = sorted((stretch.inmost, stretch.guess, stretch.outmost))[1]
        outward = 0 if is_unified(options) else side
        fresh = Construction(self.context, options, profile, self.linear, outward, typical, self.shares)
        alpha = tail_share(options, level) if outward else 1 - level
        return self.constructions.setdefault(side, fresh).end(alpha, stretch, asymptotic)

    def cls_rows(self, level: float) -> Iterator[Row]:
        profile, alpha = self.profile, 1 - level
        background = background_of(profile.poi.model, profile.quantity)
        stretch = self.stretch(profile.pieces(max(ndtri(alpha / 2) ** 2, 0.25))[-1], 1)
        guess = min(max(stretch.guess, background + 0.1 * stretch.width), stretch.outmost)
        stretch = replace(
            stretch, guess=guess, inmost=background + (0 if stretch.whole else NEAR_LIMIT * stretch.width)
        )
        fresh = CLs(
            self.context, self.options, profile, self.linear, 1, guess, 2 * self.shares, background=background
        )
        construction = self.constructions.setdefault(1, fresh)
        assert isinstance(construction, CLs)
        ends = []
        for sigmas in (None, *EXPECTED.values()):
            construction.sigmas = sigmas
            asymptotic = construction.asymptotic_end(alpha, stretch)
            if asymptotic.value is not None and math.isfinite(asymptotic.value):
                stretch = replace(
                    stretch,
                    guess=asymptotic.value,
                    width=min(asymptotic.value - background, 4 * stretch.width) or stretch.width,
                )
                construction.typical = asymptotic.value
            ends.append(construction.end(alpha, stretch, asymptotic))
        if all(end.value is not None for end in ends[1:]):
            # With refitted nuisance parameters, a lower statistic can give a higher limit.
            ends[1:] = sorted(ends[1:], key=lambda end: end.value or 0.0)
        return map(self.row, ("upper", *EXPECTED), ends)


def width_of(piece: Piece, profile: Profile) -> float:
    """Roughly. An open side adds nothing to it, and a limit only its distance."""
    ends = [
        profile.edges.get(side, math.inf) if outside is None else (piece.inside[side] + outside) / 2
        for side, outside in piece.outside.items()
    ]
    closed = list(filter(math.isfinite, ends))
    width = sum(abs(end - piece.centre) for end in closed) or profile.error
    # With one side open, the estimate may be anywhere along a level stretch.
    return min(width, abs(closed[0]) or width) if len(closed) == 1 else width


def merged(pieces: list[Ends]) -> list[Ends]:
    """Pieces that have grown into each other, as one."""
    kept = pieces[:1]
    for piece in pieces[1:]:
        last, first = kept[-1][0][1].value, piece[0][-1].value
        if last is not None and first is not None and last >= first:
            kept[-1] = ({-1: kept[-1][0][-1], 1: piece[0][1]}, {-1: kept[-1][1][-1], 1: piece[1][1]})
        else:
            kept.append(piece)
    return kept
