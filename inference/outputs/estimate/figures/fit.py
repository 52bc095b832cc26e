"""A fit as its pictures see it, and the bands that follow from its covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit, gammaincinv, logit, stdtrit

from inference.arrays import Floats
from inference.distributions.base import Distribution
from inference.errors import nearest
from inference.formula.tree import Name, unparse
from inference.model.likelihood import Line
from inference.model.model import Model
from inference.model.stacking.stack import stack_of
from inference.outputs.registry import specs
from inference.records import label_slot
from inference.study.build import read_data
from inference.study.data.data import Data
from inference.study.plot import Plot

LEVEL = 0.95
BAND = "95% confidence band"
# Steps of the differences that give a band. With Julian dates, one error of a period is many turns of phase.
STEP, SOLVED_STEP, ROUNDING = 1e-5, 1e-3, 1e-13
# With more parameters the differences are one-sided, which halves the work.
MOST_CENTRAL = 40
# The lower tail beyond one sigma.
TAIL = 0.158655
# The scale on which a mean is unbounded.
Link = Literal["identity", "log", "logit"]
LINKS: dict[Link, tuple[np.ufunc, np.ufunc]] = {
    "identity": (np.positive, np.positive),
    "log": (np.log, np.exp),
    "logit": (logit, expit),
}


@dataclass(frozen=True)
class Fit:
    model: Model
    # With any latent values at their modes.
    theta: Floats
    # `factor @ factor.T` is the covariance of the other parameters. With no columns there are no bands.
    factor: Floats
    # The degrees of freedom of a fitted scale.
    dof: float = np.inf
    plot: Plot = field(default_factory=Plot)
    # The study's data and the further columns that `plot` names, if it names any.
    further: Data | None = None

    @property
    def data(self) -> Data:
        return self.model.compiler.study.data

    @cached_property
    def lines(self) -> list[Line]:
        """The observed ones."""
        return [line for line in self.model.evaluated(self.theta) if line.name in self.model.data]

    @cached_property
    def step(self) -> float:
        """In standard errors. It must stand out from the rounding of theta, and from a solver's tolerance."""
        errors = np.linalg.norm(self.factor, axis=1)
        digits = np.abs(self.theta[: len(errors)])[errors > 0] / errors[errors > 0]
        least = SOLVED_STEP if self.model.formulas.program.integrates else STEP
        return float(np.clip(ROUNDING * digits.max(initial=0), least, 0.1))

    @property
    def sides(self) -> tuple[int, ...]:
        return (1, -1) if self.factor.shape[1] <= MOST_CENTRAL else (1,)

    @cached_property
    def thetas(self) -> list[Floats]:
        """The best, and then the steps along each independent direction of the covariance."""
        moves = self.step * np.pad(self.factor, ((0, len(self.theta) - len(self.factor)), (0, 0))).T
        nearby = (self.theta + side * move for move in moves for side in self.sides)
        return [self.theta, *(np.clip(theta, self.model.lower, self.model.upper) for theta in nearby)]

    def means(self, names: Sequence[str]) -> dict[str, Floats]:
        """(thetas, rows) for each of those lines. Like lines are evaluated as one, as in the likelihood."""
        model, stack = self.model, stack_of(self.model)
        formulas, data = (stack.formulas, stack.data(model.data)) if stack else (model.formulas, model.data)
        every = {
            root: stack.members.get(root, (root,)) if stack else (root,) for root in formulas.program.roots
        }
        members = {root: lines for root, lines in every.items() if set(lines) & set(names)}
        roots = {root: formulas.program.roots[root] for root in members}
        formulas = replace(formulas, program=replace(formulas.program, roots=roots))
        fitted, found = [formulas.evaluate(np, theta, data) for theta in self.thetas], dict[str, Floats]()
        for root, lines in members.items():
            ends = np.cumsum([np.size(model.data[name]) for name in lines])
            means = np.array([np.broadcast_to(centre(one[root]), ends[-1]) for one in fitted])
            found.update(zip(lines, np.split(means, ends[:-1], axis=1), strict=True))
        return found

    def errors(self, heights: Sequence[Floats] | Floats) -> Floats:
        """The standard errors of `heights[0]`, from the heights at all the `thetas`."""
        heights = np.asarray(heights)
        gaps = heights[1::2] - heights[2::2] if len(self.sides) == 2 else heights[1:] - heights[0]
        return np.asarray(np.linalg.norm(gaps, axis=0) / (len(self.sides) * self.step))

    def band(self, heights: Sequence[Floats] | Floats, link: Link = "identity") -> tuple[Floats, Floats]:
        """The delta method's pointwise interval, on the link's scale, from the heights at `thetas`."""
        forward, back = LINKS[link]
        linked = forward(np.asarray(heights))
        reach = stdtrit(self.dof, (1 + LEVEL) / 2) * np.nan_to_num(self.errors(linked), posinf=0)
        return back(linked[0] - reach), back(linked[0] + reach)

    @classmethod
    def of_data(cls, model: Model) -> "Fit":
        """For the names and axes of the data alone."""
        return cls(model, model.example, np.zeros((model.layout.ordinary, 0)))

    def asked(self, plot: Plot) -> "Fit":
        """Columns that only `plot` names are read apart, so that their gaps can cost the fit no rows."""
        study, named = self.model.compiler.study, frozenset(filter(None, (plot.x, plot.by)))
        is_known = all(self.data.aliases.get(name, name) in self.data.values for name in named)
        further = None if is_known or study.blind else read_data(study.source, specs(), named).data
        return replace(self, plot=plot, further=further)

    def column_fault(self, name: str) -> tuple[str, str] | None:
        """Why a column that `plot` names cannot be shown, and the remedy."""
        data, own = self.source(name), self.data
        if self.column(name) not in data.values:
            remedy = nearest(name, [*own.aliases, *own.values]) or "Name a column of the model's table."
            return f"There is no column `{name}` that can be shown, with a value in every row.", remedy
        if [file.kept for file in data.files] != [file.kept for file in own.files][: len(data.files)]:
            return f"`{name}` has no value in some of the rows that are fitted.", "Fill them in."
        return None

    def source(self, name: str) -> Data:
        """The data that hold a column."""
        is_own = self.data.aliases.get(name, name) in self.data.values
        return self.data if is_own or self.further is None else self.further

    def column(self, name: str | None) -> str | None:
        """Its full name."""
        return name and self.source(name).aliases.get(name, name)

    def label(self, name: str) -> str:
        """Of a column: its shortest spelling and its unit. Bin centres go by what was counted."""
        data = self.source(name)
        if name in data.titles:
            return label_slot(name)
        if name.endswith(".centres"):
            counted = getattr(data.formulas.get(name.removesuffix(".centres")), "arguments", [None])[0]
            if isinstance(counted, Name):
                return self.label(counted.name)
            return "observable" if counted is None else unparse(counted)
        text = data.spelling(name)
        unit = data is not self.data and data.units.get(name)
        return f"{text} ({unit})" if unit else label_slot(text)


def centre(distribution: Distribution) -> Floats:
    mean = distribution.mean()
    return np.asarray(distribution.typical()[0] if mean is None else mean)


def poisson_bars(counts: Floats) -> tuple[Floats, Floats]:
    """Garwood's central 68% interval, which an empty bin has too."""
    return np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-9), TAIL), 0), gammaincinv(
        counts + 1, 1 - TAIL
    )


def share_bars(share: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """Wilson's 68% interval."""
    middle, reach = share + 0.5 / trials, np.sqrt(share * (1 - share) / trials + 0.25 / trials**2)
    return (middle - reach) / (1 + 1 / trials), (middle + reach) / (1 + 1 / trials)


def spans_decades(values: Floats) -> bool:
    """Whether a linear axis would crowd half of them into its first tenth."""
    values = values[np.isfinite(values)]
    if len(values) < 3 or values.min() <= 0:
        return False
    return bool(values.max() > 100 * values.min() and np.median(values) < 0.1 * values.max())
