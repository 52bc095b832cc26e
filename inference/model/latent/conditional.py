"""Latent values given the data and theta: where they are likeliest, and how closely they are known."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from inference.arrays import Array, Floats, Namespace
from inference.model.formulas import Formulas
from inference.model.latent.curvature import expand
from inference.model.latent.edges import off_edges
from inference.model.latent.elimination import blockwise
from inference.model.latent.marginal import marginal_of, survey
from inference.model.latent.mixed import Members, Mixed, Mode, with_latent_values
from inference.model.latent.routes import accurate_mixed
from inference.model.model import Model
from inference.model.simulate import Batch, batch_of, rows_of
from inference.model.traced import jax, jnp

# The slopes that are held at once.
MOST_SLOPES = 2_000_000


def completed(xp: Namespace, model: Model, theta: Array, values: Mapping[str, Array]) -> Array:
    """The whole of theta. A latent parameter that has no value there is fixed."""
    blocks = (block for block in model.layout.blocks if block.latent)
    return xp.concatenate([theta, *(xp.ravel(values.get(b.name, b.of(model.lower))) for b in blocks)])


def standardised_modes(mode: Mode, size: int) -> Floats:
    """(values, members): the latent values z = L^T d of a mixed model, in the model's own order."""
    design, found = mode.elimination.design, np.zeros((size + 1, len(mode.value)))
    pairs = zip(mode.loadings, design.by_factor(mode.scores / mode.unit), strict=True)
    found[design.latents] = np.concatenate(
        [np.concatenate(np.einsum("akm,agim->kgm", *pair)) for pair in pairs]
    )
    return found[:size]


def variances_given(mode: Mode, slopes: Floats) -> Floats:
    """Of linear functions of a mixed model's z, whose `slopes` are (functions, latent values)."""
    elimination, design = mode.elimination, mode.elimination.design
    ordered = np.pad(slopes, ((0, 0), (0, 1))).T[design.latents, :, None]
    ends = np.cumsum([f.slots * f.groups * design.clusters for f in design.factors])
    parts = zip(mode.loadings, np.split(ordered, ends[:-1]), strict=True)
    effects = np.concatenate([blockwise(own[:, :, None], part) for own, part in parts])
    crossed = elimination.products.times(effects)
    explained = (crossed * (effects - elimination.solve(crossed))).sum(axis=0)[:, 0]
    return np.asarray(np.maximum((slopes**2).sum(axis=1) - explained, 0.0))


def modes(model: Model, theta: Floats) -> Floats:
    """The whole of theta, with each latent value where its coordinate is likeliest given the data."""
    theta = theta[: model.layout.ordinary]
    if (mixed := accurate_mixed(model, theta)) is None:
        values = survey(marginal_of(model), model.formulas, theta, model.data)[1]
    else:
        z = standardised_modes(mixed.at(theta, batch_of(model.data)), len(model.lower) - len(theta))
        values = with_latent_values(model.formulas, np, theta, model.data, z[:, 0]).values
    return np.asarray(completed(np, model, theta, values))


@np.errstate(all="ignore")
def modes_of_each(model: Model, mixed: Mixed | None, members: Members) -> Floats:
    """(members, elements): the same for many data sets and thetas, by a mixed model's likelihood if given."""
    thetas, batch, rows = members
    if mixed is None:
        marginal, pairs = marginal_of(model), zip(thetas.T, rows, strict=True)
        each = ((theta, survey(marginal, model.formulas, theta, rows_of(batch, i))[1]) for theta, i in pairs)
        return np.array([completed(np, model, *one) for one in each])
    found = []
    for first in range(0, len(rows), mixed.width):
        own = slice(first, first + mixed.width)
        some = Members(mixed.off_edges(thetas[:, own]), batch, rows[own])
        z = standardised_modes(mixed.mode(some, np.eye(len(thetas)), True), len(model.lower) - len(thetas))
        found.append(mixed.call(partial(latent_values, model.formulas), some, z))
    return np.vstack([thetas, np.hstack(found)]).T


@jax.jit
def latent_values(formulas: Formulas, thetas: Array, batch: Batch, standardised: Array) -> Array:
    def one(theta: Array, data: Batch, z: Array) -> Array:
        values = with_latent_values(formulas, jnp, theta, data, z).values
        return jnp.concatenate([jnp.ravel(values[b.name]) for b in formulas.program.blocks if b.latent])

    return jax.vmap(one, out_axes=-1)(thetas, batch, standardised)


def conditional_variances(model: Model, theta: Floats, formulas: Formulas) -> Floats:
    """Of the formulas' values, from the curvature of the latent values' density at its mode."""
    values: Callable[[Array], Mapping[str, Array]]
    variances: Callable[[Floats], Array]
    if (mixed := accurate_mixed(model, theta)) is None:
        marginal = marginal_of(model)
        integrand = marginal.integrand(model.formulas, model.data)
        inside = off_edges(integrand, marginal.edges, jnp.asarray(theta))
        z, whole = survey(marginal, model.formulas, theta, model.data)[3]
        if not len(z):
            return np.zeros(len(formulas.vector(np, model.example, model.data)))
        curvature = jax.jit(partial(expand, marginal.plan, partial(integrand.logs, inside, whole=whole)))(z)[
            2
        ]

        def values(z: Array) -> Mapping[str, Array]:
            return integrand.joint(theta, z, whole).values  # type: ignore[no-any-return]

        variances = jax.jit(jax.vmap(lambda slope: slope @ curvature.solve(slope)))
    else:
        mode = mixed.at(theta, batch_of(model.data))
        z, variances = (
            standardised_modes(mode, len(model.lower) - len(theta))[:, 0],
            partial(variances_given, mode),
        )

        def values(z: Array) -> Mapping[str, Array]:
            return with_latent_values(model.formulas, jnp, jnp.asarray(theta), model.data, z).values

    def reported(z: Array) -> Array:
        return formulas.vector(jnp, completed(jnp, model, theta, values(z)), model.data)

    slopes = jax.jit(jax.vmap(jax.grad(lambda z, i: reported(z)[i]), (None, 0)))
    count = jax.eval_shape(reported, z).shape[0]
    width = int(np.clip(MOST_SLOPES // max(len(z), count), 1, count))
    chunks = np.minimum(np.arange(count + -count % width), count - 1).reshape(-1, width)
    return np.concatenate([variances(np.asarray(slopes(z, chunk))) for chunk in chunks])[:count]
