"""Where a sweep of CLs limits or tests excludes a signal: ranges along one path, and contours over two."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from inference.arrays import Floats
from inference.report import rounding
from inference.report.outputs import Output, ResultLine, grouped, listed, setting_name
from inference.report.phrases import equalities, having
from inference.report.quantities import EXPECTED, heading
from inference.report.swept_axes import SweptAxis, by_place, swept_axes
from inference.tabular import write_csv
from inference.verdicts import GRAVITY

if TYPE_CHECKING:
    from matplotlib.tri import Triangulation

CURVES = {"observed": "observed", **{name: heading(name) for name in EXPECTED}}
# In sigmas, or in e-folds of a limit: a point any further from the threshold counts as this far.
FURTHEST = 8.0
MOST_SENTENCES = 4
# A vertex on the side of a triangle may lie this far outside it, as a share of its height.
ROUNDING = 1e-9


@dataclass(frozen=True)
class ExcludedRange:
    curve: str
    ends: Sequence[float]
    # Their Monte Carlo errors, or 0.
    errors: Sequence[float]
    # `boundary` if it runs to the end of the sweep or to a point with no answer, and so may go on.
    status: str

    @property
    def texts(self) -> list[str]:
        return [
            f"{rounding.at_place(end, rounding.last_place(error, 1))} (±{rounding.significant(error, 1)})"
            if rounding.is_scale(error) and error > 5e-4 * abs(end)
            else rounding.brief(end, 4)
            for end, error in zip(self.ends, self.errors, strict=True)
        ]


@dataclass(frozen=True)
class Exclusion:
    """The results over one path or two, at one setting of everything else."""

    name: str
    # What is excluded, such as "mu = 1", and the label of the limit or of CLs.
    signal: str
    label: str
    level: float
    is_limit: bool
    axes: Sequence[SweptAxis]
    # In order along the first axis.
    lines: Sequence[ResultLine]

    @property
    def threshold(self) -> float:
        return 1.0 if self.is_limit else 1 - self.level

    def quantity(self, curve: str) -> str:
        return curve if curve != "observed" else "upper" if self.is_limit else "cls"

    def values(self, curve: str) -> Floats:
        return np.array([line.value(self.quantity(curve)) for line in self.lines], float)

    @cached_property
    def places(self) -> Floats:
        """(axes, lines)"""
        return np.array([[axis.place(line) for line in self.lines] for axis in self.axes], float)

    @np.errstate(all="ignore")
    def margins(self, values: Floats) -> Floats:
        """Positive where excluded, on a scale that is nearly linear: -ln(limit), or CLs in sigmas."""
        if self.is_limit:
            return np.asarray(np.clip(-np.log(np.maximum(values, 0)), -FURTHEST, FURTHEST))
        quantile = np.vectorize(lambda p: math.nan if math.isnan(p) else NormalDist().inv_cdf(p), [float])
        # Halved, the asymptotic CLs of a median experiment is the normal tail of the signal.
        sigmas = quantile(self.threshold / 2) - quantile(np.clip(values, 1e-300, 1) / 2)
        return np.asarray(np.minimum(sigmas, FURTHEST))

    def ranges(self) -> Iterator[ExcludedRange]:
        for curve in CURVES:
            is_in = np.r_[False, self.margins(self.values(curve)) >= 0, False]
            for first, stop in np.flatnonzero(is_in[1:] != is_in[:-1]).reshape(-1, 2):
                low, high = self.end(curve, first, first - 1), self.end(curve, stop - 1, stop)
                status = max(low[2], high[2], key=GRAVITY.index)
                yield ExcludedRange(curve, (low[0], high[0]), (low[1], high[1]), status)

    def end(self, curve: str, inside: int, outside: int) -> tuple[float, float, str]:
        """The crossing between two neighbouring points, its Monte Carlo error, and their graver status."""
        quantity, pair, values = self.quantity(curve), [inside, outside], self.values(curve)
        if not 0 <= outside < len(values) or np.isnan(values[outside]):
            return float(self.places[0, inside]), 0.0, "boundary"

        def crossing(both: Floats) -> float:
            (a, b), (near, far) = self.margins(both), self.places[0, pair]
            share = a / (a - b)
            return float(near * (far / near) ** share if self.axes[0].log else near + share * (far - near))

        # Small steps, so that neither point changes sides.
        steps = 1e-3 * np.diag([self.lines[i].mc_error(quantity) for i in pair])
        shifts = [1e3 * (crossing(values[pair] + step) - crossing(values[pair])) for step in steps]
        status = max((self.lines[i].rows[quantity].status for i in pair), key=GRAVITY.index)
        return crossing(values[pair]), math.hypot(*shifts), status

    def statuses(self, curve: str) -> list[str]:
        """Of each point. One with no value is never `ok`."""
        quantity, is_missing = self.quantity(curve), np.isnan(self.values(curve))
        return [
            max(line.status, "boundary", key=GRAVITY.index) if missing else line.rows[quantity].status
            for line, missing in zip(self.lines, is_missing, strict=True)
        ]

    @np.errstate(all="ignore")
    def linear(self, points: Floats) -> Floats:
        """(points, 2), on the scales of the axes."""
        return np.where([axis.log for axis in self.axes], np.log(points), points)

    def in_square(self, points: Floats) -> Floats:
        """The same, with the sweep's points filling the unit square."""
        places = self.linear(self.places.T)
        return np.asarray((self.linear(points) - places.min(axis=0)) / np.ptp(places, axis=0))

    def mesh(self) -> "Triangulation":
        from matplotlib.tri import Triangulation

        return Triangulation(*self.in_square(self.places.T).T)

    def statuses_along(self, curve: str, piece: Floats) -> list[str]:
        """For each vertex of a contour, the gravest status at a corner of the triangles that it touches."""
        mesh, vertices = self.mesh(), np.vstack([self.in_square(piece).T, np.ones(len(piece))])
        ranks = np.array(list(map(GRAVITY.index, self.statuses(curve))))[mesh.triangles].max(axis=1)
        found = np.zeros(len(piece), int)
        for corners, rank in zip(mesh.triangles[ranks > 0], ranks[ranks > 0], strict=True):
            weights = np.linalg.pinv(np.array([mesh.x[corners], mesh.y[corners], np.ones(3)])) @ vertices
            found = np.maximum(found, rank * (weights > -ROUNDING).all(axis=0))
        return [GRAVITY[rank] for rank in found]

    @cached_property
    def contours(self) -> list[tuple[str, int, float, float, str]]:
        """Each vertex: its curve, the number of its piece, its place and its status."""
        return [
            (curve, number, x, y, status)
            for curve in CURVES
            for number, piece in enumerate(self.outlines(curve), 1)
            for (x, y), status in zip(piece.tolist(), self.statuses_along(curve, piece), strict=True)
        ]

    def outlines(self, curve: str, is_filled: bool = False) -> list[Floats]:
        """Each (points, 2): the contour's pieces, or the closed outlines of what it excludes.

        Margins are linear over the Delaunay triangles of the points, less those with a corner unanswered.
        """
        from matplotlib.figure import Figure

        logs, places = np.array([axis.log for axis in self.axes]), self.linear(self.places.T)
        low, size, margins = places.min(axis=0), np.ptp(places, axis=0), self.margins(self.values(curve))
        mesh = self.mesh()
        mesh.set_mask(is_cut := np.isnan(margins)[mesh.triangles].any(axis=1))
        if is_cut.all():
            return []
        axes, heights = Figure().add_subplot(), np.nan_to_num(margins)
        found: Any = (
            axes.tricontourf(mesh, heights, [0, 2 * FURTHEST])
            if is_filled
            else axes.tricontour(mesh, heights, [0])
        )
        pieces = [low + size * piece for piece in found.allsegs[0] if len(piece) > 1]
        return [np.where(logs, np.exp(piece * logs), piece) for piece in pieces]


