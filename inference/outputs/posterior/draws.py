"""A posterior's draws as ArviZ wants them, within a size."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats, Indices
from inference.bayes.pointwise import expected_events, line_sizes, pointwise_in_parts
from inference.bayes.sample import PosteriorSample
from inference.bayes.target import Target
from inference.records import Draws

# Numbers in the groups `posterior` and `log_likelihood`: 256 MB, and 40 MB in single precision.
MOST_DRAWN, MOST_POINTWISE = 32_000_000, 10_000_000
# With fewer draws than this, leave-one-out prediction is of no use.
FEWEST_POINTWISE_DRAWS = 400


class LogLikelihood(Mapping[str, np.ndarray]):
    """(chain, draw, observation) log densities by line, which are found only if they are read."""

    def __init__(self, thetas: Floats, target: Target) -> None:
        self.thetas, self.target = thetas, target

    @cached_property
    @np.errstate(all="ignore")
    def lines(self) -> dict[str, np.ndarray]:
        thetas = self.thetas.reshape(-1, self.thetas.shape[-1])
        sizes = line_sizes(self.target.model, thetas[0])
        logs = np.vstack([part.astype(np.float32) for part in pointwise_in_parts(self.target, thetas)])
        by_line = np.split(logs.reshape(*self.thetas.shape[:2], -1), np.cumsum(list(sizes.values())), axis=2)
        found = dict(zip(sizes, by_line, strict=False))
        # The events share it, so that they sum to the log likelihood.
        for name, expected in expected_events(self.target, thetas).items():
            found[name] -= expected.reshape(*self.thetas.shape[:2], 1) / max(sizes[name], 1)
        return found

    def __getitem__(self, line: str) -> np.ndarray:
        return self.lines[line]

    def __iter__(self) -> Iterator[str]:
        return iter(self.lines)

    def __len__(self) -> int:
        return len(self.lines)


def draws_of(
    posterior: PosteriorSample, log_prior: Floats, rng: np.random.Generator, count: int, is_swept: bool
) -> Draws:
    """Every parameter that varies, and the definitions asked for. A quadrature's points are resampled."""
    target, stats = posterior.target, {}
    layout, defined = target.model.layout, [q for q in posterior.quantities if q.element is None]
    if posterior.chains:
        run = posterior.chains.run
        step = 1 + len(posterior.weights) * (target.size + len(defined)) // MOST_DRAWN
        chosen: Indices = np.arange(len(posterior.weights)).reshape(run.acceptance.T.shape)[:, ::step]
        stats = {"lp": run.log_density, "acceptance_rate": run.acceptance}
        stats |= {} if np.isnan(run.energy[0, 0]) else {"energy": run.energy}
        stats = {name: values[::step].T for name, values in stats.items()}
        stats["diverging"] = np.logical_or.reduceat(run.divergent, np.arange(0, len(run.x), step)).T
    else:
        chosen = posterior.sample(rng, 4 * max(count // 4, 1)).reshape(4, -1)
    thetas, variables, dimensions = posterior.thetas[chosen], {}, {}
    for block in (block for block in layout.blocks if target.prior.varies[block.span].any()):
        drawn = thetas[..., block.span if block.size else block.offset]
        variables[block.name] = drawn.astype(np.int64) if block.integer else drawn
        if block.size:
            dimensions[block.name] = (f"{block.name}_element", layout.labels[block.name])
    for parent in dict.fromkeys(quantity.parent for quantity in defined):
        members = [i for i, quantity in enumerate(posterior.quantities) if quantity.parent == parent]
        labels = tuple(posterior.quantities[i].name.partition("[")[2][:-1] for i in members)
        is_scalar = posterior.quantities[members[0]].name == parent
        values = posterior.values[members, chosen[..., None]]
        variables[parent] = values[..., 0] if is_scalar else values
        dimensions |= {} if is_scalar else {parent: (f"{parent}_element", labels)}
    draws = Draws(variables, stats, dimensions, {"lprior": log_prior[chosen]})
    step = 1 + chosen.size * target.model.rows // MOST_POINTWISE
    if is_swept or not target.model.rows or (step > 1 and chosen.size < step * FEWEST_POINTWISE_DRAWS):
        return draws
    return replace(draws, log_likelihood=LogLikelihood(thetas[:, ::step], target), log_likelihood_step=step)
