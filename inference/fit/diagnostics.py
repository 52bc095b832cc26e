"""Signs that the highest maximum found is not the likelihood's own."""

from contextlib import suppress

import numpy as np

from inference.arrays import Floats
from inference.errors import FormulaError, OutputFailed
from inference.formula.tree import calls_in, unparse
from inference.model.model import Model
from inference.model.simulate import Simulator, rows_of
from inference.model.structure import trees_of

TOYS = 24
# In standard deviations of the toys' log likelihoods, which are skewed and are estimated from few.
FAR_BELOW = 8.0
# Derivatives are squared, so beyond this and its reciprocal they overflow or vanish.
HUGE = 1e145


def poor_fit(model: Model, theta: Floats) -> str:
    """A doubt, if the data are far less likely at theta than toys drawn there are."""
    if model.has_latent:
        return ""
    with suppress(OutputFailed):
        batch = Simulator(model, theta).draw(np.random.default_rng(0), TOYS)
        toys = np.array([model.log_likelihood(theta, rows_of(batch, toy)) for toy in range(TOYS)])
        if model.log_likelihood(theta) < toys.mean() - FAR_BELOW * max(toys.std(), 1.0):
            return (
                "The data are far less likely than the fitted model's own toys: "
                "either the model is wrong, or a higher one of its many maxima was missed."
            )
    return ""


def out_of_range(name: str) -> OutputFailed:
    return OutputFailed(
        f"The fit stopped where `{name}` leaves the range of floating point, and not at a maximum. "
        "Measure x from a point among the data, change the unit, or fit the logarithm."
    )


@np.errstate(all="ignore")
def check_range(model: Model, theta: Floats, is_stuck: bool) -> None:
    """Fails if a parameter that matters is too large or small to be moved, or the fit met an overflow."""
    if model.has_latent:
        return
    size = np.abs(theta)
    for element in np.flatnonzero(model.free & (size > 0) & ((size > HUGE) | (size < 1 / HUGE))):
        halved = np.where(np.arange(len(theta)) == element, theta / 2, theta)
        if not abs(model.log_likelihood(halved) - model.log_likelihood(theta)) < 1e-6:
            raise out_of_range(model.layout.names[element])
    for call in dict.fromkeys(calls_in(*trees_of(model))) if is_stuck else ():
        # A part of an integrand, or a distribution, has no value of its own.
        with suppress(FormulaError, TypeError):
            values = np.abs(model.compile({"part": call}).vector(np, theta, model.data))
            if ((values > HUGE) & np.isfinite(values)).any():
                raise out_of_range(unparse(call))