def exclusions(output: Output) -> list[Exclusion]:
    """A limit excludes where it is under 1, so it counts only if it has no unit and is under 1 somewhere."""
    lines = [line for line in output.lines if line.method == "cls"] if output.is_search else []
    # A point that failed has no level, and leaves a gap at each.
    levels: set[float | None] = {line.level for line in lines if line.level} or {None}
    lines = [replace(line, level=each) for line in lines for each in ([line.level] if line.level else levels)]
    found = []
    for of, own in grouped(lines, lambda line: line.of).items():
        is_limit = output.kind == "interval"
        if is_limit and (output.unit(of) or not any(_is_under_one(line) for line in own)):
            continue
        every = swept_axes(own)
        axes = _spanning([axis for axis in every if _is_physical(axis, own[0])], own)
        others = [axis for axis in every if not _follows(axis, axes, own)]
        for name, group in by_place(own, others).items() if axes else ():
            group = sorted(group, key=axes[0].place)
            level = group[0].level if is_limit else _level(output, group)
            if level is None or _spanning(axes, group) != axes:
                continue
            h0 = output.study["outputs"].get(output.name, {}).get("h0")
            is_fixed = isinstance(h0, dict) and not any(".h0" in path for path in group[0].task.point)
            signal = f"{output.label(of)} = 1" if is_limit else equalities(h0) if is_fixed else "The signal"
            label = f"{rounding.level(level)} upper limit on {output.axis_label(of)}" if is_limit else "CLs"
            name = ", ".join(filter(None, (of * (len(own) < len(lines)), name)))
            found.append(Exclusion(name, signal, label, level, is_limit, axes, group))
    return found


