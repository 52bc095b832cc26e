"""The joint density of the data and the latent coordinates, group by group."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Array
from inference.model.formulas import DataSet, Formulas
from inference.model.latent.coordinates import integer_probability, latent_values, log_normal, standard
from inference.model.latent.plan import Latent, LatentPlan
from inference.model.likelihood import lines_in
from inference.model.traced import jax, jnp


class Joint(NamedTuple):
    """Each group's density is factor * exp(log), but for a constant that no parameter affects."""

    logs: Array
    factors: Array
    log_constant: Array
    # The observed lines' part of the logs, in all.
    log_data: Array
    values: dict[str, Array]


@dataclass(frozen=True)
class LatentIntegrand:
    plan: LatentPlan
    arrays: Mapping[str, Any]
    formulas: Formulas
    data: DataSet

    def logs(self, theta: Array, z: Array, whole: Array = None) -> Array:
        return self.joint(theta, z, whole).logs

    # Jitted so that its many uses share one trace.
    @jax.jit
    def joint(self, theta: Array, z: Array, whole: Array = None) -> Joint:
        """The density at z, (coordinates,), and `whole`, (integer slots, groups).

        `whole` counts from each integer's lowest value.
        """
        plan, roots = self.plan, self.formulas.program.roots
        scope = self.formulas.scope(jnp, theta, {**self.data, **self.arrays["fixed"]})
        latents = {latent.name: latent for latent in plan.latents}
        values: dict[str, Array] = {}
        rows, factors = {}, jnp.ones(len(plan.ranges) * plan.groups)
        for name in filter(latents.__contains__, roots):
            latent = latents[name]
            before = scope.where({name: jnp.zeros(latent.shape)}) if latent.series else scope
            distribution = before.evaluate(roots[name])
            if latent.series:
                unit, given = (
                    replace(distribution, mu=0.0, scale=1.0),
                    {**self.data, **self.arrays["fixed"], **values},
                )
                innovations, rows[name] = standard(unit, z[self.places(latent)])
                value = latent.series.driven(
                    self.arrays["series"][name].evaluate(jnp, theta, given), innovations
                )
            elif latent.lowest is None:
                own = z[self.places(latent)].reshape(latent.shape)
                value, rows[name] = latent_values(distribution, own, latent.ends)
            else:
                value = latent.lowest + whole.ravel()[self.places(latent)].reshape(latent.shape)
                rows[name], factor = integer_probability(distribution, value)
                factors = factors.at[self.places(latent)].set(factor.ravel())
            values[name] = value
            scope = scope.where({name: value})
        log_constant, log_data = 0.0, 0.0
        for name in (name for name in roots if name not in latents):
            one = Formulas(self.formulas.program.only(name), self.formulas.constants)
            (line,) = lines_in(one, scope, self.data)
            alike = dict(plan.lines)[name].kind == "one"
            rows[name] = line.log_kernel() if alike else line.log_kernels()
            log_constant, log_data = log_constant + line.log_base(), log_data + rows[name].sum()
        logs = self.by_group(rows)
        if plan.has_empty:
            local = z[: plan.slots * plan.groups].reshape(plan.slots, plan.groups)
            logs += (self.arrays["empty"] * log_normal(local)).sum(axis=0)
        if plan.ranges:
            logs = jnp.where((whole < self.arrays["widths"]).all(axis=0), logs, -np.inf)
        factors = factors.reshape(len(plan.ranges), plan.groups).prod(axis=0)
        return Joint(jnp.where(logs < np.inf, logs, -np.inf), factors, log_constant, log_data, values)

    def places(self, latent: Latent) -> Any:
        if latent.placement.kind == "listed":
            return self.arrays["places"][latent.name]
        return slice(latent.placement.first, latent.placement.first + int(np.prod(latent.shape)))

    def by_group(self, rows: Mapping[str, Array]) -> Array:
        """(groups,) sums of each line's log densities."""
        count = self.plan.groups
        total = jnp.zeros(count)
        for name, placement in self.plan.lines:
            terms = rows[name].sum(keepdims=True).ravel() if placement.kind == "one" else rows[name].ravel()
            if placement.kind == "listed":
                total += jax.ops.segment_sum(terms, self.arrays["groups"][name], count)
            else:
                total += jnp.pad(terms, (placement.first, count - placement.first - len(terms)))
        return total


jax.tree_util.register_dataclass(
    LatentIntegrand, data_fields=["arrays", "formulas", "data"], meta_fields=["plan"]
)
