"""Each observation's log density at a posterior's draws, also with its own latent value integrated out."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.bayes.kernels import compiled, conditional_log_densities
from inference.bayes.sample import AT_ONCE
from inference.bayes.target import Target
from inference.bayes.transform import between, unlimited
from inference.distributions.base import Distribution
from inference.model.formulas import DataSet, Formulas
from inference.model.layout import Block
from inference.model.likelihood import lines
from inference.model.model import Model
from inference.model.prior_terms import parents_of
from inference.model.ragged import extended_lines
from inference.model.traced import jax, jnp

# A trapezoid rule in the arcsinh of the distance from the value drawn, out to 27 of its widths.
NODES = np.linspace(-4, 4, 49)
# The odd nodes and the even ones differ by far more than the whole rule's error. This is in the log.
HALVES_AGREE = 0.1


def log_densities(formulas: Formulas, data: DataSet, theta: Array) -> Array:
    return jnp.concatenate(
        [conditional_log_densities(line) for line in lines(jnp, formulas, theta, data) if line.name in data]
    )


pointwise = compiled(log_densities)


@compiled
def count_terms(formulas: Formulas, data: DataSet, theta: Array) -> Array:
    return jnp.array([line.distribution.log_count_term() for line in lines(jnp, formulas, theta, data)])


def expected_events(target: Target, thetas: Floats) -> dict[str, Floats]:
    """For each `extended` line, at each draw. Its log likelihood is its events' log intensities less this."""
    formulas = target.model.formulas
    if not (names := extended_lines(target.model.lines)):
        return {}
    found = dict(zip(formulas.program.roots, -target.over(count_terms, formulas, thetas).T, strict=True))
    return {name: found[name] for name in sorted(names)}


def line_sizes(model: Model, theta: Floats) -> dict[str, int]:
    """The observations in each line, in the order of `pointwise`."""
    observed = (line for line in model.evaluated(theta) if line.name in model.data)
    return {line.name: len(conditional_log_densities(line)) for line in observed}


def as_compiled(target: Target, theta: Floats) -> tuple[Formulas, Indices]:
    """The formulas with like lines stacked, and the place of each observation among their log densities."""
    sizes, stack = line_sizes(target.model, theta), target.stack
    if stack is None:
        return target.model.formulas, np.arange(sum(sizes.values()))
    names = (name for root in stack.formulas.program.roots for name in stack.members.get(root, (root,)))
    ranks = {name: rank for rank, name in enumerate(names)}
    ranked = np.repeat([ranks[name] for name in sizes], list(sizes.values()))
    return stack.formulas, np.argsort(np.argsort(ranked, kind="stable"))


def pointwise_in_parts(target: Target, thetas: Floats) -> Iterator[Floats]:
    """(draws, observations), for a few of the draws at a time."""
    step, (formulas, places) = max(4, AT_ONCE // max(target.model.rows, 1)), as_compiled(target, thetas[0])
    for first in range(0, len(thetas), step):
        yield target.over(pointwise, formulas, thetas[first : first + step])[:, places]


def private_elements(target: Target, thetas: Floats) -> Iterator[tuple[Block, Indices, Indices]]:
    """For each vector: the observations that have one of its elements to themselves, and those elements.

    The elements move from one draw to another by the bits of their positions, which a row then spells out.
    """
    model, prior = target.model, target.prior
    parents = {parent for block in prior.blocks for parent in parents_of(model, block.name)}
    # An element of a series is read by the next.
    parents |= model.series.keys()
    terms = prior.formulas.evaluate(np, thetas[0], model.data)
    for block in prior.blocks:
        term, size = terms[block.name], block.size or 1
        is_plain = isinstance(term, Distribution) and not (term.event_ndim or block.integer or block.ordered)
        if not is_plain or block.name in parents or not prior.varies[block.span].all():
            continue
        bits = np.arange(size) >> np.arange(size.bit_length())[:, None] & 1 == 1
        probes = np.tile(thetas[0], (2 * len(bits) + 1, 1))
        probes[1:, block.span] = np.where([*bits, *~bits], thetas[-1, block.span], thetas[0, block.span])
        logs = np.vstack(list(pointwise_in_parts(target, probes)))
        ones, zeros = (logs[1:] != logs[0]).reshape(2, len(bits), -1)
        if not (ones & zeros).any() and len(rows := np.flatnonzero((ones | zeros).all(axis=0))):
            elements = 2 ** np.arange(len(bits)) @ ones[:, rows]
            is_alone = np.bincount(elements)[elements] == 1
            yield block, rows[is_alone], elements[is_alone]


@cache
def integrator(block: Block) -> Any:
    """Compiles (2, rows): the integrals of the rows' densities over their elements, by each half of NODES."""

    def integrals(constants: Any, data: DataSet, theta: Array) -> Array:
        formulas, priors, (low, high), widths, rows, elements = constants
        prior = priors.scope(jnp, theta, data).evaluate(priors.program.roots[block.name])
        ends = low, high, jnp.isfinite(low), jnp.isfinite(high)
        centre = unlimited(jnp, theta[block.span], low, high)
        width = jnp.fmin(widths, prior.typical()[1] * jnp.exp(-between(jnp, centre, *ends)[1]))

        def term(node: Array) -> Array:
            value, log_jacobian = between(jnp, centre + width * jnp.sinh(node), *ends)
            weights = prior.log_density(value) + log_jacobian + jnp.log(width * jnp.cosh(node))
            logs = log_densities(formulas, data, theta.at[block.span].set(value))[rows]
            return jnp.nan_to_num(logs + weights[elements], nan=-np.inf, neginf=-np.inf)

        terms = jax.vmap(term)(NODES) + np.log(NODES[1] - NODES[0])
        return jnp.stack([jax.nn.logsumexp(terms[half::2], axis=0) for half in (0, 1)])

    return compiled(integrals)


def integrated(target: Target, thetas: Floats, block: Block, rows: Indices, elements: Indices) -> Floats:
    """(draws, rows) log densities, each with its element integrated over its prior (Vehtari et al. 2016).

    A row is NaN where the rule is too coarse for it.
    """
    low, high = (end[block.span] for end in target.space.limits)
    widths = np.std(unlimited(np, thetas[:, block.span], low, high), axis=0)
    formulas, places = as_compiled(target, thetas[0])
    constants = formulas, target.prior.formulas, (low, high), widths, places[rows], elements
    halves = target.over(integrator(block), constants, thetas, len(NODES) * target.full_cost)
    even, odd = halves.swapaxes(0, 1)
    return np.where(np.abs(even - odd).mean(axis=0) < HALVES_AGREE, np.logaddexp(even, odd), np.nan)
