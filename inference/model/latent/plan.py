"""How a model's latent values are laid out for integration.

Each group has the same number of slots, of which it may leave some empty. The coordinates are the slots'
(slots, groups) array, flattened, and then the `shared` values that would otherwise tie the groups together.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inference.arrays import Array, Indices
from inference.distributions.base import Distribution
from inference.distributions.censored import Censored, Flagged
from inference.distributions.mixture import Extended
from inference.distributions.multivariate import Multinomial
from inference.distributions.real import Normal
from inference.distributions.registry import DISTRIBUTIONS
from inference.distributions.signature import Trait
from inference.errors import OutputFailed
from inference.formula.functions import has
from inference.formula.tree import Call, walk
from inference.model.latent.coordinates import SupportEnds
from inference.model.latent.separation import Groups, separate
from inference.model.layout import Block
from inference.model.likelihood import Line
from inference.model.model import Model
from inference.model.series import Series

# Continuous values in one group. With more, a product rule has too many nodes, and Laplace's method is used.
MOST_BY_QUADRATURE = 4
# Combinations of the integer values in one group.
MOST_CASES = 2_000
# Values that Laplace's method treats together.
MOST_TOGETHER = 2_000
# Rows times either of the above.
MOST_NUMBERS = 10_000_000


@dataclass(frozen=True)
class Placement:
    """Where the entries of a vector go: to a `run` of places, all to `one`, or each to a `listed` place."""

    kind: Literal["run", "one", "listed"]
    first: int = 0


@dataclass(frozen=True)
class Latent:
    name: str
    shape: tuple[int, ...]
    # Its places among the coordinates or, for an integer, among the integer slots.
    placement: Placement
    ends: SupportEnds
    # An integer's lowest value.
    lowest: float | None
    # If it reads its own earlier rows, its coordinates are its innovations.
    series: Series | None = None


@dataclass(frozen=True)
class LatentPlan:
    """All that decides the compiled code."""

    latents: tuple[Latent, ...]
    # Each line, and the groups of its rows.
    lines: tuple[tuple[str, Placement], ...]
    groups: int
    slots: int
    shared: int
    # How many values each integer slot takes.
    ranges: tuple[int, ...]
    rows: int
    has_empty: bool
    by_laplace: bool
    # Whether a distribution has heavy tails or parts, so that a group may have several peaks.
    heavy: bool
    all_normal: bool

    @property
    def size(self) -> int:
        return self.slots * self.groups + self.shared


def placement_of(places: Indices) -> Placement:
    if len(places) > 1 and np.all(np.diff(places) == 1):
        return Placement("run", int(places[0]))
    if len(places) and np.all(places == places[0]):
        return Placement("one", int(places[0]))
    return Placement("listed")


def plan_of(model: Model) -> tuple[LatentPlan, dict[str, Array]]:
    """The plan, and the arrays that go with it."""
    lines = model.evaluated(model.example)
    distributions = {line.name: line.distribution for line in lines}
    latent = [block for block in model.layout.blocks if block.latent]
    blocks = [block for block in latent if not block.fixed]
    for block in blocks:
        check_supported(block, distributions[block.name], model.series.get(block.name))
    spans = {b.name: integer_span(model, b) for b in blocks if distributions[b.name].discrete}
    rows = model.rows + sum(block.size or 1 for block in blocks)
    groups, shared, by_laplace = grouping(model, blocks, lines, spans, rows)

    # Rows that belong to no group make up one more, whose slots are empty.
    count = groups.count + any((of_rows < 0).any() for of_rows in groups.rows.values())
    slots, places = assign_slots({n: g for n, g in groups.elements.items() if n not in spans}, count)
    whole_slots, whole_places = assign_slots({name: groups.elements[name] for name in spans}, count)
    size = slots * count
    for block in shared:
        places[block.name], size = size + np.arange(block.size or 1), size + (block.size or 1)
    empty, widths = np.ones(size), np.ones(whole_slots * count)
    for taken in places.values():
        empty[taken] = 0
    for name, taken in whole_places.items():
        widths[taken] = spans[name][1]
    ranges = tuple(int(width) for width in widths.reshape(whole_slots, count).max(axis=1))
    if math.prod(ranges) > min(MOST_CASES, MOST_NUMBERS / rows):
        raise OutputFailed(too_many_cases(spans))

    places |= whole_places
    of_rows = {name: np.where(found < 0, count - 1, found) for name, found in groups.rows.items()}
    plan = LatentPlan(
        latents=tuple(
            Latent(
                block.name,
                () if block.size is None else (block.size,),
                placement_of(places[block.name]),
                SupportEnds(*(bool(np.all(np.isfinite(end))) for end in distributions[block.name].support())),
                spans[block.name][0] if block.name in spans else None,
                model.series.get(block.name),
            )
            for block in blocks
        ),
        lines=tuple((name, placement_of(found)) for name, found in of_rows.items()),
        groups=count,
        slots=slots,
        shared=size - slots * count,
        ranges=ranges,
        rows=rows,
        has_empty=bool(empty.any()),
        by_laplace=by_laplace,
        all_normal=all(isinstance(distribution, Normal) for distribution in distributions.values()),
        heavy=has_heavy_tails(model),
    )
    arrays = {
        "places": {
            entry.name: places[entry.name] for entry in plan.latents if entry.placement.kind == "listed"
        },
        "groups": {name: of_rows[name] for name, placement in plan.lines if placement.kind == "listed"},
        "series": {
            b.name: model.compile(model.series[b.name].inputs) for b in blocks if b.name in model.series
        },
        "fixed": {block.name: block.of(model.lower) for block in latent if block.fixed},
        "empty": empty[: slots * count].reshape(slots, count),
        "widths": widths.reshape(whole_slots, count),
    }
    return plan, arrays


def has_heavy_tails(model: Model) -> bool:
    program = model.formulas.program
    nodes = (n for tree in (*program.roots.values(), *program.definitions.values()) for n in walk(tree))
    return any(
        isinstance(node, Call) and node.function in DISTRIBUTIONS and not has(node, Trait.LIGHT_TAILS)
        for node in nodes
    )


def kinked_lines(model: Model) -> list[str]:
    """The observed `laplace` lines that read a latent value."""
    lines = {name: node for name, node in model.lines.items() if getattr(node, "function", "") == "laplace"}
    latent = slice(model.layout.ordinary, None)
    return [
        name for name, node in lines.items() if name in model.data and model.elements_read(node)[latent].any()
    ]


def assign_slots(elements: Mapping[str, Indices], count: int) -> tuple[int, dict[str, Indices]]:
    """The number of slots needed, and each element's place: the next free slot of its group."""
    used, places = np.zeros(count, int), {}
    for name, groups in elements.items():
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups, minlength=count)
        rank = np.argsort(order) - (np.cumsum(sizes) - sizes)[groups]
        places[name], used = (used[groups] + rank) * count + groups, used + sizes
    return int(used.max()), places


