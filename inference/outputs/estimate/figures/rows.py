"""A line with a value in each row: the columns that its mean reads, and its distribution in other rows."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Flags, Floats, Indices
from inference.distributions.base import Distribution
from inference.distributions.censored import Censored, Flagged
from inference.distributions.counts import Binomial
from inference.distributions.multivariate import Categorical
from inference.distributions.ordinal import OrderedLogistic
from inference.errors import FormulaError
from inference.formula.features import roles_of
from inference.formula.observables import written_out
from inference.formula.tree import Call, Index, Name, Node, names, reachable, walk
from inference.model.formulas import SOLUTION
from inference.model.likelihood import Line
from inference.model.new_rows import TARGET, Mover, uncensored
from inference.model.ode.curves import AtTimes
from inference.model.work import solver_of
from inference.outputs.estimate.figures.fit import Fit, Link, centre
from inference.study.data.levels import in_order, level_of
from inference.study.predictors import coded_labels

# The arguments that place a distribution, where others only spread it.
LOCATIONS = ("dist", "mu", "mean", "p", "eta")
MOST_CATEGORIES = 8


def true_values(distribution: Distribution) -> Distribution:
    return distribution.inner if isinstance(distribution, Censored | Flagged) else distribution


class Axis(NamedTuple):
    label: str
    # Of each row. With `names`, they are positions among those.
    values: Floats
    names: Sequence[str] = ()


@dataclass(frozen=True)
class Outcome:
    """What is plotted of a line: its values, its share of successes, or whether it is one category."""

    y: Floats
    mean: Callable[[Distribution], Floats]
    link: Link
    trials: Floats | None = None
    category: str = ""


@dataclass(frozen=True)
class Rows:
    fit: Fit
    line: Line
    # Columns of numbers that are to be shown as labels.
    stepped: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return int(np.size(self.line.x))

    @cached_property
    def node(self) -> Node:
        return written_out(self.fit.model.lines[self.line.name], self.fit.model.compiler.definitions)

    @cached_property
    def location(self) -> Node:
        node = self.node
        while isinstance(node, Call) and node.function != "zero_inflated":
            if (role := next((role for role in LOCATIONS if role in roles_of(node)), None)) is None:
                break
            node = roles_of(node)[role]
            if role != "dist":
                break
        return node

    @property
    def distribution(self) -> Distribution:
        """Of the true values, however they are censored."""
        return true_values(self.line.distribution)

    def under(self, theta: Floats) -> Distribution:
        """The same at another theta."""
        model, name = self.fit.model, self.line.name
        one = replace(model.formulas, program=model.formulas.program.only(name)).evaluate(
            np, theta, model.data
        )
        return true_values(one[name])

    @cached_property
    def limits(self) -> tuple[Flags, Flags]:
        """The rows whose true values lie above the recorded ones, and those below."""
        whole, y = self.line.distribution, np.ravel(self.line.x)
        above, below = whole.flags() if isinstance(whole, Flagged) else (False, False)
        if isinstance(whole, Censored):
            above, below = y >= whole.limits()[1], y <= whole.limits()[0]
        return np.broadcast_to(above, y.shape), np.broadcast_to(below, y.shape)

    def columns_of(self, node: Node) -> list[str]:
        """Those with a value in each row. Several that are made from one column count as that one."""
        model, data = self.fit.model, self.fit.data
        codes = coded_labels(model.compiler.study.predictors)
        read = [c for n in model.reads(node) for c in (codes[n].columns if n in codes else [n])]
        read = [name for name in dict.fromkeys(read) if name != self.line.name and self.is_column(name)]
        roots = {}
        for name in read:
            made_from = reachable(Name(name), data.formulas)
            given = [each for each in made_from if each not in data.formulas and self.is_column(each)]
            roots[name] = given[0] if len(given) == 1 else name
        shared = list(roots.values())
        return list(dict.fromkeys(root if shared.count(root) > 1 else name for name, root in roots.items()))

    def is_column(self, name: str) -> bool:
        return np.shape(self.fit.source(name).values.get(name, 0)) == (self.size,)

    def asked(self, name: str | None) -> str | None:
        """The full name of an `x` or `by` of `plot`, if it is a column of these rows."""
        name = self.fit.column(name)
        return name if name and name != self.line.name and self.is_column(name) else None

    def values(self, name: str) -> Array:
        return self.fit.source(name).values[name]

    @cached_property
    def is_solved(self) -> bool:
        return SOLUTION in self.fit.model.reads(self.node)

    @cached_property
    def latents(self) -> list[str]:
        """The latent names that its mean reads."""
        model = self.fit.model
        return [name for name in model.reads(self.location) if name in model.lines and name not in model.data]

    @cached_property
    def measured(self) -> dict[str, str]:
        """The columns that measure one of those with errors, and so stand for it on an axis."""
        if not self.latents or isinstance(self.location, Name):
            return {}
        others = (Rows(self.fit, line) for line in self.fit.lines if self.is_column(line.name))
        means = {other.line.name: getattr(other.location, "name", "") for other in others}
        return {column: name for column, name in means.items() if name in self.latents}

    @cached_property
    def predictors(self) -> list[str]:
        """The columns that move its mean."""
        found, model = [*self.columns_of(self.location), *self.measured], self.fit.model
        if self.is_solved and (ode := model.compiler.study.ode):
            found = [
                name for name in map(self.fit.column, (ode.time, ode.by)) if name and self.is_column(name)
            ]
        return [name for name in found if (self.values(name) != self.values(name)[0]).any()]

    @cached_property
    def indices(self) -> dict[str, bool]:
        """The columns that pick elements, and whether those are latent."""
        model = self.fit.model
        codes, definitions = coded_labels(model.compiler.study.predictors), model.compiler.definitions
        read = model.reads(self.node)
        found = {column: False for name in read if name in codes for column in codes[name].columns}
        for tree in (self.node, *(definitions[name] for name in read if name in definitions)):
            for part in walk(tree):
                if isinstance(part, Index):
                    for name in (name for index in part.indices for name in names(index)):
                        is_latent = bool(model.elements_read(part.target)[model.layout.ordinary :].any())
                        for column in codes[name].columns if name in codes else [name]:
                            found[column] = found.get(column, False) or is_latent
        if self.is_solved and (ode := model.compiler.study.ode):
            found.pop(self.fit.column(ode.time) or "", None)
            found.setdefault(self.fit.column(ode.by) or "", False)
        return found

    def is_factor(self, name: str) -> bool:
        values = self.values(name)
        is_text = values.dtype.kind != "f" or name in self.fit.data.categories
        return is_text or name in (*self.indices, *self.stepped) or bool(np.isin(values, (0, 1)).all())

    def is_random(self, name: str) -> bool:
        return self.indices.get(name, False) and not self.is_solved

    def levels(self, name: str | None) -> dict[str, Indices]:
        """The rows of each label of a column, in order; or all the rows."""
        if name is None:
            return {"": np.arange(self.size)}
        data = self.fit.source(name)
        distinct, codes = np.unique(data.labels(name), return_inverse=True)
        parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        rows = dict(zip(distinct.tolist(), parts, strict=True))
        order: Sequence[str] = in_order(rows, declared := data.levels.get(name, ()))
        if not declared and any(label[:1].isalpha() for label in rows):
            # Natural order, in which `plot 2` comes before `plot 10`.
            order = sorted(order, key=lambda label: re.sub("[0-9]+", lambda n: n[0].zfill(20), label))
        return {label: rows[label] for label in order}

    def level_label(self, name: str | None, level: str) -> str:
        """A bare number or letter needs its column's name."""
        is_bare = name and (self.values(name).dtype.kind == "f" or len(level) < 3)
        return f"{self.fit.source(name).spelling(name)} {level}" if name and is_bare else level

    def is_constant_within(self, name: str, groups: Sequence[Indices]) -> bool:
        values = self.values(name)
        return all((values[rows] == values[rows[0]]).all() for rows in groups)

    def reference_row(self, name: str) -> int:
        """One with the column's median, or its commonest label."""
        if self.is_factor(name):
            return int(max(self.levels(name).values(), key=len)[0])
        return int(np.argpartition(self.values(name), (self.size - 1) // 2)[(self.size - 1) // 2])

    def along(self, name: str) -> Axis:
        if self.values(name).dtype.kind == "f" and name not in self.fit.data.categories:
            return Axis(self.fit.label(name), self.values(name))
        places, levels = np.empty(self.size), self.levels(name)
        for place, level in enumerate(levels.values()):
            places[level] = place
        return Axis(self.fit.label(name), places, list(levels))

    def axis(self) -> Axis:
        """The one predictor, a column in order, a matrix's fit, or the rows' numbers."""
        if len(self.predictors) == 1:
            return self.along(self.predictors[0])
        found = [name for name in self.predictors if not self.is_factor(name)]
        if len(found) != 1:
            lines = self.fit.model.lines
            behind = [name for latent in self.latents for name in self.columns_of(lines[latent])]
            numeric = [name for name in (*self.columns_of(self.node), *behind) if not self.is_factor(name)]
            found = [name for name in numeric if self.size > 5 and np.all(np.diff(self.values(name)) > 0)]
            found = found or [name for name in numeric if behind == [name]]
        if found:
            return self.along(found[0])
        shapes = (np.shape(self.fit.data.values.get(name, 0)) for name in self.fit.model.reads(self.location))
        if np.ndim(self.line.x) > 2 or any(len(shape) == 2 and shape[0] == self.size for shape in shapes):
            return Axis(f"fitted {self.label}", self.fitted(self.outcomes[0]))
        return Axis("observation number", np.arange(1.0, self.size + 1))

    @cached_property
    def outcomes(self) -> list[Outcome]:
        distribution, y = self.distribution, np.ravel(self.line.x)
        if isinstance(distribution, Binomial):
            trials = np.broadcast_to(distribution.n, y.shape)
            return [Outcome(y / np.maximum(trials, 1), lambda d: d.chances()[0], "logit", trials)]  # type: ignore[attr-defined]
        if isinstance(distribution, Categorical | OrderedLogistic):
            return list(self.categories(int(np.max(distribution.support()[1])) + 1))[:MOST_CATEGORIES]
        is_positive = np.min(distribution.support()[0]) >= 0 and np.all(centre(distribution) > 0)
        return [Outcome(y, centre, "log" if is_positive else "identity")]

    def categories(self, count: int) -> Iterator[Outcome]:
        def chance(k: int) -> Callable[[Distribution], Floats]:
            return lambda distribution: np.exp(distribution.log_density(np.float64(k)))

        for k, level in enumerate(self.fit.data.categories.get(self.line.name) or map(str, range(count))):
            label = f"{self.fit.data.spelling(self.line.name)} = {level}"
            yield Outcome(1.0 * (np.ravel(self.line.x) == k), chance(k), "logit", np.ones(self.size), label)

    @property
    def label(self) -> str:
        name, outcome = self.fit.label(self.line.name), self.outcomes[0]
        if outcome.trials is None or outcome.category:
            return "probability" if outcome.category else name
        return f"probability of {name}" if outcome.trials.max() == 1 else f"{name}, share of trials"

    def fitted(self, outcome: Outcome) -> Floats:
        return np.broadcast_to(outcome.mean(self.distribution), np.shape(self.line.x)).ravel()

    @cached_property
    def spread(self) -> Floats | None:
        """Each row's standard deviation."""
        variance = self.distribution.variance()
        return None if variance is None else np.sqrt(np.broadcast_to(variance, np.shape(self.line.x))).ravel()

    @cached_property
    def has_errors(self) -> bool:
        """Whether the rows were given errors, and do not merely share a fitted scatter."""
        inner = uncensored(self.node, self.fit.model)
        roles = roles_of(inner) if isinstance(inner, Call) else {}
        scale = roles.get("sigma", roles.get("cov"))
        if scale is None or self.spread is None or getattr(inner, "function", "") == "lognormal":
            return False
        is_fitted = (self.fit.model.elements_read(scale) & self.fit.model.free).any()
        # A column that only picks between two fitted scales holds no errors.
        has_column = set(self.columns_of(scale)) - set(self.predictors) and len(np.unique(self.spread)) > 2
        return not is_fitted or bool(has_column)

    def at(
        self, copied: Mapping[str, Indices], x: str | None, places: Array, thetas: Sequence[Floats]
    ) -> list[Distribution] | None:
        """At each theta, in new rows where `x` has those `places`, and other columns are copied from rows.

        A group that is left out is a typical one. None if the formula has no value in a new row.
        """
        with suppress(FormulaError, ValueError):
            if self.is_solved:
                return self.solved(copied, x, places, thetas)
            if not self.fit.model.series and self.line.name not in self.fit.model.reads(self.location):
                return self.moved(copied, x, places, thetas)
        return None

    def moved(
        self, copied: Mapping[str, Indices], x: str | None, places: Array, thetas: Sequence[Floats]
    ) -> list[Distribution] | None:
        model, data = self.fit.model, self.fit.data
        given = {name: self.values(name)[rows].tolist() for name, rows in copied.items()}
        given |= {x: places.tolist()} if x else {}
        for name in given.keys() & data.categories.keys():
            given[name] = [level_of(data.categories[name][int(code)]) for code in given[name]]
        mover = Mover(model, {self.measured.get(name, name): new for name, new in given.items()})
        node = mover.moved(uncensored(self.node, model), self.size)
        if mover.missing:
            return None
        formulas, found = mover.formulas(node, len(places)), []
        for theta in thetas:
            inputs = dict(model.data)
            for name in (*mover.inputs, TARGET):
                one = replace(formulas, program=formulas.program.only(name)).evaluate(np, theta, inputs)[name]
                inputs[name] = np.broadcast_to(centre(one), len(places)) if name != TARGET else None
            found.append(one)
        return found if one.shape in ((), (len(places),)) and not one.event_ndim else None

    def solved(
        self, copied: Mapping[str, Indices], x: str | None, places: Array, thetas: Sequence[Floats]
    ) -> list[Distribution] | None:
        solver = solver_of(self.fit.model)
        if solver is None or x != solver.system.time:
            return None
        rows = next((copied[name] for name in self.predictors if name != x), np.zeros(len(places), int))
        found = AtTimes(self.fit.model, solver.system, rows, places).distributions(self.line.name, [*thetas])
        return list(map(true_values, found))
