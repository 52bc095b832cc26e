"""Which quantities a Bayesian output is of, and which parameters they bring with them."""

from collections.abc import Sequence

from inference.formula.tree import Name
from inference.model.model import Model, Quantity
from inference.model.priors import build_prior


def wanted(model: Model, of: Sequence[str] | None) -> list[Quantity]:
    """By default every free parameter, with those that only other priors read."""
    if of is not None:
        return model.quantities(of)
    varies = build_prior(model).varies
    every = [quantity for block in model.layout.blocks for quantity in model.elements(block.name)]
    return [quantity for quantity, chosen in zip(every, varies, strict=True) if chosen]


def read_by(model: Model, quantities: Sequence[Quantity]) -> list[str]:
    """The names that the quantities depend on, whether or not the model does."""
    parents = dict.fromkeys(quantity.parent for quantity in quantities)
    return [name for parent in parents for name in model.reads(Name(parent))]
