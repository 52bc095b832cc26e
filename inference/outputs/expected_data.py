"""A study with some of its data replaced by their expectation at a truth, for `asimov` and for `blind`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.frequentist.studies.truths import given
from inference.model.asimov import expectations
from inference.model.build import build_model, fixing, limited, name_of
from inference.model.constraints import constraints_of
from inference.model.model import Model
from inference.study.study import Study

# In the fit's own units: a step along a flat direction, and the relative change of a mean that shows it.
FLAT_STEP, NOTICEABLE = 1e-2, 1e-7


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
        """The model with the truth fixed and, if data are planned, the constrained parameters as measured."""
        model = given(self.model, self.truth)
        if not model.planned:
            return model
        measured = np.clip(constraints_of(self.model).measured, model.lower, model.upper)
        return fixing(model, known := np.isfinite(measured), measured[known])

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

    def theta(self) -> Floats:
        from inference.fit.global_fit import best_fit
        from inference.fit.uncertainty import uncertainty_of

        if not self.remaining.free.any():
            return self.held.example
        best = best_fit(self.remaining, for_toys=False)
        if not best.modes.converged[0]:
            raise OutputFailed("The fit that completes the truth did not converge. Give more of the truth.")
        found, expected = uncertainty_of(best), self.vector(best.theta)
        for direction in [*found.flat.T, *np.eye(len(best.theta))[found.runaway]]:
            moved = self.vector(best.theta + FLAT_STEP * direction * found.unit)
            if not np.allclose(moved, expected, rtol=NOTICEABLE, atol=0):
                name = self.model.layout.names[int(np.abs(direction).argmax())]
                raise OutputFailed(f"The real data do not determine `{name}`. Add it to the truth.")
        return best.theta

    def vector(self, theta: Floats) -> Floats:
        return np.concatenate([*map(np.ravel, expectations(self.model, theta, self.names).values())])

    def study(self) -> Study:
        study, theta = self.model.compiler.study, self.theta()
        for line in self.model.evaluated(theta):
            if line.name in self.names and not np.all(line.distribution.allowed()):
                raise OutputFailed(f"The line of `{line.name}` is undefined at the truth. Choose another.")
        expected, data = expectations(self.model, theta, self.names), study.data
        data = replace(
            data,
            values={**data.values, **expected},
            planned={name: rows for name, rows in data.planned.items() if name not in expected},
            expected=data.expected.union(expected),
        )
        return replace(study, data=data)


def with_expected_data(study: Study, asimov: Mapping[str, float] | None) -> Study:
    if study.blind is not None:
        study = Expectation(build_model(study), study.blind.truth, study.data.hidden, is_blind=True).study()
    if asimov is not None:
        study = Expectation(model := build_model(study), asimov, model.lines).study()
    return study


def asimov_sentence(truth: Mapping[str, float]) -> str:
    where = f"at {name_of(dict(truth)).replace('=', ' = ')}" if truth else "at the best fit"
    return f"All data were replaced by their expectation {where}: the Asimov data set (Cowan et al. 2011)."
