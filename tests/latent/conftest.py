import numpy as np
import pytest

from inference.likelihood.kernels import second_order
from inference.model.build import build_model
from inference.model.latent import marginal_of
from inference.model.latent.marginal import survey
from inference.model.traced import jax
from inference.outputs.load import load_study


@jax.jit
def packed(marginal, formulas, theta, data):
    return second_order(lambda point: marginal.log_kernel(formulas, point, data), theta, np.eye(len(theta)))


class Integrated:
    """A model from its sections, and its marginal likelihood."""

    def __init__(self, data, parameters, model, **sections):
        data = {name: np.asarray(values).tolist() for name, values in data.items()}
        outputs = {"fit": {"kind": "estimate"}}
        study = {"data": data, "parameters": parameters, "model": model, "outputs": outputs, **sections}
        self.model = build_model(load_study(study, trust=True))
        self.marginal = marginal_of(self.model)
        self.plan = self.marginal.plan

    def value(self, *theta):
        return float(survey(self.marginal, self.model.formulas, np.array(theta, float), self.model.data)[0])

    def derivatives(self, *theta):
        size = len(theta)
        found = np.asarray(
            packed(self.marginal, self.model.formulas, np.array(theta, float), self.model.data)
        )
        return found[0], found[1 : 1 + size], found[1 + size :].reshape(size, size)

    def check(self, exact, theta, steps=None, within=1e-5):
        """The value and both derivatives against central differences of `exact`, which take these steps."""
        theta = np.array(theta, float)
        steps = 3e-4 * np.where(theta == 0, 1, np.abs(theta)) if steps is None else np.array(steps)
        moves = np.diag(steps)

        def slopes(function, point):
            return np.array([function(point + move) - function(point - move) for move in moves]) / 2

        def height(point):
            return exact(*point)

        value, gradient, hessian = self.derivatives(*theta)
        assert value == pytest.approx(height(theta), abs=within, rel=1e-10)
        slope, bend = slopes(height, theta), slopes(lambda point: slopes(height, point), theta)
        # Each parameter is measured in the width that its curvature implies.
        widths = np.abs(np.diag(bend)) ** -0.5
        assert gradient * steps * widths == pytest.approx(slope * widths, abs=10 * within)
        scales = np.outer(widths, widths)
        assert hessian * np.outer(steps, steps) * scales == pytest.approx(bend * scales, abs=100 * within)


@pytest.fixture
def integrated():
    return Integrated
