"""From a profile and the tests of its values to the rows of an interval."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from scipy.special import ndtri

from inference.methods.context import Context
from inference.methods.frequentist.asimov import typical_statistic
from inference.methods.frequentist.cls import EXPECTED, CLs
from inference.methods.frequentist.ends import End, Stretch, smooth_end
from inference.methods.frequentist.laws import NormalLaw
from inference.methods.frequentist.neyman import Construction, choose, law_gap
from inference.methods.frequentist.pivots import LinearModel
from inference.methods.frequentist.profile import Piece, Profile
from inference.methods.rows import Verdict
from inference.model.model import Model, Quantity
from inference.records import Row
from inference.study.outputs.kinds import Interval

ENDS = {-1: "lower", 1: "upper"}
# One-sided tests cannot tell a limit from a value this share of the width inside it.
NEAR_LIMIT = 2e-3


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
    constructions: dict[int, Construction] = field(default_factory=dict)
    routes: set[str] = field(default_factory=set)

    def rows(self, level: float) -> Iterator[Row]:
        profile = self.profile
        unsettled = Verdict(
            "not_converged", "Some fits along the profile did not converge. Try limits or a `start`."
        )
        rows = list(self.cls_rows(level) if self.options.method == "cls" else self.interval_rows(level))
        for row in rows:
            row = replace(row, of=profile.quantity.name, level=level)
            yield unsettled.on(row) if profile.unsettled else row

    def row(self, quantity: str, end: End) -> Row:
        self.routes.add(end.via if "asymptotic" not in quantity else "")
        return end.verdict.on(Row(quantity, end.value, mc_error=end.error, via=end.via))

    def interval_rows(self, level: float) -> Iterator[Row]:
        options, profile = self.options, self.profile
        share = tail_share(options, level)
        pieces = profile.pieces(max(ndtri(share) ** 2, 0.25))
        if not is_unified(options) or (profile.family.is_whole and options.method != "profile"):
            pieces = [
                Piece(
                    profile.estimate,
                    *(
                        {-1: getattr(pieces[0], k)[-1], 1: getattr(pieces[-1], k)[1]}
                        for k in ("inside", "outside")
                    ),
                )
            ]
        found = []
        for piece in pieces:
            stretches = {side: self.stretch(piece, side) for side in sides_of(options)}
            asymptotic = {side: self.asymptotic_end(share, stretch) for side, stretch in stretches.items()}
            ends = asymptotic
            if options.method != "profile":
                ends = {
                    side: self.calibrated_end(level, stretch, asymptotic[side])
                    for side, stretch in stretches.items()
                }
            found.append((ends, asymptotic))
        found = merged(
            [pair for pair in found if all(end.value is not None for end in pair[0].values())] or found[:1]
        )
        several = Verdict(
            "multimodal", f"The values that the data allow lie in {len(found)} separate pieces."
        )
        for number, (ends, asymptotic) in enumerate(found, 1):
            rows = [self.row(ENDS[side], end) for side, end in ends.items()]
            if options.method == "neyman":
                rows += [self.row(f"{ENDS[side]}_asymptotic", end) for side, end in asymptotic.items()]
            yield from rows if len(found) == 1 else (several.on(replace(row, piece=number)) for row in rows)

    def stretch(self, piece: Piece, side: int) -> Stretch:
        profile = self.profile
        limits = dict(zip((-1, 1), profile.family.limits, strict=True))
        outmost, inmost = (profile.edges.get(s, limits[s]) for s in (side, -side))
        # An open side adds nothing to the width, and a limit only its distance.
        ends = [
            (piece.inside[s] + x) / 2
            if (x := piece.outside[s]) is not None
            else profile.edges.get(s, math.inf)
            for s in (-1, 1)
        ]
        width = sum(abs(end - piece.centre) for end in ends if math.isfinite(end)) or profile.error
        if len(closed := list(filter(math.isfinite, ends))) == 1:
            # The estimate may then be anywhere along a level stretch.
            width = min(width, abs(closed[0]) or width)
        if is_unified(self.options):
            inmost = piece.centre
        elif math.isfinite(inmost) and not profile.family.is_whole:
            inmost += side * NEAR_LIMIT * width
        return Stretch(side, piece.inside[side], width, inmost, outmost, profile.family.is_whole)

    def asymptotic_end(self, share: float, stretch: Stretch) -> End:
        profile, side = self.profile, stretch.outward
        limit = profile.family.limits[side < 0]
        typical = None
        if self.options.method != "profile" and not is_unified(self.options) and profile.estimate == limit:
            # The estimate would lie past its limit, where the root of the statistic is no longer normal.
            typical = typical_statistic(self.context, profile.family, profile.best.theta)[0]

        def gap(value: float) -> float:
            room = math.inf if typical is None else max(math.sqrt(typical(value)), 1e-12)
            statistic = float(profile.signed(value, 0 if is_unified(self.options) else side)[0])
            return law_gap(
                NormalLaw(1, room, room if typical is None else math.inf, -1), statistic, share, signed=True
            )

        if math.isinf(profile.edges.get(side, 0.0)) and side * stretch.guess >= max(
            side * x for x in profile.known
        ):
            return stretch.beyond(stretch.guess, "asymptotic")
        return smooth_end(gap, stretch, "asymptotic")

    def calibrated_end(self, level: float, stretch: Stretch, asymptotic: End) -> End:
        outward = 0 if is_unified(self.options) else stretch.outward
        if asymptotic.value is not None and math.isfinite(asymptotic.value):
            stretch = replace(stretch, guess=asymptotic.value)
        elif math.isinf(stretch.outmost):
            stretch = replace(stretch, guess=self.profile.estimate + stretch.outward * stretch.width)
        typical = min(max(stretch.guess, (ends := sorted((stretch.inmost, stretch.outmost)))[0]), ends[1])
        construction = Construction(self.context, self.options, self.profile, self.linear, outward, typical)
        construction = self.constructions.setdefault(stretch.outward, construction)
        return choose(
            construction, tail_share(self.options, level) if outward else 1 - level, stretch, asymptotic
        )

    def cls_rows(self, level: float) -> Iterator[Row]:
        profile, alpha = self.profile, 1 - level
        background = background_of(profile.family.model, profile.quantity)
        stretch = self.stretch(profile.pieces(max(ndtri(alpha / 2) ** 2, 0.25))[-1], 1)
        guess = min(max(stretch.guess, background + 0.1 * stretch.width), stretch.outmost)
        stretch = replace(
            stretch, guess=guess, inmost=background + (0 if stretch.whole else NEAR_LIMIT * stretch.width)
        )
        fresh = CLs(self.context, self.options, profile, self.linear, 1, guess, background=background)
        construction = self.constructions.setdefault(1, fresh)
        assert isinstance(construction, CLs)
        for quantity, sigmas in {"upper": None, **EXPECTED}.items():
            asymptotic = construction.for_curve(sigmas).asymptotic_end(alpha, stretch)
            if asymptotic.value is not None and math.isfinite(asymptotic.value):
                stretch = replace(
                    stretch,
                    guess=asymptotic.value,
                    width=min(asymptotic.value - background, 4 * stretch.width) or stretch.width,
                )
                construction.typical = asymptotic.value
            yield self.row(quantity, choose(construction, alpha, stretch, asymptotic))

    def how(self) -> str:
        toys = sum(construction.toys for construction in self.constructions.values())
        if toys:
            weighted = ", weighted by importance" if "importance" in self.routes else ""
            return (
                f"The tests of {self.profile.quantity.name} were calibrated by {toys:,} simulated experiments{weighted}, "
                "with any nuisance parameters at their best fit for each value (Chuang and Lai 2000)."
            )
        if "exact" in self.routes:
            exactly = (
                "by the exact distribution for a linear model with normal errors"
                if self.linear
                else "by summing over all outcomes"
            )
            return f"The tests were calibrated {exactly}."
        return "" if self.options.method == "profile" else "The tests were calibrated asymptotically."


Ends = tuple[dict[int, End], dict[int, End]]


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
