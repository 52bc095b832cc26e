"""Adaptive quadrature for a mixed model with one factor, for all groups and members at once.

The nodes are centred on Laplace's normal approximation, which also gives the curvature. The gradient is the
mean over the nodes of that with the effects given. In the effects' covariance P it is E[S - s s^T] / 2, for a
group's slope s and curvature S in its effects (Price 1958), which holds at a variance of zero too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.distributions.logs import LOG_ROOT_2PI
from inference.model.latent.canonical import CanonicalRows
from inference.model.latent.mixed import Derivatives, Members, Mixed, Mode
from inference.model.latent.rows import Rows
from inference.model.latent.rules import AGREEMENT, FAR_OUT, LARGEST_EXPONENT, MANY_GROUPS, Ladder
from inference.model.latent.sparse_laplace import SparseLaplace
from inference.model.simulate import Batch, size_of

# A toy may have this much error, in all its groups.
TOY_ERROR = 1e-3
# A node with a smaller share of its group is left out of the derivatives.
NEGLIGIBLE = 1e-20
# For a toy: what a further step to the mode may gain. Nodes need not be centred exactly.
OFF_CENTRE = 0.03
# The trapezoid rule of a table, in z. Its error is at most about the cube of that with three times the step.
GRID_STEPS, GRID_STEP, GRID_AGREEMENT, GRID_ENDS = 54, 0.15, 2e-2, 1e-7
# Under e to this power, no factor of a table's term lifts one that has underflowed back into account. Totals
# are rounded to multiples of the second number, so that it holds for scales up to 5.
LARGEST_TILT, BAND = 350.0, 16
# The step is divided, by at most the second number, until a peak's width has this many.
PEAK_STEPS, FINEST_GRID = 1.5, 8


class Rule(NamedTuple):
    """The members that one rule settled, and each node's share of its group: (groups, nodes, members)."""

    position: int
    members: Indices
    shares: Floats
    # (groups, members): ln of each integral over Laplace's.
    corrections: Floats | float = 0.0


@cache
def trapezoid_rules(fineness: int) -> tuple[Floats, Floats, Floats]:
    """The nodes, their log weights, and four sums over them: the rule; the two phases of the error of one
    with three times its step; and its ends.
    """
    steps = np.arange(-GRID_STEPS * fineness, GRID_STEPS * fineness + 1)
    grid, turns = steps * GRID_STEP / fineness, 2 * np.pi / 3 * steps
    rules = np.array([np.ones(len(grid)), np.cos(turns), np.sin(turns), np.abs(steps) == steps[-1]])
    return grid, np.log(GRID_STEP / fineness) - LOG_ROOT_2PI - grid**2 / 2, rules


def likely_errors(changes: Floats, corrections: Floats) -> Floats:
    """Of a rule, from its change since the rule before and its correction to Laplace's method.

    Rules for a skewed peak may agree by chance. The second term is sized on counts of zero at a scale of 5.
    """
    return np.asarray(changes * np.sqrt(changes) + 60 * np.abs(corrections * corrections * corrections))


