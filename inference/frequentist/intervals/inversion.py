"""From a profile and the tests of its values to the rows of an interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from inference.arrays import Floats
from inference.fit.global_fit import FitResult, best_fit
from inference.fit.uncertainty import Uncertainty, uncertainty_of
from inference.frequentist.intervals.cls import EXPECTED, CLsConstruction, search_verdict
from inference.frequentist.intervals.design import ENDS, IntervalDesign, background_of
from inference.frequentist.intervals.ends import End, EndSearch
from inference.frequentist.intervals.monotone import Monotone, monotone_in
from inference.frequentist.intervals.neyman import Construction
from inference.frequentist.procedures.value_test import ValueTest
from inference.frequentist.profiles.profile import Piece, Profile
from inference.frequentist.sampling.via import ASYMPTOTIC
from inference.frequentist.theory.laws import NormalLaw, critical_value
from inference.frequentist.theory.pivots import LinearModel, linear_model
from inference.model.model import Model, Quantity
from inference.records import Row
from inference.toys.streams import Streams
from inference.verdicts import Verdict

# One-sided tests cannot tell a limit from a value this share of the width inside it.
NEAR_LIMIT = 2e-3
# An end this many times smaller than the width, as where an interval spans decades, sets its own scale.
LOPSIDED = 1e3
# A profile is scanned this many sigmas past its asymptotic ends, since calibrated ones may lie further out.
MARGIN = 0.8
MOST_REFITS = 2
UNSETTLED = Verdict("not_converged", "Some fits along the profile did not converge. Try limits or a `start`.")
UNDETERMINED = Verdict("unidentified", "Every value fits the data as well as any other.")
NO_PIECE = End(None, "asymptotic", verdict=Verdict("empty", "The asymptotic interval lacks this piece."))
# The ends of one piece by side: as calibrated, and asymptotically.
Ends = tuple[dict[int, End], dict[int, End]]


def inversions_of(
    streams: Streams,
    design: IntervalDesign,
    model: Model,
    quantities: Sequence[Quantity],
    fit: Callable[[Model], FitResult],
) -> list["Inversion"]:
    """One for each quantity, with its profile scanned. `fit` gives a model's best fit to its data."""
    linear_of = cache(linear_model)
    errors_of = cache(uncertainty_of)
    shares = len(quantities) * len(design.levels)

    def inversion_of(quantity: Quantity, design: IntervalDesign) -> Inversion:
        mapping = monotone_in(fit(model), quantity)
        if mapping and design.method == "cls":
            # The definition must be a signal too: nothing where the parameter is the background's.
            is_signal = (
                not mapping.falls and not mapping(np.array([background_of(model, mapping.parameter)]))[0]
            )
            mapping = mapping if is_signal else None
        if mapping:
            sides = tuple(sorted(-side for side in design.sides)) if mapping.falls else design.sides
            quantity, design = mapping.parameter, replace(design, sides=sides)
        assumed = design.assumed(model, quantity)
        linear, best = None if design.method == "profile" else linear_of(assumed), fit(assumed)
        highest = (MARGIN - ndtri((1 - max(design.levels)) / 2)) ** 2
        if linear and linear.residual and linear.is_ratio(quantity):
            law = NormalLaw(1, rows=linear.rows, residual=linear.residual)
            highest = max(highest, 1.2 * critical_value(law, math.log1p(-max(design.levels))))
        profile = scanned_profile(best, quantity, highest, errors_of(best))
        return Inversion(streams.within(quantity.name), design, profile, linear, shares, mapping)

    return [inversion_of(quantity, design) for quantity in quantities]


def scanned_profile(
    best: FitResult,
    quantity: Quantity,
    highest: float | None,
    errors: Uncertainty | None,
    values: Floats | None = None,
) -> Profile:
    """The profile up to any `highest`, and at any `values`. If it finds a higher maximum, that one's."""
    for refits in range(MOST_REFITS + 1):
        profile = Profile(best, quantity, errors)
        if highest is not None:
            profile.scan(highest)
        if values is not None:
            profile.settle(values) if highest is None else profile.fits(values)
        if refits == MOST_REFITS or (higher := profile.higher_maximum()) is None:
            break
        errors = uncertainty_of(best := best_fit(profile.poi.model, hints=higher))
    return profile


