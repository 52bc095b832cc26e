"""Drawing parameters from their priors, each after those that its prior reads."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from inference.arrays import Floats
from inference.distributions.base import Distribution
from inference.errors import FormulaError, OutputFailed
from inference.formula.tree import reachable
from inference.model.layout import Block
from inference.model.priors import Prior
from inference.model.shapes import draw_shape
from inference.model.simulate import compiled_roots

ATTEMPTS = 2000


def draw_prior(
    prior: Prior, rng: np.random.Generator, count: int, names: Collection[str], theta: Floats
) -> Floats:
    """(count, parameters) thetas with the named parameters or elements drawn, and the rest as in `theta`."""
    parents = {name.partition("[")[0] for name in names}
    for name in prior.names(prior.missing | prior.improper):
        if name in parents:
            raise OutputFailed(f"`{name}` cannot be drawn, since its prior is missing or improper.")
    thetas = np.array(np.broadcast_to(theta, (count, theta.shape[-1])), float)
    for block in (block for block in prior.blocks if block.name in parents):
        held, pending = ~prior.varies[block.span], np.arange(count)
        for _ in range(ATTEMPTS):
            with np.errstate(all="ignore"):
                values = draw_block(prior, block, rng, thetas[pending])
            if block.ordered and not prior.unnormalised[block.span].any():
                values = np.sort(values, axis=1)
            values = np.where(held, thetas[pending, block.span], values)
            good = np.all(
                held | (values >= prior.lower[block.span]) & (values <= prior.upper[block.span]), axis=1
            )
            if block.ordered:
                good &= np.all(np.diff(values, axis=1) >= 0, axis=1)
            thetas[pending[good], block.span] = values[good]
            if not len(pending := pending[~good]):
                break
        else:
            raise OutputFailed(
                f"Draws from the prior of `{block.name}` hardly ever meet its limits or its order."
            )
    return thetas


def draw_block(prior: Prior, block: Block, rng: np.random.Generator, thetas: Floats) -> Floats:
    program, shape = prior.formulas.program, (len(thetas), block.size or 1)
    if block.name in prior.series:
        series, inputs = prior.series[block.name]
        if len(series.lines) > 1:
            raise OutputFailed(f"`{block.name}` cannot be drawn apart from the series that it feeds back on.")
        return np.asarray(series.draw(compiled_roots()(inputs, thetas, {}, prior.data), rng, shape)[0])
    node, scope = program.roots[block.name], prior.formulas.scope(np, thetas[0], prior.data)
    term = scope.evaluate(node)
    if not isinstance(term, Distribution) or term.discrete != block.integer:
        return draw_tabulated(prior, block, rng, thetas)
    if term.event_ndim and not prior.varies[block.span].all():
        raise OutputFailed(f"`{block.name}` cannot be drawn from its joint prior with an element fixed.")
    read = reachable(node, program.definitions)
    parents = [b for b in program.blocks if b.name in read and np.ptp(thetas[:, b.span], axis=0).any()]
    if not parents:
        return term.sample(rng, shape if block.size else shape[:1]).reshape(shape)
    # Columns of values can stand for the parents, if the formula treats each row on its own.
    with suppress(FormulaError, ValueError, IndexError):
        every = scope.where({parent.name: thetas[:, parent.span] for parent in parents}).evaluate(node)
        values = np.asarray(every.sample(rng, shape))
        rows = [0, len(thetas) // 2, -1]
        alone = [
            prior.formulas.scope(np, thetas[i], prior.data).evaluate(node).log_density(values[i])
            for i in rows
        ]
        if values.shape == shape and np.allclose(every.log_density(values)[rows], alone, equal_nan=True):
            return values
    return np.concatenate([draw_block(prior, block, rng, theta[None]) for theta in thetas])


def draw_tabulated(prior: Prior, block: Block, rng: np.random.Generator, thetas: Floats) -> Floats:
    """Element by element, the others staying where they are in the first theta."""
    is_jeffreys = block.offset in prior.jeffreys
    if is_jeffreys and (len(prior.jeffreys) > 1 or np.ptp(thetas, axis=0).any()):
        raise OutputFailed(
            "The Jeffreys prior can be drawn from only for one parameter, with the others held fixed."
        )
    values = rng.random((len(thetas), block.size or 1))
    for column, element in enumerate(range(block.offset, block.span.stop)):

        def log_shape(x: float, element: int = element) -> float:
            theta = thetas[0].copy()
            theta[element] = x
            if is_jeffreys:
                return float(prior.log_density(np, theta))
            term = prior.formulas.scope(np, theta, prior.data).evaluate(
                prior.formulas.program.roots[block.name]
            )
            logs = term.log_density(block.of(theta)) if isinstance(term, Distribution) else term
            return float(np.broadcast_to(logs, values.shape[1:])[element - block.offset])

        if prior.varies[element]:
            ends = prior.lower[element], prior.upper[element]
            values[:, column] = draw_shape(log_shape, *ends, block.integer, values[:, column])
    return values
