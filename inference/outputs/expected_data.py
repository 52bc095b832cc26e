"""A study with some of its data replaced by their expectation at a truth, for `asimov` and for `blind`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.distributions.batch import leaves
from inference.errors import OutputFailed
from inference.frequentist.studies.truths import as_measured
from inference.model.asimov import Replaced
from inference.model.build import build_model, limited, name_of
from inference.model.formulas import ROW_WEIGHTS, DataSet
from inference.model.model import Model
from inference.model.simulate import batch_of
from inference.study.study import Study

# In the fit's own units: a step along a flat direction, and the relative change of a mean that shows it.
FLAT_STEP, NOTICEABLE = 1e-2, 1e-7
# In standard errors: how near to the truth a sample's best fit must be brought, in so many steps.
NEAR, MOST_STEPS = 1e-3, 40


@dataclass(frozen=True)
class Expectation:
    """The expected data of some lines, at a truth that a fit to the lines with real data completes."""

    model: Model
    truth: Mapping[str, float]
    names: Collection[str]
    # Whether they are the hidden data. `asimov` comes after those, and fits what stands in for them.
    is_blind: bool = False

    @cached_property
    def held(self) -> Model:
        return as_measured(self.model, self.truth)

    @cached_property
    def remaining(self) -> Model:
        """That model with only the lines that have real data, and read none that are unknown."""
        model, all_data = self.held, self.model.compiler.study.data
        unknown = all_data.planned.keys() - (() if self.is_blind else all_data.hidden)
        lines = {n: node for n, node in model.lines.items() if not unknown & {n, *model.reads(node)}}
        if len(lines) == len(model.lines):
            return model
        data = {name: values for name, values in model.data.items() if name.partition("#")[0] in lines}
        model = replace(model, lines=lines, formulas=model.compile(lines), data=data, planned=False)
        return limited(model, model.lower, model.upper)

    def with_latent(self, names: Collection[str]) -> set[str]:
        """Those of the names that have data, and the latent lines on which they rest."""
        model = self.model
        found = set(names) & model.data.keys() & model.lines.keys()
        for name in reversed([*model.lines]):
            if name in found:
                found |= (model.lines.keys() - model.data.keys()).intersection(model.reads(model.lines[name]))
        return found

    @cached_property
    def fitted(self) -> set[str]:
        return self.with_latent(self.remaining.lines)

    @cached_property
    def replaced(self) -> Replaced:
        """Latent values on which open data rest keep what those say of them."""
        return Replaced(self.model, self.with_latent(self.names) - (self.fitted if self.is_blind else set()))

    def arguments(self, theta: Floats, names: Collection[str]) -> Floats:
        """Those of the named lines' distributions, end to end."""
        lines = (line for line in self.model.evaluated(theta) if line.name in names)
        return np.hstack([0, *(np.ravel(leaf) for line in lines for leaf in leaves(line.distribution))])

    def theta(self) -> Floats:
        from inference.fit.global_fit import best_fit
        from inference.fit.uncertainty import uncertainty_of

        theta, size, names = self.held.example, self.model.layout.ordinary, self.replaced.names
        if self.fitted and self.remaining.free[:size].any():
            best = best_fit(self.remaining, for_toys=False)
            if not best.modes.converged[0]:
                raise OutputFailed(
                    "The fit that completes the truth did not converge. Give more of the truth."
                )
            theta[:size], found = best.theta, uncertainty_of(best)
            for direction in [*found.flat.T, *np.eye(size)[found.runaway]]:
                moved = np.r_[best.theta + FLAT_STEP * direction * found.unit, theta[size:]]
                if not np.allclose(self.arguments(moved, names), self.arguments(theta, names), NOTICEABLE, 0):
                    name = self.model.layout.names[int(np.abs(direction).argmax())]
                    raise OutputFailed(f"The real data do not determine `{name}`. Add it to the truth.")
        if self.is_blind and self.fitted - self.model.data.keys():
            from inference.model.latent import modes

            return np.asarray(modes(self.remaining, theta))
        return theta

    def with_data(self, expected: DataSet) -> Study:
        data = (study := self.model.compiler.study).data
        values = {
            name: v for name, v in data.values.items() if name.removesuffix(ROW_WEIGHTS) not in expected
        }
        planned = {name: rows for name, rows in data.planned.items() if name not in expected}
        data = replace(
            data, values=values | dict(expected), planned=planned, expected=data.expected.union(expected)
        )
        return replace(study, data=data)

    def study(self) -> Study:
        theta = self.theta()
        for line in self.model.evaluated(theta):
            if (
                line.name in self.names
                and not self.model.has_latent
                and not np.all(line.distribution.allowed())
            ):
                raise OutputFailed(f"The line of `{line.name}` is undefined at the truth. Choose another.")
        study = self.with_data(self.replaced.data(theta))
        return self.with_data(self.centred(build_model(study), theta)) if self.replaced.sampled else study

    def centred(self, model: Model, theta: Floats) -> DataSet:
        """Samples from those parameters at which their own best fit is theta (Gourieroux et al. 1993).

        In an exponential family their sufficient statistics are then the expected ones, and so is their whole
        log likelihood. `model` has a first such sample as its data.
        """
        from scipy.optimize import least_squares

        from inference.likelihood.likelihood import MOST_WITHOUT_TOYS, Likelihood
        from inference.likelihood.nll import BatchedNLL, same

        replaced, size = self.replaced, model.layout.ordinary
        moving = replaced.sampled if model.data.keys() >= {*replaced.sampled} else replaced.names
        is_read = np.any([model.elements_read(model.lines[name]) for name in moving], axis=0)
        elements = np.flatnonzero((is_read & model.free & ~model.layout.integer)[:size])
        if not len(elements):
            return replaced.data(theta)

        def derivatives(likelihood: Likelihood, data: DataSet) -> tuple[Floats, Floats]:
            objective = BatchedNLL(likelihood, batch_of(data), same(1)).objective(likelihood.usual)
            _, gradient, curvature = objective(theta[:size, None], same(1))
            return gradient[elements, 0], curvature[elements, elements, 0]

        whole = Likelihood(model, widest=MOST_WITHOUT_TOYS)
        # The real data that stay have a slope of their own.
        has_real = bool(self.fitted & model.data.keys() - set(self.names))
        slope = (
            derivatives(Likelihood(self.remaining, widest=MOST_WITHOUT_TOYS), self.remaining.data)[0]
            if has_real
            else 0.0
        )
        bends = np.abs(derivatives(whole, model.data)[1])
        errors = np.where(bends > 0, bends, 1.0) ** -0.5

        def sample(steps: Floats) -> DataSet:
            return replaced.data(theta, theta + np.bincount(elements, steps * errors, len(theta)))

        def misses(steps: Floats) -> Floats:
            return np.nan_to_num(
                (derivatives(whole, {**model.data, **sample(steps)})[0] - slope) * errors, nan=1e6
            )

        found = least_squares(misses, np.zeros(len(elements)), diff_step=1e-5, max_nfev=MOST_STEPS)
        if np.abs(found.fun).max() > NEAR:
            name = model.layout.names[elements[np.abs(found.fun).argmax()]]
            raise OutputFailed(
                f"No data set was found whose best fit of `{name}` is its truth. Fix it, or use toys."
            )
        return sample(found.x)


def with_expected_data(study: Study, asimov: Mapping[str, float] | None) -> Study:
    if study.blind is not None:
        study = Expectation(build_model(study), study.blind.truth, study.data.hidden, is_blind=True).study()
    if asimov is not None:
        study = Expectation(model := build_model(study), asimov, model.lines).study()
    return study


def asimov_sentence(model: Model, truth: Mapping[str, float]) -> str:
    where = f"at {name_of(dict(truth)).replace('=', ' = ')}" if truth else "at the best fit"
    replaced = Replaced(model, model.lines)
    sampled = " and ".join(f"`{name}`" for name in replaced.sampled[:3])
    return (
        f"All data were replaced by their expectation {where}: the Asimov data set (Cowan et al. 2011)."
        + " Its events are the weighted nodes of a quadrature rule." * bool(replaced.events)
        + f" For {sampled}, a stratified sample whose best fit is that truth stands in." * bool(sampled)
    )