@dataclass
class Inversion:
    streams: Streams
    design: IntervalDesign
    profile: Profile
    linear: LinearModel | None
    # How many intervals share the budget.
    shares: int = 1
    # From the parameter that is profiled to the definition that was asked for, if they differ.
    mapping: Monotone | None = None
    # The rows so far, before any mapping.
    found: list[Row] = field(default_factory=list)
    # By side. All levels and pieces share them.
    constructions: dict[int, Construction] = field(default_factory=dict)

    def rows(self, level: float) -> list[Row]:
        profile, mapping = self.profile, self.mapping
        ends = self.cls_ends(level) if self.design.method == "cls" else self.interval_ends(level)
        verdict = UNSETTLED if profile.unsettled else Verdict()
        if profile.is_level(-1) and profile.is_level(1):
            verdict += UNDETERMINED
        ends = [end.judged(verdict) for end in ends]
        self.found += (rows := [end.row(profile.quantity.name, level) for end in ends])
        return [end.row(mapping.definition.name, level) for end in mapping.ends(ends)] if mapping else rows

    def test(self, side: int, typical: float) -> ValueTest:
        profile = self.profile
        plain = ValueTest(self.streams.within(str(side)), profile.poi, lambda: profile, typical)
        return self.design.test(plain, side, self.linear, lambda limit: profile.estimate == limit)

    def interval_ends(self, level: float) -> list[End]:
        design, profile = self.design, self.profile
        pieces = profile.pieces(threshold := max(ndtri(design.tail(level)) ** 2, 0.25))
        if not design.is_unified or (profile.poi.is_integer and design.method != "profile"):
            pieces = [pieces[0].through(pieces[-1], profile.estimate)]
        elif design.method == "neyman":
            # A calibrated test may accept a rival maximum that the asymptotic one rejects.
            rivals = [
                piece for piece in profile.pieces(profile.highest) if profile.q(piece.centre) > threshold
            ]
            pieces = sorted([*pieces, *rivals], key=lambda piece: piece.centre)
        found: list[Ends] = []
        for piece in pieces:
            found.append(self.ends_of(piece, level, found[-1][0] if found else {}))
        found = merged(
            [ends for ends in found if all(end.value is not None for end in ends[0].values())] or found[:1]
        )
        several = Verdict(
            "multimodal", f"The values that the data allow lie in {len(found)} separate pieces."
        )
        named = []
        for number, (calibrated, asymptotic) in enumerate(found, 1):
            ends = [replace(end, name=ENDS[side]) for side, end in calibrated.items()]
            if design.method == "neyman":
                ends += [replace(end, name=f"{ENDS[side]}_asymptotic") for side, end in asymptotic.items()]
            named += ends if len(found) == 1 else [replace(end, piece=number).judged(several) for end in ends]
        return named

    def ends_of(self, piece: Piece, level: float, below: dict[int, End]) -> Ends:
        """`below` are the calibrated ends of the piece before, which may have grown over this one."""
        searches = {side: self.search(piece, side) for side in self.design.sides}
        alpha = self.design.alpha(level)
        sigmas = -ndtri(self.design.tail(level))
        asymptotic = {
            side: self.asymptotic_end(alpha, replace(search, guess=self.profile.near(sigmas, piece, side)))
            for side, search in searches.items()
        }
        if self.design.method == "profile":
            return asymptotic, asymptotic
        if self.design.is_unified:
            asymptotic = {side: NO_PIECE if end.value is None else end for side, end in asymptotic.items()}
        if below and (reach := below[1].value) is not None and reach >= piece.centre:
            return below, asymptotic
        ends = {side: self.calibrated_end(alpha, searches[side], end) for side, end in asymptotic.items()}
        if empty := [end for end in ends.values() if end.verdict.status == "empty"]:
            ends = dict.fromkeys(ends, empty[0])
        return ends, asymptotic

    def search(self, piece: Piece, side: int) -> EndSearch:
        """The first guess, scale and bounds for finding a piece's lower (`side` -1) or upper (1) end."""
        profile = self.profile
        limits = dict(zip((-1, 1), profile.poi.limits, strict=True))
        outmost, inmost = (profile.edges.get(s, limits[s]) for s in (side, -side))
        width = width_of(piece, profile)
        if (outside := piece.outside[side]) is not None:
            width = min(width, LOPSIDED * max(abs(piece.inside[side]), abs(outside))) or width
        if self.design.is_unified:
            inmost = piece.centre
        elif math.isfinite(inmost) and not profile.poi.is_integer:
            inmost += side * NEAR_LIMIT * width
        if is_open := math.isinf(profile.edges.get(side, 0.0)):
            outmost = profile.furthest(side)
        return EndSearch(side, piece.inside[side], width, inmost, outmost, profile.poi.is_integer, is_open)

    def asymptotic_end(self, alpha: float, search: EndSearch) -> End:
        if search.is_open and search.guess == search.outmost:
            return search.beyond(search.guess, "asymptotic")
        test = replace(self.test(search.outward, search.guess), formula=None)
        return Construction(test, ASYMPTOTIC, alpha).end(alpha, search)

    def calibrated_end(self, alpha: float, search: EndSearch, asymptotic: End) -> End:
        design, profile, side = self.design, self.profile, search.outward
        if profile.is_level(side) and design.formula is None and design.route.is_auto:
            # A statistic of zero is never rejected.
            return search.beyond(search.guess, "exact")
        if asymptotic.value is not None and math.isfinite(asymptotic.value):
            search = replace(search, guess=asymptotic.value)
        elif asymptotic.value is not None:
            centre = search.inmost if design.is_unified else profile.estimate
            search = replace(search, guess=centre + side * search.width)
        if side not in self.constructions:
            test = self.test(side, sorted((search.inmost, search.guess, search.outmost))[1])
            self.constructions[side] = Construction(test, design.route, 1 - max(design.levels), self.shares)
        return asymptotic if design.route.is_asymptotic else self.constructions[side].end(alpha, search)

    def cls_ends(self, level: float) -> list[End]:
        design, profile, alpha = self.design, self.profile, 1 - level
        background = background_of(profile.poi.model, profile.quantity)
        search = self.search(profile.pieces(max(ndtri(alpha / 2) ** 2, 0.25))[-1], 1)
        guess = min(max(search.guess, background + 0.1 * search.width), search.outmost)
        inmost = background + (0 if search.is_integer else NEAR_LIMIT * search.width)
        search = replace(search, guess=guess, inmost=inmost)
        fresh = CLsConstruction(self.test(1, guess), design.route, 1 - max(design.levels), self.shares)
        construction, found = self.constructions.setdefault(1, fresh), {}
        assert isinstance(construction, CLsConstruction)
        curves = [None, *EXPECTED.values()] if design.has_band else [None]
        # From the median outward, so that a budget that runs out costs the band's outer ends.
        for sigmas in sorted(curves, key=lambda sigmas: abs(sigmas or 0)):
            construction.sigmas = sigmas
            end = CLsConstruction(construction.test, ASYMPTOTIC, alpha, sigmas=sigmas).end(alpha, search)
            if end.value is not None and math.isfinite(end.value):
                width = min(end.value - background, 4 * search.width) or search.width
                search = replace(search, guess=end.value, width=width)
            found[sigmas] = end if design.route.is_asymptotic else construction.end(alpha, search)
        ends = [found[sigmas] for sigmas in curves]
        search_ignored = search_verdict(profile.poi.model, profile.quantity)
        ends = [end.judged(search_ignored) if end.via == "asymptotic" else end for end in ends]
        if all(end.value is not None for end in ends[1:]):
            # With refitted nuisance parameters, a lower statistic can give a higher limit.
            ends[1:] = sorted(ends[1:], key=lambda end: end.value or 0.0)
        return [replace(end, name=name) for name, end in zip(("upper", *EXPECTED), ends, strict=False)]


def width_of(piece: Piece, profile: Profile) -> float:
    """A piece's rough width. An open side adds nothing to it, and a limit only its distance."""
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
            both = [ends for _, ends in (kept[-1], piece) if ends[-1] is not NO_PIECE] or [piece[1]]
            kept[-1] = ({-1: kept[-1][0][-1], 1: piece[0][1]}, {-1: both[0][-1], 1: both[-1][1]})
        else:
            kept.append(piece)
    return kept
