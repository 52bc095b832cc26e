"""One step of an explicit or an implicit method. Both take one loop over stages, which compiles quickly."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import inference.numerics.jax_setup  # noqa: F401

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.integrate import DOP853

from inference.arrays import Array, Floats
from inference.numerics.ode.exponential import weighted

__all__ = ["IMPLICIT_SLACK", "Equations", "Rates", "jax", "jnp", "lax", "step"]

Rates: TypeAlias = Callable[[Array, Array], Array]


class Equations(NamedTuple):
    rates: Rates
    # `lift(function, *jets)` is the jet of `function(rates, *values)`, with the rates' own derivatives.
    lift: Callable[..., Array]


def triangle(*rows: list[float]) -> Floats:
    return np.array([[*row, *[0.0] * (len(rows) - len(row))] for row in ([], *rows)])


def either(explicit: Floats, implicit: Floats) -> Floats:
    """The tables of both methods along a first axis, the smaller filled up with zeros."""
    return np.stack(
        [explicit, np.pad(implicit, [(0, n) for n in np.subtract(explicit.shape, implicit.shape)])]
    )


# Dormand and Prince's method of order 8. A last stage at the new point serves the test of stiffness.
EXPLICIT_A = triangle(*(list(row[:i]) for i, row in enumerate(DOP853.A) if i), list(DOP853.B))
EXPLICIT_TIMES = np.r_[DOP853.C, 1.0]

# Rodas5P (Steinebach 2023), in the form of Hairer and Wanner's equation IV.7.25.
GAMMA = 0.21193756319429014
LAST_A = [
    -7.502846399306121,
    2.561846144803919,
    -11.627539656261098,
    -0.18268767659942256,
    0.030198172008377946,
]
IMPLICIT_A = triangle(
    [3.0],
    [2.849394379747939, 0.45842242204463923],
    [-6.954028509809101, 2.489845061869568, -10.358996098473584],
    [2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641],
    LAST_A,
    [*LAST_A, 1.0],
    [*LAST_A, 1.0, 1.0],
)
IMPLICIT_C = triangle(
    [-14.155112264123755],
    [-17.97296035885952, -2.859693295451294],
    [147.12150275711716, -1.41221402718213, 71.68940251302358],
    [165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306],
    [24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471],
    [30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
     -28.087943162872662],
    [37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
     -54.66780262877968, -9.48861652309627],
)  # fmt: skip
IMPLICIT_TIMES = np.array(
    [0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1]
)
IMPLICIT_D = np.array(
    [GAMMA, -2 * GAMMA, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0, 0, 0]
)
# Its estimate of error is of a lower order than its step, and overstates the error about this much.
IMPLICIT_SLACK = 50.0

# So many columns of a product in one turn of its loop save a fifth of an implicit step, as timed.
UNROLLED = 8

A, TIMES = either(EXPLICIT_A, IMPLICIT_A), either(EXPLICIT_TIMES, IMPLICIT_TIMES)
# The weights in the four gauges of a step: those of the earlier stages, and then of the last. The explicit
# method's last two stages are at one time (Hairer and Wanner 1996, IV.2).
GAUGES = np.zeros((2, 13, 4))
GAUGES[0, :, 0], GAUGES[0, :, 1], GAUGES[0, :-1, 2] = DOP853.E5, DOP853.E3, EXPLICIT_A[-1] - EXPLICIT_A[-2]
GAUGES[0, -2:, 3], GAUGES[1, -1, 0] = (-1, 1), 1 / IMPLICIT_SLACK


def row(table: Array, place: Array) -> Array:
    return lax.dynamic_index_in_dim(table, place, keepdims=False, allow_negative_indices=False)


def step(
    equations: Equations, is_implicit: Array, time_at: Callable[[Array], Array], dt: Array, y: Array
) -> tuple[Array, Array]:
    """The jet of the states a time `dt` on, by DOP853 or Rodas5P. `time_at` takes a share of the step.

    With them come gauges, (4, states, lanes): an estimate of the error, and a cruder one; then, between two
    points at one time, the change of the states and that of their rates times the step. Rodas5P has one.
    """
    t, method = time_at(0.0), is_implicit.astype(int)
    shapes = (y.shape[1], *y.shape[1:]), y.shape

    def linearised() -> tuple[Array, Array]:
        # Matrices are (columns, rows, lanes).
        unit = np.eye(y.shape[1])[..., None]
        changes = jnp.broadcast_to(unit, shapes[0])
        jacobian = jax.vmap(partial(bend, equations.rates, t[0], dt[0], y[0]))(changes)
        return inverted(unit / GAMMA - jacobian), equations.lift(drift_of, t, dt, y)

    inverse, drift = lax.cond(is_implicit, linearised, lambda: tuple(map(jnp.zeros, shapes)))

    def solved(rates: Rates, t: Array, dt: Array, y: Array, vector: Array) -> Array:
        return lax.custom_linear_solve(
            lambda k: k / GAMMA - bend(rates, t, dt, y, k), vector, lambda _, b: times(inverse, b)
        )

    def stage(i: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        # Stored a turn late, since XLA does not vectorise what it computes into a slice.
        place = jnp.maximum(i - 1, 0)
        earlier = lax.dynamic_update_index_in_dim(*carry[1:], place, 0, allow_negative_indices=False)
        point = y + weighted(row(row(A, method), i), earlier)
        slope = equations.lift(scaled_rates, time_at(row(row(TIMES, method), i)), dt, point)

        def implicitly() -> Array:
            vector = slope + weighted(row(IMPLICIT_C, i), earlier) + row(IMPLICIT_D, i) * drift
            return equations.lift(solved, t, dt, y, vector)

        return point, earlier, lax.cond(is_implicit, implicitly, lambda: slope)

    count = jnp.where(is_implicit, len(IMPLICIT_A), len(EXPLICIT_A))
    zeros = jnp.zeros((A.shape[-1], *y.shape))
    point, earlier, last = lax.fori_loop(0, count, stage, (y, zeros, zeros[0]))
    gauges = weighted(row(GAUGES, method)[..., None, None], [*earlier[:, 0], last[0]])
    return point + jnp.where(is_implicit, last, 0.0), gauges


def scaled_rates(rates: Rates, t: Array, dt: Array, y: Array) -> Array:
    return dt * rates(t, y)


def drift_of(rates: Rates, t: Array, dt: Array, y: Array) -> Array:
    return dt * jax.jvp(lambda now: rates(now, y), (t,), (dt,))[1]


def bend(rates: Rates, t: Array, dt: Array, y: Array, change: Array) -> Array:
    """The step's length times the Jacobian times a change of the states."""
    return dt * jax.jvp(lambda point: rates(t, point), (y,), (change,))[1]


def inverted(matrix: Array) -> Array:
    """By Gauss and Jordan, without pivoting: a small pivot spoils the step, and a shorter one has none."""
    unit = jnp.eye(len(matrix))[..., None]

    def eliminate(k: Array, found: Array) -> Array:
        here = unit[k]
        pivotal = jnp.where(here == 1, 1.0, found[k]) / found[k, k]
        others = jnp.where(here == 1, 0.0, found) - found[:, k, None] * pivotal
        return jnp.where(here[:, None] == 1, pivotal, others)

    return lax.fori_loop(0, len(matrix), eliminate, matrix)


def times(matrix: Array, vector: Array) -> Array:
    """As a loop over the columns, since XLA would compile a long sum anew for each row."""

    def add(k: Array, total: Array) -> Array:
        return total + row(vector, k) * row(matrix, k)

    return lax.fori_loop(0, len(matrix), add, jnp.zeros_like(vector), unroll=UNROLLED)
