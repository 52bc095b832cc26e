"""Asimov data (Cowan et al. 2011): those whose log likelihood is the expected one, up to a constant.

Where the log likelihood is linear in the data, those are their means. Events are a weighted grid. Other lines
have no such data, and a stratified sample stands in for them, as it does for latent values.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.base import Distribution
from inference.distributions.censored import Flagged
from inference.distributions.counts import Binomial, Poisson
from inference.distributions.multivariate import Multinomial
from inference.distributions.positive import Exponential
from inference.formula.tree import Call
from inference.model.event_grids import EDGES, weighted_events
from inference.model.formulas import ROW_WEIGHTS, DataSet
from inference.model.likelihood import Line
from inference.model.linear import Degree, free_names, normal_parts
from inference.model.model import Model

# The multiples of these fill the unit interval evenly, and independently of each other.
IRRATIONALS = np.sqrt([1.25, 2, 3, 13 / 4, 7, 11]) + np.array([0.5, 0, 0, 0.5, 0, 0])


def asimov_data(model: Model, theta: Floats, with_events: bool = False) -> DataSet | None:
    """The data whose log likelihood is just the expected one, or None if some line has none."""
    replaced = Replaced(model, model.lines)
    if model.has_latent or (replaced.events and not with_events):
        return None
    return None if replaced.sampled or any(replaced.obstacles()) else replaced.data(theta)


@dataclass(frozen=True)
class Replaced:
    """Some lines of a model, whose data are to be replaced. Latent ones among them are sampled."""

    model: Model
    names: Collection[str]

    @cached_property
    def lines(self) -> dict[str, Line]:
        return {
            line.name: line for line in self.model.evaluated(self.model.example) if line.name in self.names
        }

    @cached_property
    def events(self) -> dict[str, list[str]]:
        """The observables of each `extended` line."""
        ragged = self.model.compiler.ragged
        return {n: [m for m in ragged if ragged[m] == n] for n in self.lines if ragged.get(n) == n}

    @cached_property
    def readers(self) -> dict[str, str]:
        """For each line that another reads, one that does."""
        reads = {name: self.model.reads(self.model.lines[name]) for name in self.lines}
        return {read: name for name in reads for read in reads[name] if read in reads and read != name}

    @cached_property
    def sampled(self) -> list[str]:
        """The lines in whose data the log likelihood is not linear, other than events."""
        model = self.model
        degree = Degree(free_names(model), model.compiler.definitions)

        def is_linear(name: str) -> bool:
            node = model.lines[name]
            if isinstance(node, Call) and node.function == "lognormal":
                node = Call("normal", node.arguments, node.keywords)
            if (parts := normal_parts(node, model)) is not None:
                return not degree.of(parts[2])
            return isinstance(self.lines[name].distribution, Poisson | Binomial | Multinomial | Exponential)

        others = (name for name in self.lines if model.compiler.ragged.get(name) not in self.events)
        return [
            name for name in others if name in self.readers or name in model.series or not is_linear(name)
        ]

    def obstacles(self) -> Iterator[tuple[str, str, str]]:
        """Each line that cannot be replaced, why not, and what would change that."""
        ragged, binning = (
            self.model.compiler.ragged,
            "Count the events in a `histogram` with a `poisson` line",
        )
        for name, observables in self.events.items():
            distribution = self.lines[name].distribution
            if len(observables) > max(EDGES) or distribution.event_ndim or distribution.shape:
                yield (
                    name,
                    f"a grid of events takes one shape for all, in {max(EDGES)} observables or fewer",
                    binning,
                )
            for other in (other for other in self.lines if ragged.get(other) != name):
                if read := set(observables).intersection(self.model.reads(self.model.lines[other])):
                    yield other, f"its line reads the events `{min(read)}`", "Write it without them"
        for name in self.sampled:
            distribution = self.lines[name].distribution
            if name in self.model.series:
                yield name, "it reads its own earlier rows", "Write it as one `mvnormal`"
            elif isinstance(distribution, Flagged):
                yield name, "which rows are censored is given, not modelled", "Censor it by `low=` or `high=`"
            elif distribution.discrete and name in self.readers:
                yield name, f"`{self.readers[name]}` reads its counts", "Write that line without them"
            elif distribution.discrete:
                yield name, "no single count stands for it", "Use `poisson`, `binomial` or `multinomial`"

    @np.errstate(all="ignore")
    def data(self, theta: Floats, shifted: Floats | None = None) -> dict[str, Array]:
        """At theta. The samples, and all that rests on a latent one, are drawn at `shifted` instead."""
        model, found = self.model, dict[str, Array]()
        if not self.events and not self.sampled:
            return {
                line.name: mean_of(line.distribution, line)
                for line in model.evaluated(theta)
                if line.name in self.lines
            }
        shifted = np.array(theta if shifted is None else shifted)
        theta = shifted if any(name not in model.data for name in self.sampled) else theta
        given = {name: values for name, values in model.data.items() if not name.endswith(ROW_WEIGHTS)}
        for name, line in self.lines.items():
            if name in self.events:
                found |= weighted_events(model, theta, self.events[name], given | found)
            elif name in self.sampled:
                values = self.sample(line, model.distribution_of(name, shifted, given | found))
                if name in model.data:
                    found[name] = values
                else:
                    shifted[model.layout.positions[name]] = values.ravel()
            elif name not in found:
                found[name] = mean_of(model.distribution_of(name, theta, given | found), line)
        return found

    def sample(self, line: Line, distribution: Distribution) -> Floats:
        """Quantiles at even steps, in an order that follows no trend in the rows, and no other line's."""
        shape, number = np.shape(line.x), self.sampled.index(line.name)
        if distribution.event_ndim:
            return np.asarray(distribution.sample(np.random.default_rng(number), (1, *shape))[0])
        # Single observations are one sample between them.
        singles = [n for n in self.sampled if n in self.model.data and np.size(self.lines[n].x) == 1]
        count, step = (
            (len(singles), 0) if line.name in singles else (np.size(line.x), number % len(IRRATIONALS))
        )
        levels = ((np.arange(count) * IRRATIONALS[step] % 1).argsort().argsort() + 0.5) / count
        levels = levels[singles.index(line.name)] if line.name in singles else levels
        return np.array(distribution.quantile(levels.reshape(shape)), float)


def mean_of(distribution: Distribution, line: Line) -> Floats:
    """For a lognormal, the value whose logarithm is at its mean."""
    return np.array(np.broadcast_to(distribution.typical()[0], np.shape(line.x)), float)