def grouping(
    model: Model, blocks: Sequence[Block], lines: Sequence[Line], integers: Mapping[str, object], rows: int
) -> tuple[Groups, Sequence[Block], bool]:
    """The groups, the parameters that they share, and whether it takes Laplace's method."""

    def largest(groups: Groups) -> int:
        return assign_slots(
            {n: g for n, g in groups.elements.items() if n not in integers}, groups.count + 1
        )[0]

    groups = separate(model, blocks, lines)
    vectors = any(line.distribution.event_ndim for line in lines if line.name in groups.elements)
    if largest(groups) <= MOST_BY_QUADRATURE and not vectors:
        return groups, (), False
    if integers:
        raise OutputFailed(too_many_cases(integers))
    if kinked := kinked_lines(model):
        raise OutputFailed(
            f"These latent values need Laplace's method, and the `laplace` rows of `{kinked[0]}` have no "
            "curvature for it. Use `student_t` rows, or a `posterior`."
        )
    best: tuple[int, Groups, Sequence[Block]] = largest(groups), groups, ()
    by_size = sorted(blocks, key=lambda block: block.size or 1)
    for count in range(1, len(blocks)):
        groups = separate(model, [block for block in blocks if block not in by_size[:count]], lines)
        together = largest(groups) + sum(block.size or 1 for block in by_size[:count])
        if together < best[0]:
            best = together, groups, by_size[:count]
    if best[0] > (limit := min(MOST_TOGETHER, MOST_NUMBERS // rows)):
        raise OutputFailed(
            f"{best[0]:,} latent values are tied together, and with this many rows the limit is {limit:,}. "
            "Far more are allowed of `normal` effects that enter each row through one linear sum. "
            "Otherwise use a `posterior`."
        )
    return best[1], best[2], True


def too_many_cases(integers: Mapping[str, object]) -> str:
    return (
        f"The latent integers {', '.join(f'`{name}`' for name in integers)} have too many combinations "
        f"to sum: the limit is {MOST_CASES:,} for each row or group, and fewer with many rows. "
        "Narrow their `min` and `max`, write the sum as a `mixture`, or use a `posterior`."
    )


def check_supported(block: Block, distribution: Distribution, series: Series | None) -> None:
    if series is not None and len(series.lines) * bool(series.innovations) != 1:
        cause = (
            "reads itself through `lag`, and is not one `normal`, `student_t`, `laplace` or `cauchy` series. "
            "Use a `posterior`"
        )
    elif block.ordered:
        cause = "is `ordered`. Drop that key"
    elif isinstance(distribution, Censored | Flagged | Extended | Multinomial):
        cause = "is `censored`, `extended` or `multinomial`. Give it a distribution of plain values"
    elif block.integer and not distribution.discrete:
        cause = "is an integer with a continuous distribution. Give it a discrete one"
    else:
        return
    raise OutputFailed(f"The latent `{block.name}` cannot be integrated out, since it {cause}.")


def integer_span(model: Model, block: Block) -> tuple[float, float]:
    """The lowest value that a latent integer can take at any theta, and how many values there are."""
    movable = np.where(model.lower < model.upper, model.example + 1, model.example)
    here, there = (
        next(line.distribution.support() for line in model.evaluated(theta) if line.name == block.name)
        for theta in (model.example, movable)
    )
    low = np.min(here[0]) if np.array_equal(here[0], there[0]) else model.lower[block.span].min()
    high = np.max(here[1]) if np.array_equal(here[1], there[1]) else model.upper[block.span].max()
    if not np.isfinite(high - low):
        raise OutputFailed(
            f"The latent integer `{block.name}` is summed over its values, which have no end. "
            f"Give it a `{'max' if np.isfinite(low) else 'min'}` well beyond any plausible value."
        )
    return float(low), float(high - low + 1)