@dataclass(frozen=True)
class GroupQuadrature(SparseLaplace):
    ladder: Ladder = field(kw_only=True)

    @property
    def operations(self) -> float:
        return super().operations * (1 + float(self.ladder.sizes[1]) / 4)

    def rough(self) -> Mixed:
        return replace(self, ladder=self.ladder._replace(last=self.ladder.first))

    def nodes(self, position: int) -> tuple[Floats, Floats]:
        """(slots, nodes), and their log weights against a standard normal's constant."""
        own, slots = slice(*self.ladder.edges[position : position + 2]), self.ladder.nodes.shape[2]
        log_weights = self.ladder.log_weights[own].ravel() - slots * LOG_ROOT_2PI
        return self.ladder.nodes[own].reshape(-1, slots).T, log_weights

    def at_nodes(self, mode: Mode, some: Indices, nodes: Floats) -> Iterator[tuple[slice, Rows, Floats]]:
        """Bunches of nodes, each with the rows of those members once for each node, and the effects (columns,
        groups, nodes, members).
        """
        root, step = mode.elimination.root[..., some], self.width // len(some)
        made = {1: mode.parts[1]} if len(some) == len(mode.value) else {}
        centre = mode.effects[..., some].reshape(root.shape[1], -1, 1, len(some))
        for first in range(0, nodes.shape[1], step):
            bunch = slice(first, first + step)
            effects = centre + np.einsum("kagm,kn->agnm", root, nodes[:, bunch])
            if (count := effects.shape[2]) not in made:
                made[count] = mode.parts[1].among(np.tile(some, count))
            yield bunch, made[count], effects

    def mode(self, members: Members, directions: Array, precisely: bool) -> Mode:
        is_rough = not precisely and size_of(members.batch) > 1
        mode = self.peak(members, directions, OFF_CENTRE if is_rough else 0.0)
        elimination, design, (natural, rows, _) = mode.elimination, self.predictor.design, mode.parts
        rest, terms = rows.values(self.shifts(mode.effects))
        z = np.einsum("akm,agm->kgm", mode.loadings[0], design.by_factor(mode.scores[:, 0])[0])
        peaks = self.groups @ terms + (z * z).sum(axis=0) / 2
        laplace = rest + peaks.sum(axis=0) + elimination.log_determinant / 2 - self.constants(members, rows)
        value, rules = np.full(len(laplace), np.inf), []
        some = np.flatnonzero(np.isfinite(mode.value + laplace))
        if is_rough and not mode.loadings[0].any():
            # With no spread, as under the null of a test of it, all nodes are at the mode.
            value[some], shares = laplace[some], np.ones((len(peaks), 1, len(some)))
            return mode._replace(
                value=value, parts=(natural, rows, [Rule(0, some, shares)] if len(some) else [])
            )
        # Where the typical group's peak is far out in its latent line's tail, no fit will stay.
        leeway = np.maximum(1, (z * z).mean(axis=(0, 1)) * (len(peaks) >= MANY_GROUPS) / FAR_OUT**2) ** 3
        coarser = np.full((len(peaks), len(some)), np.nan)
        for position in range(self.ladder.first, self.ladder.last + 1):
            if not len(some):
                break
            nodes, log_weights = self.nodes(position)
            moved = z[:, :, None, some] + np.einsum("lkgm,ln->kgnm", elimination.roots[..., some], nodes)
            logs = (peaks[:, None, some] + log_weights[:, None]) - (moved * moved).sum(axis=0) / 2
            for bunch, each, effects in self.at_nodes(mode, some, nodes):
                found = each.values(self.shifts(effects))[1]
                logs[:, bunch] -= (self.groups @ found).reshape(effects.shape[1:])
            heights = np.exp(np.fmax(np.minimum(logs, LARGEST_EXPONENT), -np.inf))
            finer = np.log(totals := heights.sum(axis=1))
            changes = np.abs(finer - coarser)
            agree = changes.mean(axis=0) < AGREEMENT[position] * leeway[some]
            if is_rough:
                agree |= likely_errors(changes, finer).sum(axis=0) < TOY_ERROR
            if (settled := agree | (position == self.ladder.last)).any():
                value[some[settled]] = laplace[some[settled]] - finer[:, settled].sum(axis=0)
                shares = (heights / totals[:, None])[..., settled]
                rules.append(Rule(position, some[settled], shares, finer[:, settled]))
            some, coarser = some[~settled], finer[:, ~settled]
        return mode._replace(value=value, parts=(natural, rows, rules))

    values = Mixed.values

    def group_terms(self, mode: Mode) -> Floats:
        terms = super().group_terms(mode)
        for rule in mode.parts[2]:
            terms[:, rule.members] -= rule.corrections
        return terms

    @property
    def table_operations(self) -> int | None:
        predictor, design = self.predictor, self.predictor.design
        has_table = predictor.family and len(design.loadings) == 1 and not predictor.reads_data
        return 4 * int(design.matrix.shape[0]) + 150 if has_table else None

    @np.errstate(all="ignore")
    def table(self, thetas: Floats, batch: Batch) -> Floats:
        """For canonical rows and one effect u, a group's data enter only through exp(u Z^T y). So on one
        grid for all data sets, the rows are evaluated once for each theta.
        """
        design, found = self.predictor.design, super().table(thetas, batch)
        if not self.table_operations:
            return found
        counts, axes = self.observed(batch), np.eye(len(thetas))
        totals, slopes = design.transposed @ counts, design.matrix.sum(axis=1)[:, None]
        # No group's curvature at its peak is much over this.
        sharpest = (design.pairs @ counts).max()
        # The factor of a total's distance from a round number is the same in all groups.
        rounded = BAND * np.round(totals / BAND)
        bands, band = np.unique(np.arange(len(totals))[:, None] + 1j * rounded, return_inverse=True)
        distances, distance = np.unique(totals - rounded, return_inverse=True)
        places = (band * len(distances) + distance).reshape(totals.shape)
        for first in range(0, thetas.shape[1], self.width):
            some = self.off_edges(thetas[:, first : first + self.width])
            members = Members(some, batch, np.zeros(some.shape[1], int))
            rows, loadings = CanonicalRows.of(self, members, axes), self.natural(members, axes)[0][0]
            constants = replace(rows, counts=counts).constants()
            for i, loading in enumerate(loadings):
                fineness = np.ceil(PEAK_STEPS * GRID_STEP * np.sqrt(1 + loading**2 * sharpest))
                grid, log_weights, rules = trapezoid_rules(int(np.fmin(fineness, FINEST_GRID)))
                own, effects = replace(rows, counts=np.zeros(1), offsets=rows.offsets[:, [i]]), loading * grid
                bare = self.groups @ own.values(slopes * effects)[1]
                logs = bands.imag[:, None] * effects + (log_weights - bare)[bands.real.astype(int)]
                heights = np.exp(logs - (top := logs.max(axis=1, keepdims=True)))
                fine, cosine, sine, ends = (rules[:, None] * heights) @ np.exp(np.outer(effects, distances))
                is_sound = (cosine / fine) ** 2 + (sine / fine) ** 2 < GRID_AGREEMENT**2
                is_sound &= (ends < GRID_ENDS * fine) & (np.abs(effects[0] * distances) < LARGEST_TILT)
                integrals = np.where(is_sound, top + np.log(fine), np.nan).take(places)
                found[first + i] = -(integrals.sum(axis=0) + rows.offsets[:, i] @ counts + constants)
        return found

    def derivatives(self, members: Members, directions: Array, mode: Mode) -> Derivatives:
        design, (natural, _, rules) = self.predictor.design, mode.parts
        columns, groups = design.factors[0].columns, design.factors[0].groups
        direct, in_p = np.zeros_like(members.thetas), np.zeros((columns, columns, len(mode.value)))
        for position, some, shares, _ in rules:
            nodes = self.nodes(position)[0][:, : shares.shape[1]]
            centre = mode.effects[..., some].reshape(columns, groups, 1, len(some))
            for bunch, each, effects in self.at_nodes(mode, some, nodes):
                own = shares[:, bunch]
                # A node that does not count is moved to where its derivatives are finite.
                shifts = self.shifts(np.where(own > NEGLIGIBLE, effects, centre))
                of_rows = self.groups.T @ own.reshape(groups, -1)
                gradients, slopes, weights = each.at_node(shifts, of_rows, 1 / shares.shape[1])
                direct[:, some] += gradients.reshape(len(direct), -1, len(some)).sum(axis=1)
                pulls = (design.transposed @ slopes).reshape(columns, *own.shape)
                bends = (design.pairs @ weights).reshape(columns, *pulls.shape) - pulls * pulls[:, None]
                in_p[..., some] += np.einsum("abgnm,gnm->abm", bends, own) / 2
        gradient, bend = self.chained(members, directions, natural, [in_p])
        return mode.value, gradient + direct, self.curvature(mode)[2] + bend
