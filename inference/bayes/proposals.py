"""Metropolis-Hastings with the user's own proposal, which is written in the parameters as declared."""

from collections.abc import Mapping

import numpy as np

from inference.arrays import Array, Flags, Floats
from inference.bayes.target import Target
from inference.distributions.batch import leaves, sample_each
from inference.model.formulas import DataSet, Formulas
from inference.model.traced import jax, jnp, on_device
from inference.numerics.sampling.state import Density, Move, State, Step, metropolis


def arguments(formulas: Formulas, data: DataSet, theta: Array) -> dict[str, list[Array]]:
    return {name: leaves(proposal) for name, proposal in formulas.evaluate(jnp, theta, data).items()}


def log_hastings(formulas: Formulas, data: DataSet, old: Array, new: Array, moving: Array) -> Array:
    """ln q(old | new) - ln q(new | old)"""
    total: Array = 0.0
    for sign, start, end in ((1, new, old), (-1, old, new)):
        proposals = formulas.evaluate(jnp, start, data)
        for block in (block for block in formulas.program.blocks if block.name in proposals):
            logs = proposals[block.name].log_density(block.of(end))
            total += sign * jnp.sum(
                logs if proposals[block.name].event_ndim else jnp.where(block.of(moving), logs, 0.0)
            )
    return total


each_arguments = jax.jit(jax.vmap(arguments, (None, None, 0)))
each_hastings = jax.jit(jax.vmap(log_hastings, (None, None, 0, 0, None)))


def own_move(target: Target, proposal: Mapping[str, str], density: Density) -> tuple[Move, Flags]:
    """The Metropolis-Hastings move, and the coordinates that it leaves alone.

    The parameters named are proposed together.
    """
    model, space = target.model, target.space
    blocks = [b for b in model.layout.blocks if b.name in proposal and target.prior.varies[b.span].any()]
    formulas = model.compile({block.name: model.parse(proposal[block.name]) for block in blocks})
    templates = formulas.evaluate(np, model.example, model.data)
    placed, data = on_device(formulas), target.placed[1]
    moving = model.layout.mask([block.name for block in blocks]) & target.prior.varies

    def log_jacobian(x: Floats) -> Floats:
        return np.asarray(space.limited(np, target.filled(x))[1].sum(axis=1))

    def move(state: State, rng: np.random.Generator) -> Step:
        old = target.thetas(state.x)
        new, given = old.copy(), each_arguments(placed, data, old)
        for block in blocks:
            shape = (len(old), block.size) if block.size else (len(old),)
            drawn = sample_each(templates[block.name], given[block.name], rng, shape)
            new[:, block.span] = drawn.reshape(len(old), -1)
        new = np.where(moving, new, old)
        x = space.inwards(new)[:, target.columns]
        inside = np.asarray(np.isfinite(x).all(axis=1))
        x = np.where(inside[:, None] & moving[target.columns], x, state.x)
        # The chain's density is that of x, and the proposal's that of theta.
        hastings = np.asarray(each_hastings(placed, data, old, new, moving))
        correction = hastings + log_jacobian(state.x) - log_jacobian(x)
        return metropolis(state, State.at(density, x), np.where(inside, correction, -np.inf), rng)

    return move, ~moving[target.columns]
