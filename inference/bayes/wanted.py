"""Which quantities a Bayesian output is of, and which parameters they bring with them."""

from collections.abc import Iterator, Sequence

from inference.formula.tree import Name
from inference.model.model import Model, Quantity
from inference.model.priors import PriorError, build_prior


def wanted(model: Model, of: list[str] | None, via: str, count: int | None = None) -> list[Quantity]:
    """By default every free parameter, with those that only other priors read.

    One that has no effect on the likelihood keeps its prior. It is included unless the output
    would then be refused, for its `via` or for needing `count` quantities.
    """
    if of is not None:
        return model.quantities(of)
    effective, varies = (build_prior(model, also).varies for also in ((), [*without_effect(model)]))
    integers = varies & model.layout.integer
    is_refused = (
        (via == "quadrature" and (varies & ~integers).sum() > 2)
        or (via == "laplace" and integers.any())
        or (count is not None and varies.sum() != count)
    )
    chosen = effective if is_refused and effective.any() else varies
    return [quantity for quantity, is_chosen in zip(model.reported(), chosen, strict=True) if is_chosen]


def without_effect(model: Model) -> Iterator[str]:
    """The parameters that the likelihood ignores, and that have a posterior since their prior is proper."""
    for name in (b.name for b in model.layout.blocks if model.dropped[b.span].any()):
        try:
            prior = build_prior(model, only=[name])
        except PriorError:
            continue
        if not ((prior.missing | prior.improper) & ~model.free).any() and not len(prior.jeffreys):
            yield name


def read_by(model: Model, quantities: Sequence[Quantity]) -> list[str]:
    """The names that the quantities depend on, whether or not the model does."""
    parents = dict.fromkeys(quantity.parent for quantity in quantities)
    return [name for parent in parents for name in model.reads(Name(parent))]
