"""How often intervals hold the true value, and how wide they are."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from inference.arrays import Floats
from inference.methods import interval
from inference.methods.context import Context
from inference.methods.estimate import default_errors
from inference.methods.figures.simulation import truth_panel
from inference.methods.frequentist.inversion import ENDS, sides_of, tail_share
from inference.methods.frequentist.outcomes import outcomes_at
from inference.methods.frequentist.statistics import OfData
from inference.methods.frequentist.toys import permitted
from inference.methods.rows import Verdict
from inference.methods.simulation.inverted import Inverted
from inference.methods.simulation.rates import rates
from inference.methods.simulation.rule import Subject
from inference.methods.simulation.truths import Truth, in_model, truths_of
from inference.model.model import Quantity
from inference.model.simulate import Batch, rows_of
from inference.records import Figure, Result, Row
from inference.study.outputs.kinds import BAYESIAN_METHODS, Coverage, Interval

WIDTH_TOYS = 400
# With no more outcomes than this, the mean width is a sum over the interval of each.
WIDTH_OUTCOMES = 60
# Each toy's pieces: (toys, pieces, 2), filled up with NaN.
Pieces = Callable[[Batch], Floats]


def run(options: Coverage, context: Context) -> Result:
    model = context.model()
    truths, studied = truths_of(options.truth, model, context), []
    for name in options.interval:
        named = context.options(name, Interval)
        quantities = context.model(named.under[0]).quantities(named.of)
        for place, quantity in enumerate(quantities):
            shown = name if len(quantities) == 1 else f"{name}:{quantity.name}"
            studied += [
                Studied(options, context.within(f"{shown}/{level}"), named, quantity, place, level, shown)
                for level in named.level
            ]
    rows = [row for one in studied for truth in truths for row in one.rows(truth, len(studied) * len(truths))]
    levels = sorted({one.level for one in studied})
    panels = [truth_panel(rows, "coverage", model, levels), truth_panel(rows, "mean_width", model)]
    procedure = "Coverage is the probability that the interval's own test accepts the true value, in experiments simulated or summed at that truth."
    return Result(
        rows,
        procedure,
        figures=lambda: [
            Figure("coverage", "Coverage, with the stated level as a line; and the mean width.", panels, 2)
        ],
    )


@dataclass
class Studied:
    """One interval, of one quantity, at one level."""

    options: Coverage
    context: Context
    named: Interval
    quantity: Quantity
    # Among the interval's quantities.
    place: int
    level: float
    shown: str
    widths: dict[bytes, float] = field(default_factory=dict)

    def rows(self, truth: Truth, parts: int) -> Iterator[Row]:
        model = self.context.model(self.named.under[0])
        fitted = (
            interval.with_background_as_limit(model, self.quantity) if self.named.method == "cls" else model
        )
        inverted = Inverted(
            self.context.within(truth.label),
            self.named,
            fitted,
            self.quantity,
            self.level,
            in_model(truth, fitted),
        )
        pieces = self.pieces(inverted)
        varies = bool(truth.from_prior)
        subjects = (
            [inverted.subject(side, inverted.theta, varies) for side in inverted.outwards]
            if pieces is None
            else [self.by_ends(inverted, pieces, varies)]
        )
        options = self.options.model_copy(
            update={"precision": (self.options.precision or 0.003) / math.sqrt(len(subjects))}
        )
        found = [
            rates(subject, [truth], options, self.options.via, [True], parts)[0][0] for subject in subjects
        ]
        misses = [rate.value for rate in found if rate.value is not None]
        errors = [rate.error for rate in found if rate.error is not None]
        coverage = Row(
            "coverage",
            max(1 - sum(misses), 0.0) if len(misses) == len(found) else None,
            mc_error=math.hypot(*errors) if errors else None,
            via=found[0].via,
        )
        for row in (
            sum((rate.verdict for rate in found), Verdict()).on(coverage),
            self.mean_width(inverted, pieces, truth),
        ):
            yield replace(row, of=self.shown, method=self.named.method, level=self.level, truth=truth.shown)

    @cached_property
    def credible(self) -> Callable[[Batch], Floats]:
        from inference.methods.bayes.intervals import prepare_pieces

        return prepare_pieces(self.named, self.context)

    def pieces(self, inverted: Inverted) -> Pieces | None:
        """For the methods that give their ends outright, rather than by testing each value."""
        named, refits = self.named, inverted.refits
        if named.method in BAYESIAN_METHODS:
            return lambda batch: self.credible(batch)[:, self.place, named.level.index(self.level)]
        if named.method not in ("wald", "bootstrap"):
            return None
        share = tail_share(named, self.level)

        def ends(batch: Batch) -> Floats:
            fits = refits.fit(batch)
            if named.method == "bootstrap":
                both = np.quantile(
                    refits.resampled(batch, fits)[0], [share, 1 - share], axis=1, method="weibull"
                ).T
            else:
                reach = -ndtri(share) * refits.errors(batch, fits, default_errors(refits.model))[0]
                both = refits.values(batch, fits.theta)[0][:, None] + reach[:, None] * [-1, 1]
            both = np.where([side in sides_of(named) for side in (-1, 1)], both, [-np.inf, np.inf])
            return np.asarray(np.clip(both, *inverted.family.limits)[:, None])

        return ends

    def by_ends(self, inverted: Inverted, pieces: Pieces, varies: bool) -> Subject:
        """A test that rejects when no piece holds the truth."""
        refits, theta = inverted.refits, inverted.theta[:, None]
        cost = refits.cost * {"wald": 1.5, "bootstrap": refits.resamples}.get(self.named.method, 100)

        def at_truths(thetas: Floats) -> OfData:
            true = inverted.value_at(thetas)[:, None]

            def misses(batch: Batch) -> Floats:
                ends = pieces(batch)
                return np.asarray(1.0 - ((ends[..., 0] <= true) & (true <= ends[..., 1])).any(axis=1))

            return OfData(misses, 0.0, cost)

        statistic = at_truths(theta)
        return Subject(
            inverted.context,
            statistic,
            refits.maximiser,
            theta,
            np.zeros(len(theta), bool),
            lambda fit, label: inverted.family.null(inverted.context, label, statistic, 0.0, fit),
            1 - self.level,
            "auto",
            closed=lambda fit: 0.5,
            at_truths=at_truths if varies else None,
        )

    def mean_width(self, inverted: Inverted, pieces: Pieces | None, truth: Truth) -> Row:
        summable = (
            not truth.from_prior
            and permitted(self.options.via, self.options) != "toys"
            and self.named.method != "bootstrap"
        )
        outcomes = outcomes_at(truth.model, truth.theta[:, None], WIDTH_OUTCOMES, 16.0) if summable else None
        weights = None
        if outcomes is not None:
            batch = outcomes.batch
            weights = np.exp(
                [truth.model.log_likelihood(truth.theta, rows_of(batch, i)) for i in range(outcomes.count)]
            )
        else:
            batch = truth.draw(
                inverted.context.rng("widths"),
                min(
                    int(np.clip(2e6 / inverted.refits.cost, 24, WIDTH_TOYS)), self.options.toys or WIDTH_TOYS
                ),
            )[0]
        if pieces is not None:
            widths = np.nansum(np.diff(pieces(batch), axis=2)[..., 0], axis=1)
        elif weights is not None:
            widths = np.array(
                [
                    self.width_for(inverted, rows_of(batch, i)) if weight else 0.0
                    for i, weight in enumerate(weights)
                ]
            )
        else:
            ends = inverted.ends(batch)
            widths = np.maximum(ends[1] - ends[-1], 0)
        if weights is not None:
            return Row("mean_width", float(widths[weights > 0] @ weights[weights > 0]), via="exact")
        error = float(widths.std(ddof=1)) / math.sqrt(len(widths))
        if pieces is None and any(closed is None for closed in inverted.closed_forms.values()):
            # The critical values behind the ends are shared by all the toys.
            error = math.hypot(error, 0.012 * float(widths.mean()))
        return Row("mean_width", float(widths.mean()), mc_error=error, via="toys")

    def width_for(self, inverted: Inverted, data: Batch) -> float:
        """By the very procedure that real data get."""
        if (key := b"".join(np.asarray(values).tobytes() for values in data.values())) not in self.widths:
            options = self.named.model_copy(update={"level": [self.level], "of": [self.quantity.name]})
            rows = interval.intervals_in(
                options, replace(inverted.model, data=data, planned=False), self.context.within(key.hex())
            ).rows
            ends = [
                [row.value for row in rows if row.quantity == ENDS[side]]
                or [inverted.family.limits[side > 0]]
                for side in (-1, 1)
            ]
            self.widths[key] = sum(
                high - low for low, high in zip(*ends, strict=True) if low is not None and high is not None
            )
        return self.widths[key]
