"""One step of an explicit method, and of an implicit one. Their stages are a loop, which compiles quickly."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import inference.numerics.jax_setup  # noqa: F401

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.integrate import DOP853

from inference.arrays import Array, Floats

Rates: TypeAlias = Callable[[Array, Array], Array]


class Step(NamedTuple):
    y: Array
    # Estimates of its error, (estimates, states, lanes), the best first.
    errors: Array
    # The step's length times the fastest rate of decay, (lanes).
    stiffness: Array


def triangle(*rows: list[float]) -> Floats:
    return np.array([[*row, *[0.0] * (len(rows) + 1 - len(row))] for row in ([], *rows)])


# A last stage at the new point serves the test of stiffness.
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


def weighted(weights: Array, stages: Array) -> Array:
    """Term by term, which XLA makes one vectorised loop."""
    return sum(weights[j] * stages[j] for j in range(1, len(weights))) + weights[0] * stages[0]


def explicit_step(rates: Rates, t: Array, y: Array, dt: Array) -> Step:
    """Dormand and Prince's method of order 8, with its estimates of orders 5 and 3."""

    def stage(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        point = y + weighted(jnp.asarray(EXPLICIT_A[:, :-1])[i], carry[1])
        slope = dt * rates(t + jnp.asarray(EXPLICIT_TIMES)[i] * dt, point)
        return point, lax.dynamic_update_index_in_dim(carry[1], slope, i, 0)

    new, stages = lax.fori_loop(0, len(EXPLICIT_A), stage, (y, jnp.zeros((len(EXPLICIT_A), *y.shape))))
    stages = lax.stop_gradient(stages)
    # The last two stages are at one time (Hairer and Wanner 1996, IV.2).
    apart = weighted(EXPLICIT_A[-1] - EXPLICIT_A[-2], stages)
    stiffness = jnp.abs(stages[-1] - stages[-2]).max(axis=0) / jnp.abs(apart).max(axis=0)
    return Step(new, jnp.stack([weighted(DOP853.E5, stages), weighted(DOP853.E3, stages)]), stiffness)


def implicit_step(rates: Rates, t: Array, y: Array, dt: Array) -> Step:
    """A Rosenbrock method of order 5: L-stable, with one matrix to invert and no iteration."""
    unit = np.eye(len(y) + 1)[..., None]

    def along(direction: Array) -> Array:
        direction = jnp.broadcast_to(direction, (len(y) + 1, len(t)))
        return jax.jvp(rates, (t, y), (direction[-1], direction[:-1]))[1]

    # Matrices are (columns, rows, lanes).
    slopes = dt * jax.vmap(along)(unit)
    matrix, drift = unit[:-1, :-1] / GAMMA - slopes[:-1], dt * slopes[-1]
    inverse = inverted(lax.stop_gradient(matrix))

    def stage(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        point = y + weighted(jnp.asarray(IMPLICIT_A[:, :-1])[i], carry[1])
        slope = dt * rates(t + jnp.asarray(IMPLICIT_TIMES)[i] * dt, point)
        slope += weighted(jnp.asarray(IMPLICIT_C[:, :-1])[i], carry[1]) + jnp.asarray(IMPLICIT_D)[i] * drift
        return point, lax.dynamic_update_index_in_dim(carry[1], solved(matrix, inverse, slope), i, 0)

    point, stages = lax.fori_loop(0, len(IMPLICIT_A), stage, (y, jnp.zeros((len(IMPLICIT_A), *y.shape))))
    return Step(point + stages[-1], lax.stop_gradient(stages[-1:]), jnp.zeros(len(t)))


def inverted(matrix: Array) -> Array:
    """By Gauss and Jordan, without pivoting: a small pivot spoils the step, and a shorter one has none."""
    unit = jnp.eye(len(matrix))[..., None]

    def eliminate(k: Array, found: Array) -> Array:
        here = unit[k]
        row = jnp.where(here == 1, 1.0, found[k]) / found[k, k]
        others = jnp.where(here == 1, 0.0, found) - found[:, k, None] * row
        return jnp.where(here[:, None] == 1, row, others)

    return lax.fori_loop(0, len(matrix), eliminate, matrix)


@jax.custom_jvp
def solved(matrix: Array, inverse: Array, vector: Array) -> Array:
    return weighted(vector, inverse)


@solved.defjvp
def solved_slope(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    matrix, inverse, _ = primals
    x = solved(*primals)
    return x, solved(matrix, inverse, tangents[2] - weighted(x, tangents[0]))