def _is_under_one(line: ResultLine) -> bool:
    return any((line.value(quantity) or math.inf) < 1 for quantity in ("upper", *EXPECTED))


def _is_physical(axis: SweptAxis, line: ResultLine) -> bool:
    is_option = axis.name == "seed" or (axis.name.startswith("outputs.") and ".h0." not in axis.name)
    return axis.numeric and axis.name in line.task.point and not is_option


def _follows(axis: SweptAxis, axes: Sequence[SweptAxis], lines: Sequence[ResultLine]) -> bool:
    """Whether it has one value at each place on the other axes, as the columns of a table of points may."""
    return len(by_place(lines, [*axes, axis])) == len(by_place(lines, axes))


def _spanning(axes: Sequence[SweptAxis], lines: Sequence[ResultLine]) -> list[SweptAxis]:
    """Of the axes, the first one or two that vary apart from each other, in the order of the sweep."""
    chosen: list[SweptAxis] = []
    for axis in axes:
        places = np.array([[each.place(line) for each in (*chosen, axis)] for line in lines])
        if len(chosen) < 2 and (not _follows(axis, chosen, lines) or (chosen and _is_scattered(places))):
            chosen.append(axis)
    return sorted(chosen, key=lambda axis: list(lines[0].task.point).index(axis.name))


def _is_scattered(places: Floats) -> bool:
    """Whether the second column turns to and fro along the first, as at random points of a plane."""
    steps = np.diff(places[np.argsort(places[:, 0]), 1])
    return bool(np.count_nonzero(steps[1:] * steps[:-1] < 0) > max(len(steps) / 3, 2))


def _level(output: Output, lines: Sequence[ResultLine]) -> float | None:
    """A test's level, unless its decisions show that it changes along the sweep."""
    written = output.study["outputs"].get(output.name, {}).get("alpha")
    alpha = lines[0].task.point.get(f"outputs.{output.name}.alpha", written)
    if not isinstance(alpha, float):
        return None
    is_steady = all(line.value("reject") in (None, cls <= alpha) for line, cls in having(lines, "cls"))
    return 1 - alpha if is_steady else None


def exclusion_sentences(output: Output) -> Iterator[str]:
    for one in exclusions(output)[:MOST_SENTENCES]:
        setting = one.name and f"With {one.name}: "
        opening = f"{setting}{one.signal} is excluded at {rounding.level(one.level)} confidence"
        if len(one.axes) == 2:
            counts = [int(np.sum(one.values(curve) <= one.threshold)) for curve in ("observed", "expected")]
            found = f"{opening} at {counts[0]:,} of {len(one.lines):,} points (expected: {counts[1]:,})."
            yield found + contour_warning([one])
            continue
        ranges = list(one.ranges())
        observed, expected = (
            listed([_spelt(each) for each in ranges if each.curve == curve])
            for curve in ("observed", "expected")
        )
        where = f"for {setting_name(one.axes[0].name)} {observed}" if observed else "at no point of the sweep"
        yield f"{opening} {where} (expected: {expected or 'nowhere'})."


def contour_warning(found: Sequence[Exclusion]) -> str:
    """A sentence to append, if any contour passes a point whose status is not `ok`."""
    statuses = {status for one in found if len(one.axes) == 2 for *_, status in one.contours} - {"ok"}
    named = listed([status.replace("_", " ") for status in sorted(statuses, key=GRAVITY.index)])
    return named and f" Parts of the contours are unsure or missing, beside points with the status {named}."


def _spelt(found: ExcludedRange) -> str:
    low, high = (rounding.typeset(text.partition(" ")[0]) for text in found.texts)
    flag = {"ok": "", "boundary": " at least"}.get(found.status, f", {found.status.replace('_', ' ')}")
    return f"from {low} to {high}{flag}"


def write_exclusions(output: Output, folder: Path) -> None:
    """`excluded.csv` for one path, and `contours.csv` for two."""
    ranges, contours, paths = [], [], []
    for one in exclusions(output):
        if len(one.axes) == 1:
            about = (one.name, one.axes[0].name)
            ranges += [
                (*about, r.curve, *r.ends, *(e or None for e in r.errors), r.status) for r in one.ranges()
            ]
            continue
        paths = [axis.name for axis in one.axes]
        contours += [(one.name, *vertex) for vertex in one.contours]
    for name, header, rows in (
        ("excluded", ("setting", "path", "curve", "from", "to", "from_error", "to_error", "status"), ranges),
        ("contours", ("setting", "curve", "piece", *paths, "status"), contours),
    ):
        if rows:
            folder.mkdir(parents=True, exist_ok=True)
            write_csv(folder / f"{name}.csv", header, rows)
