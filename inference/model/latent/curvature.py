"""The integrand's curvature in the coordinates: a block for each group, with a border of shared values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from inference.arrays import Array
from inference.model.latent.plan import LatentPlan
from inference.model.traced import jax, jnp

# Up to this size, a loop over entries that works on all groups at once beats LAPACK's loop over groups.
SMALL = 4


class Curvature(NamedTuple):
    """Minus the Hessian, as a block Cholesky factorisation.

    A block that is not positive definite is replaced by a diagonal one that is.
    """

    # The inverse Cholesky factor of each block, (slots, slots, groups).
    roots: Array
    # The border, whitened by those factors: (shared, slots, groups).
    border: Array
    # The inverse factor of the shared values' Schur complement.
    corner: Array
    definite: Array

    def split(self, vector: Array) -> tuple[Array, Array]:
        """A (coordinates,) vector as its (slots, groups) part and its (shared,) part."""
        slots, _, groups = self.roots.shape
        return vector[: slots * groups].reshape(slots, groups), vector[slots * groups :]

    def spread(self, local: Array, shared: Array) -> Array:
        """Turns independent standard normals into a vector whose covariance is the curvature's inverse."""
        if not len(self.corner):
            return (self.roots * local[:, None]).sum(axis=0).ravel()
        shared = self.corner.T @ shared
        local = local - jnp.tensordot(shared, self.border, 1)
        return jnp.concatenate([(self.roots * local[:, None]).sum(axis=0).ravel(), shared])

    def solve(self, vector: Array) -> Array:
        local, shared = self.split(vector)
        local = (self.roots * local).sum(axis=1)
        return self.spread(local, self.corner @ (shared - jnp.tensordot(self.border, local, 2)))

    def log_widths(self) -> Array:
        """Minus half the log determinant of each block."""
        return jnp.log(jnp.diagonal(self.roots)).sum(axis=1)

    def log_shared_width(self) -> Array:
        return jnp.log(jnp.diagonal(self.corner)).sum()


def expand(plan: LatentPlan, logs: Callable[[Array], Array], z: Array) -> tuple[Array, Array, Curvature]:
    """Each group's log density at z, the gradient and the curvature.

    The groups do not interact, so one Hessian-vector product gives a slot's column in all of them.
    """
    slots, local = plan.slots, plan.slots * plan.groups

    def slope(point: Array) -> tuple[Array, Array]:
        values, pull = jax.vjp(logs, point)
        return pull(jnp.ones_like(values))[0], values

    column = jnp.concatenate([jnp.arange(local) // plan.groups, slots + jnp.arange(plan.shared)])
    seeds = (column == jnp.arange(slots + plan.shared)[:, None]).astype(float)
    along = jax.vmap(lambda seed: jax.jvp(slope, (z,), (-seed,), has_aux=True), out_axes=(None, 0, None))
    gradient, rows, values = along(seeds)  # type: ignore[no-untyped-call]
    columns = rows[:, :local].reshape(len(rows), slots, plan.groups)
    roots, definite = inverse_factors(columns[:slots])
    if not plan.shared:
        return values, gradient, Curvature(roots, columns[slots:], jnp.zeros((0, 0)), definite)
    border = (roots * columns[slots:, None]).sum(axis=2)
    flat = border.reshape(plan.shared, local)
    corner, whole = inverse_factors((rows[slots:, local:] - flat @ flat.T)[..., None])
    return values, gradient, Curvature(roots, border, corner[..., 0], definite & whole)


def inverse_factors(blocks: Array) -> tuple[Array, Array]:
    """The inverse Cholesky factors of (size, size, groups) blocks, and which are positive definite."""
    size = len(blocks)
    identity = np.eye(size)[..., None]
    if size > SMALL:
        factors = jnp.linalg.cholesky(jnp.moveaxis(blocks, -1, 0))
        unit = jnp.broadcast_to(jnp.eye(size), factors.shape)
        roots = jnp.moveaxis(jax.scipy.linalg.solve_triangular(factors, unit, lower=True), 0, -1)
    else:
        # Gram-Schmidt, with the block as the inner product.
        found: list[Array] = []
        for j in range(size):
            overlaps = [(earlier * blocks[j]).sum(axis=0) for earlier in found]
            row = identity[j] - sum(map(jnp.multiply, overlaps, found))
            found.append(row * jax.lax.rsqrt(blocks[j, j] - sum(overlap**2 for overlap in overlaps)))
        roots = jnp.stack(found)
    definite = (jnp.isfinite(roots) & ((roots > 0) | (identity == 0))).all(axis=(0, 1))
    steepness = jax.lax.stop_gradient(jnp.abs(jnp.diagonal(blocks).T))
    plain = identity * jax.lax.rsqrt(jnp.where((steepness > 1) & (steepness < np.inf), steepness, 1.0))
    return jnp.where(definite, roots, plain), definite
